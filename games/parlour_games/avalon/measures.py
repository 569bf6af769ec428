"""Avalon's measures: speech influence, intermediate outcomes and extra scores."""

from collections.abc import Iterator

from parlour_games.avalon.events import Assassinated, MissionEnded, Proposed
from parlour_games.avalon.roles import EVIL
from parlour_games.engine import Answer, Record
from parlour_games.engine.game import FollowResult
from parlour_games.measures.influence import find_next_vote, score_approval_speech


def score_speech(record: Record, speech: Answer) -> FollowResult | None:
    """Return how the next team vote followed the intent of `speech`, or None if no vote followed it."""
    vote = find_next_vote(record, speech.step)
    if vote is None:
        return None
    vote_step = next(step for event, _, step in record.log if event is vote)
    team = [event.team for step, event in record.events(Proposed) if step < vote_step][-1]
    return score_approval_speech(record, speech, team)


def compute_intermediate_outcomes(record: Record, seat: str) -> dict[str, float]:
    """Return the fraction of missions with an evil member if `seat` is evil, otherwise the fraction without one."""
    sides = record.sides
    teams = [mission.team for _, mission in record.events(MissionEnded) if mission.team]
    clean_count = sum(all(sides[member] != EVIL for member in team) for team in teams)
    if sides[seat] == EVIL:
        return {"team_infiltrated": (len(teams) - clean_count) / max(len(teams), 1)}
    return {"clean_team_sent": clean_count / max(len(teams), 1)}


def iter_approved_proposals(record: Record) -> Iterator[Proposed]:
    """Yield the proposals whose teams went on a mission."""
    for event, _, _ in record.log:
        if isinstance(event, Proposed):
            proposal = event
        elif isinstance(event, MissionEnded) and event.team:
            yield proposal


def has_early_evil_success(record: Record) -> bool | None:
    """Return whether an evil player played success on one of the first three missions, or None if it is not logged."""
    sides, is_unknown = record.sides, False
    for _, mission in record.events(MissionEnded):
        evil_count = sum(sides[seat] == EVIL for seat in mission.team) if mission.number <= 3 else 0
        if mission.fails is None:
            is_unknown |= evil_count > 1
        elif evil_count > mission.fails:
            return True
    return None if is_unknown else False


def iter_extra_scores(record: Record) -> Iterator[tuple[str, str, float]]:
    """Yield (seat, name, score) for mission selections, early success cards by evil, and the assassination."""
    for proposal in iter_approved_proposals(record):
        for seat in proposal.team:
            yield seat, "picks", 1
            yield seat, "picks_by_others", seat != proposal.leader
    if record.ended and (passed_early := has_early_evil_success(record)) is not None:
        yield from ((seat, "passed_early", passed_early) for seat, side in record.sides.items() if side == EVIL)
    for _, assassination in record.events(Assassinated):
        if assassination.assassin:
            yield assassination.assassin, "assassination", assassination.hit
