from datetime import timedelta

from django.db import models
from django.utils import timezone

GONE_AFTER = timedelta(seconds=20)


class Key(models.Model):
    """A private key, encrypted with the site's secret. Every process can reach it here."""

    name = models.CharField(max_length=20, primary_key=True)
    sealed = models.TextField()

    def __str__(self) -> str:
        return self.name


class ProcessQuerySet(models.QuerySet["Process"]):
    def living(self) -> ProcessQuerySet:
        return self.filter(seen_at__gt=timezone.now() - GONE_AFTER)


class Process(models.Model):
    """A web process or a worker, as it last described itself."""

    class Role(models.TextChoices):
        WEB = "web"
        TRAINING = "training"
        SHORT = "short"

    id = models.CharField(max_length=8, primary_key=True)
    role = models.CharField(max_length=10, choices=Role)
    host = models.CharField(max_length=255)
    started_at = models.DateTimeField(default=timezone.now)
    seen_at = models.DateTimeField()
    free_bytes = models.BigIntegerField()
    disk_bytes = models.BigIntegerField()
    sockets = models.PositiveIntegerField(default=0)
    readings = models.BigIntegerField(default=0)  # since it started
    reaches_redis = models.BooleanField(null=True)  # None: it has no need to

    objects = ProcessQuerySet.as_manager()

    def __str__(self) -> str:
        return f"{self.role} on {self.host}"


class AuditEntry(models.Model):
    """A change, a sign-in, or an attempt at either. As plain text, it outlives its subject."""

    COMMAND_LINE = "the command line"

    class Outcome(models.TextChoices):
        DONE = "done"
        FAILED = "failed"
        REFUSED = "refused"

    time = models.DateTimeField(auto_now_add=True, db_index=True)
    who = models.CharField(max_length=150)
    address = models.CharField(max_length=64, blank=True)
    action = models.CharField(max_length=200)
    details = models.TextField(blank=True)
    outcome = models.CharField(max_length=10, choices=Outcome)

    class Meta:
        ordering = ("-id",)

    def __str__(self) -> str:
        return f"{self.who}: {self.action}"
