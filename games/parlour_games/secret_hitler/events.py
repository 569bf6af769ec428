"""Secret Hitler's event types."""

from collections.abc import Sequence
from dataclasses import dataclass

from parlour_games.engine import Event
from parlour_games.secret_hitler.roles import EXECUTE, FASCIST, INVESTIGATE, LIBERAL, PEEK, POLICIES_TO_WIN, SPECIAL

Cards = tuple[str, ...]

DRAW, HAND = "draw", "hand"
"""With `PEEK`, the three sources of seen policies: the President's draw, the Chancellor's hand and the deck's top."""
SOURCE_PHRASES = {DRAW: "drawn", HAND: "been passed", PEEK: "seen on top of the deck"}
ELECTED = "elected"


def format_policy_counts(cards: Sequence[str]) -> str:
    """Return the count of each policy type in `cards`, such as "2 fascist and 1 liberal"."""
    return " and ".join(f"{cards.count(policy)} {policy}" for policy in (FASCIST, LIBERAL) if policy in cards)


@dataclass
class Stood(Event):
    president: str

    def text(self) -> str:
        return f"{self.president} stands for President."


@dataclass
class Nominated(Event):
    president: str
    chancellor: str

    def text(self) -> str:
        return f"{self.president} nominates {self.chancellor} for Chancellor."


@dataclass
class Cleared(Event):
    seat: str
    discloses = True

    def text(self) -> str:
        return f"{self.seat} is not Hitler, or the game would have ended."


@dataclass
class Stalled(Event):
    tracker: int

    def text(self) -> str:
        return f"The election tracker rises to {self.tracker} of 3."


@dataclass
class Saw(Event):
    seat: str
    how: str
    cards: Cards

    def text(self) -> str:
        return f"{self.seat} has secretly {SOURCE_PHRASES[self.how]}: {', '.join(self.cards)}."


@dataclass
class Discarded(Event):
    seat: str
    policy: str

    def text(self) -> str:
        return f"{self.seat} secretly discards a {self.policy} policy."


@dataclass
class VetoProposed(Event):
    chancellor: str

    def text(self) -> str:
        return f"{self.chancellor} proposes a veto."


@dataclass
class VetoAnswered(Event):
    president: str
    accepted: bool

    def text(self) -> str:
        outcome = "accepts the veto, and both policies are discarded" if self.accepted else "refuses the veto"
        return f"{self.president} {outcome}."


@dataclass
class Enacted(Event):
    """`count` is the number of policies of this type now enacted. `government` is empty for a top-deck policy."""

    policy: str
    count: int
    government: tuple[str, ...]
    tone = "key"
    discloses = True

    def text(self) -> str:
        policy = f"{self.policy} policy {self.count} of {POLICIES_TO_WIN[self.policy]}"
        if self.government:
            return f"President {self.government[0]} and Chancellor {self.government[1]} enact {policy}."
        return f"The top card is enacted with no government: {policy}."


@dataclass
class Shuffled(Event):
    size: int

    def text(self) -> str:
        return f"The discards are shuffled back in. The deck has {self.size} cards."


@dataclass
class PowerUsed(Event):
    president: str
    power: str
    target: str = ""

    def text(self) -> str:
        descriptions = {
            PEEK: "looks at the top three policies",
            INVESTIGATE: f"investigates {self.target}",
            SPECIAL: f"calls a special election, with {self.target} as candidate",
            EXECUTE: f"orders the execution of {self.target}",
        }
        return f"{self.president} {descriptions[self.power]}."


@dataclass
class ClaimedCards(Event):
    """A player's public claim about the cards in a `Saw` event. It may be false."""

    seat: str
    how: str
    cards: Cards

    def text(self) -> str:
        return f"{self.seat} claims to have {SOURCE_PHRASES[self.how]}: {format_policy_counts(self.cards)}."


@dataclass
class ClaimedParty(Event):
    """A President's public claim about an investigation's result. It may be false."""

    seat: str
    target: str
    party: str

    def text(self) -> str:
        return f"{self.seat} claims that the investigation showed {self.target} to be {self.party}."


EVENTS = (
    Stood, Nominated, Cleared, Stalled, Saw, Discarded, VetoProposed, VetoAnswered, Enacted, Shuffled, PowerUsed,
    ClaimedCards, ClaimedParty,
)  # fmt: skip
