"""The options that choose sensors."""

from typing import Any

from django.core.management.base import CommandParser

from devices.models import Group, Sensor
from devices.rollouts.starting import Audience
from nas.support.names import find


def add_audience_arguments(parser: CommandParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--sensor", action="append", metavar="NAME", help="may be repeated")
    which.add_argument("--group", action="append", metavar="NAME", help="may be repeated")
    which.add_argument("--all", action="store_true", help="every sensor")


def chosen_audience(options: dict[str, Any]) -> Audience:
    return Audience.of(
        [find(Sensor, name) for name in options["sensor"] or ()],
        [find(Group, name) for name in options["group"] or ()],
        options["all"],
    )
