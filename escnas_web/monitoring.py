"""How the installation is doing: for people, load balancers and Prometheus."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.db import Error
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from drf_spectacular.utils import extend_schema
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from devices.models import Alert, Arrival, Rollout, Sensor
from devices.readings.storage import database_bytes
from devices.sensors import count_by_status
from nas.support.formatting import megabytes
from nas.support.jobs import ACTIVE, job_kinds
from nas.support.models import Process

NEARLY_FULL_BYTES, NEARLY_FULL_SHARE = 10**9, 0.05
AMPLE_BYTES = 50 * 10**9  # on a large disk, even a small share is plenty
STARTING = timedelta(seconds=20)  # workers take longer to start than the site does
_WORK = {Process.Role.TRAINING: "searches", Process.Role.SHORT: "imports and scoring"}


def troubles() -> list[str]:
    return _troubles_of(_living())


def _living() -> list[Process]:
    return list(Process.objects.living().order_by("-role", "host"))


def _troubles_of(living: list[Process]) -> list[str]:
    found = []
    if not any(timezone.now() - process.started_at < STARTING for process in living):
        found += [
            f"No {role} worker is running, so {work} will wait. Start one: escnas worker {role}"
            for role, work in _WORK.items()
            if role not in {process.role for process in living}
        ]
    for process in {process.host: process for process in living}.values():
        least = min(AMPLE_BYTES, max(NEARLY_FULL_BYTES, NEARLY_FULL_SHARE * process.disk_bytes))
        if process.free_bytes < least:
            found.append(
                f"The disk of {process.host} is nearly full: {megabytes(process.free_bytes)} free."
            )
    if any(process.reaches_redis is False for process in living):
        found.append("Redis cannot be reached, so new jobs will wait and the map may lag.")
    return found


@login_not_required
def health(request: HttpRequest) -> HttpResponse:
    """Whether this process can serve. It says no more than that, so it needs no sign-in."""
    try:
        Process.objects.exists()
    except Error:
        return HttpResponse("no database\n", content_type="text/plain", status=503)
    return HttpResponse("ok\n", content_type="text/plain")


def status_page(request: HttpRequest) -> HttpResponse:
    return render(request, "team/status.html", _status())


def _status() -> dict[str, Any]:
    living = _living()
    return {"troubles": _troubles_of(living), "processes": living}


class ProcessSerializer(serializers.ModelSerializer):
    class Meta:
        model = Process
        fields = ("id", "role", "host", "started_at", "free_bytes", "sockets", "readings")


class StatusSerializer(serializers.Serializer):
    troubles = serializers.ListField(child=serializers.CharField())
    processes = ProcessSerializer(many=True)


class StatusView(APIView):
    @extend_schema(responses=StatusSerializer)
    def get(self, request: Request) -> Response:
        return Response(StatusSerializer(_status()).data)


@extend_schema(exclude=True)
class MetricsView(APIView):
    def perform_content_negotiation(self, request: Request, force: bool = False) -> tuple:
        return super().perform_content_negotiation(request, force=True)  # Prometheus asks for text

    def get(self, request: Request) -> HttpResponse:
        return HttpResponse(generate_latest(_Installation()), content_type=CONTENT_TYPE_LATEST)


class _Installation(Collector):
    """All from the database, so any one web process answers for the whole installation."""

    def collect(self) -> Iterator[Metric]:
        living, open_alerts = _living(), Alert.objects.filter(acknowledged_at=None)
        for name, about, value in (
            ("troubles", "What the pages are warning of.", len(_troubles_of(living))),
            ("database_bytes", "The database's size.", database_bytes()),
            ("unfiled_commits", "Of readings that await their roll-up.", Arrival.objects.count()),
            ("open_alerts", "Not acknowledged.", open_alerts.count()),
            ("rollouts", "Under way.", Rollout.objects.filter(state__in=Rollout.ACTIVE).count()),
        ):
            yield GaugeMetricFamily(f"escnas_{name}", about, value)
        by_status = count_by_status(Sensor.objects.all())
        yield _family("sensors", "By status.", ["status"], {(s,): n for s, n in by_status.items()})
        roles = {(role,): sum(p.role == role for p in living) for role in Process.Role.values}
        yield _family("processes", "That are running.", ["role"], roles)
        yield _family("jobs", "Waiting or running.", ["kind", "state"], _jobs())
        free = {(process.host,): process.free_bytes for process in living}
        yield _family("disk_free_bytes", "Under each data folder.", ["host"], free)
        webs = [process for process in living if process.role == Process.Role.WEB]
        yield _family("sockets", "Of sensors.", ["process"], {(p.pk,): p.sockets for p in webs})
        stored = {(process.pk,): process.readings for process in webs}
        yield _family("readings", "Committed.", ["process"], stored, CounterMetricFamily)


def _jobs() -> dict[tuple[str, ...], int]:
    counts: dict[tuple[str, ...], int] = {}
    for kind in job_kinds():
        active = kind._default_manager.filter(state__in=ACTIVE).order_by()
        found = dict(active.values_list("state").annotate(Count("pk")))
        counts |= {(kind.__name__.lower(), str(state)): found.get(state, 0) for state in ACTIVE}
    return counts


def _family(
    name: str,
    about: str,
    labels: list[str],
    values: Mapping[Any, int],
    kind: Any = GaugeMetricFamily,
) -> Metric:
    family = kind(f"escnas_{name}", about, labels=labels)
    for key, value in values.items():
        family.add_metric(key, value)
    return family
