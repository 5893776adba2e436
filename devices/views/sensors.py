from typing import Any
from urllib.parse import quote

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path, re_path, reverse
from django.utils.functional import cached_property
from django.views import generic
from django.views.decorators.http import require_POST

from devices import agent_archive, health, sensor_table, sensors
from devices.address import server_address
from devices.api.sensors import SensorFilter
from devices.benchmarks import request_benchmark
from devices.models import Group, Sensor
from devices.readings import listing, raw
from devices.readings.calibration import calibrate
from devices.serializers import invitation
from nas.datasets.colours import class_colours, with_colours
from nas.registry.models import ModelVersion, offered, without_scores
from nas.support.names import find
from nas.support.pages import PAGE_SIZE, ActionView, Form, showing_errors

RECENT_READINGS = 8
_GROUPS_HELP = "Separated by commas. A rollout can go to a group."


class PlacementForm(Form):
    latitude = forms.FloatField()
    longitude = forms.FloatField()


class SensorForm(PlacementForm):
    name = forms.CharField()
    groups = forms.CharField(required=False, help_text=_GROUPS_HELP)
    device = forms.ChoiceField(
        choices=[("", "Raspberry Pi, or other Linux"), ("esp32", "ESP32-S3")], required=False
    )
    field_order = ["name", "device"]


class TableForm(Form):
    file = forms.FileField(
        label="CSV file",
        help_text="With the columns name, latitude and longitude, and perhaps groups.",
    )


class CalibrationForm(Form):
    sensitivity_dbfs = forms.FloatField(
        label="Sensitivity in dBFS at 94 dB",
        required=False,
        help_text="From the data sheet, plus any gain: -26 for an ICS-43434 or INMP441. Or leave "
        "it empty, fit a 94 dB calibrator, and let that play for 20 s first.",
    )
    earlier_too = forms.BooleanField(
        label="Apply it to all earlier readings too",
        required=False,
        help_text="Only if the microphone and its gain have not changed.",
    )


class FleetView(generic.ListView):
    template_name = "sensors/list.html"
    paginate_by = PAGE_SIZE

    def get_queryset(self) -> Any:
        return SensorFilter(self.request.GET, sensors.with_models()).qs

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        others = {name: value for name, value in self.request.GET.items() if name != "status"}
        running = Sensor.objects.values("running_model")
        return super().get_context_data(
            counts=sensors.count_by_status(SensorFilter(others, Sensor.objects.all()).qs),
            has_sensors=Sensor.objects.exists(),
            groups=Group.objects.all(),
            models=ModelVersion.objects.filter(pk__in=running).values_list("name", flat=True),
        )


class NewSensorView(ActionView):
    form_class = SensorForm
    template_name = "sensors/place.html"

    def act(self, **fields: Any) -> Sensor | str:
        fields["groups"], device = [fields["groups"]], fields.pop("device")
        sensor, code = sensors.register(**fields)
        if device:
            return reverse("sensor-esp32", args=[sensor.pk])
        return _show_code_once(self.request, sensor, code)


class ImportView(ActionView):
    form_class = TableForm
    template_name = "sensors/import.html"

    def act(self, **fields: Any) -> HttpResponse:
        request, file, server = self.request, fields["file"], server_address(self.request)
        imported = sensor_table.import_sensors(file, file.name, str(request.user))
        table = sensor_table.as_csv(invitation(*pair, server) for pair in imported)
        download = f"data:text/csv;charset=utf-8,{quote(table.encode('utf-8-sig'))}"
        return render(request, self.template_name, {"count": len(imported), "download": download})


