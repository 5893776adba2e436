from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from nas.datasets.models import Dataset
from nas.engine.architectures.backbone import AUDIOSET_CLASS_COUNT
from nas.engine.architectures.layers import Architecture
from nas.engine.hardware.costs import Costs
from nas.engine.tflite.inspection import INPUTS
from nas.registry.device_times import DeviceTimes
from nas.registry.models import Assessment, ModelVersion
from nas.registry.starter import STARTER_TARGETS
from nas.support.api import ByName
from nas.support.jobs import State


class CostsSerializer(serializers.Serializer):
    parameters = serializers.IntegerField(source="costs.parameters")
    stored_values = serializers.IntegerField(source="costs.stored_values")
    macs_per_second = serializers.IntegerField(source="costs.macs_per_second")
    flash_bytes = serializers.IntegerField(source="costs.flash_bytes")
    arena_bytes = serializers.IntegerField(source="costs.arena_bytes")
    scratch_bytes = serializers.IntegerField(source="costs.scratch_bytes")
    flash_measured = serializers.BooleanField(source="costs.flash_measured")
    arena_measured = serializers.BooleanField(source="costs.arena_measured")


class TimingSerializer(serializers.Serializer):
    """From audio to scores."""

    ms_per_window = serializers.FloatField()
    ms_per_second = serializers.FloatField()
    measured = serializers.BooleanField(help_text="By a sensor. Otherwise it is an estimate.")


class Description(NamedTuple):
    architecture: Architecture
    costs: Costs


class DescriptionSerializer(CostsSerializer):
    architecture = serializers.CharField(source="architecture.name")
    device_times = serializers.SerializerMethodField()

    @cached_property
    def _times(self) -> DeviceTimes:
        return DeviceTimes()

    @extend_schema_field(serializers.DictField(child=TimingSerializer()))
    def get_device_times(self, described: Description | ModelVersion) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self._times.everywhere(described.architecture)))


class ClassScoresSerializer(serializers.Serializer):
    name = serializers.CharField()
    threshold = serializers.FloatField()
    clips = serializers.IntegerField(help_text="Test clips that hold it. With none, no scores.")
    missed = serializers.IntegerField()
    false_alarms = serializers.IntegerField()
    precision = serializers.FloatField(allow_null=True)
    recall = serializers.FloatField(allow_null=True)
    f1 = serializers.FloatField(allow_null=True)


class UnknownSoundsSerializer(serializers.Serializer):
    """In windows, against the test clips of the model's background dataset."""

    false_alarms_per_hour = serializers.FloatField(
        allow_null=True, help_text="Of unbroken background sound."
    )
    false_alarm_share = serializers.FloatField(allow_null=True)
    recall = serializers.FloatField(allow_null=True)


def _build_interval_field(**options: Any) -> serializers.ListField:
    return serializers.ListField(
        child=serializers.FloatField(), allow_null=True, help_text="95% interval.", **options
    )


class ClassDetectionSerializer(serializers.Serializer):
    name = serializers.CharField()
    threshold = serializers.FloatField()
    recall = serializers.FloatField(allow_null=True)
    false_alarms_per_hour = serializers.FloatField(allow_null=True)


class DetectionSerializer(serializers.Serializer):
    """What a sensor would report, at the model's thresholds."""

    recall_audio = serializers.CharField()
    recall_interval = _build_interval_field(source="result.recall_interval")
    recall_in_background = serializers.FloatField(
        source="result.recall_in_background", allow_null=True, help_text="Mixed in at 5 dB SNR."
    )
    false_alarm_audio = serializers.CharField()
    is_real_background = serializers.BooleanField()
    false_alarm_share = serializers.FloatField(source="result.false_alarm_share", allow_null=True)
    false_alarms_per_hour_interval = _build_interval_field()
    false_alarm_summary = serializers.CharField()
    classes = ClassDetectionSerializer(many=True)


class ScoredSerializer(serializers.Serializer):
    recall = serializers.FloatField(source="detection.result.recall", allow_null=True)
    false_alarms_per_hour = serializers.FloatField(
        source="detection.false_alarms_per_hour", allow_null=True
    )
    detection = DetectionSerializer(allow_null=True)
    dataset = serializers.JSONField(source="snapshot.summary", allow_null=True)
    metric = serializers.CharField()
    score = serializers.FloatField(allow_null=True)
    score_interval = _build_interval_field()
    baseline_score = serializers.FloatField(
        allow_null=True,
        help_text="For always giving the majority class or, if multi-label, every class.",
    )
    macro = serializers.DictField(child=serializers.FloatField())
    per_class = ClassScoresSerializer(many=True)
    confusion = serializers.JSONField(allow_null=True)


