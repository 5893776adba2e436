from typing import Any

from django import template
from django.conf import settings
from django.db.models import Count

from devices import benchmarks
from devices.models import Alert, Group, Sensor, SitePlan
from devices.retiring import sensors_using
from devices.rollouts.fitness import Fitness
from devices.rollouts.starting import WATCH_SECONDS
from nas.registry.models import ModelVersion

register = template.Library()


# Tags, because the registry that owns a model's page knows nothing of sensors.
@register.inclusion_tag("rollouts/form.html")
def rollout_form(version: ModelVersion) -> dict[str, Any]:
    sensors = list(Sensor.objects.only("name", "pinned", "hardware", "abilities_data"))
    return {
        "version": version,
        "sensors": sensors,
        "groups": Group.objects.annotate(size=Count("sensors")).order_by("name"),
        "obstacles": Fitness(version).obstacles(sensors),
        "watch_seconds": WATCH_SECONDS,
    }


@register.inclusion_tag("models/places.html")
def where_it_runs(version: ModelVersion) -> dict[str, Any]:
    using = sensors_using(version)
    return {"version": version, "sensors": using.only("name")[:8], "count": using.count()}


@register.inclusion_tag("models/benchmarks.html")
def benchmark_table(version: ModelVersion) -> dict[str, Any]:
    return {"rows": benchmarks.by_hardware(version)}


@register.inclusion_tag("parts/map.html")
def live_map() -> dict[str, Any]:
    plans = SitePlan.objects.values("id", "name", "latitude", "longitude", "width_metres")
    tiles = {"url": settings.TILE_URL, "attribution": settings.TILE_ATTRIBUTION}
    return {"setup": {"tiles": tiles, "plans": list(plans), "zone": settings.TIME_ZONE}}


@register.simple_tag
def open_alerts() -> int:
    return Alert.objects.filter(acknowledged_at=None).count()
