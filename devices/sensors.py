"""Registering, placing, grouping and enrolling sensors."""

import base64
import hashlib
import re
import secrets
import shlex
from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.db import transaction
from django.db.models import Count, QuerySet
from django.utils import timezone

from devices.address import tls_pin
from devices.models import Benchmark, Delivery, Event, Group, Placement, Sensor, Status, with_status
from devices.readings.calibration import undo_calibration
from devices.rollouts import deliveries
from nas.registry.models import without_scores
from nas.support.jobs import State
from nas.support.names import checked_name, hold_names, holding, unused_name
from nas.support.races import atomic_with_reruns, lock_for_deleting
from nas.support.rows import save_all
from sensors_agent.enrolment import normalise_code
from sensors_agent.errors import InputError
from sensors_agent.protocol import AUTH_SCHEME

CODE_LIFETIME = timedelta(days=7)


@transaction.atomic
def register(
    name: str,
    latitude: float,
    longitude: float,
    groups: Iterable[str] = (),
    synthetic: bool = False,
) -> tuple[Sensor, str]:
    """Returns the sensor and its enrolment code, which cannot be read again."""
    sensor = Sensor(name=unused_name(Sensor, name), synthetic=synthetic)
    place(sensor, latitude, longitude)
    sensor.groups.add(*named_groups(groups))
    return sensor, issue_code(sensor)


def group_names(text: str) -> list[str]:
    return [checked_name(name, "group") for name in re.split("[;,|]", text) if name.strip()]


def named_groups(texts: Iterable[str]) -> list[Group]:
    return list(groups_called([name for text in texts for name in group_names(text)]).values())


def groups_called(names: Sequence[str]) -> dict[str, Group]:
    """A group exists as soon as it is named. Another letter case names the same one."""
    if not names:
        return {}
    hold_names(Group)
    known = {group.name.casefold(): group for group in Group.objects.all()}
    found = {
        name: known.setdefault(name.casefold(), Group(name=name)) for name in dict.fromkeys(names)
    }
    Group.objects.bulk_create(group for group in known.values() if not group.pk)
    return found


def drop_unused_groups() -> None:
    Group.objects.filter(sensors=None, rules=None).delete()


@transaction.atomic
def set_groups(sensor: Sensor, groups: Iterable[str], who: str) -> None:
    sensor.groups.set(named_groups(groups))
    drop_unused_groups()
    names = ", ".join(map(str, sensor.groups.all())) or "none"
    Event.objects.create(who=who, what=f"Set the groups of {sensor}: {names}.", sensor=sensor)


@transaction.atomic
def pin(sensor: Sensor, who: str) -> None:
    Sensor.objects.filter(pk=sensor.pk).update(pinned=True)
    unstarted = sensor.deliveries.filter(state__in=Delivery.UNSTARTED)
    deliveries.move(unstarted, Delivery.State.SKIPPED, reason="It was pinned.")
    Event.objects.create(who=who, what=f"Pinned {sensor}.", sensor=sensor)


@transaction.atomic
def unpin(sensor: Sensor, who: str) -> None:
    Sensor.objects.filter(pk=sensor.pk).update(pinned=False)
    Event.objects.create(who=who, what=f"Unpinned {sensor}.", sensor=sensor)


@transaction.atomic
def revoke(sensor: Sensor, who: str) -> None:
    """Its readings stay. Only a new enrolment code lets a device speak for it again."""
    Sensor.objects.filter(pk=sensor.pk).update(
        credential_hash="", code_hash="", code_expires_at=None, connection=""
    )
    Event.objects.create(who=who, what=f"Revoked the credential of {sensor}.", sensor=sensor)


CHANGES = {"pin": pin, "unpin": unpin, "revoke": revoke, "undo-calibration": undo_calibration}


@atomic_with_reruns
def delete(sensor: Sensor, who: str) -> None:
    Event.objects.create(who=who, what=f"Deleted {sensor}.")
    delete_all(Sensor.objects.filter(pk=sensor.pk))


def delete_all(sensors: QuerySet[Sensor]) -> None:
    """Their finished benchmarks stay, as figures for their hardware."""
    lock_for_deleting(sensors)
    Benchmark.objects.filter(sensor__in=sensors, state=State.QUEUED).update(state=State.CANCELLED)
    sensors.delete()
    drop_unused_groups()


