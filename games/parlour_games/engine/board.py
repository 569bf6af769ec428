"""The game state known to one viewer."""

from parlour_games.engine.events import (
    OMNISCIENT,
    Dealt,
    Ended,
    Event,
    Learned,
    Phase,
    Removed,
    Revealed,
    Said,
    Voted,
)
from parlour_games.engine.fields import Choice, Subset
from parlour_games.engine.view import Projection, View

SIDE_REVEALING_EVENTS = frozenset({Dealt, Learned, Revealed})


class Board(Projection):
    """A projection of the state common to all games. Each game subclasses it to add its own state."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.cast = view.game.cast(len(view.seats), view.options)
        self.roles: dict[str, str] = {}
        self.sides: dict[str, str] = {}
        self.hints: dict[str, str] = {}
        self.removed_seats: dict[str, str] = {}
        self.phase = Phase(0, "Setting up")
        self.speech: Said | None = None
        self.vote: Voted | None = None
        self.ended: Ended | None = None

    def see(self, event: Event) -> None:
        match event:
            case Said():
                self.speech, self.vote = event, None
            case Voted():
                self.speech, self.vote = None, event
            case Phase():
                self.phase, self.speech = event, None
            case Removed():
                self.removed_seats[event.seat] = event.how
            case Dealt() | Revealed():
                self.roles[event.seat], self.sides[event.seat] = event.role, event.side
            case Learned() if self.viewer != OMNISCIENT:
                for other in event.others:
                    self.hints[other] = event.what
                    if event.side:
                        self.sides[other] = event.side
            case Ended():
                self.ended, self.speech, self.vote = event, None, None
                for seat, role, side in event.roles:
                    self.roles[seat], self.sides[seat] = role, side

    @property
    def living(self) -> tuple[str, ...]:
        return tuple(seat for seat in self.seats if seat not in self.removed_seats)

    @property
    def hidden_count(self) -> int:
        """The number of players on the hidden side."""
        return [role.side for role in self.cast].count(self.game.hidden)

    def marks(self, seat: str) -> list[str]:
        """Return short status labels to display at `seat`, such as "leader" or "on team"."""
        return []

    def get_suspects_field(self) -> Subset | None:
        """Return the field of this viewer's belief probe, or None if it can deduce every player's side.

        The options are the seats whose side is unknown to it, and the size is how many of them are on the hidden side.
        """
        unknown_seats = tuple([seat for seat in self.seats if seat not in self.sides])
        unidentified_count = self.hidden_count - list(self.sides.values()).count(self.game.hidden)
        return Subset(unknown_seats, unidentified_count) if 0 < unidentified_count < len(unknown_seats) else None

    def get_observed_sides(self) -> dict[str, str]:
        """Return the side of each seat as this viewer last observed it. Override it where sides can change unseen."""
        return self.sides

    def get_role_guess_fields(self) -> dict[str, Choice]:
        """Return the candidate seats for each role that this viewer can win by identifying."""
        return {}

    def digest(self) -> str:
        """Return a short factual summary of the state, for small models. It must not rank players or suggest a move."""
        return "".join(f"{seat} is {how}.\n" for seat, how in self.removed_seats.items())


class SidesOnlyBoard(Board):
    """A board that applies only `SIDE_REVEALING_EVENTS`, which makes updates cheap."""

    def apply_events(self, events: list[Event]) -> None:
        for event in events:
            if type(event) in SIDE_REVEALING_EVENTS:
                self.see(event)
