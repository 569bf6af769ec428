"""Asks and steps: the requests for moves that a game's rules yield."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from enum import Enum

from parlour_games.engine.fields import Choice, Field, Move

PROBE = "probe"
"""The `Ask.kind` of a belief probe."""


@dataclass(slots=True)
class Ask:
    """A request for one seat's move. Every field is sent to that seat, so none may hold a secret from it.

    `kind` is an identifier such as "vote". `intent` is set on public speech, and lists the actions that the speaker may
    want others to take.
    """

    seat: str
    kind: str
    question: str
    field: Field
    intent: Choice | None = None


class Privacy(Enum):
    """What other viewers may see while a step is pending."""

    OPEN = "open"
    """Everyone may see who is asked and who has answered."""
    SEALED = "sealed"
    """Who is asked is public, but who has answered is not, because response times would leak: mission cards, say."""
    SECRET = "secret"
    """Who is asked is secret. Yield the step even if it has no asks. At a live table, it has a fixed duration."""
    PROBE = "probe"
    """A belief probe, which is not in the transcript. Answers are optional, and people are not asked."""


@dataclass(slots=True)
class Step:
    """Simultaneous asks, at most one per seat. The rules receive the moves by seat, in the order of `asks`.

    `label` describes what the match is waiting for. It is public, even in a secret step.
    """

    asks: tuple[Ask, ...]
    label: str
    privacy: Privacy = Privacy.OPEN

    @classmethod
    def of(cls, asks: Iterable[Ask], label: str, privacy: Privacy = Privacy.OPEN) -> "Step":
        return cls(tuple(asks), label, privacy)


type Play[T] = Generator[Step, dict[str, Move], T]
"""A generator that runs part of a game's rules: it yields steps, receives moves by seat, and returns a `T`."""
