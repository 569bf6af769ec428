"""Backup and restore. A backup is a ZIP file with a manifest, each table as JSON Lines, and the stored files.

The manifest lists the applied migrations, so that a later version can restore at that schema and then migrate.
"""

import json
import shutil
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from itertools import batched
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from django.apps import apps as installed_apps
from django.apps.registry import Apps
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, connection, connections, models, transaction
from django.db.migrations.executor import MigrationExecutor

from parlour.core.auto_migration import apply_pending_migrations
from parlour.core.storage import list_stored_files
from parlour.matches.fields import PackedJSON
from parlour_games.atomic_write import write_atomically
from parlour_games.engine import InvalidInputError

FORMAT_VERSION = 2
"""Format 1 stores `PackedJSON` values uncompressed, and recompressing them dominates the restore time."""
MANIFEST_NAME = "parlour-backup.json"
# Django recreates the first two, and process rows are obsolete after a restore.
EXCLUDED_MODELS = {"contenttypes.contenttype", "auth.permission", "work.process"}
OVERWRITABLE_MODELS = {"agents.agent", "sessions.session"}
RESUME_STATE_DIRECTORY = "runs"
"""The storage directory of unfinished training jobs' resume state, which a job replaces as it runs."""
MigrationTargets = list[tuple[str, str]]


def get_backup_models(apps: Apps) -> dict[str, type[models.Model]]:
    models_by_label = {model._meta.label_lower: model for model in apps.get_models(include_auto_created=True)}
    return {
        name: model for name, model in models_by_label.items() if name not in EXCLUDED_MODELS and not model._meta.proxy
    }


def get_historical_apps(executor: MigrationExecutor, targets: MigrationTargets) -> Apps:
    return executor.loader.project_state(targets).apps


@contextmanager
def open_snapshot_transaction() -> Iterator[None]:
    """Open a read transaction on a consistent snapshot, without blocking writers."""
    connection.ensure_connection()
    if connection.vendor == "sqlite":
        connection.transaction_mode = "DEFERRED"  # type: ignore[attr-defined]
    with transaction.atomic():
        if connection.vendor == "postgresql":
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        yield


def encode_json_fallback(value: object) -> str:
    return b64encode(value).decode() if isinstance(value, bytes | memoryview) else str(value)


def dump_table(model: type[models.Model]) -> Iterator[bytes]:
    """Yield each row of `model` as a JSON line. `PackedJSON` values stay compressed."""
    names = [field.attname for field in model._meta.fields]
    packed_names = {field.attname for field in model._meta.fields if isinstance(field, PackedJSON)}
    columns = (
        models.ExpressionWrapper(models.F(name), models.BinaryField()) if name in packed_names else name
        for name in names
    )
    encode = json.JSONEncoder(default=encode_json_fallback).encode
    for row in model._base_manager.order_by("pk").values_list(*columns).iterator(100):
        yield f"{encode(dict(zip(names, row, strict=True)))}\n".encode()


@contextmanager
def create_private_file(path: Path) -> Iterator[BinaryIO]:
    """Write a new file atomically, with mode 0600, since a backup contains password hashes and tokens.

    Raise `FileExistsError` if `path` exists.
    """
    path.parent.stat()  # Raise if the directory is missing, such as an unmounted drive, instead of creating it.
    with write_atomically(path, overwrite=False) as temporary_path:
        temporary_path.touch(mode=0o600)
        with temporary_path.open("wb") as file:
            yield file


def dump_file(archive: ZipFile, name: str) -> None:
    with default_storage.open(name) as source, archive.open(f"storage/{name}", "w", force_zip64=True) as member_file:
        shutil.copyfileobj(source, member_file)


def create_backup(path: Path) -> dict[str, int]:
    """Write a backup to `path`, and return its row and file counts."""
    executor, row_count = MigrationExecutor(connection), 0
    targets = executor.loader.graph.leaf_nodes()
    with create_private_file(path) as file, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(MANIFEST_NAME, json.dumps({"format": FORMAT_VERSION, "migrations": targets}))
        # Copied before the snapshot, so that no state is ahead of its job's rows: a resumed job repeats later steps.
        for name in list_stored_files(RESUME_STATE_DIRECTORY):
            with suppress(FileNotFoundError):  # The job has finished since the listing, or was deleted.
                dump_file(archive, name)
        with open_snapshot_transaction():
            for name, model in get_backup_models(get_historical_apps(executor, targets)).items():
                with archive.open(f"tables/{name}.jsonl", "w", force_zip64=True) as member_file:
                    for line in dump_table(model):
                        member_file.write(line)
                        row_count += 1
        # A checkpoint is written before its row, so the files of every dumped row exist.
        for name in list_stored_files("checkpoints"):
            with suppress(FileNotFoundError):  # A snapshot of a job that was deleted since the listing.
                dump_file(archive, name)
    return {"rows": row_count, "files": sum(name.startswith("storage/") for name in archive.namelist())}


