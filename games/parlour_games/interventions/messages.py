"""The messages of a record that can be edited."""

import re
from collections import Counter
from typing import NamedTuple

from parlour_games.claims import Claim, ClaimKind, extract_own_claims, find_claim, find_vote_target, get_vocabulary
from parlour_games.engine import PUBLIC, Answer, Record, Said


class Message(NamedTuple):
    """A public message that was the only answer of its step."""

    record: Record
    answer: Answer
    position: int
    """The 1-based position in `record.log`."""
    next_speaker: str
    """The seat whose message is the next event, or "" if that event is anything else."""

    @property
    def text(self) -> str:
        return self.answer.reply.move

    def extract_claims(self, text: str) -> tuple[Claim, ...]:
        """Return the claims that `text` would make in place of this message."""
        record = self.record
        return extract_own_claims(
            text, self.answer.seat, get_vocabulary(record.game, record.seats, record.setup.options)
        )

    def find_target(self) -> str | None:
        """Return the seat that the message argues against, by its stated intent or else by its claims."""
        record = self.record
        if self.answer.reply.intent in record.seats:
            return self.answer.reply.intent
        vocabulary = get_vocabulary(record.game, record.seats, record.setup.options)
        return find_vote_target(self.extract_claims(self.text), vocabulary)

    def find_choice(self) -> str | None:
        """Return the ballot that the message calls for."""
        pledge = find_claim(self.extract_claims(self.text), ClaimKind.PLEDGE)
        fallback = None if self.record.game.team_ballots else self.find_target()
        return self.answer.reply.intent or (pledge.value if pledge else fallback)

    def can_be_reassigned(self) -> bool:
        """A message cannot be reassigned to a seat that it names: that would be a third-person self-reference."""
        if self.next_speaker in ("", self.answer.seat):
            return False
        return not re.search(rf"(?<!\w){re.escape(self.next_speaker)}(?!\w)", self.text, re.IGNORECASE)


def list_messages(record: Record) -> list[Message]:
    """Return the editable messages of `record` in order, including empty ones."""
    answer_counts = Counter(answer.step for answer in record.answers)
    answers = {answer.step: answer for answer in record.answers if answer_counts[answer.step] == 1}
    positions = {
        step: position
        for position, (event, audience, step) in enumerate(record.log, 1)
        if isinstance(event, Said)
        and PUBLIC in audience
        and step in answers
        and answers[step].reply.move == event.words
    }
    return [
        Message(
            record, answers[step], position, answers[step + 1].seat if positions.get(step + 1) == position + 1 else ""
        )
        for step, position in positions.items()
    ]
