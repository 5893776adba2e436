from django.db import models
from django.urls import reverse
from django.utils import timezone

from devices.models.sensors import Sensor
from nas.registry.models import ModelVersion


class Rollout(models.Model):
    class State(models.TextChoices):
        PENDING = "pending"
        PAUSED = "paused"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"
        ROLLED_BACK = "rolled back"
        SUPERSEDED = "superseded"

    ACTIVE = (State.PENDING, State.PAUSED)

    model = models.ForeignKey(ModelVersion, models.CASCADE, related_name="rollouts")
    created_at = models.DateTimeField(auto_now_add=True)
    audience = models.CharField(max_length=200, default="")  # as people would say it
    shadow = models.BooleanField(default=False)
    # None: no waves and no gate. Each sensor then stands or falls alone.
    watch_seconds = models.PositiveIntegerField(null=True)
    wave = models.PositiveSmallIntegerField(default=1)  # the latest to be let through
    waves = models.PositiveSmallIntegerField(default=1)
    state = models.CharField(max_length=12, choices=State, default=State.PENDING)
    reason = models.TextField(blank=True)

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return f"{'Shadow run' if self.shadow else 'Rollout'} {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("rollout", args=[self.pk])

    @property
    def is_staged(self) -> bool:
        return self.watch_seconds is not None

    @property
    def is_active(self) -> bool:
        return self.state in self.ACTIVE

    @property
    def shown_state(self) -> str:
        """A shadow run is done once it has started everywhere, which would read as finished."""
        if not (self.shadow and self.state == self.State.DONE):
            return self.state
        return (
            "running" if self.deliveries.filter(state__in=Delivery.STANDING).exists() else "ended"
        )

    @property
    def by_sensor(self) -> models.QuerySet[Delivery]:
        return self.deliveries.select_related("sensor").order_by("wave", "sensor__name")

    @property
    def counts(self) -> dict[str, int]:
        return dict(
            self.deliveries.order_by("state").values_list("state").annotate(models.Count("id"))
        )


class Delivery(models.Model):
    """One sensor's part in a rollout. A sensor should run the model of its latest standing one."""

    class State(models.TextChoices):
        WAITING = "waiting"  # for its wave
        PENDING = "pending"  # for its sensor
        INSTALLING = "installing"
        WATCHED = "watched"  # running, but not yet through the gate
        DONE = "done"
        FAILED = "failed"
        SKIPPED = "skipped"
        CANCELLED = "cancelled"
        ROLLED_BACK = "rolled back"
        SUPERSEDED = "superseded"

    UNSTARTED = (State.WAITING, State.PENDING)
    UNREPORTED = (State.PENDING, State.INSTALLING)
    UNDER_WAY = (*UNREPORTED, State.WATCHED)
    STANDING = (*UNDER_WAY, State.DONE)

    rollout = models.ForeignKey(Rollout, models.CASCADE, related_name="deliveries", db_index=False)
    sensor = models.ForeignKey(Sensor, models.CASCADE, related_name="deliveries")
    wave = models.PositiveSmallIntegerField(default=1)
    state = models.CharField(max_length=12, choices=State, default=State.WAITING, db_index=True)
    changed_at = models.DateTimeField(default=timezone.now)
    reason = models.TextField(blank=True)
    latency_ms = models.FloatField(null=True)  # per window, measured on the sensor
    reported_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ("-id",)
        indexes = [models.Index(fields=["rollout", "state"], name="deliveries_by_state")]

    def __str__(self) -> str:
        return f"Delivery {self.pk}"


class ShadowTally(models.Model):
    """A `Comparison` message. Each replaces the last from the same run, so none counts twice."""

    delivery = models.ForeignKey(Delivery, models.CASCADE, related_name="tallies", db_index=False)
    run = models.BigIntegerField()
    windows = models.BigIntegerField()
    agreed = models.BigIntegerField()
    active = models.JSONField()
    shadow = models.JSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["delivery", "run"], name="one_tally_each")]

    def __str__(self) -> str:
        return f"Tally {self.run}"
