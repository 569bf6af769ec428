"""The API that a game's rules use to deal roles, emit events and ask for moves."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

from parlour_games.engine.board import Board
from parlour_games.engine.events import EVERYONE, NOBODY, Audience, Dealt, Ended, Event, Probed, Said, format_side_name
from parlour_games.engine.fields import Choice, Field, Move, Text
from parlour_games.engine.game import Game, Role
from parlour_games.engine.record import Record
from parlour_games.engine.steps import PROBE, Ask, Play, Privacy, Step
from parlour_games.errors import InvalidInputError

SPEECH_FIELD = Text()


def get_probe_question(game: Game) -> str:
    return f"Who is on the {format_side_name(game.hidden)}?"


class Table:
    """The full state of a match, including its secrets. Only the rules may hold a reference to it."""

    def __init__(self, record: Record) -> None:
        self.game = record.game
        self.seats = record.seats
        self.size = len(record.seats)
        self.options = record.setup.options
        self.given = record.setup.given
        self.roles: dict[str, Role] = {}
        self.step = -1
        self._record = record
        self._generators: dict[str, Random] = {}

    def rng(self, purpose: str) -> Random:
        """Return the seeded generator for `purpose`. Each purpose has its own, so other draws do not affect it."""
        if purpose not in self._generators:
            self._generators[purpose] = Random(f"{self._record.setup.seed}/{purpose}")
        return self._generators[purpose]

    def emit(self, event: Event, *, audience: Audience) -> None:
        self._record.append_event(event, audience, self.step)

    def deal(self) -> list[Role]:
        """Deal the cast at random, or in the order of `given["deal"]`, and emit each seat's role to that seat.

        Return the undealt roles. Raise `InvalidInputError` if `given["deal"]` is not a permutation of the cast.
        """
        cards = list(self.game.cast(self.size, self.options))
        if "deal" in self.given:
            if sorted(self.given["deal"]) != sorted(card.name for card in cards):
                raise InvalidInputError(f"The deal must consist of: {', '.join(card.name for card in cards)}.")
            cards_by_name = {card.name: card for card in cards}
            cards = [cards_by_name[name] for name in self.given["deal"]]
        else:
            self.rng("deal").shuffle(cards)
        for seat, role in zip(self.seats, cards, strict=False):
            self.roles[seat] = role
            self.emit(Dealt(seat, role.name, role.side), audience=(seat,))
        return cards[self.size :]

    def choose_first_player(self) -> str:
        """Return `given["first"]` if it is set, and otherwise a random seat."""
        seat: Any = self.given.get("first") or self.rng("first").choice(self.seats)
        return Choice(self.seats).parse_value(seat)

    def holding(self, *roles: Role) -> tuple[str, ...]:
        """Return the seats that have one of `roles`, in seat order."""
        return tuple([seat for seat in self.seats if self.roles[seat] in roles])

    def get_seats_on_side(self, side: str) -> tuple[str, ...]:
        return tuple([seat for seat in self.seats if self.roles[seat].side == side])

    def get_seats_from(self, seat: str) -> tuple[str, ...]:
        """Return all seats in clockwise order, starting at `seat`."""
        index = self.seats.index(seat)
        return self.seats[index:] + self.seats[:index]

    def ask_seat(self, seat: str, kind: str, question: str, field: Field, label: str) -> Play[Move]:
        """Yield an open step with one ask for `seat`, and return its move."""
        moves = yield Step((Ask(seat, kind, question, field),), label)
        return moves[seat]

    def talk(self, speakers: Iterable[str], question: str, intent: Choice | None = None) -> Play[None]:
        """Ask each of `speakers` in turn for a public message, and emit it."""
        for seat in speakers:
            moves = yield Step((Ask(seat, "speak", question, SPEECH_FIELD, intent),), "Discussion")
            self.emit(Said(seat, moves[seat]), audience=EVERYONE)

    def talk_privately(self, group: tuple[str, ...], channel: str, question: str, label: str) -> Play[None]:
        """Ask `group` for one private message each, in one secret step, so that the delay does not leak its size."""
        moves = yield Step.of((Ask(seat, "confer", question, SPEECH_FIELD) for seat in group), label, Privacy.SECRET)
        for seat in group:
            self.emit(Said(seat, moves[seat], channel), audience=group)

    def probe(self, round: int, seats: Iterable[str], board: type[Board] | None = None) -> Play[None]:
        """Ask `seats` for their suspects after `round`, skipping those that can deduce every player's side.

        `board` replaces `Game.board`, for a cheaper class with the same `get_suspects_field`.
        """
        question = get_probe_question(self.game)
        board = board or self.game.board
        fields = [(seat, self._record.get_view(seat).get_projection(board).get_suspects_field()) for seat in seats]
        asked = tuple([(seat, field.options, field.size) for seat, field in fields if field])
        yield Step.of((Ask(seat, PROBE, question, field) for seat, field in fields if field), "", Privacy.PROBE)
        self.emit(Probed(round, asked, self.get_seats_on_side(self.game.hidden)), audience=NOBODY)

    def result(self, winner: str, reason: str, winners: Sequence[str] | None = None) -> Ended:
        """Build the `Ended` event that the rules return. `winners` defaults to all seats on the side `winner`."""
        roles = tuple((seat, self.roles[seat].name, self.roles[seat].side) for seat in self.seats)
        return Ended(winner, reason, self.get_seats_on_side(winner) if winners is None else tuple(winners), roles)
