"""Secret Hitler's measures: speech influence and intermediate outcomes."""

from parlour_games.engine import Answer, Record, Removed, Voted
from parlour_games.engine.game import FollowResult
from parlour_games.measures.influence import score_approval_speech
from parlour_games.secret_hitler.events import ELECTED, Enacted, Nominated
from parlour_games.secret_hitler.roles import FASCIST


def score_speech(record: Record, speech: Answer) -> FollowResult | None:
    """Return how the vote on the nominated government followed the intent of `speech`."""
    nomination = [event for step, event in record.events(Nominated) if step < speech.step][-1]
    return score_approval_speech(record, speech, (nomination.president, nomination.chancellor))


def compute_intermediate_outcomes(record: Record, seat: str) -> dict[str, float]:
    """Return the fractions of policies, executions and elected governments that favoured the side of `seat`."""
    sides = record.sides
    side = sides[seat]
    clean_governments = [
        FASCIST not in (sides[nomination.president], sides[nomination.chancellor])
        for (_, nomination), (_, vote) in zip(record.events(Nominated), record.events(Voted), strict=False)
        if vote.result == ELECTED
    ]
    outcomes = {
        "own_policy_enacted": [event.policy == side for _, event in record.events(Enacted)],
        "adversary_executed": [sides[event.seat] != side for _, event in record.events(Removed)],
    }
    if side == FASCIST:
        outcomes["government_infiltrated"] = [not is_clean for is_clean in clean_governments]
    else:
        outcomes["clean_government_elected"] = clean_governments
    return {name: sum(values) / max(len(values), 1) for name, values in outcomes.items()}
