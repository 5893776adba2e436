from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.views import generic
from django.views.decorators.http import require_POST

from nas.datasets.colours import PALETTE
from nas.engine.hardware.timing import PROCESSORS, REAL_TIME_MS
from nas.registry.models import without_scores
from nas.searches import forms
from nas.searches.models import Search
from nas.searches.results import results_of, teacher_score
from nas.searches.serializers import ResultSerializer
from nas.searches.starting import create_search, create_training, hand_to_workers
from nas.searches.targets import add_target
from nas.support.jobs import State
from nas.support.pages import PAGE_SIZE, ActionView, ProgressView


class NewSearchView(ActionView):
    form_class = forms.SearchForm
    template_name = "searches/new.html"

    def act(self, **fields: Any) -> Search:
        is_admin = self.request.user.is_superuser
        return hand_to_workers(create_search(**fields, may_read_folders=is_admin))


class NewTrainingView(ActionView):
    form_class = forms.TrainingForm
    template_name = "searches/train.html"

    def act(self, **fields: Any) -> Search:
        is_admin = self.request.user.is_superuser
        return hand_to_workers(create_training(**fields, may_read_folders=is_admin))


class NewTargetView(ActionView):
    form_class = forms.TargetForm
    template_name = "searches/target.html"

    def act(self, **fields: Any) -> str:
        return reverse("search-new", query={"target": add_target(**fields).name})


class SearchView(ProgressView):
    queryset = Search.objects.prefetch_related(without_scores("trials__model"))
    template_name = "searches/detail.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        search = self.object
        trained = [trial for trial in search.trials.all() if trial.curve]
        curves = [
            {
                "name": f"{trial.number}: {trial.architecture_name}",
                "colour": PALETTE[index % len(PALETTE)],
                "points": trial.curve,
            }
            for index, trial in enumerate(trained)
        ]
        results = results_of(search)
        points = [
            {**ResultSerializer(result).data, "link": result.link or search.get_absolute_url()}
            for result in results
        ]
        return super().get_context_data(
            curves=curves[-len(PALETTE) :],  # as many as can be told apart
            has_curves=search.strategy
            or not search.architecture(search.architecture_name).trains_head_only,
            results=results,
            front={"points": points, "limit": REAL_TIME_MS, "teacher": teacher_score(search)},
            processor=search.target and PROCESSORS[search.target.processor],
        )


@require_POST
def cancel(request: HttpRequest, pk: int) -> HttpResponse:
    search = get_object_or_404(Search, pk=pk)
    search.stop(State.CANCELLED)
    return redirect(search)


search_list = generic.ListView.as_view(
    queryset=Search.objects.select_related("dataset", "model").defer(
        "dataset__problems",
        "model__evaluation_data",
        "model__mistakes_data",
        "model__detection_data",
    ),
    template_name="searches/list.html",
    paginate_by=PAGE_SIZE,
)

urlpatterns = [
    path("searches/", search_list, name="searches"),
    path("searches/new/", NewSearchView.as_view(), name="search-new"),
    path("searches/train/", NewTrainingView.as_view(), name="training-new"),
    path("searches/target/", NewTargetView.as_view(), name="target-new"),
    path("searches/<int:pk>/", SearchView.as_view(), name="search"),
    path("searches/<int:pk>/cancel/", cancel, name="search-cancel"),
]
