"""Model versions side by side."""

from collections.abc import Sequence
from typing import Any

from nas.registry.models import ModelVersion
from nas.support.jobs import State

MAX_COMPARED = 8


def were_tested_alike(versions: Sequence[ModelVersion]) -> bool:
    """Their training clips may differ, as when a dataset has grown."""

    def test_of(version: ModelVersion) -> frozenset[tuple[str, ...]]:
        clips, folds = version.snapshot.clips if version.snapshot else [], version.fold_scores
        return frozenset(
            (version.metric, c.sound, *c.labels) for c in clips if str(c.fold) in folds
        )

    return len(set(map(test_of, versions))) == 1


def f1_by_class(versions: Sequence[ModelVersion]) -> dict[str, list[dict[str, Any]]]:
    each = [{row["name"]: row["f1"] for row in version.per_class} for version in versions]
    names = dict.fromkeys(name for scores in each for name in scores)
    return {name: ranked([scores.get(name) for scores in each]) for name in names}


def on_other_datasets(versions: Sequence[ModelVersion]) -> list[dict[str, Any]]:
    """Each version's latest assessment on each snapshot that any was scored on."""
    latest = [
        {found.snapshot: found for found in version.assessments.filter(state=State.DONE)[::-1]}
        for version in versions
    ]
    snapshots = dict.fromkeys(snapshot for own in latest for snapshot in own)
    return [{"snapshot": s, "assessments": [own.get(s) for own in latest]} for s in snapshots]


def ranked(values: Sequence[float | None]) -> list[dict[str, Any]]:
    known = {value for value in values if value is not None}
    best = max(known) if len(known) > 1 else -1
    return [{"value": value, "is_best": value == best} for value in values]
