"""Leases on database rows: the holder renews `lease_until`, and another process may claim the row once it expires."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta

from django.db import DatabaseError, connection
from django.db.models import QuerySet
from django.utils import timezone

LEASE_DURATION = timedelta(seconds=20)
RENEWAL_INTERVAL = LEASE_DURATION / 4
logger = logging.getLogger(__name__)


def fresh() -> datetime:
    """Return the expiry time of a lease that starts now. A migration refers to this function by name."""
    return timezone.now() + LEASE_DURATION


@contextmanager
def renew_leases_in_background(queryset: QuerySet) -> Iterator[None]:
    """Renew `lease_until` on `queryset` from a background thread while the block runs."""
    stop_event = threading.Event()

    def renew_periodically() -> None:
        while not stop_event.wait(RENEWAL_INTERVAL.total_seconds()):
            try:
                queryset.update(lease_until=fresh())
            except DatabaseError as error:
                logger.warning("Could not renew a lease: %s", error)
            finally:
                connection.close()

    thread = threading.Thread(target=renew_periodically, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
