"""Models and architectures in a few lines, for a terminal."""

from typing import Any

from nas.engine.evaluation.detection import NOISY_RECALL_SNR_DB
from nas.support.formatting import format_percent_interval, kib, metric_name, millions, percent


def summarise_costs(costs: dict[str, Any]) -> str:
    def size(name: str) -> str:
        origin = "measured" if costs[f"{name}_measured"] else "estimated"
        return f"{kib(costs[f'{name}_bytes'])} {name} ({origin})"

    return (
        f"{costs['architecture']}: {costs['parameters']:,} parameters, {size('flash')}, "
        f"{size('arena')}, {millions(costs['macs_per_second'])} MACs per second of audio"
    )


def summarise_detection(scored: dict[str, Any]) -> str:
    """Return the recall and the false alarms of a serialised model or assessment."""
    detection, lines = scored["detection"], []
    if scored["recall"] is not None:
        interval = format_percent_interval(detection["recall_interval"])
        lines.append(
            f"Recall {percent(scored['recall'])} ({interval}), on {detection['recall_audio']}."
        )
    if (noisy_recall := detection["recall_in_background"]) is not None:
        lines.append(
            f"Recall {percent(noisy_recall)} in the background, at {NOISY_RECALL_SNR_DB} dB SNR."
        )
    return "\n".join([*lines, detection["false_alarm_summary"]])


def summarise_score(scored: dict[str, Any]) -> str:
    score = f"{percent(scored['score'])} {metric_name(scored['metric'])}"
    interval = format_percent_interval(scored["score_interval"])
    return f"{score} ({interval}; baseline {percent(scored['baseline_score'])})"


def summarise_model(model: dict[str, Any]) -> str:
    folds = ", ".join(f"fold {fold}: {percent(score)}" for fold, score in model["folds"].items())
    conditions = ", ".join(f"{name} {percent(s)}" for name, s in model["robustness"].items())
    return (
        f"Model {model['model']}, backbone {model['backbone']}\n{summarise_detection(model)}\n"
        f"{summarise_score(model)}; {folds}\n{model['score_method']}\n"
        f"Robustness: {conditions}\n{summarise_costs(model)}"
    )
