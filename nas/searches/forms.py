from typing import Any

from django import forms

from nas.datasets.class_lists import read_mapping
from nas.datasets.models import Dataset
from nas.engine.architectures import spaces
from nas.engine.evaluation.results import DEFAULT_RECIPE, RECIPES
from nas.engine.hardware import timing
from nas.engine.hardware.targets import DEFAULT_TARGET, KIB
from nas.engine.search.strategies import STRATEGIES
from nas.searches.backbones import BACKBONE_CHOICES
from nas.searches.starting import SEARCH_BUDGET, TRAINING_BUDGET
from nas.searches.targets import all_targets
from nas.support.pages import Form


def _target_choices() -> list[tuple[str, str]]:
    return [
        (name, f"{name}: {t.ram_bytes // KIB:,} KiB RAM, {t.flash_bytes // KIB:,} KiB flash")
        for name, t in all_targets().items()
    ]


class _RunForm(Form):
    """The usual fields come first. Those in `further` are folded away until one is used."""

    further: tuple[str, ...] = (
        "backbone",
        "recipe",
        "epochs",
        "pretrain",
        "pretrain_epochs",
        "classes",
        "class_table",
        "teacher",
        "seed",
    )

    dataset = forms.ModelChoiceField(Dataset.objects.ready(), empty_label=None)
    folds = forms.CharField(
        label="Test folds",
        required=False,
        help_text="The first if empty, or all if a class is thin. "
        "“all” cross-validates, then makes a model from every clip.",
    )
    background = forms.ModelChoiceField(
        Dataset.objects.ready(),
        required=False,
        empty_label="None",
        help_text="Other sounds that the sensors will hear. The model learns to call them unknown.",
    )
    backbone = forms.ChoiceField(
        label="Pretrained backbone",
        choices=[("", "mn04, if it is available"), *((name, name) for name in BACKBONE_CHOICES)],
        required=False,
        help_text="It is the model where it fits, and otherwise the teacher. "
        "Choose none to train from scratch.",
    )
    recipe = forms.ChoiceField(choices=list(RECIPES.items()), required=False)
    epochs = forms.IntegerField(required=False, help_text="If given, they replace the time.")
    pretrain = forms.ModelMultipleChoiceField(
        Dataset.objects.ready(),
        label="Pretrain on",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    pretrain_epochs = forms.IntegerField(label="Pretraining epochs", required=False)
    classes = forms.ChoiceField(
        choices=[("", "The dataset's own"), ("urban", "The 11 urban classes of Cassens et al.")],
        required=False,
    )
    class_table = forms.FileField(
        label="Or your own classes",
        required=False,
        help_text="A table with the columns class and label, and a row for each label to map.",
    )
    teacher = forms.CharField(
        required=False,
        help_text="A Hugging Face audio model to learn from and compare with, by name or folder.",
    )
    seed = forms.IntegerField(required=False)

    @property
    def shows_further(self) -> bool:
        usual: tuple[object, ...] = (None, "", [], False, DEFAULT_RECIPE)
        return any(self[name].value() not in usual for name in self.further)

    def arguments(self) -> dict[str, Any]:
        fields = {
            name: value for name, value in self.cleaned_data.items() if value not in (None, "")
        }
        if table := fields.pop("class_table", None):
            fields["classes"] = read_mapping(table.read(), table.name)
        if "epochs" in fields:
            fields.pop("budget", None)
        return fields | {"pretrain": list(fields["pretrain"])}


class SearchForm(_RunForm):
    further = ("space", "strategy", "folds", "include_unfit", *_RunForm.further)
    field_order = ["dataset", "target", "budget", "background", *further]

    target = forms.ChoiceField(choices=_target_choices, initial=DEFAULT_TARGET)
    space = forms.ChoiceField(
        label="Networks to try",
        choices=[
            ("", "The best for the target"),
            *((name, s.title) for name, s in spaces.SPACES.items()),
        ],
        required=False,
    )
    budget = forms.FloatField(
        label="Time in seconds",
        initial=SEARCH_BUDGET,
        required=False,
        help_text="For the whole search, the winner's training included.",
    )
    strategy = forms.ChoiceField(
        choices=[("", "The usual for these networks"), *STRATEGIES.items()], required=False
    )
    include_unfit = forms.BooleanField(
        label="In a grid, also train what does not fit, for comparison", required=False
    )


class TrainingForm(_RunForm):
    field_order = ["dataset", "architecture", "target", "folds", "budget", "background"]

    architecture = forms.CharField(
        required=False,
        help_text="The best for the target if empty. Or a name, such as mn04, compact, "
        "compact-w16-d3, escnas-k16-c4 or urban-small-32.",
    )
    target = forms.ChoiceField(choices=lambda: [("", "Any"), *_target_choices()], required=False)
    budget = forms.FloatField(label="Seconds per model", initial=TRAINING_BUDGET, required=False)


class TargetForm(Form):
    name = forms.CharField()
    processor = forms.ChoiceField(
        choices=list(timing.PROCESSORS.items()),
        help_text="The nearest one. It decides whether a model keeps up with real time.",
    )
    ram_kib = forms.IntegerField(label="RAM for the model, in KiB")
    flash_kib = forms.IntegerField(label="Flash for the model, in KiB")
