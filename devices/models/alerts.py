from django.db import models
from django.utils import timezone

from devices.models.sensors import Group, Sensor
from nas.support.names import MAX_NAME_CHARS


class Destination(models.Model):
    name = models.CharField(max_length=MAX_NAME_CHARS, unique=True)
    url = models.TextField()  # Apprise's, which often holds a secret: it is never shown again
    service = models.CharField(max_length=100)

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name


class Rule(models.Model):
    class Kind(models.TextChoices):
        SOUND = "sound", "a class is heard"
        LEVEL = "level", "the level is above a limit"
        OUTAGE = "outage", "a sensor is offline or deaf"

    class Hours(models.TextChoices):
        ANY = "any", "at any time"
        DAY = "day", "by day"
        EVENING = "evening", "in the evening"
        NIGHT = "night", "at night"

    name = models.CharField(max_length=MAX_NAME_CHARS, unique=True)
    kind = models.CharField(max_length=10, choices=Kind)
    label = models.CharField(max_length=200, blank=True)
    level_db = models.FloatField(null=True)
    seconds = models.PositiveIntegerField()
    hours = models.CharField(max_length=10, choices=Hours, default=Hours.ANY)
    group = models.ForeignKey(Group, models.PROTECT, null=True, related_name="rules")
    cool_down_minutes = models.PositiveIntegerField()
    destinations = models.ManyToManyField(Destination, related_name="rules")

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @property
    def condition(self) -> str:
        what = {"sound": self.label, "level": f"above {self.level_db or 0:g} dB(A)"}
        span = f"{self.seconds // 60} min" if self.seconds % 60 == 0 else f"{self.seconds} s"
        parts = [
            what.get(self.kind, "offline or deaf"),
            f"for {span}" if self.seconds else "",
            "" if self.hours == self.Hours.ANY else self.get_hours_display(),
        ]
        return " ".join(filter(None, parts))


class Alert(models.Model):
    rule = models.ForeignKey(Rule, models.SET_NULL, null=True, related_name="alerts")
    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="alerts")
    raised_at = models.DateTimeField(default=timezone.now)
    message = models.TextField()
    acknowledged_at = models.DateTimeField(null=True, db_index=True)
    acknowledged_by = models.CharField(max_length=150, blank=True)

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return self.message


class Notice(models.Model):
    """An alert that a destination has yet to take. It is deleted once it has."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="notices")
    destination = models.ForeignKey(Destination, models.CASCADE, related_name="notices")
    attempts = models.PositiveSmallIntegerField(default=0)
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True)  # None: given up

    def __str__(self) -> str:
        return f"{self.destination}: {'retrying' if self.due_at else 'not delivered'}"
