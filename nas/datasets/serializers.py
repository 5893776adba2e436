from typing import Any

from drf_spectacular.utils import extend_schema_field
from msgspec import structs
from rest_framework import serializers

from nas.datasets.catalogue import CATALOGUE
from nas.datasets.editing import EDITS
from nas.datasets.layouts.public import SUBSETS
from nas.datasets.models import Clip, Dataset, Review
from nas.datasets.report import FLAGS
from nas.support.api import ByName

MAX_SUSPECTS = 1000


def _names(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), **options)


class ProblemSerializer(serializers.Serializer):
    file = serializers.CharField()
    reason = serializers.CharField()
    kind = serializers.CharField(help_text="missing, unreadable, unlabelled or conflicting")


class DatasetSerializer(serializers.ModelSerializer):
    clips = serializers.IntegerField(source="clip_count")
    classes = serializers.SerializerMethodField()
    class_names = _names(source="classes")
    set_aside = _names(source="fine_labels")
    folds = serializers.SerializerMethodField()
    problems = ProblemSerializer(many=True)
    previews = serializers.JSONField(source="previews_data", help_text="Of tables, while it waits.")

    class Meta:
        model = Dataset
        fields = (
            "id", "name", "state", "progress", "activity", "error", "previews", "into", "synthetic",
            "layouts", "clips", "classes", "class_names", "set_aside", "multi_label", "folds",
            "fold_origin", "problems", "created_at",
        )  # fmt: skip

    def get_classes(self, dataset: Dataset) -> int:
        return len(dataset.classes)

    def get_folds(self, dataset: Dataset) -> int:
        return len(dataset.folds)


class ChoicesSerializer(serializers.Serializer):
    """Columns go by their titles. One that is left out is guessed, and "-" means none."""

    by_folders = serializers.BooleanField(required=False)
    label = serializers.CharField(required=False, help_text="The class of every clip.")  # type: ignore[assignment]
    table = serializers.CharField(required=False, help_text="Its path, if there are several.")
    file_column = serializers.CharField(required=False)
    label_columns = _names(required=False)
    fold_column = serializers.CharField(required=False)
    group_column = serializers.CharField(required=False)
    start_column = serializers.CharField(required=False)
    end_column = serializers.CharField(required=False)
    empty_is_negative = serializers.BooleanField(required=False)


class AnswerSerializer(ChoicesSerializer):
    spreadsheet = serializers.FileField(required=False, help_text="In place of the earlier one.")


class ImportSerializer(ChoicesSerializer):
    name = serializers.CharField(required=False)
    into = ByName(queryset=Dataset.objects.all(), required=False, help_text="Adds to a dataset.")
    upload = serializers.ListField(
        child=serializers.FileField(), required=False, help_text="Archives, tables or audio."
    )
    path = serializers.CharField(
        required=False, help_text="A folder or archive on the server. Administrators only."
    )
    download = serializers.ChoiceField(list(CATALOGUE), required=False)
    combine = ByName(queryset=Dataset.objects.all(), many=True, required=False)
    subset = serializers.ChoiceField(list(SUBSETS), required=False)


class EditSerializer(serializers.Serializer):
    edit = serializers.ChoiceField(EDITS)
    name = serializers.CharField(required=False, help_text="Of a class.")
    to = serializers.CharField(required=False, help_text="Another class's name merges the two.")


class ReportSerializer(serializers.Serializer):
    missing = _names()
    unreadable = _names()
    unlabelled = _names()
    conflicting = _names()
    silent = _names()
    clipped = _names()
    duplicates = serializers.ListField(child=_names())
    duplicates_across_folds = serializers.ListField(child=_names())
    thin_classes = _names()
    one_fold_classes = _names()


class ClipSerializer(serializers.ModelSerializer):
    dropped = serializers.SerializerMethodField()

    class Meta:
        model = Clip
        fields = (
            "id", "dataset", "file", "digest", "labels", "unknown", "fold", "source", "seconds",
            "fault", "dropped",
        )  # fmt: skip

    def get_dropped(self, clip: Clip) -> bool:
        return bool(clip.dropped)


class ClipFilterSerializer(serializers.Serializer):
    label = serializers.CharField(required=False, max_length=100)  # type: ignore[assignment]
    fold = serializers.IntegerField(required=False, min_value=0, max_value=999)
    flag = serializers.ChoiceField(list(FLAGS), required=False)
    search = serializers.CharField(required=False, help_text="Part of a file's name.")
    limit = serializers.IntegerField(required=False)
    cursor = serializers.CharField(required=False)


class ClipChangeSerializer(serializers.Serializer):
    labels = _names(required=False, max_length=1000)
    dropped = serializers.BooleanField(required=False)


class SuspectSerializer(serializers.Serializer):
    clip = serializers.IntegerField()
    file = serializers.CharField()
    labels = _names(help_text="When it was checked.")
    belief = serializers.FloatField(help_text="How likely those seem, from 0 to 1.")
    suggested = _names()


class ReviewSerializer(serializers.ModelSerializer):
    suspects = serializers.SerializerMethodField()

    class Meta:
        model = Review
        fields = ("state", "progress", "error", "agreement", "suspects", "points", "created_at")

    @extend_schema_field(SuspectSerializer(many=True))
    def get_suspects(self, review: Review) -> list[dict[str, Any]]:
        first = review.ranking[:MAX_SUSPECTS]
        clips = Clip.objects.in_bulk([suspect.clip for suspect in first])
        return [structs.asdict(each) | {"file": clips[each.clip].file} for each in first]


class OfferSerializer(serializers.Serializer):
    download = serializers.CharField(allow_null=True, help_text="Null if it needs an account.")
    title = serializers.CharField()
    about = serializers.CharField()
    size = serializers.CharField()
    licence = serializers.CharField()
    citation = serializers.CharField()
    home = serializers.CharField()
