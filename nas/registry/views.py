from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path
from django.views import generic

from nas.datasets.colours import class_colours, with_colours
from nas.engine.evaluation import results
from nas.registry import comparing
from nas.registry.assessing import new_assessment
from nas.registry.downloads import device_times
from nas.registry.forms import AssessmentForm, ModelImportForm
from nas.registry.importing import import_model
from nas.registry.models import SCORE_FIELDS, Assessment, ModelVersion, Scored, offered
from nas.support.pages import PAGE_SIZE, ActionView, ProgressView, showing_errors
from sensors_agent.frontend import window_seconds


def _scores(scored: Scored) -> dict[str, Any]:
    colours, manifest, report = class_colours(), scored.manifest, scored.detection
    rows: list[dict[str, Any]] = (report.classes if report else []) or [
        {"name": name, "threshold": threshold}
        for name, threshold in zip(manifest.labels, manifest.thresholds, strict=True)
    ]
    rows = [row | {"colour": colours[row["name"]]} for row in rows]
    curves = [
        row | {"points": points}
        for row, points in zip(rows, report.curves if report else [], strict=False)
        if row["recall"] is not None and row["false_alarms_per_hour"] is not None
    ]
    return {
        "detection_rows": rows,
        "curves": curves,
        "scored": scored,
        "classes": [row | {"colour": colours[row["name"]]} for row in scored.per_class],
        "confusion": {"labels": scored.manifest.labels, "counts": scored.confusion},
    }


def model(request: HttpRequest, name: str) -> HttpResponse:
    version = get_object_or_404(ModelVersion, name=name)
    conditions, layers = version.robustness, []
    if not version.is_deleted:
        with showing_errors(request):
            layers = version.graph.list_layers()
    context = {
        "version": version,
        "gains": {
            f"{gain:+} dB" if gain else "0 dB": conditions.get(
                results.format_gain_name(gain) if gain else results.AS_RECORDED
            )
            for gain in sorted([0, *results.GAINS_DB], reverse=True)
        },
        "snrs": {
            f"{snr} dB": conditions.get(results.format_snr_name(snr)) for snr in results.SNRS_DB
        },
        "window_seconds": window_seconds(version.manifest.front_end),
        "times": device_times(version),
        "layers": layers,
        "most": {
            cost: max((getattr(layer, cost) for layer in layers), default=0)
            for cost in ("weight_bytes", "live_bytes", "macs")
        },
    }
    return render(request, "models/detail.html", context | _scores(version))


def try_it(request: HttpRequest, name: str) -> HttpResponse:
    version = get_object_or_404(offered(), name=name)
    colours = dict(with_colours(version.manifest.labels, class_colours()))
    return render(request, "models/try.html", {"version": version, "colours": colours})


def mistakes(request: HttpRequest, kind: type[Scored], **lookup: Any) -> HttpResponse:
    scored = get_object_or_404(kind, **lookup)
    found = scored.mistakes(request.GET.get("missed", ""), request.GET.get("wrong", ""))
    page = Paginator(found, PAGE_SIZE).get_page(request.GET.get("page"))
    return render(request, "models/mistakes.html", {"scored": scored, "page_obj": page})


def compare(request: HttpRequest) -> HttpResponse:
    names = request.GET.getlist("model")[: comparing.MAX_COMPARED + 1]
    versions = list(ModelVersion.objects.filter(name__in=names).order_by("pk"))
    if not 2 <= len(versions) <= comparing.MAX_COMPARED:
        messages.error(request, f"Tick 2 to {comparing.MAX_COMPARED} versions to compare.")
        return redirect("models")
    times = [device_times(version) for version in versions]
    context = {
        "versions": versions,
        "were_tested_alike": comparing.were_tested_alike(versions),
        "scores": comparing.ranked([version.score for version in versions]),
        "conditions": {
            name: comparing.ranked([version.robustness.get(name) for version in versions])
            for name in results.CONDITIONS[1:]
        },
        "times": {device: [own.get(device) for own in times] for each in times for device in each},
        "classes": comparing.f1_by_class(versions),
        "elsewhere": comparing.on_other_datasets(versions),
    }
    return render(request, "models/compare.html", context)


class ImportView(ActionView):
    form_class = ModelImportForm
    template_name = "models/import.html"

    def act(self, **fields: Any) -> ModelVersion:
        return import_model(**fields)


class NewAssessmentView(ActionView):
    form_class = AssessmentForm
    template_name = "models/score.html"

    def dispatch(self, request: HttpRequest, name: str) -> Any:
        self.version = get_object_or_404(offered(), name=name)
        return super().dispatch(request)

    def act(self, **fields: Any) -> Assessment:
        assessment = new_assessment(self.version, **fields)
        assessment.wake_worker()
        return assessment


class AssessmentView(ProgressView):
    model = Assessment
    template_name = "models/assessment.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**_scores(self.object))


model_list = generic.ListView.as_view(
    queryset=offered().defer(*SCORE_FIELDS),
    template_name="models/list.html",
    paginate_by=PAGE_SIZE,
)

urlpatterns = [
    path("models/", model_list, name="models"),
    path("models/import/", ImportView.as_view(), name="model-import"),
    path("models/compare/", compare, name="model-compare"),
    path("models/<slug:name>/", model, name="model"),
    path("models/<slug:name>/try/", try_it, name="model-try"),
    path("models/<slug:name>/score/", NewAssessmentView.as_view(), name="model-score"),
    path("models/<slug:name>/mistakes/", mistakes, {"kind": ModelVersion}, name="model-mistakes"),
    path("assessments/<int:pk>/", AssessmentView.as_view(), name="assessment"),
    path(
        "assessments/<int:pk>/mistakes/", mistakes, {"kind": Assessment}, name="assessment-mistakes"
    ),
]
