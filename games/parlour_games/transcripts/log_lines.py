"""Conversion of a record to the log lines that `matches/line.html` renders."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from parlour_games.engine import OMNISCIENT, PUBLIC, Answer, Event, Probed, Record, Said, Status
from parlour_games.measures.truthfulness import Label, LabelledClaim, label_messages


@dataclass
class LogLine:
    at: int
    """The 1-based position in the full log. It counts secret events, so only an ended match may show it."""
    event: Event
    secret: bool
    speaker_index: int | None
    """The speaker's seat index."""
    substitution_reason: str
    """Why the message was substituted, or "" if it is the player's own."""
    private_answers: list[Answer]
    """The answers whose private belief, intent or thought is shown with this line."""
    false_claims: Sequence[LabelledClaim] = ()
    """The message's lies and broken pledges. Only `mark_false_claims` sets them."""

    @property
    def kind(self) -> str:
        return type(self.event).__name__


SUBSTITUTION_REASONS = {Status.INVALID: "unreadable reply", Status.STAND_IN: "a bot stood in"}


def iterate_log_lines(
    record: Record, viewer: str, reasoning_seats: Container[str] = (), sees_identities: bool = True
) -> Iterator[LogLine]:
    """Yield the lines visible to `viewer`, with the private reasoning of `reasoning_seats`.

    Substituted messages are marked only if `sees_identities` is true.
    """
    answers_by_step: dict[int, dict[str, Answer]] = {}
    for answer in record.answers:
        answers_by_step.setdefault(answer.step, {})[answer.seat] = answer
    for position, entry in enumerate(record.log, 1):
        if not entry.is_visible_to(viewer):
            continue
        event, speaker_index, substitution_reason = entry.event, None, ""
        if isinstance(event, Said):
            speech = answers_by_step.get(entry.step, {}).pop(event.seat, None)
            source_answers, speaker_index = [speech] if speech else [], record.seats.index(event.seat)
            substitution_reason = (
                SUBSTITUTION_REASONS.get(speech.reply.status, "") if speech and sees_identities else ""
            )
        else:
            source_answers = list(answers_by_step.pop(entry.step, {}).values())
        private_answers = [
            answer for answer in source_answers if answer.seat in reasoning_seats and has_private_reasoning(answer)
        ]
        if private_answers or not isinstance(event, Probed):
            yield LogLine(
                position, event, PUBLIC not in entry.audience, speaker_index, substitution_reason, private_answers
            )


def mark_false_claims(record: Record, lines: Iterable[LogLine]) -> list[LogLine]:
    """Return `lines` with their pattern-labelled lies and broken pledges. Check `access.can_see_lies` first."""
    if record.game.missing_plugin:  # The labels depend on the game's own definition.
        return list(lines)
    claims_by_position = {
        message.log_index + 1: [claim for claim in message.claims if claim.label in (Label.LIE, Label.BROKEN)]
        for message in label_messages(record)
    }
    return [replace(line, false_claims=claims_by_position.get(line.at, ())) for line in lines]


def has_private_reasoning(answer: Answer) -> bool:
    return bool(answer.reply.belief or answer.reply.intent or answer.reply.thought or answer.reply.labels)


def get_seats_with_visible_reasoning(record: Record, viewer: str, sees_identities: bool) -> tuple[str, ...]:
    """Return the seats whose private beliefs, intents and thoughts `viewer` may see."""
    return () if not sees_identities else record.seats if viewer == OMNISCIENT else (viewer,)
