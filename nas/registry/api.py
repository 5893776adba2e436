import base64

from django.http import HttpResponse
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import serializers, viewsets
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from nas.engine.audio import media
from nas.engine.audio.decoding import iter_resampled_blocks
from nas.registry.assessing import new_assessment
from nas.registry.calibration import create_calibration_job
from nas.registry.classifying import FileClassifier
from nas.registry.describing import describe
from nas.registry.downloads import DOWNLOADS
from nas.registry.importing import import_model
from nas.registry.models import (
    Assessment,
    CalibrationJob,
    ModelJob,
    StarterJob,
    offered,
    without_scores,
)
from nas.registry.serializers import (
    AssessmentSerializer,
    AudioSerializer,
    ClassificationSerializer,
    DescriptionSerializer,
    LayerSerializer,
    MistakeSerializer,
    ModelImportSerializer,
    ModelJobSerializer,
    ModelVersionSerializer,
    NewAssessmentSerializer,
    NewCalibrationJobSerializer,
    NewStarterJobSerializer,
)
from nas.registry.starter import create_starter_job
from nas.support.api import BINARY_RESPONSE, download, validated

SPECTROGRAM_COLUMNS = 1600


class _WithMistakes(viewsets.ReadOnlyModelViewSet):
    @extend_schema(responses=MistakeSerializer(many=True))
    @action(detail=True, pagination_class=None)
    def mistakes(self, request: Request, **lookup: str) -> Response:
        return Response(self.get_object().mistakes())


class ModelVersionViewSet(_WithMistakes):
    queryset = offered().select_related("snapshot").defer("snapshot__clips_data", "mistakes_data")
    serializer_class = ModelVersionSerializer
    lookup_field = "name"

    @extend_schema(
        request={"multipart/form-data": ModelImportSerializer},
        responses={201: ModelVersionSerializer},
    )
    def create(self, request: Request) -> Response:
        """Import a .tflite file that was made elsewhere."""
        version = import_model(**validated(ModelImportSerializer, request))
        return Response(ModelVersionSerializer(version).data, status=201)

    @extend_schema(
        operation_id="models_download",
        parameters=[OpenApiParameter("form", str, "path", enum=list(DOWNLOADS))],
        responses=BINARY_RESPONSE,
    )
    @action(detail=True, url_path=f"(?P<form>{'|'.join(DOWNLOADS)})")
    def file(self, request: Request, name: str, form: str) -> HttpResponse:
        suffix, make = DOWNLOADS[form]
        return download(make(self.get_object()), name + suffix)

    @extend_schema(responses=LayerSerializer(many=True))
    @action(detail=True, pagination_class=None)
    def layers(self, request: Request, name: str) -> Response:
        return Response(LayerSerializer(self.get_object().graph.list_layers(), many=True).data)

    @extend_schema(request=AudioSerializer, responses=ClassificationSerializer)
    @action(
        detail=True,
        methods=["post"],
        parser_classes=[MultiPartParser],
        permission_classes=[IsAuthenticated],
    )
    def classify(self, request: Request, name: str) -> Response:
        fields = validated(AudioSerializer, request)
        upload = fields["file"]
        result = FileClassifier(self.get_object()).classify(upload.name, upload)
        if fields["spectrogram"]:
            upload.seek(0)
            samples = round(result["seconds"] * media.RATE)
            png = media.render_spectrogram(
                iter_resampled_blocks(upload, media.RATE), samples, SPECTROGRAM_COLUMNS
            )
            result["spectrogram"] = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return Response(result)


class AssessmentViewSet(_WithMistakes):
    queryset = (
        Assessment.objects.select_related("snapshot")
        .defer("snapshot__clips_data", "mistakes_data")
        .prefetch_related(without_scores("model"))
    )
    serializer_class = AssessmentSerializer

    @extend_schema(request=NewAssessmentSerializer, responses={202: AssessmentSerializer})
    def create(self, request: Request) -> Response:
        """Score a model on a dataset. Poll until its state is `done` or `failed`."""
        assessment = new_assessment(**validated(NewAssessmentSerializer, request))
        assessment.wake_worker()
        return Response(AssessmentSerializer(assessment).data, status=202)


class _ModelJobViewSet(viewsets.ReadOnlyModelViewSet):
    serializer_class = ModelJobSerializer

    def start_job(self, job: ModelJob) -> Response:
        job.wake_worker()
        return Response(ModelJobSerializer(job).data, status=202)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        self.get_object().cancel()
        return Response(ModelJobSerializer(self.get_object()).data)


class StarterJobViewSet(_ModelJobViewSet):
    queryset = StarterJob.objects.prefetch_related(without_scores("result"))

    @extend_schema(request=NewStarterJobSerializer, responses={202: ModelJobSerializer})
    def create(self, request: Request) -> Response:
        """Make a model with no dataset. Poll until it has a `model`, or its state is `failed`."""
        return self.start_job(create_starter_job(**validated(NewStarterJobSerializer, request)))


class CalibrationJobViewSet(_ModelJobViewSet):
    queryset = CalibrationJob.objects.prefetch_related(without_scores("result"))

    @extend_schema(request=NewCalibrationJobSerializer, responses={202: ModelJobSerializer})
    def create(self, request: Request) -> Response:
        """Make a version with new thresholds. Poll until it has a `model`, or has `failed`."""
        fields = validated(NewCalibrationJobSerializer, request)
        return self.start_job(create_calibration_job(**fields))


class ClassCountSerializer(serializers.Serializer):
    classes = serializers.IntegerField()


class ArchitectureViewSet(viewsets.ViewSet):
    lookup_field = "name"

    @extend_schema(
        parameters=[ClassCountSerializer, OpenApiParameter("name", str, "path")],
        responses=DescriptionSerializer,
    )
    def retrieve(self, request: Request, name: str) -> Response:
        """Estimate an architecture's costs."""
        query = ClassCountSerializer(data=request.query_params)
        query.is_valid(raise_exception=True)
        return Response(describe(name, query.validated_data["classes"]))