class SensorAction(ActionView):
    @cached_property
    def sensor(self) -> Sensor:
        return get_object_or_404(Sensor, **self.kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(sensor=self.sensor, **kwargs)


class CalibrateView(SensorAction):
    form_class = CalibrationForm
    template_name = "sensors/calibrate.html"

    def act(self, **fields: Any) -> Sensor:
        calibrate(self.sensor, str(self.request.user), **fields)
        return self.sensor


class MoveSensorView(SensorAction):
    form_class = PlacementForm
    template_name = "sensors/place.html"

    def get_initial(self) -> dict[str, Any]:
        return {"latitude": self.sensor.latitude, "longitude": self.sensor.longitude}

    def act(self, **fields: Any) -> Sensor:
        sensors.place(self.sensor, **fields)
        return self.sensor


class SensorView(generic.DetailView):
    model = Sensor
    template_name = "sensors/detail.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        sensor, colours, request = self.object, class_colours(), self.request
        recent = listing.with_sensors(raw.newest(sensor.pk, limit=RECENT_READINGS))
        is_refresh = bool(getattr(request, "htmx", False))  # which leaves the charts as they are
        return super().get_context_data(
            readings=[
                row
                | {
                    "heard": with_colours(row["labels"] or [row["label"]], colours),
                    "top_score": max(row["scores"].values()),
                }
                for row in recent
            ],
            invitation=None if is_refresh else request.session.pop(f"invitation-{sensor.pk}", None),
            samples=[] if is_refresh else list(health.samples_of(sensor)),
            models=offered().values_list("name", flat=True),
            benchmarks=sensor.benchmarks.prefetch_related(without_scores("model"))[:5],
            upgrade_command=agent_archive.one_liner(server_address(request)),
        )


@require_POST
def new_code(request: HttpRequest, pk: int) -> HttpResponse:
    sensor = get_object_or_404(Sensor, pk=pk)
    return redirect(_show_code_once(request, sensor, sensors.issue_code(sensor)))


def _show_code_once(request: HttpRequest, sensor: Sensor, code: str) -> Sensor:
    request.session[f"invitation-{sensor.pk}"] = invitation(sensor, code, server_address(request))
    return sensor


@require_POST
def change_sensor(request: HttpRequest, pk: int, change: str) -> HttpResponse:
    sensor = get_object_or_404(Sensor, pk=pk)
    sensors.CHANGES[change](sensor, str(request.user))
    return redirect(sensor)


@require_POST
def set_groups(request: HttpRequest, pk: int) -> HttpResponse:
    sensor = get_object_or_404(Sensor, pk=pk)
    with showing_errors(request):
        sensors.set_groups(sensor, request.POST.getlist("groups"), str(request.user))
    return redirect(sensor)


@require_POST
def benchmark(request: HttpRequest, pk: int) -> HttpResponse:
    sensor = get_object_or_404(Sensor, pk=pk)
    with showing_errors(request):
        model = find(ModelVersion, request.POST.get("model", ""))
        request_benchmark(sensor, model, str(request.user))
    return redirect(sensor)


@require_POST
def delete_sensor(request: HttpRequest, pk: int) -> HttpResponse:
    sensor = get_object_or_404(Sensor, pk=pk)
    sensors.delete(sensor, str(request.user))
    messages.success(request, f"Deleted {sensor.name}.")
    return redirect("sensors")


urlpatterns = [
    path("sensors/", FleetView.as_view(), name="sensors"),
    path("sensors/new/", NewSensorView.as_view(), name="sensor-new"),
    path("sensors/import/", ImportView.as_view(), name="sensor-import"),
    path("sensors/<int:pk>/", SensorView.as_view(), name="sensor"),
    path("sensors/<int:pk>/move/", MoveSensorView.as_view(), name="sensor-move"),
    path("sensors/<int:pk>/calibrate/", CalibrateView.as_view(), name="sensor-calibrate"),
    path("sensors/<int:pk>/code/", new_code, name="sensor-code"),
    path("sensors/<int:pk>/groups/", set_groups, name="sensor-groups"),
    path("sensors/<int:pk>/benchmark/", benchmark, name="sensor-benchmark"),
    path("sensors/<int:pk>/delete/", delete_sensor, name="sensor-delete"),
    re_path(
        rf"^sensors/(?P<pk>[0-9]+)/(?P<change>{'|'.join(sensors.CHANGES)})/$",
        change_sensor,
        name="sensor-change",
    ),
]
