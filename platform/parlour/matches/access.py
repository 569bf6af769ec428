"""Authorization for matches and their views, shared by pages, WebSockets and the API."""

from typing import NamedTuple

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404

from parlour.accounts.access import RequestUser
from parlour.matches.models import Match, Seat
from parlour_games.engine import OMNISCIENT, PUBLIC

VIEWERS_BY_URL_NAME = {"public": PUBLIC, "all": OMNISCIENT}


class Audience(NamedTuple):
    """The viewer-dependent inputs of a match's rendering. Users with equal audiences share one rendering."""

    viewer: str
    is_player: bool
    """Whether the user occupies the seat `viewer`."""
    sees_identities: bool
    """Whether the user may see each seat's player, and the beliefs and timings that distinguish agents from humans."""

    @property
    def view(self) -> str:
        """The value of the `view` URL parameter for `viewer`."""
        return next((name for name, viewer in VIEWERS_BY_URL_NAME.items() if viewer == self.viewer), self.viewer)


def build_listing_filter(user: RequestUser, field: str = "visibility") -> Q:
    """Select the matches that lists show to `user`. `field` is the lookup of a match's visibility."""
    return Q() if user.is_staff else Q(**{field: Match.Visibility.PUBLIC})


def get_listed_matches(user: RequestUser) -> QuerySet[Match]:
    return Match.objects.filter(build_listing_filter(user))


def get_public_matches() -> QuerySet[Match]:
    return Match.objects.filter(visibility=Match.Visibility.PUBLIC)


def get_own_matches(user: RequestUser) -> QuerySet[Match]:
    """Return the public and unlisted matches in which `user` has a seat."""
    return Match.objects.filter(seats__user=user.pk or 0).exclude(visibility=Match.Visibility.STAFF)


def get_user_seat(match: Match, user: RequestUser) -> Seat | None:
    return match.seats.filter(user=user.pk).first() if user.is_authenticated and match.has_people else None


def can_view_match(match: Match, user: RequestUser) -> bool:
    return match.visibility != Match.Visibility.STAFF or user.is_staff or get_user_seat(match, user) is not None


def get_match_or_404(user: RequestUser, code: str) -> Match:
    match = get_object_or_404(Match, code=code)
    if not can_view_match(match, user):
        raise Http404
    return match


def require_user_seat(user: RequestUser, code: str) -> Seat:
    """Return the seat of `user`, or raise `PermissionDenied`. The seat is never taken from request data."""
    seat = get_user_seat(get_match_or_404(user, code), user)
    if seat is None:
        raise PermissionDenied("You have no seat at this table.")
    return seat


def has_restricted_views(match: Match) -> bool:
    """Return whether all users, including admins, are limited to the public view and their own seat's."""
    return match.is_active and match.has_people


def resolve_audience(match: Match, user: RequestUser, view: str | None = None) -> Audience:
    """Return the audience of `user` for `view`, which defaults to the user's seat or else the public view.

    Raise `Http404` for an unknown `view`, and `PermissionDenied` for a restricted one.
    """
    seat = get_user_seat(match, user)
    viewer = VIEWERS_BY_URL_NAME.get(view, view) if view else seat.name if seat else PUBLIC
    if viewer not in (PUBLIC, OMNISCIENT, *match.setup["seats"]):
        raise Http404
    is_player = seat is not None and viewer == seat.name
    if has_restricted_views(match) and viewer != PUBLIC and not is_player:
        raise PermissionDenied("People are playing at this table, so only the public view is open until it ends.")
    has_guessed = seat is not None and seat.guess is not None
    # A player in a study match is a blind rater, even if that user is a researcher.
    is_blind_rater = seat is not None and match.policy == Match.Policy.BLIND
    is_blind = is_blind_rater or (match.visibility == Match.Visibility.STAFF and not user.is_staff)
    return Audience(viewer, is_player, sees_identities=(has_guessed or not match.is_masked) and not is_blind)


def can_receive_frames(match: Match, user: RequestUser, audience: Audience) -> bool:
    """Whether `user` currently has access to everything that is rendered for `audience`."""
    try:
        allowed_audience = resolve_audience(match, user, audience.view)
    except Http404, PermissionDenied:
        return False
    return (
        allowed_audience.is_player >= audience.is_player
        and allowed_audience.sees_identities >= audience.sees_identities
        and can_view_match(match, user)
    )


def can_inspect_calls(match: Match, user: RequestUser) -> bool:
    """Return whether `user` may see prompts and raw replies: staff only, once the match is over and unmasked."""
    return user.is_staff and not match.is_active and resolve_audience(match, user).sees_identities


def can_see_lies(audience: Audience) -> bool:
    """Return whether a replay may mark lies: only in the omniscient view, and never for a blind rater."""
    return audience.viewer == OMNISCIENT and audience.sees_identities
