"""The pages that make a starter model and that calibrate a model, and their progress."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path

from nas.registry.calibration import create_calibration_job
from nas.registry.forms import CalibrationForm, StarterModelForm
from nas.registry.models import CalibrationJob, StarterJob, offered
from nas.registry.starter import URBAN_AUDIOSET_CLASSES, create_starter_job
from nas.support.pages import ActionView, ProgressView


class NewStarterModelView(ActionView):
    form_class = StarterModelForm
    template_name = "models/starter.html"
    extra_context = {"urban_classes": list(URBAN_AUDIOSET_CLASSES)}

    def act(self, **fields: Any) -> StarterJob:
        job = create_starter_job(**fields)
        job.wake_worker()
        return job


class NewCalibrationView(ActionView):
    form_class = CalibrationForm
    template_name = "models/calibrate.html"

    def dispatch(self, request: HttpRequest, name: str) -> Any:
        self.version = get_object_or_404(offered(), name=name)
        return super().dispatch(request)

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"version": self.version}

    def act(self, **fields: Any) -> CalibrationJob:
        job = create_calibration_job(self.version, **fields)
        job.wake_worker()
        return job


class ModelJobView(ProgressView):
    """Shows the job's progress and then redirects to the new version. A POST cancels it."""

    template_name = "models/job.html"
    context_object_name = "job"

    def render_to_response(self, context: dict[str, Any], **kwargs: Any) -> HttpResponse:
        if self.object.result and not getattr(self.request, "htmx", False):
            return redirect(self.object.result)
        return super().render_to_response(context, **kwargs)

    def post(self, request: HttpRequest, pk: int) -> HttpResponse:
        self.get_object().cancel()
        return redirect(request.path)


urlpatterns = [
    path("starter-models/new/", NewStarterModelView.as_view(), name="starter-new"),
    path("starter-models/<int:pk>/", ModelJobView.as_view(model=StarterJob), name="starter-job"),
    path("models/<slug:name>/calibrate/", NewCalibrationView.as_view(), name="model-calibrate"),
    path(
        "calibrations/<int:pk>/", ModelJobView.as_view(model=CalibrationJob), name="calibration-job"
    ),
]
