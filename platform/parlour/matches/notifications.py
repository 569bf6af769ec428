"""Change notifications for matches: Postgres LISTEN/NOTIFY, or polling on SQLite. They carry no payload."""

import asyncio
import sqlite3
from collections.abc import Callable
from contextlib import closing

from django.db import connection
lazy from psycopg import AsyncConnection

NOTIFY_CHANNEL = "parlour"
POLL_SECONDS = 0.015


def notify_change() -> None:
    """Send a notification, which Postgres delivers on commit. On SQLite this is a no-op, since listeners poll."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(f"NOTIFY {NOTIFY_CHANNEL}")


async def listen_for_changes(callback: Callable[[], None]) -> None:
    """Call `callback` after each change, until the connection fails."""
    if connection.vendor == "postgresql":
        params = connection.get_connection_params()
        params.pop("cursor_factory")
        async with await AsyncConnection.connect(autocommit=True, **params) as postgres:
            await postgres.execute(f"LISTEN {NOTIFY_CHANNEL}")
            async for _ in postgres.notifies():
                callback()
    else:
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as database:
            last_version = None
            while True:
                if (version := database.execute("PRAGMA data_version").fetchone()) != last_version:
                    last_version = version
                    callback()
                await asyncio.sleep(POLL_SECONDS)
