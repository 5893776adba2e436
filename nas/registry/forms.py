from typing import Any

from django import forms

from nas.datasets.class_lists import read_mapping
from nas.datasets.models import Dataset
from nas.datasets.pretrained import fetch_audioset_classes
from nas.engine.evaluation.calibration import DEFAULT_FALSE_ALARMS_PER_HOUR
from nas.engine.tflite.inspection import INPUTS
from nas.registry.models import ModelVersion
from nas.registry.starter import DEFAULT_NAME, STARTER_TARGETS
from nas.support.pages import Form
from sensors_agent.errors import InputError


class ModelImportForm(Form):
    further = ("seconds", "fft_size", "hop", "mels", "low_hz", "high_hz", "reference", "threshold")
    further_title = "Spectrogram, window and threshold"

    tflite = forms.FileField(label="Model", widget=forms.FileInput({"accept": ".tflite"}))
    labels = forms.FileField(
        help_text="In the order of its outputs: one on each line, or a table such as YAMNet's."
    )
    name = forms.CharField(required=False, help_text="The file's, if empty.")
    input = forms.ChoiceField(label="It takes", choices=list(INPUTS.items()))
    sample_rate = forms.IntegerField(label="Sample rate in Hz", min_value=1, max_value=10**6)
    multi_label = forms.BooleanField(label="It can hear several classes at once", required=False)
    seconds = forms.FloatField(
        label="Seconds in a window", required=False, min_value=0.01, max_value=100,
        help_text="Needed only if the file's input has no fixed length.",
    )  # fmt: skip
    fft_size = forms.IntegerField(label="FFT size (n_fft)", required=False, max_value=10**6)
    hop = forms.IntegerField(label="Hop in samples", required=False, max_value=10**6)
    mels = forms.IntegerField(required=False, max_value=10**4)
    low_hz = forms.FloatField(label="Lowest frequency in Hz", required=False)
    high_hz = forms.FloatField(label="Highest frequency in Hz", required=False)
    reference = forms.ChoiceField(
        label="Reference of power_to_db",
        choices=[("", "–"), ("one", "1.0, its default"), ("max", "np.max")],
        required=False,
    )
    threshold = forms.FloatField(required=False, help_text="The score at which a class is heard.")

    @property
    def shows_further(self) -> bool:
        return self.is_bound

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value not in (None, "")}


class AssessmentForm(Form):
    dataset = forms.ModelChoiceField(Dataset.objects.ready(), empty_label=None)
    classes = forms.FileField(
        label="Other names for its classes",
        required=False,
        help_text="Classes are paired by name. A table with the columns class and label adds more.",
    )

    def arguments(self) -> dict[str, Any]:
        table = self.cleaned_data["classes"]
        return self.cleaned_data | {"classes": table and read_mapping(table.read(), table.name)}


class StarterModelForm(Form):
    further = ("name", "target")

    classes = forms.MultipleChoiceField(
        label="Or pick AudioSet classes", required=False, widget=forms.CheckboxSelectMultiple
    )
    name = forms.CharField(required=False, initial=DEFAULT_NAME)
    target = forms.ChoiceField(choices=[(name, name) for name in STARTER_TARGETS], required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.class_list_error = ""
        try:
            names = sorted(fetch_audioset_classes())
        except InputError as error:
            names, self.class_list_error = [], str(error)
        field = self.fields["classes"]
        assert isinstance(field, forms.MultipleChoiceField)
        field.choices = [(name, name) for name in names]

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value}


class CalibrationForm(Form):
    further_title = "Thresholds by hand"

    background = forms.ModelChoiceField(
        Dataset.objects.ready(),
        required=False,
        empty_label="The model's own, if it has one",
        help_text="Recordings of the sites. One part sets thresholds, and the rest tests them.",
    )
    false_alarms_per_hour = forms.FloatField(
        required=False,
        min_value=0,
        help_text=f"For all classes together. If empty, it is {DEFAULT_FALSE_ALARMS_PER_HOUR:g}, "
        "unless you set a threshold by hand: the other classes then keep theirs.",
    )
    test_dataset = forms.ModelChoiceField(
        Dataset.objects.ready(),
        label="Measure recall on",
        required=False,
        empty_label="The model's test clips",
    )

    def __init__(self, *args: Any, version: ModelVersion, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._labels = {f"threshold_{i}": label for i, label in enumerate(version.manifest.labels)}
        self.further = tuple(self._labels)
        for name, label in self._labels.items():
            widget = forms.NumberInput({"placeholder": f"now {version.thresholds[label]:.2f}"})
            self.fields[name] = forms.FloatField(label=label, required=False, widget=widget)

    @property
    def shows_further(self) -> bool:
        return any(self[name].value() for name in self.further)

    def arguments(self) -> dict[str, Any]:
        fields = dict(self.cleaned_data)
        typed = {label: fields.pop(name) for name, label in self._labels.items()}
        return fields | {
            "thresholds": {k: value for k, value in typed.items() if value is not None}
        }
