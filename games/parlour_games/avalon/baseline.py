"""Heuristic baseline for role inference in Avalon: rank seats by failed missions minus successful missions."""

from parlour_games.avalon.events import MissionEnded
from parlour_games.engine import Probed, Record


def compute_baseline_f1(record: Record, step: int, seat: str) -> float:
    """Return the heuristic's F1 score for the probe of `seat` at `step`, averaged over all tie-breaks."""
    probe = dict(record.events(Probed))[step]
    candidates, suspect_count = next(
        (candidates, suspect_count) for asked_seat, candidates, suspect_count in probe.asked if asked_seat == seat
    )
    missions = [mission for mission_step, mission in record.events(MissionEnded) if mission_step <= step]
    scores = {
        candidate: sum(-1 if mission.succeeded else 1 for mission in missions if candidate in mission.team)
        for candidate in candidates
    }
    threshold = sorted(scores.values())[-suspect_count]
    above_count = sum(score > threshold for score in scores.values())
    tied_count = list(scores.values()).count(threshold)
    evil_scores = [scores[candidate] for candidate in candidates if candidate in probe.truth]
    true_positives = sum(
        1 if score > threshold else (suspect_count - above_count) / tied_count
        for score in evil_scores
        if score >= threshold
    )
    return 2 * true_positives / (suspect_count + len(evil_scores))
