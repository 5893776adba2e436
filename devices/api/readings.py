"""Readings, and what is derived from them."""

from django.http import StreamingHttpResponse
from django.utils.text import slugify
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import serializers
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from devices.models import Group, Sensor
from devices.readings import calendar, exports, frames, listing, raw, report, storage
from nas.support.api import (
    BINARY_RESPONSE,
    ByName,
    NewestFirst,
    asked,
    streamed,
    validated,
)
from nas.support.roles import IsAdministrator


class ReadingQuery(serializers.Serializer):
    sensor = ByName(queryset=Sensor.objects.all(), default=None)
    since = serializers.DateTimeField(default=None)
    until = serializers.DateTimeField(default=None)
    limit = serializers.IntegerField(default=NewestFirst.page_size, min_value=1)
    cursor = serializers.RegexField(r"\A-?\d{1,16}(_\d{1,16}){3}\Z", default=None)


class ReadingSerializer(serializers.Serializer):
    sensor = serializers.CharField()
    synthetic = serializers.BooleanField()
    boot = serializers.IntegerField()
    seq = serializers.IntegerField()
    time = serializers.DateTimeField()
    clock = serializers.CharField(help_text="`right`, `corrected` or `unchecked`.")
    model = serializers.CharField()
    label = serializers.CharField(help_text="The top class, `quiet` or `unknown`.")  # type: ignore[assignment]
    labels = serializers.ListField(child=serializers.CharField(), help_text="Every class heard.")
    scores = serializers.DictField(child=serializers.FloatField())
    level_db = serializers.FloatField(help_text="LAeq.")
    max_db = serializers.FloatField(help_text="LAFmax.")
    unit = serializers.CharField(help_text="`dB(A)`, or `dBFS` if it was not calibrated.")


class ReadingsView(APIView):
    @extend_schema(
        parameters=[ReadingQuery],
        responses=inline_serializer(
            "ReadingPage",
            {
                "next": serializers.URLField(allow_null=True),
                "results": ReadingSerializer(many=True),
            },
        ),
    )
    def get(self, request: Request) -> Response:
        """Readings, newest first."""
        query = asked(ReadingQuery, request)
        limit = min(query["limit"], NewestFirst.max_page_size)
        found = raw.newest(
            query["sensor"] and query["sensor"].pk,
            since=calendar.to_ms(query["since"]) if query["since"] else 0,
            until=calendar.to_ms(query["until"]) if query["until"] else raw.END_OF_TIME,
            limit=limit + 1,
            before=query["cursor"] and tuple(map(int, query["cursor"].split("_"))),
        )
        following = None
        if len(found) > limit:
            cursor = "_".join(map(str, found[limit - 1].place))
            following = replace_query_param(request.build_absolute_uri(), "cursor", cursor)
        return Response({"next": following, "results": listing.with_sensors(found[:limit])})


class QuestionQuery(serializers.Serializer):
    sensor = ByName(queryset=Sensor.objects.all(), default=None)
    group = ByName(queryset=Group.objects.all(), default=None)
    first = serializers.DateField(
        default=None, help_text="A local day. Default: the day before `last`."
    )
    last = serializers.DateField(default=None, help_text="Default: today.")


class ReportQuery(QuestionQuery):
    label = serializers.CharField(default="")  # type: ignore[assignment]
    part = serializers.ChoiceField(["", *calendar.PARTS], default="")
    page = serializers.IntegerField(default=1, min_value=1, max_value=10**6)


class SoundView(APIView):
    @extend_schema(parameters=[ReportQuery], responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """Levels, class shares, a timeline and the loudest events of a sensor, a group or all."""
        query = asked(ReportQuery, request)
        options = {name: query.pop(name) for name in ("label", "part", "page")}
        return Response(report.answer(report.Question.of(**query), **options))


class ExportView(APIView):
    @extend_schema(parameters=[QuestionQuery], responses=BINARY_RESPONSE)
    def get(self, request: Request, kind: str, form: str) -> StreamingHttpResponse:
        """`readings`, `events` or `levels`, as `csv` or `geojson`."""
        question = report.Question.of(**asked(QuestionQuery, request))
        period = question.period
        name = f"{slugify(str(question))}-{kind}-{period.first}-{period.last}.{form}"
        pieces = exports.export(kind, form, question.sensors, period)
        return streamed(pieces, name, exports.FORMATS[form])


class FrameQuery(serializers.Serializer):
    since = serializers.DateTimeField()
    until = serializers.DateTimeField()
    label = serializers.CharField(default="", help_text="The one whose share is given.")  # type: ignore[assignment]


class FrameView(APIView):
    @extend_schema(parameters=[FrameQuery], responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        """Each sensor's main labels and level in one span of time."""
        query = asked(FrameQuery, request)
        since, until = (calendar.to_ms(query[name]) for name in ("since", "until"))
        return Response({"results": frames.frame(since, until, query["label"])})


class RetentionSerializer(serializers.Serializer):
    retention_days = serializers.IntegerField(allow_null=True, help_text="Null keeps everything.")


class StorageView(APIView):
    def get_permissions(self) -> list:
        return [IsAdministrator() if self.request.method == "POST" else IsAuthenticated()]

    @extend_schema(responses=OpenApiTypes.OBJECT)
    def get(self, request: Request) -> Response:
        return Response(storage.usage())

    @extend_schema(request=RetentionSerializer, responses=OpenApiTypes.OBJECT)
    def post(self, request: Request) -> Response:
        """Older readings are deleted within a minute. Their roll-ups stay."""
        days = validated(RetentionSerializer, request)["retention_days"]
        storage.set_retention(days, str(request.user))
        return self.get(request)
