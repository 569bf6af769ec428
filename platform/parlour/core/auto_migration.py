"""Automatic database migration at command start-up, under file and advisory locks."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from filelock import FileLock

from parlour.core.signals import database_ready


def apply_pending_migrations() -> None:
    """Apply all unapplied migrations, so that every command works on an empty PARLOUR_HOME."""
    with FileLock(settings.HOME / "migrate.lock"), hold_advisory_lock():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
        database_ready.send(None)


@contextmanager
def hold_advisory_lock() -> Iterator[None]:
    """Hold a Postgres advisory lock, so that only one of several hosts migrates. On SQLite this is a no-op."""
    if connection.vendor != "postgresql":
        yield
        return
    connection.cursor().execute("SELECT pg_advisory_lock(hashtext('parlour migrate'))")
    try:
        yield
    finally:
        connection.cursor().execute("SELECT pg_advisory_unlock(hashtext('parlour migrate'))")
