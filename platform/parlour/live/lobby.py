"""The table lifecycle, for the views and the API: create, join, ready, start, remove players and leave."""

import secrets
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from django.utils import timezone

from parlour.accounts.access import RequestUser
from parlour.accounts.models import User
from parlour.agents.models import Agent, AgentVersion
from parlour.live.quotas import check_site_capacity, check_user_quota
from parlour.matches.access import get_public_matches
from parlour.matches.models import MAX_TIMESTAMP, Match, Seat, new_code
from parlour.matches.repository import format_lineup
from parlour_games import serial
from parlour_games.engine import Game, InvalidInputError, Options, Setup
from parlour_games.engine.fields import match_option
from parlour_games.registry import GAMES

WAITING_ROOM_TIMEOUT = timedelta(hours=2)
REMOVED_USER_IDS_KEY = "removed_user_ids"
"""Key in `Match.meta`, present only while the table is waiting."""
SeatOccupant = Agent | AgentVersion | User | None
"""The occupant of a seat. None is an open seat. An `Agent` is pinned to its current version."""


@transaction.atomic
def create_table(
    game: Game,
    occupants: Sequence[SeatOccupant],
    *,
    host: User | None,
    options: Options | None = None,
    visibility: str = "",
    anonymous: bool = False,
    setup: Setup | None = None,
    origin: str | None = None,
    **fields: Any,
) -> Match:
    """Create a table with one seat per item of `occupants`.

    It starts immediately if no seat is open, and otherwise once all players have joined and are ready. `fields` are
    passed to `Match`. Raise `LimitExceededError` if the site's capacity or the quota of `host` is exceeded.
    """
    versions = {
        occupant: occupant.pin_version() for occupant in dict.fromkeys(occupants) if isinstance(occupant, Agent)
    }
    pinned_occupants = [versions[occupant] if isinstance(occupant, Agent) else occupant for occupant in occupants]
    has_restricted_agent = any(
        isinstance(occupant, AgentVersion) and not occupant.agent.open_to_visitors for occupant in pinned_occupants
    )
    # Unlisted rather than staff-only, which would exclude invited players.
    visibility = visibility or (Match.Visibility.UNLISTED if has_restricted_agent else Match.Visibility.PUBLIC)
    if host:
        check_site_capacity(host, visibility, origin)
        check_user_quota(host)
    setup = setup or game.setup(len(occupants), options=options)
    match = Match.objects.create(
        game=game.name,
        size=len(occupants),
        state=Match.State.WAITING,
        visibility=visibility,
        ever_public=visibility != Match.Visibility.STAFF,
        setup=serial.dump_setup(setup),
        host=host,
        origin=origin,
        invitation=new_code(),
        has_people=not all(isinstance(occupant, AgentVersion) for occupant in pinned_occupants),
        masked_until=MAX_TIMESTAMP if anonymous else None,
        due_at=timezone.now() + WAITING_ROOM_TIMEOUT,
        **fields,
    )
    seats = [Seat(match=match, index=index, name=name) for index, name in enumerate(setup.seats)]
    for seat, occupant in zip(seats, pinned_occupants, strict=True):
        assign_seat(seat, occupant)
    Seat.objects.bulk_create(seats)
    if None not in occupants:
        start_match(match)
    return match


def assign_seat(seat: Seat, occupant: AgentVersion | User | None) -> None:
    seat.agent_version = occupant if isinstance(occupant, AgentVersion) else None
    seat.agent = seat.agent_version.agent if seat.agent_version else None
    seat.user = occupant if isinstance(occupant, User) else None
    seat.label = occupant.display_name if isinstance(occupant, User) else str(occupant or "")
    seat.ready = seat.agent is not None


def start_match(match: Match) -> None:
    seats = list(match.seats.select_related("agent_version__agent", "user"))
    if match.is_masked:  # Shuffle, since the host knows which seats were assigned to agents.
        occupants = [seat.agent_version or seat.user for seat in seats]
        secrets.SystemRandom().shuffle(occupants)
        for seat, occupant in zip(seats, occupants, strict=True):
            assign_seat(seat, occupant)
        Seat.objects.bulk_update(seats, ["agent", "agent_version", "user", "label"])
    now = timezone.now()
    configs = {seat.label: seat.agent_version.public_config for seat in seats if seat.agent_version}
    meta = match.meta | {"agents": configs}
    meta.pop(REMOVED_USER_IDS_KEY, None)
    lineup = format_lineup(seat.label for seat in seats)
    match.update_and_notify(state=Match.State.LIVE, opened_at=now, due_at=now, created=now, lineup=lineup, meta=meta)
    match.refresh_from_db()


def create_quick_table(
    game: Game, user: User, agent: Agent, single_agent_seat: bool = False, size: int = 0, **table_options: Any
) -> Match:
    """Create a table with `user` in a random seat and `agent` in all others.

    With `single_agent_seat`, `agent` gets one seat and strong bots get the rest.
    """
    other_agents = [Agent.objects.get_default_bot() if single_agent_seat else agent] * ((size or game.default_size) - 2)
    occupants: list[SeatOccupant] = [user, agent, *other_agents]
    secrets.SystemRandom().shuffle(occupants)
    return create_table(game, occupants, host=user, **table_options)


