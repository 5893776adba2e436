"""A backup is one zip, which restores onto any of the supported databases and storages.

about.json | keys/NAME | tables/APP.MODEL/N (rows, in MessagePack) | files/NAME
"""

import shutil
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import msgspec
from django.apps import apps
from django.core.files.storage import default_storage
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Max, Model
from django.utils import timezone
from msgspec import Struct

from nas.datasets.models import Clip, Dataset, stored_name
from nas.registry.models import ModelVersion
from nas.support import keys, storage
from nas.support.jobs import ACTIVE, State
from nas.support.models import Key
from sensors_agent.errors import InputError

FORMAT = 1
PART_BYTES, PART_ROWS = 8 * 2**20, 5000
# Those that describe this moment or this secret, and Django's own that ESC-NAS does not use.
_LEFT_OUT = {
    "sessions.Session", "support.Process", "support.Key", "contenttypes.ContentType",
    "auth.Permission", "auth.Group", "auth.Group_permissions", "auth.User_groups",
    "auth.User_user_permissions",
}  # fmt: skip
_PRECIOUS = ("datasets_dataset", "registry_modelversion", "devices_sensor")
# Sensors may remember some that were made after the backup. Those numbers are never given again.
_KNOWN_TO_SENSORS, _SKIPPED_IDS = ("registry.ModelVersion", "devices.Delivery"), 10_000

OnProgress = Callable[[str, float], None]


class About(Struct):
    format: int
    made_at: str
    migrations: list[tuple[str, str]]  # the last of each app
    columns: dict[str, list[str]]
    rows: int = 0
    files: int = 0
    missing_files: list[str] = []


def back_up(target: IO[bytes], on_progress: OnProgress) -> About:
    """The tables are as they were at one moment. Nothing else has to wait."""
    leaves = MigrationExecutor(connection).loader.graph.leaf_nodes()
    about, tables = About(FORMAT, timezone.now().isoformat(), leaves, {}), _tables(apps)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with _one_moment():
            for key in Key.objects.all():
                archive.writestr(f"keys/{key.name}", keys.opened(key))
            for done, (label, table) in enumerate(tables.items()):
                on_progress(label, done / len(tables))
                about.columns[label] = [field.attname for field in table._meta.concrete_fields]
                for number, rows in enumerate(_parts(table, about.columns[label])):
                    archive.writestr(f"tables/{label}/{number}", msgspec.msgpack.encode(rows))
                    about.rows += len(rows)
            names = _file_names()
        for done, name in enumerate(names):
            on_progress("Files", done / len(names))
            try:
                as_it_is = zipfile.ZipInfo(f"files/{name}")  # audio hardly compresses
                with (
                    default_storage.open(name) as file,
                    archive.open(as_it_is, "w", force_zip64=True) as copy,
                ):
                    shutil.copyfileobj(file, copy, 2**20)
                about.files += 1
            except FileNotFoundError:
                about.missing_files.append(name)
        archive.writestr("about.json", msgspec.json.encode(about))
    return about


def restore(source: IO[bytes], on_progress: OnProgress) -> About:
    """Onto an installation that holds nothing yet. If it fails, it can be run again."""
    try:
        with zipfile.ZipFile(source) as archive:
            about = msgspec.json.decode(archive.read("about.json"), type=About)
            schema = _schema_of(about)
            names = [name for name in archive.namelist() if name.startswith("files/")]
            for done, name in enumerate(names):
                on_progress("Files", done / len(names))
                with archive.open(name) as file:
                    storage.replace(name.removeprefix("files/"), file)
            _load_tables(archive, about, schema, on_progress)
    except (zipfile.BadZipFile, zlib.error, KeyError, msgspec.DecodeError) as error:
        raise InputError(f"This is not a whole ESC-NAS backup ({error}).") from error
    call_command("migrate", verbosity=0)
    return about


def _tables(registry: Any) -> dict[str, type[Model]]:
    every = registry.get_models(include_auto_created=True)
    return {table._meta.label: table for table in every if table._meta.label not in _LEFT_OUT}


