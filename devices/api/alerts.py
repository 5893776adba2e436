from typing import Any

import django_filters
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.decorators import action
from rest_framework.permissions import SAFE_METHODS, IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from devices.alerts import notices, rules
from devices.models import Alert, Destination, Group, Rule
from nas.support.api import ByName, validated
from nas.support.roles import IsAdministrator


class RuleSerializer(serializers.ModelSerializer):
    name = serializers.CharField()
    seconds = serializers.IntegerField(default=0)
    cool_down_minutes = serializers.IntegerField(default=rules.COOL_DOWN_MINUTES)
    level_db = serializers.FloatField(default=None, allow_null=True)
    group = ByName(queryset=Group.objects.all(), default=None, allow_null=True)
    destinations = ByName(queryset=Destination.objects.all(), many=True, default=list)

    class Meta:
        model = Rule
        fields = (
            "id", "name", "kind", "label", "level_db", "seconds", "hours", "group",
            "cool_down_minutes", "destinations",
        )  # fmt: skip


class DestinationSerializer(serializers.ModelSerializer):
    name = serializers.CharField()
    url = serializers.CharField(write_only=True, max_length=4000, help_text="An Apprise address.")

    class Meta:
        model = Destination
        fields = ("id", "name", "url", "service")
        read_only_fields = ("service",)


class AlertSerializer(serializers.ModelSerializer):
    rule = serializers.CharField(source="rule.name", allow_null=True)
    sensor = serializers.CharField(source="sensor.name")
    undelivered = serializers.ListField(source="notices.all", child=serializers.CharField())

    class Meta:
        model = Alert
        fields = (
            "id", "rule", "sensor", "raised_at", "message", "acknowledged_at", "acknowledged_by",
            "undelivered",
        )  # fmt: skip


class _Removable(mixins.DestroyModelMixin, viewsets.ReadOnlyModelViewSet):
    def perform_destroy(self, instance: Any) -> None:
        rules.remove(instance, str(self.request.user))


class RuleViewSet(_Removable):
    queryset = Rule.objects.select_related("group").prefetch_related("destinations")
    serializer_class = RuleSerializer

    def create(self, request: Request) -> Response:
        rule = rules.add_rule(str(request.user), **validated(RuleSerializer, request))
        return Response(RuleSerializer(rule).data, status=201)


class DestinationViewSet(_Removable):
    queryset = Destination.objects.all()
    serializer_class = DestinationSerializer

    def get_permissions(self) -> list:
        return [IsAuthenticated() if self.request.method in SAFE_METHODS else IsAdministrator()]

    def create(self, request: Request) -> Response:
        fields = validated(DestinationSerializer, request)
        made = notices.add_destination(**fields, who=str(request.user))
        return Response(DestinationSerializer(made).data, status=201)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def test(self, request: Request, pk: str) -> Response:
        notices.send_test(self.get_object())
        return self.retrieve(request)


class AlertFilter(django_filters.FilterSet):
    sensor = django_filters.CharFilter("sensor__name")
    open = django_filters.BooleanFilter("acknowledged_at", "isnull")


class AlertViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Alert.objects.select_related("rule", "sensor").prefetch_related(
        "notices__destination"
    )
    serializer_class = AlertSerializer
    filterset_class = AlertFilter

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def acknowledge(self, request: Request, pk: str) -> Response:
        rules.acknowledge(Alert.objects.filter(pk=self.get_object().pk), str(request.user))
        return self.retrieve(request)
