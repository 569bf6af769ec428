"""Events, audiences, and the event classes common to all games. Each game adds its own classes.

Events are stored under their class and field names, so renaming either needs a migration. Their fields hold only
strings, numbers, booleans, None and tuples of those.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from json.encoder import encode_basestring
from typing import ClassVar, NamedTuple

PUBLIC = "*"
"""The spectator viewer, who receives only public events."""
OMNISCIENT = "**"
"""The viewer who receives every event."""

Audience = tuple[str, ...]
EVERYONE: Audience = (PUBLIC,)
NOBODY: Audience = ()


def format_list(items: Iterable[str], conjunction: str = "and") -> str:
    """Join `items` as in "Alice, Bob and Carol". Return "nobody" if there are none."""
    *leading, last = list(items) or ["nobody"]
    return f"{', '.join(leading)} {conjunction} {last}" if leading else last


def format_side_name(side: str) -> str:
    """Return a phrase such as "good side" or "wolves' side"."""
    return f"{side}' side" if side.endswith("s") else f"{side} side"


def quote(text: str) -> str:
    """Return `text` as a JSON string with `<` and `[` escaped, so that it cannot inject a chat token or a tag."""
    return encode_basestring(text).replace("<", "\\u003c").replace("[", "\\u005b")


class Event:
    """Base class of game events. Subclasses are dataclasses, and an emitted event must not be mutated."""

    tone: ClassVar[str] = ""
    """The display style: "" for a normal line, "key" for a highlighted one."""
    discloses: ClassVar[bool] = False
    """Whether the rules make this event public although it depends on secrets, like a count of fail cards.

    The leak test allows no other public event to depend on secrets.
    """

    def text(self) -> str:
        """Return a plain third-person description, identical for every viewer in the audience."""
        raise NotImplementedError

    def narrate(self) -> str:
        """Return the event's line in a prompt. An override must escape any text from a player with `quote`."""
        return f"[GAME] {self.text()}\n"

    def summarize(self) -> str:
        """Return the event's line in the summary style of prompt, or "" to leave it out."""
        return self.line.removeprefix("[GAME] ").rstrip()

    @cached_property
    def line(self) -> str:
        """The result of `narrate`, computed once for all viewers."""
        return self.narrate()


class LogEntry(NamedTuple):
    """An event, its audience, and the number of the step whose answers caused it (-1 before the first step)."""

    event: Event
    audience: Audience
    step: int

    def is_visible_to(self, viewer: str) -> bool:
        return PUBLIC in self.audience or viewer in self.audience or viewer == OMNISCIENT


@dataclass
class Dealt(Event):
    seat: str
    role: str
    side: str

    def text(self) -> str:
        return f"{self.seat} is dealt the role {self.role}, on the {format_side_name(self.side)}."


@dataclass
class Learned(Event):
    """A seat learns that `others` are `what`. `side` is their side if that is now certain, and empty if not."""

    seat: str
    others: tuple[str, ...]
    what: str
    side: str = ""

    def text(self) -> str:
        verb = "are" if len(self.others) > 1 else "is"
        return f"{self.seat} secretly learns that {format_list(self.others)} {verb} {self.what}."


@dataclass
class Phase(Event):
    """The start of a mission, day or round. `round` counts from 1."""

    round: int
    title: str
    night: bool = False

    def text(self) -> str:
        return self.title


@dataclass
class Said(Event):
    """A message from `seat`. `channel` names the private group that receives it, and is empty for public speech."""

    seat: str
    words: str
    channel: str = ""

    def text(self) -> str:
        return self.words

    def narrate(self) -> str:
        speaker = f"{self.seat} (only to {self.channel})" if self.channel else self.seat
        return f"{speaker}: {quote(self.words)}\n"


@dataclass
class Voted(Event):
    """Simultaneously revealed `ballots`, as (voter, choice). `about` is a short description of the vote's subject."""

    about: str
    ballots: tuple[tuple[str, str], ...]
    result: str
    discloses = True

    def get_voters_by_choice(self) -> dict[str, list[str]]:
        voters: dict[str, list[str]] = {}
        for voter, choice in self.ballots:
            voters.setdefault(choice, []).append(voter)
        return voters

    def text(self) -> str:
        tally = " ".join(
            [f"Votes for {choice}: {', '.join(voters)}." for choice, voters in self.get_voters_by_choice().items()]
        )
        return f"{self.about}: {self.result}. {tally}"


@dataclass
class Removed(Event):
    """A player leaves the game. `how` is one word that follows "is": exiled, dead, executed."""

    seat: str
    how: str
    tone = "key"
    discloses = True

    def text(self) -> str:
        return f"{self.seat} is {self.how}."


@dataclass
class Revealed(Event):
    seat: str
    role: str
    side: str
    discloses = True

    def text(self) -> str:
        return f"{self.seat}'s role is shown: {self.role}."


@dataclass
class Probed(Event):
    """A completed belief probe. `asked` holds (seat, candidates, suspect count); `truth` is the hidden side's seats.

    No player receives this event. It lets a stored match be scored without a replay.
    """

    round: int
    asked: tuple[tuple[str, tuple[str, ...], int], ...]
    truth: tuple[str, ...]

    def text(self) -> str:
        return "Agents are asked in private whom they suspect."


@dataclass
class Ended(Event):
    """The result. `winner` is a side, or "draw"; `roles` holds each seat's final (seat, role, side)."""

    winner: str
    reason: str
    winners: tuple[str, ...]
    roles: tuple[tuple[str, str, str], ...]
    tone = "key"
    discloses = True

    def text(self) -> str:
        result = "Nobody wins" if self.winner == "draw" else f"The {format_side_name(self.winner)} wins"
        return f"{result}: {self.reason}."


COMMON_EVENTS = (Dealt, Learned, Phase, Said, Voted, Removed, Revealed, Probed, Ended)
