from typing import Any

import msgspec
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from devices import agent_archive, benchmarks, models
from devices.rollouts import controls, shadows
from devices.rollouts.starting import WATCH_SECONDS
from devices.sensors import agent_command
from nas.registry.models import ModelVersion
from nas.support.api import ByName
from sensors_agent.esp32.limits import BOARDS


class PlacementSerializer(serializers.ModelSerializer):
    class Meta:
        model = models.Placement
        fields = ("latitude", "longitude", "since")
        read_only_fields = ("since",)


class SensorSerializer(serializers.ModelSerializer):
    status = serializers.ChoiceField(models.Status.choices)
    groups = serializers.ListField(source="groups.all", child=serializers.CharField())
    running_model = serializers.CharField(source="running_model.name", allow_null=True)
    desired_model = serializers.CharField(source="desired.rollout.model.name", allow_null=True)
    shadow_model = serializers.CharField(
        source="desired_shadow.rollout.model.name", allow_null=True
    )
    placements = PlacementSerializer(many=True)
    health = serializers.JSONField(source="health_data", help_text="From a recent heartbeat.")

    class Meta:
        model = models.Sensor
        fields = (
            "id", "name", "groups", "latitude", "longitude", "placements", "synthetic", "status",
            "seen_at", "running_model", "desired_model", "shadow_model", "pinned", "agent_version",
            "hardware", "health", "clock_error",
        )  # fmt: skip


class GroupsSerializer(serializers.Serializer):
    groups = serializers.ListField(child=serializers.CharField(), default=list, max_length=100)


class NewSensorSerializer(GroupsSerializer):
    name = serializers.CharField()
    latitude = serializers.FloatField()
    longitude = serializers.FloatField()


class Esp32Serializer(serializers.Serializer):
    ssid = serializers.CharField(trim_whitespace=False)
    password = serializers.CharField(trim_whitespace=False, required=False, help_text="Not stored.")
    board = serializers.ChoiceField(list(BOARDS), required=False)
    server = serializers.CharField(required=False, help_text="As the board reaches it.")


class CalibrationSerializer(serializers.Serializer):
    sensitivity_dbfs = serializers.FloatField(
        default=None,
        write_only=True,
        help_text="At 94 dB. Leave it out while a 94 dB calibrator is playing.",
    )
    earlier_too = serializers.BooleanField(default=False, write_only=True)
    offset_db = serializers.FloatField(read_only=True)
    method = serializers.CharField(read_only=True)


class SensorTableSerializer(serializers.Serializer):
    file = serializers.FileField(help_text="CSV: name, latitude, longitude, and perhaps groups.")


class InvitationSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    sensor = serializers.CharField()
    enrol_code = serializers.CharField(help_text="Works once, and is not shown again.")
    command = serializers.CharField(help_text="Runs an agent that is installed already.")
    install_command = serializers.CharField(help_text="Installs the agent as a service.")


def invitation(sensor: models.Sensor, code: str, server: str) -> dict[str, Any]:
    """With no code, the sensor has enrolled already, and the commands only upgrade or run it."""
    return {
        "id": sensor.pk,
        "sensor": sensor.name,
        "enrol_code": code,
        "command": agent_command(sensor, server, code),
        "install_command": agent_archive.one_liner(server, code),
    }


class HealthSampleSerializer(serializers.ModelSerializer):
    class Meta:
        model = models.HealthSample
        exclude = ("id", "sensor", "slot")


class EnrolSerializer(serializers.Serializer):
    code = serializers.CharField(max_length=200)
    token = serializers.RegexField(r"\A[\w-]{32,128}\Z", help_text="Random, made by the sensor.")


class WelcomeSerializer(serializers.Serializer):
    sensor = serializers.CharField()
    key = serializers.CharField()
    public_key = serializers.CharField(help_text="Base64 of the P-256 point that signs bundles.")


