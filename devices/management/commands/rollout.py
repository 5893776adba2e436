import time
from typing import Any

from django.core.management.base import CommandParser

from devices.management.commands._choosing import add_audience_arguments, chosen_audience
from devices.models import Delivery, Event, Rollout
from devices.rollouts.fitness import Fitness
from devices.rollouts.starting import WATCH_SECONDS, start_rollout
from devices.serializers import RolloutSerializer
from nas.registry.models import ModelVersion
from nas.support.commands import Result, ResultCommand, progress_bar
from nas.support.names import find

TIMEOUT_SECONDS = 120
LISTED = 20


class Command(ResultCommand):
    help = "Put a model version on sensors. A group, or all, get a canary and then waves."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("model")
        add_audience_arguments(parser)
        add("--shadow", action="store_true", help="run it beside the active model, to compare")
        add("--check", action="store_true", help="only name the sensors that cannot take it")
        add("--at-once", action="store_true", help="no waves, and no gate")
        add("--watch", type=int, default=WATCH_SECONDS, metavar="SECONDS", help="for each wave")
        add("--wait", action="store_true", help="fail unless the rollout ends as done")
        add("--timeout", type=float, metavar="SECONDS", help="default: 120, and the waves' time")

    def run(self, **options: Any) -> Result:
        model, audience = find(ModelVersion, options["model"]), chosen_audience(options)
        if options["check"]:
            obstacles = Fitness(model, options["shadow"]).listed(audience.sensors)
            return {"obstacles": obstacles, "false_alarms": model.false_alarm_summary}
        self.stderr.write(f"{model}: {model.false_alarm_summary}", style_func=str)
        rollout = start_rollout(
            model,
            audience,
            Event.COMMAND_LINE,
            options["shadow"],
            options["watch"],
            options["at_once"],
        )
        if options["wait"]:
            usual = TIMEOUT_SECONDS + rollout.waves * (rollout.watch_seconds or 0)
            _wait(rollout, usual if options["timeout"] is None else options["timeout"])
        result = dict(RolloutSerializer(rollout).data)
        if options["wait"] and rollout.state != Rollout.State.DONE:
            result["error"] = rollout.reason or " ".join(
                [f"It is {rollout.state}.", *_exceptions(result)[:1]]
            )
        return result

    def summarise(self, result: Result) -> str:
        if "obstacles" in result:
            lines = [f"{row['sensor']}: {row['reason']}" for row in result["obstacles"]]
            lines = lines or ["Every chosen sensor can take it."]
            return "\n".join([*lines, result["false_alarms"]])
        return summary_of(result)


def summary_of(result: Result) -> str:
    what = "Shadow run" if result["shadow"] else "Rollout"
    title = "{what} {id}, of {model} to {audience}: {shown_state}.".format(what=what, **result)
    return "\n".join([title, *_exceptions(result)[:LISTED]])


def _wait(rollout: Rollout, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with progress_bar() as show:
        while rollout.is_active and time.monotonic() < deadline:
            counts = rollout.counts
            done = counts.get(Delivery.State.DONE, 0) / max(1, sum(counts.values()))
            show(f"Wave {rollout.wave} of {rollout.waves}", done)
            time.sleep(0.1)
            rollout.refresh_from_db()


def _exceptions(result: Result) -> list[str]:
    unanswered = "has not answered yet. It takes the model when it can."
    return [
        f"{row['sensor']} {unanswered}"
        if row["state"] == Delivery.State.PENDING
        else f"{row['sensor']}: {row['state']}. {row['reason']}"
        for row in result["deliveries"]
        if row["reason"] or row["state"] == Delivery.State.PENDING
    ]
