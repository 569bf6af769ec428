"""What an imported Werewolf log fixes besides its moves: who spoke, and the outcomes whose moves it does not record."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class LoggedDiscussion(NamedTuple):
    participants: Sequence[str]
    """The players who may speak, in seat order."""
    order: Sequence[str]
    """The announced speaking order. Empty if the log does not determine it."""
    speakers: Sequence[str]
    """The players whose speech is logged, in order."""
    self_destructor: str
    """The wolf who self-destructs after the last speech, or ""."""


class LoggedDay(NamedTuple):
    """One night and the following day."""

    living: Sequence[str]
    victim: str
    """The pack's victim, or "nobody". The wolves' messages and ballots are unknown."""
    check: str
    """A check that the rules do not offer, of a dead player or of "nobody". Otherwise ""."""
    potions: Sequence[str]
    """The saved and the poisoned seat, if the Witch used a potion on herself that the rules do not offer."""
    discussions: Sequence[Sequence[Any]]
    """The fields of a `LoggedDiscussion` for the first discussion, and for the one after a tie."""
    last_words: Sequence[str]
    """The players whose last words are logged, in order."""


class Script:
    """The days in `given["days"]`. `day` is the current one, or None for a match that was not imported.

    A fork can differ from the log. `day` stays None from the first night or discussion with other players than the
    log's, and the match then continues by its options alone.
    """

    def __init__(self, days: Iterable[Mapping[str, Any]]) -> None:
        self.remaining_days = deque(LoggedDay(**day) for day in days)
        self.day: LoggedDay | None = None

    def start_night(self, living: Sequence[str]) -> None:
        self.day = self.remaining_days.popleft() if self.remaining_days else None
        if self.day and list(self.day.living) != list(living):
            self.clear()

    def start_discussion(self, index: int, participants: Sequence[str]) -> LoggedDiscussion | None:
        """Return the current day's discussion number `index`, from 0, or None after diverging from the log."""
        if self.day and index < len(self.day.discussions):
            discussion = LoggedDiscussion(*self.day.discussions[index])
            if list(discussion.participants) == list(participants):
                return discussion
        self.clear()
        return None

    def clear(self) -> None:
        self.day = None
        self.remaining_days.clear()