@contextmanager
def _one_moment() -> Iterator[None]:
    if connection.vendor == "sqlite":  # `atomic` would take the write lock
        connection.cursor().execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            connection.cursor().execute("ROLLBACK")
        return
    with transaction.atomic():
        connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
        yield


def _parts(table: type[Model], columns: list[str]) -> Iterator[list[tuple]]:
    rows, size = [], 0
    for row in table._base_manager.order_by("pk").values_list(*columns).iterator(200):
        rows.append(row)
        size += sum(len(cell) for cell in row if isinstance(cell, bytes | memoryview))
        if size > PART_BYTES or len(rows) == PART_ROWS:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


def _file_names() -> list[str]:
    clips = Clip.objects.order_by().values_list("dataset", "digest").distinct()
    unfinished = Dataset.objects.filter(state__in=(*ACTIVE, State.WAITING))
    return [
        *ModelVersion.objects.exclude(bundle="").values_list("bundle", flat=True),
        *(stored_name(*clip) for clip in clips),
        *(stored for dataset in unfinished for stored, _ in dataset.order.uploads),
    ]


def _schema_of(about: About) -> Any:
    """Brings the database to the release that made the backup, and returns that one's models."""
    executor, present = MigrationExecutor(connection), connection.introspection.table_names()
    if about.format != FORMAT or not set(about.migrations) <= executor.loader.graph.nodes.keys():
        raise InputError("This backup is from a later release of ESC-NAS. Upgrade first.")
    with connection.cursor() as cursor:
        for table in set(_PRECIOUS) & set(present):
            cursor.execute(f"SELECT 1 FROM {table} LIMIT 1")
            if cursor.fetchone():
                raise InputError(
                    "This installation holds datasets, models or sensors. Restore into a new "
                    "data folder (ESCNAS_DATA_DIR) or database."
                )
    needed = {
        step for leaf in about.migrations for step in executor.loader.graph.forwards_plan(leaf)
    }
    if (executor.loader.applied_migrations.keys() & executor.loader.graph.nodes.keys()) - needed:
        raise InputError("This backup is from an earlier release. Restore into an unused database.")
    executor.migrate(about.migrations)
    return executor.loader.project_state(about.migrations).apps


@transaction.atomic
def _load_tables(
    archive: zipfile.ZipFile, about: About, schema: Any, on_progress: OnProgress
) -> None:
    tables, key_table = _tables(schema), schema.get_model("support.Key")
    for table in (*tables.values(), key_table, schema.get_model("sessions.Session")):
        connection.cursor().execute(
            f"DELETE FROM {connection.ops.quote_name(table._meta.db_table)}"
        )
        for field in table._meta.concrete_fields:
            vars(field)["auto_now_add"] = False  # these models are copies, made for this restore
    parts = [name for name in archive.namelist() if name.startswith(("keys/", "tables/"))]
    for done, name in enumerate(parts):
        kind, label, *_ = name.split("/")
        on_progress(label, done / len(parts))
        if kind == "keys":
            key_table.objects.create(name=label, sealed=keys.sealed(archive.read(name)))
            continue
        table, columns = tables[label], about.columns[label]
        rows = msgspec.msgpack.decode(archive.read(name))
        table._base_manager.bulk_create(
            table(**dict(zip(columns, row, strict=True))) for row in rows
        )
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
            cursor.execute(statement)
    for label in _KNOWN_TO_SENSORS:
        _skip_ids(tables[label])


def _skip_ids(table: type[Model]) -> None:
    last = (table._base_manager.aggregate(last=Max("pk"))["last"] or 0) + _SKIPPED_IDS
    name = table._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("DELETE FROM sqlite_sequence WHERE name = %s", [name])
            cursor.execute("INSERT INTO sqlite_sequence VALUES (%s, %s)", [name, last])
        else:
            cursor.execute("SELECT setval(pg_get_serial_sequence(%s, 'id'), %s)", [name, last])
