"""Replay an imported log's moves through the engine, which validates each one."""

import reprlib
from collections.abc import Iterable, Mapping, Sequence
from unicodedata import normalize

from parlour_games.engine import Event, Game, InvalidInputError, Match, Options, Reply, format_list, sanitize_seat_names

IMPORT_SEED = "log"
"""The seed of every imported game. The log supplies all random outcomes through `Setup.given`."""


class Replay:
    """A match that is rebuilt from a log. `location` names the log's current move, and prefixes each error message."""

    match: Match

    def __init__(self, game: Game, names: Sequence[str]) -> None:
        game.parse_options(len(names), {})
        if len(set(names)) < len(names):
            raise InvalidInputError("Two players have the same name.")
        self.game = game
        # Normalize to NFC: a combining accent is not a word character, so the name would be replaced as invalid.
        self.seats = dict(zip(names, sanitize_seat_names(normalize("NFC", name) for name in names), strict=True))
        self.location = "The set-up"

    def start_match(self, options: Options, given: Options) -> None:
        self.match = Match(self.game.setup(list(self.seats.values()), IMPORT_SEED, options, given))
        self.match.skip_optional_steps()

    def make_error(self, reason: str) -> InvalidInputError:
        return InvalidInputError(f"{self.location}: {reason}")

    def get_seat(self, name: str | None) -> str:
        """Return the seat of the player called `name` in the log. Raise `InvalidInputError` if there is none."""
        if name not in self.seats:
            raise self.make_error(f"{reprlib.repr(name)} is not one of the players.")
        return self.seats[name]

    def get_asked_seats(self, kind: str) -> tuple[str, ...]:
        """Return the seats that the current step asks for a move of `kind`."""
        return tuple(ask.seat for ask in self.match.step.asks if ask.kind == kind) if self.match.step else ()

    def apply_replies(self, kind: str, replies: Mapping[str, Reply] | Iterable[tuple[str, Reply]]) -> None:
        """Apply `replies`, by seat. Raise `InvalidInputError` unless the step asks exactly those seats for `kind`."""
        pairs = list(replies.items() if isinstance(replies, Mapping) else replies)
        seats = [seat for seat, _ in pairs]
        if not seats or sorted(seats) != sorted(self.get_asked_seats(kind)):
            raise self.make_error(f"the log has {format_list(seats[:12])} {kind}, but {self.describe_expected_move()}.")
        self.advance_match(dict(pairs))

    def advance_match(self, replies: Mapping[str, Reply]) -> None:
        """Apply `replies`, by seat, to the current step. Raise `InvalidInputError` if the rules reject them."""
        try:
            self.match.advance(replies)
            self.match.skip_optional_steps()
        except InvalidInputError as error:
            raise self.make_error(str(error)) from None

    def describe_expected_move(self) -> str:
        if self.match.step is None:
            return "the game is already over"
        kind = self.match.step.asks[0].kind
        return f"the rules ask {format_list(self.get_asked_seats(kind))} to {kind}"

    def get_last_event[E: Event](self, event_class: type[E]) -> E:
        return next(event for event, _, _ in reversed(self.match.log) if isinstance(event, event_class))

    def check_equal(self, description: str, logged: object, computed: object) -> None:
        """Raise `InvalidInputError` if the log's value `logged` differs from the engine's value `computed`."""
        if logged != computed:
            raise self.make_error(f"the log gives {description} as {logged}, but by the rules it is {computed}.")

    def finish_match(self, winner: str | None) -> Match:
        """Check the log's `winner` and return the match. If `winner` is None, the match may be unfinished."""
        self.location = "The end"
        if winner is not None:
            if self.match.ended is None:
                raise self.make_error(
                    f"the log says that {winner} won, but its moves stop where {self.describe_expected_move()}."
                )
            self.check_equal("the winner", winner, self.match.ended.winner)
        return self.match
