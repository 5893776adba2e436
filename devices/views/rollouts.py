from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Case, Count, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.views import generic
from django.views.decorators.http import require_POST

from devices import retiring
from devices.models import Delivery, Event, Group, Rollout, Sensor
from devices.rollouts import controls, shadows
from devices.rollouts.starting import WATCH_SECONDS, Audience, start_rollout
from nas.datasets.colours import class_colours, with_colours
from nas.registry.models import ModelVersion, without_scores
from nas.support.names import find
from nas.support.pages import PAGE_SIZE, showing_errors


@require_POST
def roll_out(request: HttpRequest, name: str) -> HttpResponse:
    model = get_object_or_404(ModelVersion, name=name)
    kind, _, chosen = request.POST.get("to", "").partition(":")
    watch = request.POST.get("watch", "")
    with showing_errors(request):
        audience = Audience.of(
            sensors=[find(Sensor, chosen)] if kind == "sensor" else [],
            groups=[find(Group, chosen)] if kind == "group" else [],
            everyone=kind == "all",
        )
        seconds = int(watch[:9]) if watch.isdecimal() else WATCH_SECONDS
        shadow = "shadow" in request.POST
        return redirect(start_rollout(model, audience, str(request.user), shadow, seconds))
    return redirect(model)


@require_POST
def delete_model(request: HttpRequest, name: str) -> HttpResponse:
    model = get_object_or_404(ModelVersion, name=name)
    with showing_errors(request):
        retiring.delete_model(model, str(request.user))
        messages.success(request, f"Deleted {model}.")
        return redirect("models")
    return redirect(model)


@require_POST
def change_rollout(request: HttpRequest, pk: int, change: str) -> HttpResponse:
    rollout = get_object_or_404(Rollout, pk=pk)
    with showing_errors(request):
        rollout = controls.apply(pk, change, str(request.user))
    return redirect(rollout)


class RolloutView(generic.DetailView):
    model = Rollout
    template_name = "rollouts/detail.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        rollout = self.object
        failures_first = Case(When(state=Delivery.State.FAILED, then=0), default=1)
        deliveries = rollout.by_sensor.order_by(failures_first, "wave", "sensor__name")
        waves: dict[int, dict[str, int]] = {}
        rows = rollout.deliveries.exclude(wave=0).order_by("wave", "state")
        for wave, state, count in rows.values_list("wave", "state").annotate(Count("id")):
            waves.setdefault(wave, {})[state] = count
        summary = shadows.summarise(rollout) if rollout.shadow else None
        labels = summary.labels if summary else []
        colours = dict(with_colours([str(row["name"]) for row in labels], class_colours()))
        return super().get_context_data(
            page_obj=Paginator(deliveries, PAGE_SIZE).get_page(self.request.GET.get("page")),
            waves=waves,
            controls=controls.available(rollout),
            comparison=summary,
            labels=[row | {"colour": colours[str(row["name"])]} for row in labels],
        )


rollout_list = generic.ListView.as_view(
    queryset=Rollout.objects.prefetch_related(without_scores("model")),
    template_name="rollouts/list.html",
    paginate_by=PAGE_SIZE,
)
history = generic.ListView.as_view(
    queryset=Event.objects.select_related("rollout"),
    template_name="rollouts/history.html",
    paginate_by=PAGE_SIZE,
)

urlpatterns = [
    path("models/<slug:name>/roll-out/", roll_out, name="roll-out"),
    path("models/<slug:name>/delete/", delete_model, name="model-delete"),
    path("rollouts/", rollout_list, name="rollouts"),
    path("rollouts/history/", history, name="history"),
    path("rollouts/<int:pk>/", RolloutView.as_view(), name="rollout"),
    path("rollouts/<int:pk>/<slug:change>/", change_rollout, name="rollout-change"),
]
