from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from nas.datasets.models import Dataset
from nas.engine.architectures import spaces
from nas.engine.evaluation.results import RECIPES
from nas.engine.hardware import timing
from nas.engine.search import strategies
from nas.registry.serializers import TimingSerializer
from nas.searches.backbones import BACKBONE_CHOICES
from nas.searches.models import Search, Trial
from nas.searches.results import results_of, teacher_score
from nas.support.api import ByName


class TargetSerializer(serializers.Serializer):
    name = serializers.CharField()
    processor = serializers.CharField()
    ram_bytes = serializers.IntegerField()
    flash_bytes = serializers.IntegerField()


class NewTargetSerializer(serializers.Serializer):
    name = serializers.CharField()
    processor = serializers.ChoiceField(list(timing.PROCESSORS))
    ram_kib = serializers.IntegerField()
    flash_kib = serializers.IntegerField()


class _SizeSerializer(serializers.Serializer):
    flash_bytes = serializers.IntegerField(source="costs.flash_bytes", allow_null=True)
    arena_bytes = serializers.IntegerField(source="costs.arena_bytes", allow_null=True)
    macs_per_second = serializers.IntegerField(source="costs.macs_per_second", allow_null=True)
    time = TimingSerializer(allow_null=True, help_text="On the target.")
    score = serializers.FloatField(allow_null=True)
    model = serializers.CharField(source="model.name", allow_null=True)


class TrialSerializer(_SizeSerializer, serializers.ModelSerializer):
    architecture = serializers.CharField(source="architecture_name")

    class Meta:
        model = Trial
        fields = (
            "number", "architecture", "role", "test_fold", "state", "error", "progress",
            *_SizeSerializer().fields, "validation_score", "merit", "elapsed_seconds", "curve",
        )  # fmt: skip


class ResultSerializer(_SizeSerializer):
    architecture = serializers.CharField()
    fits = serializers.BooleanField()
    pareto = serializers.BooleanField()


class ListedSearchSerializer(serializers.ModelSerializer):
    dataset = serializers.CharField(source="dataset.name")
    model = serializers.CharField(source="model.name", allow_null=True)
    target = TargetSerializer(allow_null=True)

    class Meta:
        model = Search
        fields: tuple[str, ...] = (
            "id", "dataset", "state", "error", "strategy", "space", "target", "recipe", "budget",
            "epochs", "seed", "test_folds", "model", "teacher", "backbone", "backbone_error",
            "created_at",
        )  # fmt: skip


class SearchSerializer(ListedSearchSerializer):
    trials = TrialSerializer(many=True)
    results = serializers.SerializerMethodField()
    pareto = serializers.SerializerMethodField()
    teacher_score = serializers.SerializerMethodField()

    class Meta(ListedSearchSerializer.Meta):
        fields = (
            *ListedSearchSerializer.Meta.fields, "trials", "results", "pareto", "teacher_score"
        )  # fmt: skip

    def get_teacher_score(self, search: Search) -> float | None:
        return teacher_score(search)

    @extend_schema_field(ResultSerializer(many=True))
    def get_results(self, search: Search) -> Any:
        return ResultSerializer(results_of(search), many=True).data

    @extend_schema_field(ResultSerializer(many=True))
    def get_pareto(self, search: Search) -> Any:
        return [result for result in self.get_results(search) if result["pareto"]]


class _ClassesField(serializers.JSONField):
    def to_internal_value(self, data: Any) -> Any:
        try:
            return msgspec.convert(data, str | dict[str, list[str]])
        except msgspec.ValidationError as error:
            raise serializers.ValidationError(str(error)) from error


class _NewRunSerializer(serializers.Serializer):
    dataset = ByName(queryset=Dataset.objects.all())
    target = serializers.CharField(required=False)
    folds = serializers.CharField(required=False, help_text="`all`, or folds such as `1,2`.")
    recipe = serializers.ChoiceField(list(RECIPES), required=False)
    budget = serializers.FloatField(required=False, help_text="Seconds.")
    epochs = serializers.IntegerField(required=False, help_text="In place of a budget.")
    seed = serializers.IntegerField(required=False)
    pretrain = ByName(queryset=Dataset.objects.all(), many=True, required=False)
    pretrain_epochs = serializers.IntegerField(required=False)
    background = ByName(
        queryset=Dataset.objects.all(), required=False, help_text="Sounds to read as unknown."
    )
    teacher = serializers.CharField(required=False, help_text="A Hugging Face audio model.")
    backbone = serializers.ChoiceField(
        BACKBONE_CHOICES, required=False, help_text="By default mn04, if it is available."
    )
    classes = _ClassesField(
        required=False, help_text="`urban`, or an object from each class to a list of labels."
    )


class NewSearchSerializer(_NewRunSerializer):
    strategy = serializers.ChoiceField(list(strategies.STRATEGIES), required=False)
    space = serializers.ChoiceField(list(spaces.SPACES), required=False)
    include_unfit = serializers.BooleanField(required=False)


class NewTrainingSerializer(_NewRunSerializer):
    architecture = serializers.CharField(required=False)
