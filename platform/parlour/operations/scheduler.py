"""The scheduler for live tables: enqueues matches whose deadlines have passed."""

from datetime import timedelta

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from parlour.live.runner import RETRY_INTERVAL
from parlour.matches import notifications
from parlour.matches.models import Match, Seat
from parlour.work import leases
from parlour.work.celery import enqueue_task

MAX_CLOCK_SKEW = timedelta(seconds=5)
"""Tolerated difference between the clocks of two hosts."""


def enqueue_due_matches() -> None:
    """Enqueue the matches whose `due_at` has passed.

    If the message is lost, they are due again after `RETRY_INTERVAL`.
    """
    restart_future_steps()
    now = timezone.now()
    due_matches = Match.objects.filter(due_at__lte=now)
    if match_ids := list(due_matches.values_list("id", flat=True)):
        due_matches.filter(id__in=match_ids).update(due_at=now + RETRY_INTERVAL)
        enqueue_task("parlour.live.tasks.advance_due_matches", match_ids, queue="live")


def restart_future_steps() -> None:
    """After the system clock is set back, restart the timers of each step whose `opened_at` is now in the future."""
    now = timezone.now()
    future_matches = Match.objects.filter(state=Match.State.LIVE, opened_at__gt=now + MAX_CLOCK_SKEW)
    if match_ids := list(future_matches.values_list("id", flat=True)):
        with transaction.atomic():
            future_matches.filter(id__in=match_ids).update(version=F("version") + 1, opened_at=now, due_at=now)
            Seat.objects.filter(match__in=match_ids, lease_until__gt=leases.fresh()).update(lease_until=leases.fresh())
            notifications.notify_change()