def check_position(latitude: float, longitude: float) -> None:
    if not -90 <= latitude <= 90:
        raise InputError(f"Latitude runs from -90 to 90, not {latitude}.")
    if not -180 <= longitude <= 180:
        raise InputError(f"Longitude runs from -180 to 180, not {longitude}.")


def place(sensor: Sensor, latitude: float, longitude: float) -> None:
    check_position(latitude, longitude)
    sensor.latitude, sensor.longitude = latitude, longitude
    save_positions([sensor])


@transaction.atomic
def save_positions(moved: Sequence[Sensor]) -> None:
    """Those that are new are created."""
    save_all([sensor for sensor in moved if sensor.pk], ["latitude", "longitude"])
    Sensor.objects.bulk_create([sensor for sensor in moved if not sensor.pk])
    Placement.objects.bulk_create(
        Placement(sensor=each, latitude=each.latitude, longitude=each.longitude) for each in moved
    )


def issue_code(sensor: Sensor) -> str:
    return issue_codes([sensor])[sensor]


def issue_codes(invited: Sequence[Sensor]) -> dict[Sensor, str]:
    """Each replaces any earlier code. An enrolled agent keeps working until it is used."""
    pin, expires_at = tls_pin(), timezone.now() + CODE_LIFETIME
    codes = {one: f"{base64.b32encode(secrets.token_bytes(10)).decode()}-{pin}" for one in invited}
    for sensor, code in codes.items():
        sensor.code_hash, sensor.code_expires_at = _hash(code), expires_at
    save_all(invited, ["code_hash", "code_expires_at"])
    return codes


def agent_command(sensor: Sensor, server: str, code: str) -> str:
    command = shlex.join(["escnas-agent", "--server", server, *(["--enrol", code] if code else [])])
    return f"{command} --state ~/.escnas-agent/{sensor.key.hex[:8]}"


@transaction.atomic
def enrol(code: str, token: str) -> Sensor:
    sensor = (
        Sensor.objects.select_for_update().filter(code_hash=_hash(normalise_code(code))).first()
    )
    advice = "Get a new one from the sensor's page."
    if sensor is None:
        raise InputError(f"This enrolment code is wrong, or was replaced. {advice}")
    if sensor.code_expires_at is None:
        if sensor.credential_hash == _hash(token):  # the agent missed our answer and asks again
            return sensor
        raise InputError(f"This enrolment code has already been used. {advice}")
    if sensor.code_expires_at < timezone.now():
        raise InputError(f"This enrolment code has expired. {advice}")
    if Sensor.objects.filter(credential_hash=_hash(token)).exists():
        raise InputError("This token is in use. Make a new random one.")
    sensor.credential_hash, sensor.code_expires_at, sensor.connection = _hash(token), None, ""
    sensor.save(update_fields=["credential_hash", "code_expires_at", "connection"])
    return sensor


def with_models() -> QuerySet[Sensor]:
    # Joins for what differs per sensor: on SQLite, prefetching 1,000 foreign keys is an error.
    joined = with_status(Sensor.objects.all()).select_related(
        "desired__rollout", "desired_shadow__rollout"
    )
    return joined.prefetch_related(
        "groups",
        "calibrations",
        without_scores("running_model"),
        without_scores("desired__rollout__model"),
        without_scores("desired_shadow__rollout__model"),
    )


def matching(sensors: QuerySet[Sensor], text: str) -> QuerySet[Sensor]:
    return sensors.filter(holding(text, "name", "hardware"))


def count_by_status(sensors: QuerySet[Sensor]) -> dict[str, int]:
    counts = dict(with_status(sensors).order_by().values_list("status").annotate(Count("id")))
    return {status: counts.get(status, 0) for status in Status.values}


def authenticate(authorization: str) -> Sensor | None:
    return authenticate_all([authorization])[0]


def authenticate_all(headers: list[str]) -> list[Sensor | None]:
    """The sensor that each Authorization header belongs to."""
    parts = (header.partition(" ") for header in headers)
    hashes = [_hash(token) if scheme == AUTH_SCHEME else "none" for scheme, _, token in parts]
    found = Sensor.objects.filter(credential_hash__in=hashes).only("name", "credential_hash")
    by_hash = {sensor.credential_hash: sensor for sensor in found.order_by()}
    return [by_hash.get(credential) for credential in hashes]


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