class ModelVersionSerializer(DescriptionSerializer, ScoredSerializer, serializers.ModelSerializer):
    model = serializers.CharField(source="name")
    labels = serializers.ListField(source="manifest.labels", child=serializers.CharField())
    multi_label = serializers.BooleanField(source="manifest.multi_label")
    backbone = serializers.CharField(
        help_text="The AudioSet backbone in it or as its teacher, or `none`."
    )
    thresholds = serializers.DictField(child=serializers.FloatField())
    score_method = serializers.CharField()
    folds = serializers.DictField(source="fold_scores", child=serializers.FloatField())
    spread = serializers.FloatField(allow_null=True)
    robustness = serializers.DictField(child=serializers.FloatField())
    unknown_sounds = UnknownSoundsSerializer(allow_null=True)

    class Meta:
        model = ModelVersion
        fields = (
            "model", "synthetic", "imported_from", "number_type", "recipe", "labels", "multi_label",
            "backbone", "thresholds",
            *ScoredSerializer().fields, "float_score", "score_method", "folds", "spread",
            "robustness", "unknown_sounds", *DescriptionSerializer().fields, "latency_p50_ms",
            "latency_p95_ms", "created_at",
        )  # fmt: skip


class AssessmentSerializer(ScoredSerializer, serializers.ModelSerializer):
    model = serializers.CharField(source="model.name")
    clips = serializers.IntegerField()
    left_out = serializers.IntegerField()
    warning = serializers.CharField()

    class Meta:
        model = Assessment
        fields = (
            "id", "model", "state", "progress", "error", *ScoredSerializer().fields, "clips",
            "left_out", "warning", "seen_clips", "related_clips", "unseen_score",
            "average_precision", "created_at",
        )  # fmt: skip


class NewAssessmentSerializer(serializers.Serializer):
    model = ByName(queryset=ModelVersion.objects.all())
    dataset = ByName(queryset=Dataset.objects.all())
    classes = serializers.DictField(
        child=serializers.ListField(child=serializers.CharField()),
        required=False,
        help_text="For a class of the model, the dataset's labels that mean it too.",
    )


class ModelJobSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    state = serializers.ChoiceField(State.choices)
    progress = serializers.FloatField()
    error = serializers.CharField()
    model = serializers.CharField(
        source="result.name", allow_null=True, help_text="The new version."
    )
    created_at = serializers.DateTimeField()


class NewStarterJobSerializer(serializers.Serializer):
    classes = serializers.ListField(
        child=serializers.CharField(),
        required=False,
        max_length=AUDIOSET_CLASS_COUNT,
        help_text="AudioSet classes. By default the model has the 11 urban classes.",
    )
    name = serializers.CharField(required=False)
    target = serializers.ChoiceField(STARTER_TARGETS, required=False)


class NewCalibrationJobSerializer(serializers.Serializer):
    model = ByName(queryset=ModelVersion.objects.all())
    background = ByName(queryset=Dataset.objects.all(), required=False)
    false_alarms_per_hour = serializers.FloatField(required=False)
    thresholds = serializers.DictField(child=serializers.FloatField(), required=False)
    test_dataset = ByName(queryset=Dataset.objects.all(), required=False, help_text="For recall.")


class MistakeSerializer(serializers.Serializer):
    file = serializers.CharField()
    digest = serializers.CharField()
    fold = serializers.IntegerField()
    missed = serializers.ListField(child=serializers.CharField())
    wrong = serializers.ListField(child=serializers.CharField())
    sureness = serializers.FloatField(help_text="The highest score among the wrong classes.")


class LayerSerializer(serializers.Serializer):
    operator = serializers.CharField()
    shape = serializers.ListField(child=serializers.IntegerField())
    weight_bytes = serializers.IntegerField()
    live_bytes = serializers.IntegerField()
    macs = serializers.IntegerField(help_text="For one window.")


class ModelImportSerializer(serializers.Serializer):
    tflite = serializers.FileField()
    labels = serializers.FileField(help_text="One on each line, or a table with a name column.")
    name = serializers.CharField(required=False)
    input = serializers.ChoiceField(list(INPUTS.items()))
    sample_rate = serializers.IntegerField(min_value=1, max_value=10**6)
    seconds = serializers.FloatField(required=False, min_value=0.01, max_value=100)
    fft_size = serializers.IntegerField(required=False, min_value=1, max_value=10**6)
    hop = serializers.IntegerField(required=False, min_value=1, max_value=10**6)
    mels = serializers.IntegerField(required=False, min_value=1, max_value=10**4)
    low_hz = serializers.FloatField(required=False)
    high_hz = serializers.FloatField(required=False)
    reference = serializers.ChoiceField(["max", "one"], required=False)
    multi_label = serializers.BooleanField(required=False)
    threshold = serializers.FloatField(required=False)


class HeardSerializer(serializers.Serializer):
    start = serializers.FloatField()
    end = serializers.FloatField()
    label = serializers.CharField()  # type: ignore[assignment]
    score = serializers.FloatField()


class AudioSerializer(serializers.Serializer):
    file = serializers.FileField()
    spectrogram = serializers.BooleanField(default=False)


class ClassificationSerializer(serializers.Serializer):
    file = serializers.CharField()
    label = serializers.CharField()  # type: ignore[assignment]
    labels = serializers.ListField(child=serializers.CharField())
    scores = serializers.DictField(child=serializers.FloatField())
    gated = serializers.ListField(
        child=serializers.CharField(),
        help_text="Classes that reached their thresholds, and that the noise gate stopped.",
    )
    level_db = serializers.FloatField(help_text="Of the loudest window, in dBFS.")
    seconds = serializers.FloatField()
    events = HeardSerializer(many=True)
    spectrogram = serializers.CharField(required=False, help_text="A PNG, as a data URL.")
