"""The map, reports and storage."""

from typing import Any

from django import forms
from django.conf import settings
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.utils.http import urlencode
from django.views import generic
from django.views.decorators.http import require_POST

from devices.models import Group, Sensor, SitePlan
from devices.readings import calendar, exports, report, site_plans, storage
from devices.views.sensors import PlacementForm
from nas.datasets.colours import class_colours, with_colours
from nas.support.names import find
from nas.support.pages import ActionView, ForAdministrators, Form
from sensors_agent.errors import InputError


class ReportForm(Form):
    sensor = forms.CharField(required=False)
    group = forms.CharField(required=False)
    first = forms.DateField(required=False)
    last = forms.DateField(required=False)
    label = forms.CharField(required=False)
    part = forms.ChoiceField(choices=[(part, part) for part in calendar.PARTS], required=False)
    page = forms.IntegerField(required=False, min_value=1, max_value=10**6)


def sound_report(request: HttpRequest) -> HttpResponse:
    form, context = (
        ReportForm(request.GET),
        {"groups": Group.objects.all(), "parts": calendar.PARTS},
    )
    try:
        if not form.is_valid():
            raise InputError(
                " ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items())
            )
        return render(request, "sound/report.html", context | _report_context(**form.cleaned_data))
    except InputError as error:
        return render(request, "sound/report.html", context | {"error": error}, status=400)


def _report_context(
    sensor: str, group: str, label: str, part: str, page: int | None, **days: Any
) -> dict[str, Any]:
    question = report.Question.of(
        find(Sensor, sensor) if sensor else None, find(Group, group) if group else None, **days
    )
    pages = Paginator(range(question.sensors.count()), report.SENSORS_PER_PAGE).get_page(page)
    found, period = report.answer(question, label, part, pages.number), question.period
    colours = dict(
        with_colours([*found["shares"], *(e["label"] for e in found["events"])], class_colours())
    )
    drawn = {name: found[name] for name in ("timeline", "week", "levels", "model_changes")}
    return {
        "question": question,
        "report": found,
        "page_obj": pages,
        "shares": [(name, colours[name], share) for name, share in found["shares"].items()],
        "events": [event | {"colour": colours[event["label"]]} for event in found["events"]],
        "events_are_cut": period.days > report.EVENT_DAYS,
        "event_days": report.EVENT_DAYS,
        "charts": drawn | {"colours": colours, "label": label},
        "kinds": exports.KINDS,
        "query": urlencode(
            {"sensor": sensor, "group": group, "first": str(period.first), "last": str(period.last)}
        ),
        "zone": settings.TIME_ZONE,
        "hours": settings.DAY_HOURS,
    }


class PlanForm(PlacementForm):
    field_order = ["name", "image"]

    name = forms.CharField()
    image = forms.FileField(help_text="PNG or JPEG, with north at the top.")
    width_metres = forms.FloatField(label="Width in metres")


class PlansView(ActionView):
    form_class = PlanForm
    template_name = "sound/plans.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(plans=SitePlan.objects.defer("image"), **kwargs)

    def act(self, **fields: Any) -> str:
        site_plans.add_plan(**fields)
        return "plans"


def plan_image(request: HttpRequest, pk: int) -> HttpResponse:
    plan = get_object_or_404(SitePlan, pk=pk)
    kept = {"Cache-Control": "private, max-age=86400"}
    return HttpResponse(plan.image, content_type=plan.content_type, headers=kept)


@require_POST
def delete_plan(request: HttpRequest, pk: int) -> HttpResponse:
    SitePlan.objects.filter(pk=pk).delete()
    return redirect("plans")


class RetentionForm(Form):
    days = forms.IntegerField(
        label="Days to keep readings",
        required=False,
        help_text="Empty keeps them for ever. Older readings and their events are deleted for "
        "good. Levels and class shares stay, to a quarter of an hour.",
    )


class StorageView(ForAdministrators, ActionView):
    form_class = RetentionForm
    template_name = "sound/storage.html"

    def get_initial(self) -> dict[str, Any]:
        return {"days": storage.retention_days()}

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(usage=storage.usage(), **kwargs)

    def act(self, **fields: Any) -> str:
        storage.set_retention(fields["days"], str(self.request.user))
        return "storage"


urlpatterns = [
    path("map/", generic.TemplateView.as_view(template_name="map.html"), name="map"),
    path("map/plans/", PlansView.as_view(), name="plans"),
    path("map/plans/<int:pk>/", plan_image, name="plan-image"),
    path("map/plans/<int:pk>/delete/", delete_plan, name="plan-delete"),
    path("reports/", sound_report, name="reports"),
    path("storage/", StorageView.as_view(), name="storage"),
]
