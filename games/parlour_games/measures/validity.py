"""Reply validity: counts of valid replies, format failures and stand-in moves."""

from collections import Counter
from collections.abc import Container

from parlour_games.engine import Record, Status
from parlour_games.engine.steps import PROBE


def count_valid_replies(record: Record, seats: Container[str] | None = None) -> tuple[int, int]:
    """Return (valid count, total count) for `seats` (default: all). Forced and stand-in replies are excluded."""
    statuses = [answer.reply.status for answer in record.answers if seats is None or answer.seat in seats]
    valid_count = statuses.count(Status.OK)
    return valid_count, valid_count + statuses.count(Status.INVALID)


def list_substituted_seats(record: Record) -> list[str]:
    """Return the seats for which a stand-in bot made most of the decisions."""
    counts = Counter((answer.seat, answer.reply.status) for answer in record.answers if answer.kind != PROBE)
    return [
        seat
        for seat in record.seats
        if counts[seat, Status.STAND_IN] > counts[seat, Status.OK] + counts[seat, Status.INVALID]
    ]
