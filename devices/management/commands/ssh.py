import sys
from functools import partial
from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from devices import ssh, visits
from devices.address import server_address
from devices.management.commands._choosing import add_audience_arguments, chosen_audience
from devices.management.commands._secrets import ask_secret
from devices.models import Event, Sensor, Visit
from devices.serializers import VisitSerializer
from nas.support.commands import Result, ResultCommand
from sensors_agent.errors import InputError


class Command(ResultCommand):
    help = "Install, upgrade or restart agents, or fetch their logs. It stops at the first failure."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("action", choices=Visit.Action.values)
        add_audience_arguments(parser)
        add("--host", default="", metavar="USER@HOST", help="needed once for each sensor")
        add("--port", type=int)
        add("--fingerprint", default="", help="of the host key; without it, you are asked")
        add("--password", action="store_true", help="ask for one, or read it from a pipe")
        add("--key", type=Path, metavar="FILE", help="default: the server's own")
        add("--passphrase", action="store_true", help="ask for the key's")
        add("--microphone", default="", help="its name, or a folder to replay")

    def run(self, **options: Any) -> Result:
        sensors = chosen_audience(options).sensors
        if options["host"] and len(sensors) > 1:
            raise InputError("--host is for one sensor at a time.")
        plan = partial(
            visits.Plan,
            server=server_address(),
            key=options["key"].read_text("latin-1") if options["key"] else "",
            **{name: options[name] for name in ("action", "host", "port", "microphone")},
        )
        fingerprints = [options["fingerprint"] or _confirmed(s, options) for s in sensors]
        secrets: dict[str, Any] = {
            name: ask_secret(name.capitalize())
            for name in ("password", "passphrase")
            if options[name]
        }
        done: list[Any] = []
        for sensor, fingerprint in zip(sensors, fingerprints, strict=True):
            visit = visits.visit_now(
                sensor,
                plan(fingerprint=fingerprint, **secrets),
                Event.COMMAND_LINE,
                lambda line: None if options["json"] else self.stdout.write(line),
            )
            done.append(VisitSerializer(visit).data)
            if visit.error:
                return {"visits": done, "error": f"{sensor}: {visit.error}"}
        return {"visits": done}

    def summarise(self, result: Result) -> str:
        return "\n".join(f"{visit['sensor']}: {visit['state']}." for visit in result["visits"])


def _confirmed(sensor: Sensor, options: dict[str, Any]) -> str:
    login = visits.login_for(sensor, options["host"], options["port"])
    if login.fingerprint:
        return ""
    found = ssh.fingerprint_of(login.host, login.port)
    if not sys.stdin.isatty():
        raise InputError(f"The host key of {login.host} is {found}. Confirm it with --fingerprint.")
    print(f"The host key of {login.host} is {found}. Trust it? [y/N] ", end="", file=sys.stderr)
    if input().strip().lower() not in ("y", "yes"):
        raise InputError("The host key was not trusted. Nothing was sent.")
    return found
