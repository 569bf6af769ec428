"""Quotas on active tables per site, address and user."""

from django.db.models import Q, QuerySet

from parlour.accounts.models import User
from parlour.core import limits
from parlour.core.errors import LimitExceededError
from parlour.matches.models import Match, Seat


def get_active_tables(user: User) -> QuerySet[Match]:
    """Return the waiting and live matches that `user` hosts or has a seat in."""
    has_seat = Q(pk__in=Seat.objects.filter(user=user).values("match"))
    return Match.objects.filter(Q(host=user) | has_seat, state__in=Match.ACTIVE_STATES)


def check_site_capacity(host: User, visibility: str, origin: str | None) -> None:
    """Raise `LimitExceededError` if the site or the address `origin` has too many active tables.

    A staff-only table counts as research, since a visitor hosts one only as a study participant.
    """
    active_tables = Match.objects.filter(state__in=Match.ACTIVE_STATES)
    is_research = host.is_staff or visibility == Match.Visibility.STAFF
    if active_tables.count() >= limits.MAX_TABLES_PER_SITE + (limits.RESERVED_RESEARCH_TABLES if is_research else 0):
        raise LimitExceededError("Every table is taken just now. Try again in a few minutes.")
    if (
        origin
        and not is_research
        and active_tables.filter(origin=origin).count() >= limits.MAX_ACTIVE_TABLES_PER_ADDRESS
    ):
        raise LimitExceededError("Too many tables from your address are going. Join one, or wait for one to end.")


def check_user_quota(user: User) -> None:
    """Raise `LimitExceededError` if `user` has too many active tables. Staff are exempt."""
    if user.is_staff:
        return
    table_count = get_active_tables(user).count()
    abandoned_count = Seat.objects.filter(user=user, away=True, match__state=Match.State.LIVE).count()
    if (attended_count := table_count - abandoned_count) >= limits.MAX_TABLES_PER_VISITOR:
        raise LimitExceededError(f"You have {attended_count} tables going. Leave one of them, or wait for one to end.")
    if table_count >= limits.MAX_TABLES_INCLUDING_ABANDONED:
        raise LimitExceededError("The tables that you left are still being played out. Try again in a few minutes.")
