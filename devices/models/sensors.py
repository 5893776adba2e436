import uuid
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import msgspec
from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from nas.registry.models import ModelVersion
from nas.support.formatting import decibels
from nas.support.names import MAX_NAME_CHARS
from sensors_agent.protocol import HEARTBEAT_SECONDS, Abilities, Health
from sensors_agent.release import release

OFFLINE_AFTER = timedelta(seconds=4 * HEARTBEAT_SECONDS)
LATE_AFTER_A_DROP = timedelta(minutes=1)


class Status(models.TextChoices):
    ONLINE = "online"
    LATE = "late"  # its analysis has stopped, or is dropping audio
    DEAF = "deaf"  # its microphone is missing or silent
    OFFLINE = "offline"
    NOT_ENROLLED = "not enrolled"


class Group(models.Model):
    name = models.CharField(max_length=MAX_NAME_CHARS, unique=True)

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name


class Sensor(models.Model):
    name = models.CharField(max_length=MAX_NAME_CHARS, unique=True)
    key = models.UUIDField(default=uuid.uuid4)
    synthetic = models.BooleanField(default=False)
    groups = models.ManyToManyField(Group, related_name="sensors")
    # The latest placement, repeated here for the map.
    latitude = models.FloatField()
    longitude = models.FloatField()

    # Only hashes are kept, so a copy of the database lets nobody act as a sensor.
    code_hash = models.CharField(max_length=64, db_index=True)
    code_expires_at = models.DateTimeField(null=True)  # None once the code has been used
    credential_hash = models.CharField(max_length=64, blank=True, db_index=True)

    # Its latest standing deliveries, repeated here for its socket.
    desired = models.ForeignKey("Delivery", models.SET_NULL, null=True, related_name="+")
    desired_shadow = models.ForeignKey("Delivery", models.SET_NULL, null=True, related_name="+")
    pinned = models.BooleanField(default=False)  # rollouts leave it alone

    running_model = models.ForeignKey(ModelVersion, models.PROTECT, null=True, related_name="+")
    agent_version = models.CharField(max_length=100, blank=True)
    hardware = models.CharField(max_length=100, blank=True)
    abilities_data = models.JSONField(default=dict)
    connection = models.CharField(max_length=32, blank=True)  # names its open socket
    seen_at = models.DateTimeField(null=True)
    active_since = models.DateTimeField(null=True)  # when it last connected or switched models
    boot = models.BigIntegerField(default=0)
    started_at = models.DateTimeField(null=True)  # when that run of the agent first connected

    health_data = models.JSONField(default=dict)
    microphone = models.CharField(max_length=10, default="ok")
    deaf_since = models.DateTimeField(null=True)
    dropped_at = models.DateTimeField(null=True)  # when it last told of lost audio
    clock_error = models.FloatField(default=0)  # seconds ahead of the server, if that matters

    # The latest reading, repeated here within a few seconds.
    heard_at = models.DateTimeField(null=True)
    labels = models.JSONField(default=list)  # the classes heard, or else quiet or unknown
    level_db = models.FloatField(null=True)  # dBFS

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sensor", args=[self.pk])

    @cached_property
    def health(self) -> Health:
        return msgspec.convert(self.health_data, Health)

    @cached_property
    def abilities(self) -> Abilities:
        return msgspec.convert(self.abilities_data, Abilities)

    @property
    def is_connected(self) -> bool:
        """The reverse of `with_status`'s offline, for rows that were joined in without it."""
        return bool(self.connection) and _within(OFFLINE_AFTER, self.seen_at)

    @cached_property
    def status(self) -> str:
        """A query of its own, unless the sensor came from `with_status`."""
        return str(with_status(Sensor.objects.filter(pk=self.pk)).values_list("status").get()[0])

    @property
    def is_listening(self) -> bool:
        """Whether its latest reading still describes the present."""
        recent = _within(OFFLINE_AFTER, self.heard_at)
        return recent and self.is_connected and self.microphone == "ok"

    @property
    def level(self) -> str:
        """The latest, with its unit."""
        calibration = next(reversed(self.calibrations.all()), None)
        offset = calibration.offset_db if calibration else 0
        return decibels((self.level_db or 0) + offset, calibration is not None)

    @property
    def has_other_agent(self) -> bool:
        """Whether it runs our Python agent, but not the one that this server supplies."""
        return "+" in self.agent_version and self.agent_version != release()


def with_status(sensors: models.QuerySet[Sensor]) -> models.QuerySet[Any]:
    """A status depends on the time, so it is worked out and never stored."""
    now = timezone.now()
    lately = now - OFFLINE_AFTER
    is_active = Q(running_model=None) | Q(heard_at__gt=lately) | Q(active_since__gt=lately)
    cases = [
        (Q(credential_hash=""), Status.NOT_ENROLLED),
        (Q(connection="") | ~Q(seen_at__gt=lately), Status.OFFLINE),
        (~Q(microphone="ok"), Status.DEAF),
        (Q(dropped_at__gt=now - LATE_AFTER_A_DROP), Status.LATE),
        (is_active, Status.ONLINE),
    ]
    whens = (models.When(condition, then=models.Value(name.value)) for condition, name in cases)
    status = models.Case(*whens, default=models.Value(Status.LATE.value))
    return sensors.annotate(status=status)  # type: ignore[no-redef]  # it fills the property


def _within(span: timedelta, moment: datetime | None) -> bool:
    return moment is not None and timezone.now() - moment < span


class Placement(models.Model):
    """Where a sensor stood from a given time. Moving a sensor does not move its history."""

    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="placements")
    since = models.DateTimeField(default=timezone.now)
    latitude = models.FloatField()
    longitude = models.FloatField()

    class Meta:
        ordering = ("-since",)

    def __str__(self) -> str:
        return f"{self.latitude:.5f}, {self.longitude:.5f}"


class HealthSample(models.Model):
    """A ring for each sensor: a new sample overwrites the one from a week before."""

    SECONDS, SLOTS = 300, 7 * 288

    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="samples", db_index=False)
    slot = models.PositiveSmallIntegerField()
    time = models.DateTimeField()
    cpu_percent = models.FloatField(null=True)
    memory_bytes = models.BigIntegerField(null=True)
    temperature_c = models.FloatField(null=True)
    free_disk_bytes = models.BigIntegerField(null=True)
    waiting_readings = models.BigIntegerField()
    dropped_windows = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["sensor", "slot"], name="one_ring_each")]

    def __str__(self) -> str:
        return f"Health at {self.time}"
