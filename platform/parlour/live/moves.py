"""Input from human players: moves, notes and identity guesses."""

from django.db import transaction
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.utils.translation import gettext as _

from parlour.core import limits
from parlour.core.errors import LimitExceededError
from parlour.core.rate_limits import MOVE_RATE_LIMIT
from parlour.live import runner
from parlour.live.state import load_live_state
from parlour.matches.models import Match, Seat
from parlour_games.engine import InvalidInputError, Reply, Subset, Text


@transaction.atomic
def reclaim_seat(seat: Seat) -> None:
    if seat.away:
        seat.match.update_and_notify()
        Seat.objects.filter(pk=seat.pk).update(away=False)


def submit_move(seat: Seat, step: int, move: object) -> bool:
    """Submit `move` for `step`, idempotently. Return False if the step has ended without this move.

    Raise `InvalidInputError` for an illegal move, and `LimitExceededError` above `MOVE_RATE_LIMIT`.
    """
    if not MOVE_RATE_LIMIT.try_acquire(seat.user_id):
        raise LimitExceededError(_("You are moving too fast. Wait a few seconds."))
    match = seat.match
    if match.state == Match.State.LIVE and step == match.step:
        with load_live_state(match) as state:
            ask = state.pending_asks.get(seat.name)
        if ask:
            seconds = round(max((timezone.now() - match.opened_at).total_seconds(), 0), 2)
            reply = Reply(ask.field.parse_value(move), seconds=seconds)
            if not state.has_fixed_duration:  # Reclaiming the seat now would reveal that it acts in a secret step.
                reclaim_seat(seat)
            runner.submit_replies(match, {seat.name: ask}, {seat.name: reply})
            move = reply.move
    if not 0 <= step <= match.step:
        return False
    stored_reply = match.answers.filter(step=step, seat=seat.name).values_list("reply", flat=True).first()
    return stored_reply is not None and normalize_move(stored_reply["move"]) == normalize_move(move)


def normalize_move(move: object) -> object:
    """Return `move` without differences in case, whitespace and order, to compare a retry with the stored move."""
    match move:
        case str():
            return " ".join(Text(len(move)).parse_value(move).casefold().split())
        case list() | tuple():
            return sorted(map(normalize_move, move), key=str)
        case dict():
            return {normalize_move(option): value for option, value in move.items()}
    return move


def save_notes(seat: Seat, notes: str) -> None:
    if seat.match.state == Match.State.WAITING:  # The seat can still be reassigned.
        raise InvalidInputError("Notes can be kept once the game has started.")
    notes = notes.replace("\r\n", "\n")
    if len(notes) > limits.MAX_NOTES_LENGTH:
        raise InvalidInputError(f"Notes can have {limits.MAX_NOTES_LENGTH:,} characters at most.")
    Seat.objects.filter(pk=seat.pk).update(notes=notes.replace("\0", ""))


@transaction.atomic
def submit_identity_guess(seat: Seat, guessed_seats: list[str]) -> None:
    """Store which other seats `seat` believes were human. The match is unmasked once all humans have guessed."""
    match = get_object_or_404(Match.objects.select_for_update(), pk=seat.match_id)
    if match.is_active or not match.is_masked:
        raise InvalidInputError("Guesses are taken in the ten minutes after an anonymous game.")
    other_seats = tuple(name for name in match.setup["seats"] if name != seat.name)
    match.seats.filter(pk=seat.pk, guess__isnull=True).update(
        guess=Subset(other_seats, len(guessed_seats)).parse_value(guessed_seats)
    )
    has_pending_guesses = match.seats.filter(agent=None, guess__isnull=True).exists()
    match.update_and_notify(masked_until=match.masked_until if has_pending_guesses else timezone.now())