class DeliverySerializer(serializers.ModelSerializer):
    sensor = serializers.CharField(source="sensor.name")

    class Meta:
        model = models.Delivery
        fields = ("sensor", "wave", "state", "reason", "latency_ms", "reported_at")


class ListedRolloutSerializer(serializers.ModelSerializer):
    model = serializers.CharField(source="model.name")
    counts = serializers.DictField(child=serializers.IntegerField(), help_text="Sensors by state.")

    class Meta:
        model = models.Rollout
        fields: tuple[str, ...] = (
            "id", "model", "audience", "shadow", "state", "shown_state", "reason", "wave",
            "waves", "watch_seconds", "counts", "created_at",
        )  # fmt: skip


class RolloutSerializer(ListedRolloutSerializer):
    deliveries = DeliverySerializer(source="by_sensor", many=True)
    actions = serializers.SerializerMethodField()
    comparison = serializers.SerializerMethodField()

    class Meta(ListedRolloutSerializer.Meta):
        fields = (*ListedRolloutSerializer.Meta.fields, "deliveries", "comparison", "actions")

    def get_actions(self, rollout: models.Rollout) -> list[str]:
        return list(controls.available(rollout))

    @extend_schema_field(serializers.JSONField(allow_null=True))
    def get_comparison(self, rollout: models.Rollout) -> object:
        return msgspec.to_builtins(shadows.summarise(rollout)) if rollout.shadow else None


class AudienceSerializer(serializers.Serializer):
    model = ByName(queryset=ModelVersion.objects.all())
    sensors = ByName(queryset=models.Sensor.objects.all(), many=True, default=list)
    groups = ByName(queryset=models.Group.objects.all(), many=True, default=list)
    all = serializers.BooleanField(default=False)
    shadow = serializers.BooleanField(default=False)


class NewRolloutSerializer(AudienceSerializer):
    watch_seconds = serializers.IntegerField(default=WATCH_SECONDS)
    at_once = serializers.BooleanField(default=False, help_text="No waves, and no gate.")


class ObstacleSerializer(serializers.Serializer):
    sensor = serializers.CharField()
    reason = serializers.CharField()


class EventSerializer(serializers.ModelSerializer):
    sensor = serializers.CharField(source="sensor.name", allow_null=True)

    class Meta:
        model = models.Event
        fields = ("time", "who", "what", "rollout", "sensor")


class GroupSerializer(serializers.ModelSerializer):
    sensors = serializers.IntegerField(source="size")

    class Meta:
        model = models.Group
        fields = ("name", "sensors")


class BenchmarkSerializer(serializers.ModelSerializer):
    model = serializers.CharField(source="model.name")
    sensor = serializers.CharField(source="sensor.name", allow_null=True)

    class Meta:
        model = models.Benchmark
        fields = (
            "id", "model", "sensor", "state", "error", "hardware", *benchmarks.FIGURES, "created_at"
        )  # fmt: skip


class NewBenchmarkSerializer(serializers.Serializer):
    model = ByName(queryset=ModelVersion.objects.all())
    sensor = ByName(queryset=models.Sensor.objects.all())


class VisitSerializer(serializers.ModelSerializer):
    sensor = serializers.CharField(source="sensor.name")

    class Meta:
        model = models.Visit
        fields = ("id", "sensor", "action", "state", "error", "log", "created_at")


class NewVisitSerializer(serializers.Serializer):
    sensor = ByName(queryset=models.Sensor.objects.all())
    action = serializers.ChoiceField(models.Visit.Action.choices)
    host = serializers.CharField(default="")
    port = serializers.IntegerField(default=None)
    user = serializers.CharField(default="")
    fingerprint = serializers.CharField(default="", help_text="Without it, the answer names it.")
    password = serializers.CharField(
        default="", trim_whitespace=False, help_text="With a key, it is only for sudo."
    )
    key = serializers.CharField(default="", help_text="With no key or password: the server's own.")
    passphrase = serializers.CharField(default="", trim_whitespace=False)
    microphone = serializers.CharField(default="", help_text="Its name, or a folder to replay.")
