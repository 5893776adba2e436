from dataclasses import asdict

from django.core.files.storage import default_storage
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.shortcuts import get_object_or_404
from drf_spectacular.utils import OpenApiParameter, extend_schema
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.request import Request
from rest_framework.response import Response

from nas.datasets import editing, ordering, serializers
from nas.datasets.catalogue import CATALOGUE
from nas.datasets.exporting import as_zip
from nas.datasets.models import Clip, Dataset, Review, stored_name
from nas.datasets.report import Report, find_clips
from nas.datasets.reviewing import new_review
from nas.datasets.serializers import ClipSerializer, DatasetSerializer, ReviewSerializer
from nas.engine.audio import media
from nas.engine.audio.decoding import decode_prefix
from nas.support.api import BINARY_RESPONSE, asked, streamed, validated

THUMBNAIL_COLUMNS = 400


class DatasetViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    queryset = Dataset.objects.all()
    serializer_class = DatasetSerializer
    filterset_fields = ("name",)

    @extend_schema(request=serializers.ImportSerializer, responses={202: DatasetSerializer})
    def create(self, request: Request) -> Response:
        """Start an import. Poll it until its state is `done`, `failed` or `waiting`."""
        fields = validated(serializers.ImportSerializer, request)
        if fields.get("path") and not request.user.is_superuser:
            raise PermissionDenied("Only administrators can import from the server's folders.")
        return Response(DatasetSerializer(ordering.start_import(**fields)).data, status=202)

    def perform_destroy(self, instance: Dataset) -> None:
        instance.discard()

    @extend_schema(request=serializers.AnswerSerializer, responses={202: DatasetSerializer})
    @action(detail=True, methods=["post"])
    def columns(self, request: Request, pk: str) -> Response:
        """Answer an import that is `waiting`."""
        fields = validated(serializers.AnswerSerializer, request)
        return Response(DatasetSerializer(ordering.answer(self.get_object(), **fields)).data, 202)

    @extend_schema(request=serializers.EditSerializer)
    @action(detail=True, methods=["post"])
    def edit(self, request: Request, pk: str) -> Response:
        editing.apply(
            dataset := self.get_object(), **validated(serializers.EditSerializer, request)
        )
        return Response(DatasetSerializer(dataset).data)

    @extend_schema(responses=serializers.ReportSerializer)
    @action(detail=True)
    def report(self, request: Request, pk: str) -> Response:
        return Response(Report(self.get_object()).in_full())

    @extend_schema(request=None, responses=ReviewSerializer)
    @action(detail=True, methods=["get", "post"])
    def review(self, request: Request, pk: str) -> Response:
        """Clips that are likely mislabelled, most doubtful first. POST looks for them anew."""
        if request.method == "POST":
            new_review(self.get_object()).wake_worker()
        return Response(ReviewSerializer(get_object_or_404(Review, dataset=self.get_object())).data)

    @extend_schema(responses=BINARY_RESPONSE)
    @action(detail=True)
    def export(self, request: Request, pk: str) -> StreamingHttpResponse:
        dataset = self.get_object()
        return streamed(as_zip(dataset), f"{dataset.name}.zip", "application/zip")

    @extend_schema(
        parameters=[serializers.ClipFilterSerializer], responses=ClipSerializer(many=True)
    )
    @action(detail=True, filter_backends=())
    def clips(self, request: Request, pk: str) -> Response:
        query = asked(serializers.ClipFilterSerializer, request)
        filters = {name: query[name] for name in query.keys() - {"limit", "cursor"}}
        page = self.paginate_queryset(find_clips(self.get_object(), **filters))
        return self.get_paginated_response(ClipSerializer(page, many=True).data)

    @extend_schema(
        parameters=[OpenApiParameter(name, str, "path") for name in ("digest", "form")],
        responses=BINARY_RESPONSE,
    )
    @action(detail=True, url_path=r"sounds/(?P<digest>[0-9a-f]{64})/(?P<form>wav|png)")
    def sound(self, request: Request, pk: str, digest: str, form: str) -> HttpResponse:
        """The first two minutes of a clip, to play or as a spectrogram."""
        if not (pk.isdecimal() and default_storage.exists(name := stored_name(int(pk), digest))):
            raise Http404
        with default_storage.open(name) as file:
            samples = decode_prefix(file, media.RATE, media.MAX_SECONDS)
        headers = {"Cache-Control": "private, max-age=604800, immutable"}
        if form == "wav":
            return HttpResponse(media.encode_wav(samples), "audio/wav", headers=headers)
        picture = media.render_spectrogram([samples], len(samples), THUMBNAIL_COLUMNS)
        return HttpResponse(picture, "image/png", headers=headers)


class ClipViewSet(mixins.RetrieveModelMixin, viewsets.GenericViewSet):
    queryset = Clip.objects.all()
    serializer_class = ClipSerializer

    @extend_schema(request=serializers.ClipChangeSerializer)
    def partial_update(self, request: Request, pk: str) -> Response:
        """Relabel, drop or restore it. Earlier models keep the labels that they had."""
        fields = validated(serializers.ClipChangeSerializer, request)
        return Response(ClipSerializer(editing.change_clip(self.get_object(), **fields)).data)


class CatalogueViewSet(viewsets.ViewSet):
    @extend_schema(responses=serializers.OfferSerializer(many=True))
    def list(self, request: Request) -> Response:
        offers = [
            asdict(o) | {"download": key if o.files else None} for key, o in CATALOGUE.items()
        ]
        return Response(serializers.OfferSerializer(offers, many=True).data)
