from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from devices import serializers
from devices.models import Event, Rollout
from devices.rollouts import controls
from devices.rollouts.fitness import Fitness
from devices.rollouts.starting import Audience, start_rollout
from devices.serializers import ListedRolloutSerializer, ObstacleSerializer, RolloutSerializer
from nas.registry.models import without_scores
from nas.support.api import validated


class RolloutViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Rollout.objects.prefetch_related(without_scores("model"))

    def get_serializer_class(self) -> type[ListedRolloutSerializer]:
        return ListedRolloutSerializer if self.action == "list" else RolloutSerializer

    @extend_schema(request=serializers.NewRolloutSerializer, responses={202: RolloutSerializer})
    def create(self, request: Request) -> Response:
        fields = validated(serializers.NewRolloutSerializer, request)
        rollout = start_rollout(audience=_take_audience(fields), who=str(request.user), **fields)
        return Response(RolloutSerializer(rollout).data, status=202)

    @extend_schema(request=serializers.AudienceSerializer, responses=ObstacleSerializer(many=True))
    @action(detail=False, methods=["post"], url_path="check", pagination_class=None)
    def obstacles(self, request: Request) -> Response:
        """The sensors that such a rollout would skip. It starts nothing."""
        fields = validated(serializers.AudienceSerializer, request)
        fitness = Fitness(fields["model"], fields["shadow"])
        return Response(fitness.listed(_take_audience(fields).sensors))

    @extend_schema(request=None, operation_id="rollouts_change")
    @action(detail=True, methods=["post"], url_path=f"(?P<change>{'|'.join(controls.CONTROLS)})")
    def change(self, request: Request, pk: str, change: str) -> Response:
        """One of its `actions`. `retry` and `promote` answer with the new rollout."""
        followed = controls.apply(self.get_object().pk, change, str(request.user))
        return Response(RolloutSerializer(followed).data)


def _take_audience(fields: dict[str, Any]) -> Audience:
    return Audience.of(fields.pop("sensors"), fields.pop("groups"), fields.pop("all"))


class EventViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Who did what to the fleet."""

    queryset = Event.objects.select_related("sensor")
    serializer_class = serializers.EventSerializer
    filterset_fields = ("rollout", "sensor__name")
