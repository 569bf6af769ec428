"""One Night Werewolf's event types. A position (`Looked.place`) is a seat or one of the three centre slots."""

from dataclasses import dataclass

from parlour_games.engine import Event, format_list
from parlour_games.one_night.roles import CENTRE


@dataclass
class CentreDealt(Event):
    roles: tuple[str, ...]

    def text(self) -> str:
        return f"The centre is dealt {format_list(self.roles)}, face down."


@dataclass
class CentreShown(Event):
    roles: tuple[str, ...]
    discloses = True

    def text(self) -> str:
        return f"The centre cards are turned over: {format_list(self.roles)}."


@dataclass
class Met(Event):
    """A seat learns which other players were dealt a role."""

    seat: str
    role: str
    others: tuple[str, ...]

    def text(self) -> str:
        if not self.others:
            return f"{self.seat} secretly learns that no other player was dealt a {self.role} card."
        verb = "were each" if len(self.others) > 1 else "was"
        return f"{self.seat} secretly learns that {format_list(self.others)} {verb} dealt a {self.role} card."


@dataclass
class Looked(Event):
    seat: str
    place: str
    role: str

    def text(self) -> str:
        card = self.place if self.place in CENTRE else f"{self.place}'s card"
        description = "their own card, as it now lies" if self.place == self.seat else card
        return f"{self.seat} secretly looks at {description}: {self.role}."


@dataclass
class Swapped(Event):
    seat: str
    first: str
    second: str

    def text(self) -> str:
        return f"{self.seat} secretly swaps the cards of {self.first} and {self.second}."


@dataclass
class HunterFired(Event):
    hunter: str
    target: str
    tone = "key"
    discloses = True

    def text(self) -> str:
        return f"{self.hunter} holds the Hunter's card, and takes {self.target} along."
