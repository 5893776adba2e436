from django.db.models import Prefetch, QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from nas.registry.models import without_scores
from nas.searches import serializers
from nas.searches.models import Search, Trial
from nas.searches.serializers import ListedSearchSerializer, SearchSerializer, TargetSerializer
from nas.searches.starting import create_search, create_training, hand_to_workers
from nas.searches.targets import add_target, all_targets
from nas.support.api import validated
from nas.support.jobs import State

_TRIALS = Trial.objects.select_related("model").defer(
    "outcome", "test_data", "model__mistakes_data"
)


class SearchViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Search.objects.select_related("dataset").defer("dataset__problems")

    def get_queryset(self) -> QuerySet[Search]:
        found = super().get_queryset().prefetch_related(without_scores("model"))
        return (
            found if self.action == "list" else found.prefetch_related(Prefetch("trials", _TRIALS))
        )

    def get_serializer_class(self) -> type[ListedSearchSerializer]:
        return ListedSearchSerializer if self.action == "list" else SearchSerializer

    @extend_schema(request=serializers.NewSearchSerializer, responses={202: SearchSerializer})
    def create(self, request: Request) -> Response:
        """Start a search. Poll it until it has a `model`, or its state is `failed`."""
        fields = validated(serializers.NewSearchSerializer, request)
        return _started(create_search(**fields, may_read_folders=request.user.is_superuser))

    @extend_schema(request=serializers.NewTrainingSerializer, responses={202: SearchSerializer})
    @action(detail=False, methods=["post"])
    def train(self, request: Request) -> Response:
        """Train one architecture. The run is followed like a search."""
        fields = validated(serializers.NewTrainingSerializer, request)
        return _started(create_training(**fields, may_read_folders=request.user.is_superuser))

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def cancel(self, request: Request, pk: str) -> Response:
        self.get_object().stop(State.CANCELLED)
        return Response(SearchSerializer(self.get_object()).data)


def _started(search: Search) -> Response:
    return Response(SearchSerializer(hand_to_workers(search)).data, status=202)


class TargetViewSet(viewsets.ViewSet):
    @extend_schema(responses=TargetSerializer(many=True))
    def list(self, request: Request) -> Response:
        return Response(TargetSerializer(all_targets().values(), many=True).data)

    @extend_schema(request=serializers.NewTargetSerializer, responses={201: TargetSerializer})
    def create(self, request: Request) -> Response:
        target = add_target(**validated(serializers.NewTargetSerializer, request))
        return Response(TargetSerializer(target).data, status=201)
