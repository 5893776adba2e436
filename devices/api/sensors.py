import django_filters
from django.db.models import Count, QuerySet
from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from devices import esp32, health, sensor_table, sensors, serializers, visits
from devices.address import server_address
from devices.benchmarks import request_benchmark
from devices.models import Benchmark, Group, Sensor, Status, Visit
from devices.readings.calibration import calibrate
from devices.serializers import CalibrationSerializer, InvitationSerializer, invitation
from nas.registry.models import without_scores
from nas.support.api import BINARY_RESPONSE, download, validated
from nas.support.roles import IsAdministrator


class SensorFilter(django_filters.FilterSet):
    """For the fleet's page too."""

    name = django_filters.CharFilter()
    search = django_filters.CharFilter(method="by_text", help_text="Part of its name or hardware.")
    group = django_filters.ModelChoiceFilter(
        "groups", queryset=Group.objects.all(), to_field_name="name"
    )
    model = django_filters.CharFilter("running_model__name")
    status = django_filters.ChoiceFilter(choices=Status.choices)

    def by_text(self, found: QuerySet[Sensor], name: str, text: str) -> QuerySet[Sensor]:
        return sensors.matching(found, text)


class SensorViewSet(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    serializer_class = serializers.SensorSerializer
    filterset_class = SensorFilter

    def get_queryset(self) -> QuerySet[Sensor]:
        return sensors.with_models().prefetch_related("placements")

    @extend_schema(request=serializers.NewSensorSerializer, responses={201: InvitationSerializer})
    def create(self, request: Request) -> Response:
        sensor, code = sensors.register(**validated(serializers.NewSensorSerializer, request))
        return Response(invitation(sensor, code, server_address(request)), status=201)

    def perform_destroy(self, sensor: Sensor) -> None:
        sensors.delete(sensor, str(self.request.user))

    @extend_schema(
        request=serializers.SensorTableSerializer, responses={201: InvitationSerializer(many=True)}
    )
    @action(detail=False, methods=["post"], url_path="import", pagination_class=None)
    def import_table(self, request: Request) -> Response:
        file, server = (
            validated(serializers.SensorTableSerializer, request)["file"],
            server_address(request),
        )
        imported = sensor_table.import_sensors(file, file.name, str(request.user))
        return Response([invitation(*pair, server) for pair in imported], status=201)

    @extend_schema(request=None, responses=InvitationSerializer)
    @action(detail=True, methods=["post"])
    def code(self, request: Request, pk: str) -> Response:
        """Issue a new enrolment code."""
        sensor = self.get_object()
        return Response(invitation(sensor, sensors.issue_code(sensor), server_address(request)))

    @extend_schema(request=serializers.Esp32Serializer, responses=BINARY_RESPONSE)
    @action(detail=True, methods=["post"], url_path="esp32-image")
    def esp32_image(self, request: Request, pk: str) -> HttpResponse:
        """An NVS partition with Wi-Fi, this server and a new enrolment code, to flash at 0x9000."""
        fields = {"server": server_address(request)} | validated(
            serializers.Esp32Serializer, request
        )
        image = esp32.nvs_image(sensor := self.get_object(), str(request.user), **fields)
        return download(image, esp32.image_name(sensor))

    @extend_schema(request=serializers.PlacementSerializer)
    @action(detail=True, methods=["post"])
    def move(self, request: Request, pk: str) -> Response:
        sensors.place(self.get_object(), **validated(serializers.PlacementSerializer, request))
        return self.retrieve(request)

    @extend_schema(request=CalibrationSerializer, responses=CalibrationSerializer)
    @action(detail=True, methods=["post"])
    def calibrate(self, request: Request, pk: str) -> Response:
        fields = validated(CalibrationSerializer, request)
        made = calibrate(self.get_object(), str(request.user), **fields)
        return Response(CalibrationSerializer(made).data)

    @extend_schema(request=serializers.GroupsSerializer)
    @action(detail=True, methods=["post"])
    def groups(self, request: Request, pk: str) -> Response:
        """Replace its groups."""
        names = validated(serializers.GroupsSerializer, request)["groups"]
        sensors.set_groups(self.get_object(), names, str(request.user))
        return self.retrieve(request)

    @extend_schema(request=None, operation_id="sensors_change")
    @action(detail=True, methods=["post"], url_path=f"(?P<change>{'|'.join(sensors.CHANGES)})")
    def change(self, request: Request, pk: str, change: str) -> Response:
        """`pin`, `unpin`, `revoke` or `undo-calibration`."""
        sensors.CHANGES[change](self.get_object(), str(request.user))
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(
        detail=True,
        methods=["post"],
        url_path="forget-host-key",
        permission_classes=[IsAdministrator],
    )
    def forget_host_key(self, request: Request, pk: str) -> Response:
        visits.forget_login(self.get_object(), str(request.user))
        return self.retrieve(request)

    @extend_schema(responses=serializers.HealthSampleSerializer(many=True))
    @action(detail=True, pagination_class=None)
    def health(self, request: Request, pk: str) -> Response:
        """A sample for each five minutes of the last week."""
        samples = health.samples_of(self.get_object())
        return Response(serializers.HealthSampleSerializer(samples, many=True).data)


class GroupViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    queryset = Group.objects.annotate(size=Count("sensors"))
    serializer_class = serializers.GroupSerializer


class BenchmarkViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Benchmark.objects.select_related("sensor").prefetch_related(without_scores("model"))
    serializer_class = serializers.BenchmarkSerializer
    filterset_fields = ("model__name", "sensor__name")

    @extend_schema(request=serializers.NewBenchmarkSerializer, responses={202: serializer_class})
    def create(self, request: Request) -> Response:
        fields = validated(serializers.NewBenchmarkSerializer, request)
        benchmark = request_benchmark(**fields, who=str(request.user))
        return Response(self.get_serializer(benchmark).data, status=202)


class VisitViewSet(viewsets.ReadOnlyModelViewSet):
    """Work on a sensor over SSH."""

    queryset = Visit.objects.select_related("sensor")
    serializer_class = serializers.VisitSerializer
    permission_classes = (IsAdministrator,)

    @extend_schema(request=serializers.NewVisitSerializer, responses={202: serializer_class})
    def create(self, request: Request) -> Response:
        fields = validated(serializers.NewVisitSerializer, request)
        sensor, server = fields.pop("sensor"), server_address(request)
        visit = visits.start_visit(sensor, visits.Plan(server=server, **fields), str(request.user))
        return Response(self.get_serializer(visit).data, status=202)
