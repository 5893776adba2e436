from django.db import models
from django.urls import reverse
from django.utils import timezone

from devices.models.sensors import Sensor
from nas.registry.models import ModelVersion
from nas.support.jobs import ABANDONED_AFTER, ACTIVE, Job, State


class Benchmark(models.Model):
    """A model's cost on one sensor. Times are for one window."""

    model = models.ForeignKey(ModelVersion, models.CASCADE, related_name="benchmarks")
    sensor = models.ForeignKey(Sensor, models.SET_NULL, null=True, related_name="benchmarks")
    created_at = models.DateTimeField(auto_now_add=True)
    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    error = models.TextField(blank=True)
    expected = models.BinaryField()  # the server's scores for the same windows
    hardware = models.CharField(max_length=100, blank=True)
    front_end_p50_ms = models.FloatField(null=True)
    front_end_p95_ms = models.FloatField(null=True)
    network_p50_ms = models.FloatField(null=True)
    network_p95_ms = models.FloatField(null=True)
    peak_memory_bytes = models.BigIntegerField(null=True)
    agreement = models.FloatField(null=True)  # the share of windows with the server's top class
    largest_difference = models.FloatField(null=True)  # in any one score

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return f"Benchmark {self.pk}"


class Login(models.Model):
    """How to reach a sensor over SSH. It holds nothing secret."""

    sensor = models.OneToOneField(Sensor, models.CASCADE, related_name="login")
    host = models.CharField(max_length=253)
    port = models.PositiveIntegerField()
    user = models.CharField(max_length=100)
    fingerprint = models.CharField(max_length=60)  # of the host key that someone confirmed

    def __str__(self) -> str:
        return f"{self.user}@{self.host}:{self.port}"


class Visit(Job):
    """One piece of work over SSH. Only the process that was given the password can do it."""

    class Action(models.TextChoices):
        INSTALL = "install"
        UPGRADE = "upgrade"
        RESTART = "restart"
        LOGS = "logs", "Fetch logs"

    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="visits")
    action = models.CharField(max_length=10, choices=Action)
    created_at = models.DateTimeField(auto_now_add=True)
    log = models.TextField(blank=True)

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return f"{self.get_action_display()} over SSH"

    def get_absolute_url(self) -> str:
        return reverse("visit", args=[self.pk])

    @classmethod
    def recover(cls) -> None:
        cls.objects.filter(
            state__in=ACTIVE, heartbeat_at__lt=timezone.now() - ABANDONED_AFTER
        ).update(
            state=State.FAILED,
            error="The server stopped. The sensor finishes by itself, and it is safe to repeat.",
        )
