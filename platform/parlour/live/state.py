"""The state of a live match: its database rows, and a cached engine replayed from them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property

from django.http import Http404

from parlour.core import limits
from parlour.live import queries
from parlour.matches.models import Match, Seat
from parlour_games import engine, serial
from parlour_games.engine import Ask, Choice, InvalidInputError, Privacy, Reply, Text

PLACEHOLDER_ASK_KIND = "wait"
PLACEHOLDER_QUESTION = "Nothing for you to do in this secret step."
MAX_CACHED_ENGINES = limits.MAX_TABLES_PER_SITE + limits.RESERVED_RESEARCH_TABLES

# LRU cache of replayed engines by match code, so that only new steps are replayed. An engine in use is removed.
_engine_cache: dict[str, engine.Match] = {}
_engine_cache_lock = threading.Lock()


@dataclass
class LiveState:
    match: Match
    game: engine.Match
    seats: dict[str, Seat]
    replies: dict[str, Reply]
    """The replies stored so far in the current step, by seat."""

    @cached_property
    def human_seats(self) -> list[str]:
        """The human seats that are still in the game. They are secret only at an anonymous table."""
        removed_seats = self.game.get_view().get_projection(self.game.game.board).removed_seats
        return [name for name, seat in self.seats.items() if not seat.agent_id and name not in removed_seats]

    @property
    def has_fixed_duration(self) -> bool:
        """Whether this is a secret step whose duration is fixed, to prevent a timing leak.

        With several humans, each could otherwise infer who is acting. At an anonymous table it is always fixed, since a
        change in timing would reveal that the seat just eliminated was human.
        """
        if self.game.step is None or self.game.step.privacy is not Privacy.SECRET:
            return False
        return (self.match.is_masked and self.match.has_people) or len(self.human_seats) > 1

    @cached_property
    def asks(self) -> dict[str, Ask]:
        """The current step's asks by seat. Human seats are not probed.

        A single human gets an ask in every secret step, if only a placeholder, so that spectators cannot infer from the
        timing whether that seat acts in it.
        """
        step = self.game.step
        if step is None:
            return {}
        asks = {}
        for ask in step.asks:
            if self.seats[ask.seat].agent_id:
                asks[ask.seat] = ask
            elif isinstance(ask.field, Text):
                asks[ask.seat] = replace(ask, field=Text(min(ask.field.limit, limits.MAX_MESSAGE_LENGTH)))
            elif step.privacy is not Privacy.PROBE:
                asks[ask.seat] = ask
        if step.privacy is Privacy.SECRET and not self.has_fixed_duration:
            for seat in self.human_seats:
                asks.setdefault(seat, Ask(seat, PLACEHOLDER_ASK_KIND, PLACEHOLDER_QUESTION, Choice(("continue",))))
        return asks

    @property
    def pending_asks(self) -> dict[str, Ask]:
        return {seat: ask for seat, ask in self.asks.items() if seat not in self.replies}

    @property
    def pending_model_seats(self) -> list[Seat]:
        """The model seats that have not replied yet, except those whose move is forced."""
        asked_seats = (self.seats[name] for name, ask in self.pending_asks.items() if ask.field.forced is None)
        return [seat for seat in asked_seats if seat.runs_in_worker]


@contextmanager
def load_live_state(match: Match) -> Iterator[LiveState]:
    """Yield the `LiveState` of `match`. Raise `Http404` if the match was deleted.

    The caller has exclusive use of the engine until the block ends, and must increment `match.step` if it advances the
    engine.
    """
    with _engine_cache_lock:
        game = _engine_cache.pop(match.code, None)
    if game is None or game.number > match.step:
        game = engine.Match(serial.load_setup(match.setup))
    stored_answers = queries.load_answers(match.pk, game.number, match.step)
    answers = [answer for answer in stored_answers if answer.step == match.step or answer.kind != PLACEHOLDER_ASK_KIND]
    with suppress(InvalidInputError):  # The rules changed after these answers; the runner aborts the match.
        game.replay(answers, match.step)
    seats = {seat.name: seat for seat in queries.load_seats(match)}
    if not seats:  # Deleted concurrently, when a study participant withdraws.
        raise Http404
    yield LiveState(match, game, seats, {answer.seat: answer.reply for answer in answers if answer.step == match.step})
    if game.number == match.step and game.step:
        with _engine_cache_lock:
            _engine_cache[match.code] = game
            if len(_engine_cache) > MAX_CACHED_ENGINES:
                del _engine_cache[next(iter(_engine_cache))]
