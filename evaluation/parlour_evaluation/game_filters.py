"""Game validity filters. A study drops the pair of a game that fails one, and an experiment counts it as invalid."""

from collections.abc import Sequence

from parlour_games.engine import Record, Said, Status
from parlour_games.measures.validity import count_valid_replies

MIN_VALID_RATE = 0.99
EXCLUSION_DESCRIPTIONS = {
    "incomplete": "incomplete history",
    "substitute": "substitute speech",
    "invalid": "under 99% valid replies on the rated side",
    "invalid_opponent": "under 99% valid replies on the other side",
    "absent": "nobody dealt to the rated side",
    "public": "a game of this deal has been public",
    "unmatched": "no game with this deal and opponent in the other arm",
}


def list_exclusion_reasons(record: Record, rated_seats: Sequence[str], model_seats: set[str]) -> list[str]:
    """Return the keys of `EXCLUSION_DESCRIPTIONS` that apply to `record`. Both arms use the same filters.

    Every unforced reply from `model_seats` must have a recorded model call.
    """
    speech_keys = {(step, event.seat) for step, event in record.events(Said)}
    replies = [(answer, answer.reply.status) for answer in record.answers]

    def is_below_valid_rate(seats: set[str]) -> bool:
        valid_count, reply_count = count_valid_replies(record, seats)
        return valid_count < MIN_VALID_RATE * reply_count

    checks = {
        "incomplete": record.ended is None
        or any(status is Status.STAND_IN for _, status in replies)
        or any(
            answer.seat in model_seats and status is not Status.FORCED and not answer.reply.call
            for answer, status in replies
        ),
        "substitute": any(
            answer[:2] in speech_keys and status in (Status.INVALID, Status.STAND_IN) for answer, status in replies
        ),
        "invalid": is_below_valid_rate(set(rated_seats)),
        "invalid_opponent": is_below_valid_rate(set(record.seats) - set(rated_seats)),
        "absent": not rated_seats,
    }
    return [fault for fault, is_present in checks.items() if is_present]
