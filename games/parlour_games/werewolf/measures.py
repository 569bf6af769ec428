"""Werewolf's measures: wolf exile rate and intermediate outcomes."""

from parlour_games.engine import Event, Record, Removed
from parlour_games.werewolf.events import PotionUsed, Shielded
from parlour_games.werewolf.night import ANTIDOTE
from parlour_games.werewolf.roles import WOLVES
from parlour_games.werewolf.state import EXILED


def get_save(event: Event) -> tuple[str, str] | None:
    """Return (protector, protected seat) for a shield or an antidote, and None for any other `event`."""
    if isinstance(event, PotionUsed) and event.potion == ANTIDOTE:
        return event.witch, event.target
    return (event.guard, event.target) if isinstance(event, Shielded) else None


def compute_wolf_exile_rate(record: Record) -> float:
    """Return the fraction of wolves removed by public vote. Poison and the Hunter's shot are excluded."""
    wolves = {seat for seat, side in record.sides.items() if side == WOLVES}
    return sum(event.how == EXILED and event.seat in wolves for _, event in record.events(Removed)) / len(wolves)


def compute_intermediate_outcomes(record: Record, seat: str) -> dict[str, float]:
    """Return the exile rates that measure progress for the side of `seat`, by name."""
    sides = record.sides
    if sides[seat] != WOLVES:
        return {"wolf_exile": compute_wolf_exile_rate(record)}
    exiled_seats = [event.seat for _, event in record.events(Removed) if event.how == EXILED]
    teammates = [other for other, side in sides.items() if side == WOLVES and other != seat]
    outcomes = {"good_exiled": sum(sides[other] != WOLVES for other in exiled_seats) / max(len(exiled_seats), 1)}
    if teammates:
        outcomes["teammate_protected"] = sum(teammate not in exiled_seats for teammate in teammates) / len(teammates)
    return outcomes
