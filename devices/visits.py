"""Installing, upgrading and restarting an agent over SSH, and fetching its log."""

import contextlib
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from django.db import connection, transaction

from devices import agent_archive, sensors, ssh
from devices.address import is_loopback
from devices.models import Event, Login, Sensor, Visit
from nas.support.jobs import ACTIVE, State
from nas.support.rows import take_turn
from sensors_agent.errors import InputError
from sensors_agent.service_unit import NAME

LOG_LINES = 500
DEFAULT_PORT = 22

Action = Visit.Action


@dataclass(frozen=True)
class Plan:
    """What is left empty of the login is taken from the last visit."""

    action: str
    server: str  # as the sensor reaches it
    host: str = ""
    port: int | None = None
    user: str = ""
    fingerprint: str = ""
    microphone: str = ""
    password: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    passphrase: str = field(default="", repr=False)

    @property
    def secrets(self) -> ssh.Secrets:
        return ssh.Secrets(self.password, self.key, self.passphrase)


def login_for(sensor: Sensor, host: str = "", port: int | None = None, user: str = "") -> Login:
    """Not saved. Its fingerprint is empty until someone has confirmed one."""
    login = Login.objects.filter(sensor=sensor).first() or Login(sensor=sensor, port=DEFAULT_PORT)
    typed_user, _, host = host.strip().rpartition("@")
    login.host, login.port = host.strip("[]") or login.host, port or login.port
    login.user = user.strip() or typed_user or login.user
    if not login.host or not login.user:
        raise InputError(f"Give the host of {sensor}, and a user to sign in as: USER@HOST.")
    if not re.fullmatch(r"[\w.:%-]{1,253}", login.host) or login.host.count(":") == 1:
        raise InputError(f"{login.host!r} is not a host name or address. Give the port separately.")
    if not re.fullmatch(r"[\w.$-]{1,100}", login.user):
        raise InputError(f"{login.user!r} is not a user name.")
    if not 0 < login.port < 2**16:
        raise InputError(f"A port runs from 1 to 65535, not {login.port}.")
    return login


@transaction.atomic
def forget_login(sensor: Sensor, who: str) -> None:
    if Login.objects.filter(sensor=sensor).delete()[0]:
        Event.objects.create(who=who, what=f"Forgot the host key of {sensor}.", sensor=sensor)


def start_visit(sensor: Sensor, plan: Plan, who: str) -> Visit:
    """On a thread of this process: a queue would have to store the password."""
    visit, login = _create(sensor, plan, who)

    def work() -> None:
        with contextlib.closing(connection):
            _carry_out(visit, login, plan, lambda line: None)

    threading.Thread(target=work, daemon=True).start()
    return visit


def visit_now(sensor: Sensor, plan: Plan, who: str, on_line: Callable[[str], None]) -> Visit:
    visit, login = _create(sensor, plan, who)
    try:
        _carry_out(visit, login, plan, on_line)
    finally:
        Visit.objects.filter(pk=visit.pk, state__in=ACTIVE).update(state=State.CANCELLED)
    return Visit.objects.get(pk=visit.pk)


def _create(sensor: Sensor, plan: Plan, who: str) -> tuple[Visit, Login]:
    login = login_for(sensor, plan.host, plan.port, plan.user)
    # A key that is on record wins: confirming another one must not replace it.
    login.fingerprint = login.fingerprint or plan.fingerprint.strip()
    if not login.fingerprint:
        found = ssh.fingerprint_of(login.host, login.port)
        raise InputError(f"The host key of {login.host} is {found}. Confirm it as the fingerprint.")
    if not plan.microphone.isprintable():
        raise InputError("The microphone's name cannot hold control characters.")
    plan.secrets.private_key()  # refuses one that cannot be read
    only_here = is_loopback(urlsplit(plan.server).hostname or "")
    if plan.action == Action.INSTALL and only_here and not is_loopback(login.host):
        raise InputError(
            f"The sensor could not reach this server at {plan.server}. "
            "Start the server with --host 0.0.0.0, or set ESCNAS_PUBLIC_URL."
        )
    others = Login.objects.filter(host=login.host, port=login.port, fingerprint=login.fingerprint)
    if other := others.exclude(sensor=sensor).first():
        raise InputError(f"That device is {other.sensor}. To reuse it, forget its host key there.")
    Visit.recover()
    with transaction.atomic():
        take_turn(f"visiting sensor {sensor.pk}")
        if sensor.visits.filter(state__in=ACTIVE).exists():
            raise InputError(f"Work over SSH is already under way on {sensor}.")
        visit = sensor.visits.create(action=plan.action)
        Event.objects.create(who=who, what=f"{visit}: {sensor}, as {login}.", sensor=sensor)
    return visit, login


def _carry_out(visit: Visit, login: Login, plan: Plan, on_line: Callable[[str], None]) -> None:
    def work(claimed: Visit) -> None:
        def note(line: str) -> None:
            claimed.record(log=f"{claimed.log}{line}\n")
            on_line(line)

        note(f"Connecting to {login}.")
        with ssh.shell(login.host, login.port, login.fingerprint) as shell:
            # A first try is remembered even if its password is wrong. A later one replaces what
            # is known only once it has worked.
            if not Login.objects.filter(sensor=visit.sensor).exists():
                login.save()
            shell.sign_in(login.user, plan.secrets)
            login.save()
            _act(shell, visit.sensor, plan, note)
        claimed.record(state=State.DONE)

    Visit.run_if_unclaimed(visit.pk, work)


def _act(shell: ssh.Shell, sensor: Sensor, plan: Plan, note: Callable[[str], None]) -> None:
    if plan.action == Action.RESTART:
        shell.run_as_root(["systemctl", "restart", NAME], note)
        note("Restarted.")
    elif plan.action == Action.LOGS:
        lines: list[str] = []
        reading = ["journalctl", "--unit", NAME, "--lines", str(LOG_LINES), "--no-pager"]
        shell.run_as_root(reading, lines.append)
        note("\n".join(lines))
    else:
        options = [f"--source={plan.microphone}"] if plan.microphone else []
        if plan.action == Action.INSTALL:
            options += [f"--server={plan.server}", f"--enrol={sensors.issue_code(sensor)}"]
        shell.run_python_as_root(agent_archive.archive(), options, note)
