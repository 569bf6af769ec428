"""Deception's event types. Events store card and tile text, so stored matches survive changes to the card sets."""

from dataclasses import dataclass

from parlour_games.engine import Event


@dataclass
class CardsLaid(Event):
    seat: str
    means: tuple[str, ...]
    clues: tuple[str, ...]

    def text(self) -> str:
        return f"{self.seat}'s Means: {', '.join(self.means)}. Clues: {', '.join(self.clues)}."


@dataclass
class Murdered(Event):
    murderer: str
    means: str
    clue: str

    def text(self) -> str:
        return f"The solution is {self.murderer}'s {self.means} and {self.clue}."


@dataclass
class SolutionShown(Murdered):
    discloses = True


@dataclass
class TileLaid(Event):
    tile: str
    choices: tuple[str, ...]

    def text(self) -> str:
        return f"The tile “{self.tile}” is laid out: {', '.join(self.choices)}."


@dataclass
class TileRemoved(Event):
    tile: str

    def text(self) -> str:
        return f"The Scientist takes away the tile “{self.tile}”."


@dataclass
class Marked(Event):
    tile: str
    choice: str
    tone = "key"

    def text(self) -> str:
        return f"The Scientist marks {self.tile}: {self.choice}."


@dataclass
class PresentationsBegan(Event):
    last: bool

    def text(self) -> str:
        return "Each player now presents their case." + " It is the last chance to solve it." * self.last


@dataclass
class Attempted(Event):
    seat: str
    suspect: str
    means: str
    clue: str
    right: bool
    tone = "key"
    discloses = True

    def text(self) -> str:
        verdict = "yes" if self.right else "no"
        return f"{self.seat} names {self.suspect}'s {self.means} and {self.clue}. The Scientist says {verdict}."


@dataclass
class WitnessNamed(Event):
    murderer: str
    target: str
    hit: bool
    tone = "key"
    discloses = True

    def text(self) -> str:
        return f"{self.murderer} names {self.target} as the Witness, and is {'right' if self.hit else 'wrong'}."


EVENTS = (
    CardsLaid,
    Murdered,
    SolutionShown,
    TileLaid,
    TileRemoved,
    Marked,
    PresentationsBegan,
    Attempted,
    WitnessNamed,
)
