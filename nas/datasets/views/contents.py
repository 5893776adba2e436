"""The pages that show a dataset and change it."""

from collections.abc import Iterable
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views import generic
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRefresh

from nas.datasets import editing
from nas.datasets.catalogue import credits_for
from nas.datasets.colours import NEUTRAL, class_colours
from nas.datasets.layouts.public import FSC22_NOT_IN_PAPER
from nas.datasets.models import Clip, Dataset, Review
from nas.datasets.report import FLAGS, THIN_CLIPS, Report, find_clips
from nas.datasets.reviewing import new_review
from nas.datasets.serializers import ClipFilterSerializer, ClipSerializer
from nas.support.jobs import State
from nas.support.pages import PAGE_SIZE, ProgressView, showing_errors
from nas.support.roles import can_operate


class DatasetView(ProgressView):
    model = Dataset
    template_name = "datasets/detail.html"

    def render_to_response(self, context: dict[str, Any], **kwargs: Any) -> HttpResponse:
        asks = self.object.state == State.WAITING and can_operate(self.request.user)
        if asks and not getattr(self.request, "htmx", False):
            return redirect("dataset-columns", self.object.pk)
        return super().render_to_response(context, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        dataset, colours, report = self.object, class_colours(), Report(self.object)
        in_paper = "FSC22" in dataset.layouts and FSC22_NOT_IN_PAPER in dataset.classes
        return super().get_context_data(
            report=report,
            flags=[(flag, FLAGS[flag], count) for flag, count in report.counts.items()],
            thin=THIN_CLIPS,
            minutes=(dataset.kept.aggregate(total=Sum("seconds"))["total"] or 0) / 60,
            classes=[
                {"name": name, "colour": colours[name], "folds": folds, "clips": sum(folds)}
                for name, folds in report.per_fold.items()
            ],
            not_in_paper=FSC22_NOT_IN_PAPER * in_paper,
            credits=credits_for(dataset.layouts),
            page_obj=Paginator(dataset.problems, PAGE_SIZE).get_page(self.request.GET.get("page")),
        )


def clips(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset.objects.ready(), pk=pk)
    query = ClipFilterSerializer(
        data={
            name: value
            for name in ("label", "fold", "flag", "search")
            if (value := request.GET.get(name))
        }
    )
    found = dataset.clips.none()
    with showing_errors(request):
        found = find_clips(dataset, **query.validated_data) if query.is_valid() else found
    page = Paginator(found, PAGE_SIZE).get_page(request.GET.get("page"))
    context = _for_labelling(dataset, page) | {"page_obj": page, "flags": FLAGS}
    return render(request, "datasets/clips.html", context)


def review(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset.objects.ready(), pk=pk)
    if request.method == "POST":
        with showing_errors(request):
            new_review(dataset).wake_worker()
        return redirect("dataset-review", pk)
    found = Review.objects.filter(dataset=dataset).first()
    if getattr(request, "htmx", False) and not (found and found.is_active):
        return HttpResponseClientRefresh()
    page = Paginator(found.ranking if found else [], PAGE_SIZE).get_page(request.GET.get("page"))
    by_id = Clip.objects.in_bulk([suspect.clip for suspect in page])
    context = _for_labelling(dataset, by_id.values()) | {"review": found, "page_obj": page}
    context["rows"] = [{"clip": by_id[suspect.clip], "suspect": suspect} for suspect in page]
    if found:
        shown = dataset.kept.filter(pk__in=found.points).values_list("pk", "labels", "file")
        context["points"] = [[*row, *found.points[str(row[0])]] for row in shown]
    return render(request, "datasets/review.html", context)


def _for_labelling(dataset: Dataset, shown: Iterable[Clip]) -> dict[str, Any]:
    colours = class_colours()
    return {
        "dataset": dataset,
        "rows": [{"clip": clip} for clip in shown],
        "labelling": {
            "multi_label": dataset.multi_label,
            "classes": [[name, colours.get(name, NEUTRAL)] for name in dataset.classes],
            "set_aside": dataset.fine_labels,
            "clips": ClipSerializer(shown, many=True).data,
        },
    }


@require_POST
def edit(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset, pk=pk)
    with showing_errors(request):
        editing.apply(dataset, *(request.POST.get(name, "") for name in ("edit", "name", "to")))
        messages.success(request, "Changed. Earlier models keep the clips and labels they had.")
    return redirect(dataset)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    dataset = get_object_or_404(Dataset, pk=pk)
    dataset.discard()
    messages.success(request, f"Deleted {dataset.name}.")
    return redirect("datasets")


dataset_list = generic.ListView.as_view(
    queryset=Dataset.objects.exclude(into__isnull=False, state=State.DONE).defer("problems"),
    template_name="datasets/list.html",
    paginate_by=PAGE_SIZE,
)

urlpatterns = [
    path("datasets/", dataset_list, name="datasets"),
    path("datasets/<int:pk>/", DatasetView.as_view(), name="dataset"),
    path("datasets/<int:pk>/clips/", clips, name="dataset-clips"),
    path("datasets/<int:pk>/review/", review, name="dataset-review"),
    path("datasets/<int:pk>/edit/", edit, name="dataset-edit"),
    path("datasets/<int:pk>/delete/", delete, name="dataset-delete"),
]
