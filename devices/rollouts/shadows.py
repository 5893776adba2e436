"""How a shadow model compares with the models that it runs beside."""

from collections import Counter
from dataclasses import dataclass

from devices.models import Rollout, ShadowTally
from devices.rollouts.reports import own_delivery
from sensors_agent.errors import InputError
from sensors_agent.protocol import Comparison

_COUNTS = ["windows", "agreed", "active", "shadow"]


@dataclass(frozen=True)
class Summary:
    windows: int
    agreement: float | None  # the share of windows to which both gave the same labels
    labels: list[dict[str, str | int]]  # each with its count under either model


def record_comparison(sensor_id: int, comparison: Comparison) -> None:
    if comparison.agreed > comparison.windows:
        raise InputError("A comparison cannot agree on more windows than it has.")
    tally = ShadowTally(
        delivery=own_delivery(sensor_id, comparison.delivery),
        run=comparison.run,
        **{name: getattr(comparison, name) for name in _COUNTS},
    )
    ShadowTally.objects.bulk_create(
        [tally], update_conflicts=True, unique_fields=["delivery", "run"], update_fields=_COUNTS
    )


def summarise(rollout: Rollout) -> Summary:
    windows = agreed = 0
    active: Counter[str] = Counter()
    shadow: Counter[str] = Counter()
    for tally in ShadowTally.objects.filter(delivery__rollout=rollout):
        windows, agreed = windows + tally.windows, agreed + tally.agreed
        active.update(tally.active)
        shadow.update(tally.shadow)
    return Summary(
        windows,
        agreed / windows if windows else None,
        [
            {"name": name, "active": active[name], "shadow": shadow[name]}
            for name, _ in (active + shadow).most_common()
        ],
    )
