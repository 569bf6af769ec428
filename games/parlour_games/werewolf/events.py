"""Werewolf's event types."""

from dataclasses import dataclass

from parlour_games.engine import Event


@dataclass
class Shielded(Event):
    guard: str
    target: str

    def text(self) -> str:
        return f"{self.guard} secretly shields {self.target}."


@dataclass
class VictimShown(Event):
    witch: str
    victim: str

    def text(self) -> str:
        return f"{self.witch} secretly learns that the wolves attacked {self.victim}."


@dataclass
class NoVictimShown(Event):
    witch: str

    def text(self) -> str:
        return f"{self.witch} secretly learns that the wolves attacked nobody."


@dataclass
class PotionUsed(Event):
    witch: str
    potion: str
    target: str

    def text(self) -> str:
        return f"{self.witch} secretly gives {self.target} the {self.potion}."


@dataclass
class Dawned(Event):
    """The night's deaths, in seat order and without their causes."""

    dead: tuple[str, ...]
    discloses = True

    def text(self) -> str:
        return f"{('Nobody', 'One player', 'Two players')[len(self.dead)]} died in the night."


@dataclass
class LastWords(Event):
    seat: str

    def text(self) -> str:
        return f"{self.seat} may say some last words."


@dataclass
class Shot(Event):
    hunter: str
    target: str
    tone = "key"
    discloses = True

    def text(self) -> str:
        return f"{self.hunter} shoots {self.target}."


@dataclass
class SelfDestructed(Event):
    wolf: str
    tone = "key"
    discloses = True

    def text(self) -> str:
        return f"{self.wolf} self-destructs, and the day ends without a vote."


@dataclass
class OrderSet(Event):
    speakers: tuple[str, ...]

    def text(self) -> str:
        return f"Speaking order: {', '.join(self.speakers)}."

    def summarize(self) -> str:
        return ""