def open_verified_backup(file: BinaryIO, executor: MigrationExecutor) -> tuple[ZipFile, MigrationTargets]:
    """Return the archive and its migration targets, after verifying all checksums.

    Raise `InvalidInputError` if it is corrupt or from a later version.
    """
    try:
        archive = ZipFile(file)
        manifest = json.loads(archive.read(MANIFEST_NAME))
        targets = [(app, name) for app, name in manifest["migrations"]]
        is_supported = manifest["format"] <= FORMAT_VERSION and all(
            target in executor.loader.graph for target in targets
        )
        if corrupt_member := archive.testzip():
            raise BadZipFile(f"{corrupt_member} is damaged")
        for name in get_backup_models(get_historical_apps(executor, targets)) if is_supported else ():
            archive.getinfo(f"tables/{name}.jsonl")
    except Exception as error:  # zipfile and zlib raise many exception types, depending on the corruption.
        raise InvalidInputError(f"That is not a whole Parlour backup: {error}.") from error
    if not is_supported:
        raise InvalidInputError("This backup was made by a later version of Parlour. Upgrade first.")
    return archive, targets


def has_data() -> bool:
    """Return whether any table outside `OVERWRITABLE_MODELS` has rows.

    Agents are ignored because every site starts with some, and an added one implies a user or a job. Sessions only
    refer to other rows.
    """
    data_tables = {
        model._meta.db_table
        for name, model in get_backup_models(installed_apps).items()
        if name not in OVERWRITABLE_MODELS
    }
    cursor = connection.cursor()
    return any(
        cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1").fetchone()
        for table in data_tables.intersection(connection.introspection.table_names())
    )


def replace_nul_characters(value: Any) -> Any:
    """Replace NUL recursively with U+FFFD. SQLite accepts it in text and JSON, but Postgres does not."""
    match value:
        case str():
            return value.replace("\0", "\N{REPLACEMENT CHARACTER}")
        case list():
            return [replace_nul_characters(item) for item in value]
        case dict():
            return {replace_nul_characters(key): replace_nul_characters(item) for key, item in value.items()}
    return value


def load_table(archive: ZipFile, name: str, model: type[models.Model], format_version: int) -> int:
    """Insert the rows of table `name`, and return their count.

    Raw inserts take half the time of `bulk_create`, and preserve `auto_now` timestamps.
    """
    database, fields, count = connections[DEFAULT_DB_ALIAS], model._meta.fields, 0
    table, *columns = map(database.ops.quote_name, [model._meta.db_table, *(str(field.column) for field in fields)])
    insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(fields))})"
    binary_names = {field.attname for field in fields if isinstance(field, models.BinaryField)}
    if format_version == 1:
        binary_names -= {field.attname for field in fields if isinstance(field, PackedJSON)}

    def convert_value(field: models.Field, value: Any) -> Any:
        if field.attname in binary_names:
            return None if value is None else b64decode(value)
        return field.get_db_prep_save(value, database)

    def parse_row(line: bytes) -> list[Any]:
        values = json.loads(line)
        if database.vendor == "postgresql" and rb"\u0000" in line:
            values |= {
                field.attname: replace_nul_characters(values[field.attname])
                for field in fields
                if not isinstance(field, PackedJSON)
            }
        return [convert_value(field, values[field.attname]) for field in fields]

    # Buffered, since ZipFile's `readline` reads 512 bytes at a time.
    with BufferedReader(archive.open(f"tables/{name}.jsonl"), 2**16) as source, database.cursor() as cursor:  # type: ignore[type-var]
        for batch in batched(map(parse_row, source), 200, strict=False):
            cursor.executemany(insert, batch)
            count += len(batch)
    return count


def load_files(archive: ZipFile) -> int:
    members = [member for member in archive.infolist() if member.filename.startswith("storage/")]
    for member in members:
        name = member.filename.removeprefix("storage/")
        # A file of a different size is a partial copy from an interrupted restore. Resume state and snapshots are
        # rewritten by a resumed job, so one of the same size can still differ.
        is_mutable = name.startswith(f"{RESUME_STATE_DIRECTORY}/") or "-snapshot-" in name
        if is_mutable or not default_storage.exists(name) or default_storage.size(name) != member.file_size:
            default_storage.delete(name)
            with archive.open(member) as source:
                default_storage.save(name, File(source))
    return len(members)


def restore_backup(file: BinaryIO, replace: bool) -> dict[str, Any]:
    """Restore `file`, with all rows in one transaction, and return the row and file counts.

    Raise `InvalidInputError` if the site has data and `replace` is false, or if the database schema is newer than the
    backup's.
    """
    executor = MigrationExecutor(connection)
    archive, targets = open_verified_backup(file, executor)
    if has_data() and not replace:
        raise InvalidInputError(
            "This site has data already. Restore into an empty one, or pass --replace to overwrite it."
        )
    backup_migrations = {migration for target in targets for migration in executor.loader.graph.forwards_plan(target)}
    if not backup_migrations >= executor.loader.applied_migrations.keys():
        raise InvalidInputError("This backup is from an earlier version. Restore it into a new home or a new database.")
    executor.migrate(targets)

    file_count = load_files(archive)
    models_by_label = get_backup_models(get_historical_apps(executor, targets))
    format_version = json.loads(archive.read(MANIFEST_NAME))["format"]
    with transaction.atomic(), connection.cursor() as cursor:
        for statement in connection.ops.sql_flush(
            no_style(), [model._meta.db_table for model in models_by_label.values()]
        ):
            cursor.execute(statement)
        row_count = sum(load_table(archive, name, model, format_version) for name, model in models_by_label.items())
        for statement in connection.ops.sequence_reset_sql(no_style(), list(models_by_label.values())):
            cursor.execute(statement)
    apply_pending_migrations()
    return {"rows": row_count, "files": file_count}
