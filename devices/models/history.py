from django.db import models

from devices.models.rollouts import Rollout
from devices.models.sensors import Sensor
from nas.support.models import AuditEntry


class Event(models.Model):
    """Who did what to the fleet. It is plain text, so it outlives what it speaks of."""

    SERVER, COMMAND_LINE = "the server", AuditEntry.COMMAND_LINE

    time = models.DateTimeField(auto_now_add=True)
    who = models.CharField(max_length=150)
    what = models.TextField()
    rollout = models.ForeignKey(Rollout, models.SET_NULL, null=True, related_name="events")
    sensor = models.ForeignKey(Sensor, models.SET_NULL, null=True, related_name="events")

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return f"{self.who}: {self.what}"
