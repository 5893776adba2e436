"""The pages that bring clips in."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from nas.datasets import ordering
from nas.datasets.catalogue import CATALOGUE
from nas.datasets.layouts.choices import Preview
from nas.datasets.layouts.columns import NONE
from nas.datasets.models import Dataset
from nas.datasets.tables import key_of
from nas.support.jobs import State
from nas.support.pages import ActionView, Form, showing_errors
from sensors_agent.errors import InputError


class _SeveralFiles(forms.FileField):
    class widget(forms.FileInput):  # noqa: N801
        allow_multiple_selected = True

    def clean(self, data: Any, initial: Any = None) -> Any:
        return [forms.FileField.clean(self, file, initial) for file in data or ()]


class ImportForm(Form):
    name = forms.CharField()
    upload = _SeveralFiles(
        label="Audio", required=False, help_text="A zip or tar file, several, or the audio files."
    )
    spreadsheet = forms.FileField(
        label="Spreadsheet of labels",
        required=False,
        help_text="CSV or xlsx, if it is not in the archive.",
    )
    label = forms.CharField(label="Or the one class that they all are", required=False)
    path = forms.CharField(label="Or a folder or archive on the server", required=False)


class ImportView(ActionView):
    """With a dataset in its address, it adds to that."""

    form_class = ImportForm
    template_name = "datasets/import.html"

    def dispatch(self, request: HttpRequest, pk: int = 0) -> Any:
        self.into = get_object_or_404(Dataset.objects.ready(), pk=pk) if pk else None
        return super().dispatch(request)

    def get_form(self, form_class: Any = None) -> forms.Form:
        form = super().get_form(form_class)
        if not self.request.user.is_superuser:
            del form.fields["path"]
        if self.into:
            del form.fields["name"]
        return form

    def act(self, **fields: Any) -> Dataset:
        fields["upload"] += filter(None, [fields.pop("spreadsheet")])
        return ordering.start_import(**fields, into=self.into, confirms=True)


class CombineForm(Form):
    name = forms.CharField(label="Name of the new dataset")
    combine = forms.ModelMultipleChoiceField(
        Dataset.objects.ready(), label="Datasets", widget=forms.CheckboxSelectMultiple
    )


class CombineView(ActionView):
    form_class = CombineForm
    template_name = "datasets/combine.html"

    def act(self, **fields: Any) -> Dataset:
        return ordering.start_import(fields["name"], combine=list(fields["combine"].order_by("pk")))


class ColumnsForm(Form):
    file_column = forms.ChoiceField(label="Audio file")
    label_columns = forms.MultipleChoiceField(
        label="Labels",
        widget=forms.CheckboxSelectMultiple,
        help_text="Columns of names, or a column of 1 and 0 for each class.",
    )
    group_column = forms.ChoiceField(
        label="Recording, site or sensor",
        help_text="Clips that share one are never on both sides of a test.",
    )
    fold_column = forms.ChoiceField(label="Fold or split")
    start_column = forms.ChoiceField(label="Start, in a longer recording")
    end_column = forms.ChoiceField(label="End")
    empty_is_negative = forms.BooleanField(
        label="An empty label means none of the classes. Otherwise that clip is left out.",
        required=False,
    )

    def __init__(self, preview: Preview, **options: Any) -> None:
        guess = {name: getattr(preview.guess, name) for name in self.base_fields}
        super().__init__(**options | {"initial": guess})
        titles = [(key_of(title), title) for title in preview.titles]
        for name, field in self.fields.items():
            if isinstance(field, forms.ChoiceField):
                is_needed = name in ("file_column", "label_columns")
                field.choices = titles if is_needed else [(NONE, "None"), *titles]


class ColumnsView(ActionView):
    template_name = "datasets/columns.html"

    def dispatch(self, request: HttpRequest, pk: int) -> Any:
        self.dataset = get_object_or_404(Dataset, pk=pk)
        if self.dataset.state != State.WAITING:
            return redirect(self.dataset)
        previews = {preview.guess.table: preview for preview in self.dataset.previews}
        self.preview = previews.get(request.GET.get("table", "")) or next(
            iter(previews.values()), None
        )
        if request.method == "POST" and "file_column" not in request.POST:
            with showing_errors(request):
                if not (request.FILES or "by_folders" in request.POST):
                    raise InputError("Choose the corrected spreadsheet first.")
                ordering.answer(self.dataset, request.FILES.get("spreadsheet"), by_folders=True)
            return redirect(self.dataset)
        return super().dispatch(request)

    def get_form(self, form_class: Any = None) -> forms.Form:
        return ColumnsForm(self.preview, **self.get_form_kwargs()) if self.preview else Form()

    def act(self, **fields: Any) -> Dataset:
        table = self.preview.guess.table if self.preview else ""
        return ordering.answer(self.dataset, table=table, **fields)


def catalogue(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        with showing_errors(request):
            name, download = request.POST.get("name", ""), request.POST.get("download", "")
            return redirect(ordering.start_import(name, download=download))
    return render(request, "datasets/catalogue.html", {"offers": CATALOGUE})


urlpatterns = [
    path("datasets/import/", ImportView.as_view(), name="dataset-import"),
    path("datasets/catalogue/", catalogue, name="catalogue"),
    path("datasets/combine/", CombineView.as_view(), name="dataset-combine"),
    path("datasets/<int:pk>/add/", ImportView.as_view(), name="dataset-add"),
    path("datasets/<int:pk>/columns/", ColumnsView.as_view(), name="dataset-columns"),
]
