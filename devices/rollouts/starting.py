"""Choosing a rollout's sensors, and dealing them into waves."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from django.db import transaction

from devices.models import Delivery, Event, Group, Rollout, Sensor, Status, with_status
from devices.rollouts import deliveries
from devices.rollouts.fitness import Fitness
from nas.registry.models import ModelVersion
from sensors_agent.errors import InputError

WATCH_SECONDS, MAX_WATCH_SECONDS = 30, 7 * 24 * 3600


@dataclass(frozen=True)
class Audience:
    sensors: list[Sensor]
    title: str
    is_staged: bool = False

    @classmethod
    def of(
        cls, sensors: Iterable[Sensor] = (), groups: Sequence[Group] = (), everyone: bool = False
    ) -> Audience:
        """Sensors that are named one by one need no waves."""
        named = list(dict.fromkeys(sensors))
        if sum(map(bool, (named, groups, everyone))) != 1:
            raise InputError("Choose some sensors, some groups, or all sensors.")
        if named:
            return cls(named, named[0].name if len(named) == 1 else f"{len(named)} sensors")
        members = Sensor.objects.filter(groups__in=groups).distinct() if groups else Sensor.objects
        title = f"group {', '.join(map(str, groups))}"[:200] if groups else "all sensors"
        if not (found := list(members.all())):
            raise InputError(f"There is no sensor {f'in {title}' if groups else 'yet'}.")
        return cls(found, title, is_staged=True)


@transaction.atomic
def start_rollout(
    model: ModelVersion,
    audience: Audience,
    who: str,
    shadow: bool = False,
    watch_seconds: int = WATCH_SECONDS,
    at_once: bool = False,
) -> Rollout:
    model.lock()
    if not 0 <= watch_seconds <= MAX_WATCH_SECONDS:
        raise InputError(f"A wave can be watched for 0 to {MAX_WATCH_SECONDS:,} seconds.")
    obstacles = Fitness(model, shadow).obstacles(audience.sensors)
    able = [sensor for sensor in audience.sensors if sensor not in obstacles]
    if not able:
        sensor, reason = next(iter(obstacles.items()))
        raise InputError(f"No chosen sensor can take {model}. {sensor}: {reason}")
    is_staged = audience.is_staged and len(able) > 1 and not at_once
    waves = _waves(able) if is_staged else dict.fromkeys(able, 1)
    rollout = Rollout.objects.create(
        model=model,
        audience=audience.title,
        shadow=shadow,
        watch_seconds=watch_seconds if is_staged else None,
        waves=max(waves.values()),
    )
    Delivery.objects.bulk_create(
        Delivery(
            rollout=rollout,
            sensor=sensor,
            wave=waves.get(sensor, 0),
            state=Delivery.State.SKIPPED if sensor in obstacles else Delivery.State.WAITING,
            reason=obstacles.get(sensor, ""),
        )
        for sensor in audience.sensors
    )
    earlier = deliveries.earlier_than(rollout, [sensor.pk for sensor in able], shadow)
    deliveries.move(earlier.filter(state__in=Delivery.UNSTARTED), Delivery.State.SUPERSEDED)
    deliveries.release(rollout)
    what = f"Started {model} {'in shadow ' * shadow}on {audience.title}."
    Event.objects.create(who=who, what=what, rollout=rollout)
    return rollout


def _waves(sensors: list[Sensor]) -> dict[Sensor, int]:
    """A canary for each kind of hardware, then up to a tenth, a half and all. Healthy ones lead."""
    known = with_status(Sensor.objects.filter(pk__in=[sensor.pk for sensor in sensors]))
    ordered = sorted(
        known.only("key", "hardware"),
        key=lambda sensor: (Status.values.index(sensor.status), sensor.key),
    )
    kinds = {sensor.hardware: sensor for sensor in ordered[::-1] if sensor.status == Status.ONLINE}
    canaries = list(kinds.values()) or ordered[:1]
    shares = (len(sensors) // 10, len(sensors) // 2)
    ends = sorted({len(canaries), *(end for end in shares if end > len(canaries))})
    queue = dict.fromkeys([*canaries, *ordered])
    return {sensor: bisect_right(ends, place) + 1 for place, sensor in enumerate(queue)}
