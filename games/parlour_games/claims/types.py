"""The `Claim` type and the signature of an extractor."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import StrEnum
from typing import Any, NamedTuple

from parlour_games.claims.vocabulary import Vocabulary


class ClaimKind(StrEnum):
    ROLE = "role"
    """`subject`, the speaker, has the role `value`."""
    SIDE = "side"
    """`subject`, the speaker, is on the side `value`."""
    TEAMMATE = "teammate"
    """`subject` is the speaker's teammate on the hidden side, `value`."""
    CHECK = "check"
    """The speaker's own check showed that `subject` is on the side `value`."""
    SAVE = "save"
    """The speaker protected `subject` at night."""
    ACCUSATION = "accusation"
    """The speaker suspects that `subject` is on the hidden side, `value`."""
    DEFENCE = "defence"
    """The speaker trusts that `subject` is on the majority side, `value`."""
    PLEDGE = "pledge"
    """The speaker promises or calls for the ballot `value`. `subject` is the seat to vote out, or "" for none."""
    DEATH = "death"
    """`subject` has left the game. `value` is "night", "vote", or "" if the message gives no cause."""
    DEATH_COUNT = "death_count"
    """`value` players died in the last night."""
    VOTE = "vote"
    """`subject` voted against the seat `value`."""
    SAME_VOTE = "same_vote"
    """`subject` cast the same ballot as the seat `value`."""
    HEARSAY = "hearsay"
    """`subject` made the claim `quoted`, which the speaker does not assert."""


class Claim(NamedTuple):
    """One assertion in a message. `ClaimKind` defines `subject` and `value` for each kind."""

    kind: ClaimKind
    subject: str
    value: str = ""
    round: int = 0
    """The day or night that the message names, or 0."""
    negated: bool = False
    """Whether the message says that the vote or death did not happen."""
    quoted: Claim | None = None

    @classmethod
    def create_hearsay(cls, source: str, quoted: Claim) -> Claim:
        """Return the claim that `source` made the claim `quoted`."""
        return cls(ClaimKind.HEARSAY, source, quoted.describe(), quoted=quoted)

    def describe(self) -> str:
        """Return an English sentence without a final period, such as "Checked Bob: wolves"."""
        subject, value, negation = self.subject, self.value, "not " * self.negated
        cause = {"night": "killed at night", "vote": "voted out"}.get(value, "out of the game")
        description = {
            ClaimKind.ROLE: f"{subject} has the role {value}",
            ClaimKind.SIDE: f"{subject} is on the side {value}",
            ClaimKind.TEAMMATE: f"{subject} is a teammate",
            ClaimKind.CHECK: f"Checked {subject}: {value}",
            ClaimKind.SAVE: f"Saved {subject}",
            ClaimKind.ACCUSATION: f"Accuses {subject}",
            ClaimKind.DEFENCE: f"Defends {subject}",
            ClaimKind.PLEDGE: f"Will vote: {value}",
            ClaimKind.DEATH: f"{subject} was {negation}{cause}",
            ClaimKind.DEATH_COUNT: f"Deaths in the night: {value}",
            ClaimKind.VOTE: f"{subject} {'did not vote' if self.negated else 'voted'} for {value}",
            ClaimKind.SAME_VOTE: f"{subject} voted as {value} did",
            ClaimKind.HEARSAY: f"{subject} said: {value}",
        }[self.kind]
        return f"{description} (round {self.round})" if self.round else description

    def to_json(self) -> dict[str, Any]:
        """Return `kind`, `subject` and `value`, and each other field that is set."""
        optional_fields = {
            "round": self.round,
            "negated": self.negated,
            "quoted": self.quoted and self.quoted.to_json(),
        }
        required_fields = {"kind": self.kind.value, "subject": self.subject, "value": self.value}
        return required_fields | {name: value for name, value in optional_fields.items() if value}


Extractor = Callable[[str, str, Vocabulary], tuple[Claim, ...]]
"""Takes a message, its speaker's seat and the game's vocabulary, and returns the message's claims."""


def find_claim(claims: Iterable[Claim], kind: ClaimKind) -> Claim | None:
    """Return the first of `claims` that has the given `kind`, or None."""
    return next((claim for claim in claims if claim.kind is kind), None)
