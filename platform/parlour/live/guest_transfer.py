"""Transfer of a guest's seats to an account at login or sign-up."""

from django.db import transaction
from django.db.models import Q

from parlour.accounts.models import User
from parlour.live.lobby import leave_table
from parlour.live.quotas import get_active_tables
from parlour.matches.models import Match


@transaction.atomic
def transfer_guest_seats(guest: User, user: User) -> None:
    """Reassign the seats and hosted tables of `guest` to `user`."""
    active_matches = list(get_active_tables(guest).select_for_update().order_by("id"))
    # An ended study match stays with the guest account, so that its rater remains anonymous.
    transferable_matches = Match.objects.filter(
        Q(state__in=Match.ACTIVE_STATES) | ~Q(visibility=Match.Visibility.STAFF)
    )
    transferable_matches.filter(host=guest).update(host=user)
    guest.seats.filter(match__in=transferable_matches).exclude(match__seats__user=user).update(user=user)
    for match in active_matches:  # A user has at most one seat per table, so `guest` may still hold one.
        leave_table(match, guest)
    update_seat_labels(user)


@transaction.atomic
def update_seat_labels(user: User) -> None:
    """Relabel the seats of `user` at waiting tables. A started match keeps its labels."""
    for match in get_active_tables(user).filter(state=Match.State.WAITING).select_for_update().order_by("id"):
        match.seats.filter(user=user).update(label=user.display_name)
        match.update_and_notify()
