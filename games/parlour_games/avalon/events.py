"""Avalon's event types."""

from dataclasses import dataclass

from parlour_games.engine import Event, format_list


@dataclass
class Led(Event):
    leader: str
    attempt: int

    def text(self) -> str:
        return f"{self.leader} leads proposal {self.attempt} of 5."


@dataclass
class Proposed(Event):
    leader: str
    team: tuple[str, ...]

    def text(self) -> str:
        return f"{self.leader} proposes {format_list(self.team)}."


@dataclass
class TeamDrawn(Proposed):
    """A random team that an imported log's site proposed for a leader who timed out."""

    def text(self) -> str:
        return f"{self.leader} runs out of time, and {format_list(self.team)} are proposed at random."


@dataclass
class WentUnvoted(Event):
    def text(self) -> str:
        return "The fifth proposal goes ahead without a vote."


@dataclass
class CardPlayed(Event):
    seat: str
    card: str

    def text(self) -> str:
        return f"{self.seat} secretly plays {self.card}."


@dataclass
class MissionEnded(Event):
    number: int
    team: tuple[str, ...]
    """Empty if five rejections failed the mission."""
    fails: int | None
    """None if an imported log says only that the mission failed."""
    succeeded: bool
    tone = "key"
    discloses = True

    @property
    def has_fail_card(self) -> bool:
        return self.fails != 0

    def text(self) -> str:
        if not self.team:
            return f"Mission {self.number} fails: five teams in a row were rejected."
        cards = f"{self.fails or 'no'} fail card{'' if self.fails == 1 else 's'}"
        if self.fails is None:
            cards = "at least one fail card"
        return (
            f"Mission {self.number} {'succeeds' if self.succeeded else 'fails'}: {cards} from {format_list(self.team)}."
        )


@dataclass
class Assassinated(Event):
    assassin: str | None
    """None if an imported log does not identify the assassin."""
    target: str | None
    """None if an imported log says only that Merlin was not found."""
    hit: bool
    tone = "key"
    discloses = True

    def text(self) -> str:
        if self.target is None:
            return f"{self.assassin or 'Evil'} does not find Merlin."
        return f"{self.assassin or 'Evil'} names {self.target} as Merlin, and is {'right' if self.hit else 'wrong'}."
