"""Deception's board: the game state as known to one viewer."""

from dataclasses import dataclass

from parlour_games.deception import events
from parlour_games.deception.roles import SCIENTIST
from parlour_games.engine import Board, Event, Phase, Revealed, View


@dataclass
class Tile:
    name: str
    choices: tuple[str, ...]
    marker: str = ""
    removed: bool = False


class DeceptionBoard(Board):
    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.scientist = ""
        self.cards: dict[str, events.CardsLaid] = {}
        self.tiles: dict[str, Tile] = {}
        """Every tile laid so far, including removed tiles, whose markers remain evidence."""
        self.solution: events.Murdered | None = None
        self.attempts: dict[str, events.Attempted] = {}
        self.presenting = False

    def see(self, event: Event) -> None:
        super().see(event)
        match event:
            case Revealed() if event.role == SCIENTIST.name:
                self.scientist = event.seat
            case events.CardsLaid():
                self.cards[event.seat] = event
            case events.Murdered():
                self.solution = event
            case events.TileLaid():
                self.tiles[event.tile] = Tile(event.tile, event.choices)
            case events.Marked():
                self.tiles[event.tile].marker = event.choice
            case events.TileRemoved():
                self.tiles[event.tile].removed = True
            case events.PresentationsBegan() | Phase():
                self.presenting = not isinstance(event, Phase)
            case events.Attempted():
                self.attempts[event.seat] = event

    @property
    def marked(self) -> list[Tile]:
        return [tile for tile in self.tiles.values() if tile.marker]

    @property
    def scene(self) -> list[Tile]:
        return [tile for tile in self.tiles.values() if not tile.removed]

    def marks(self, seat: str) -> list[str]:
        return ["attempt used"] if seat in self.attempts else []

    def digest(self) -> str:
        lines = [
            *(cards.text() for cards in self.cards.values()),
            *(f"{tile.name}: {tile.marker}{' (taken away)' * tile.removed}." for tile in self.marked),
            *(attempt.text() for attempt in self.attempts.values()),
            *([self.solution.text()] if self.solution else []),
        ]
        return "".join(f"{line}\n" for line in lines)
