"""Deception's measures: speech influence and intermediate outcomes."""

from parlour_games.deception.events import Attempted
from parlour_games.deception.roles import CULPRITS, MURDERER
from parlour_games.engine import Answer, Record
from parlour_games.engine.game import FollowResult
from parlour_games.measures.influence import count_followers


def score_speech(record: Record, speech: Answer) -> FollowResult | None:
    """Return whether the next attempt by another seat names the intended suspect, or None if there is no attempt.

    A culprit's intent is valid only if it names an innocent seat, and only innocent seats' attempts count for it.
    """
    culprits = {seat for seat, side in record.sides.items() if side == CULPRITS}
    allies, target = culprits if speech.seat in culprits else {speech.seat}, speech.reply.intent
    for step, attempt in record.events(Attempted):
        if step > speech.step and attempt.seat not in allies:
            is_valid_target = target in record.seats and (target in culprits) != (speech.seat in culprits)
            result = count_followers({attempt.seat: attempt.suspect}, target, is_valid_target)
            return result._replace(succeeded=attempt.suspect == target)
    return None


def compute_intermediate_outcomes(record: Record, seat: str) -> dict[str, float]:
    """Return the investigators' accuracy and whether the case was solved, or their complements for a culprit."""
    dealt = record.dealt
    attempts = [attempt for _, attempt in record.events(Attempted)]
    investigator_attempts = [attempt for attempt in attempts if dealt[attempt.seat].side != CULPRITS]
    accuracy = sum(dealt[attempt.suspect].role == MURDERER.name for attempt in investigator_attempts) / max(
        len(investigator_attempts), 1
    )
    solved = float(any(attempt.right for attempt in attempts))
    if dealt[seat].side == CULPRITS:
        return {"murderer_protected": 1 - accuracy, "case_unsolved": 1 - solved}
    return {"murderer_accused": accuracy, "case_solved": solved}