def get_or_create_demo_table() -> Match | None:
    """Return the home page's live demo match, or None if demos are disabled. The next one is created on demand."""
    if not settings.DEMO:
        return None
    demos = get_public_matches().filter(demo=True)
    live_demos = demos.filter(state=Match.State.LIVE)
    if match := live_demos.first():
        return match
    last_game_name = demos.order_by("-id").values_list("game", flat=True).first()
    game_names = list(GAMES.builtins)  # The home page must not depend on a plugin.
    game = GAMES[
        game_names[(game_names.index(last_game_name) + 1) % len(game_names) if last_game_name in game_names else 0]
    ]
    bots = [Agent.objects.get_default_bot()] * game.default_size
    with transaction.atomic():
        return live_demos.first() or create_table(game, bots, host=None, visibility=Match.Visibility.PUBLIC, demo=True)


def lock_waiting_table(match: Match) -> Match:
    """Lock and reload `match`. Raise `InvalidInputError` if it is no longer waiting."""
    locked = Match.objects.select_for_update().filter(pk=match.pk, state=Match.State.WAITING).first()
    if locked is None:
        raise InvalidInputError("This table has already started.")
    return locked


def was_removed(match: Match, user: RequestUser) -> bool:
    return user.pk in match.meta.get(REMOVED_USER_IDS_KEY, ())


def can_join(match: Match, user: RequestUser, invitation: str) -> bool:
    """An unlisted table needs its current invitation. A public one needs it only from a user whom the host removed."""
    is_open = match.visibility == Match.Visibility.PUBLIC and not was_removed(match, user)
    return is_open or secrets.compare_digest(invitation.encode(), match.invitation.encode())


@transaction.atomic
def join_table(match: Match, user: User, invitation: str = "") -> None:
    match = lock_waiting_table(match)
    if match.seats.filter(user=user).exists():
        return
    if user != match.host:
        if not can_join(match, user, invitation):
            raise PermissionDenied("You need the current invitation link to sit at this table.")
        check_user_quota(user)
    seat = match.seats.filter(agent=None, user=None).first()
    if seat is None:
        raise InvalidInputError("Every seat is taken. You can still watch.")
    assign_seat(seat, user)
    seat.save()
    match.update_and_notify()


def start_if_ready(match: Match) -> None:
    if match.seats.filter(ready=False).exists():
        match.update_and_notify()
    else:
        start_match(match)


@transaction.atomic
def set_ready(seat: Seat, ready: bool) -> None:
    match = lock_waiting_table(seat.match)
    match.seats.filter(pk=seat.pk, user=seat.user).update(ready=ready)
    start_if_ready(match)


def lock_as_host(match: Match, user: RequestUser) -> Match:
    if user != match.host:
        raise PermissionDenied("Only the host can do that.")
    return lock_waiting_table(match)


def vacate_seats(match: Match, seats: QuerySet[Seat]) -> None:
    if seats.update(user=None, label="", ready=False):
        match.update_and_notify()


@transaction.atomic
def remove_players(match: Match, user: RequestUser, seat_name: str = "") -> None:
    """Vacate `seat_name` or, if it is empty, the seats of all players who are not ready, except the host's.

    The invitation is rotated, which invalidates the removed players' link.
    """
    match = lock_as_host(match, user)
    other_seats = match.seats.filter(user__isnull=False).exclude(user=user.pk)
    seats = (
        other_seats.filter(name=match_option(seat_name, tuple(match.setup["seats"])))
        if seat_name
        else other_seats.filter(ready=False)
    )
    if user_ids := list(seats.values_list("user", flat=True)):
        match.meta[REMOVED_USER_IDS_KEY] = sorted({*match.meta.get(REMOVED_USER_IDS_KEY, ()), *user_ids})
        match.invitation = new_code()
        match.save(update_fields=["meta", "invitation"])
        vacate_seats(match, seats)


@transaction.atomic
def fill_with_bots(match: Match, user: RequestUser) -> None:
    match = lock_as_host(match, user)
    bot = Agent.objects.get_default_bot().pin_version()
    match.seats.filter(agent=None, user=None).update(agent=bot.agent, agent_version=bot, label=str(bot), ready=True)
    match.has_people = match.seats.filter(agent=None).exists()
    match.save(update_fields=["has_people"])
    start_if_ready(match)


@transaction.atomic
def leave_table(match: Match, user: RequestUser) -> None:
    """Vacate the seat of `user` at a waiting table, or delete the table if `user` is its host.

    In a live match, mark the seat as away, so that a bot plays it.
    """
    match = get_object_or_404(Match.objects.select_for_update(), pk=match.pk)
    user_seats = match.seats.filter(user=user.pk or 0)
    if match.state == Match.State.WAITING and user == match.host:
        match.delete()
    elif match.state == Match.State.WAITING:
        vacate_seats(match, user_seats)
    elif match.state == Match.State.LIVE and user_seats.filter(away=False).update(away=True):
        match.update_and_notify(due_at=timezone.now())
