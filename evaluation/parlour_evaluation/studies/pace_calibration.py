"""Calibration of an interactive study's step time limits, from the latency of its slowest agent."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle
from math import ceil
from time import monotonic

from django.db import transaction

from parlour.live.timing import get_pace_category
from parlour_evaluation.studies.models import MAX_STEP_SECONDS, PACE_CATEGORIES, Pairing, Study
from parlour_evaluation.studies.speech import store_speech_summary
from parlour_games import engine
from parlour_games.batch import SeatPolicies, assign_to_seats, collect_replies
from parlour_games.engine import InvalidInputError

SAFETY_FACTOR = 1.5
"""Multiplier on the slowest measured step: a real game can be longer, and the server under more load."""
DISPATCH_OVERHEAD_SECONDS = 2
"""Allowance for dispatching a step to a worker and storing its reply."""
MAX_CONCURRENT_TABLES = 16
"""Half of a live worker's threads, since each table that waits for a model server occupies one."""


def calibrate_pace(job: Pairing) -> None:
    """Time unsaved games that cover each arm and opponent, and store the time limits and `tables_at_once`.

    Raise InvalidInputError if a limit would exceed `MAX_STEP_SECONDS`.
    """
    study = job.study
    arms, opponents = study.arm_versions.items(), study.opponent_versions.all()
    game_count = max(len(arms), len(opponents))
    job.report_progress(done=0, total=game_count)
    max_durations = defaultdict[str, float](float)
    matches_by_arm = defaultdict[str, list[engine.Match]](list)
    for number, (arm_name, arm), opponent in zip(range(1, game_count + 1), cycle(arms), cycle(opponents), strict=False):
        match = engine.Match(study.rules.setup(study.players, f"{study.seed}/rehearsal/{number}", study.options))
        policies = assign_to_seats(match, {study.side: arm.build_policy()}, opponent.build_policy())
        for category, seconds in measure_step_durations(match, policies):
            max_durations[category] = max(max_durations[category], seconds)
            if compute_step_time_limit(seconds) > MAX_STEP_SECONDS:
                raise InvalidInputError(
                    f"A step of {arm} against {opponent} took {seconds:.0f} s, which is too slow for live play."
                )
            job.report_progress()
        matches_by_arm[arm_name].append(match)
        store_speech_summary(study, arm_name, matches_by_arm[arm_name])
        job.report_progress(done=number)
    # A category that did not occur in these games gets the longest duration.
    time_limits = {
        f"{category}_seconds": compute_step_time_limit(max_durations.get(category, max(max_durations.values())))
        for category in PACE_CATEGORIES
    }
    with transaction.atomic():
        study.lock_and_check_state(Study.State.DRAFT)
        study.set_state(study.state, tables_at_once=compute_table_capacity(study), **time_limits)


def measure_step_durations(match: engine.Match, policies: SeatPolicies) -> Iterator[tuple[str, float]]:
    """Play `match` to its end, and yield (pace category, seconds) for each step."""
    while step := match.step:
        start_time = monotonic()
        match.advance(collect_replies((match, ask, policies[ask.seat]) for ask in step.asks).get(match, {}))
        yield get_pace_category(step), monotonic() - start_time


def compute_step_time_limit(seconds: float) -> int:
    return ceil(SAFETY_FACTOR * seconds) + DISPATCH_OVERHEAD_SECONDS


def compute_table_capacity(study: Study) -> int:
    """Return how many tables can run concurrently: the lowest `in_flight`, or 1 with a local or plugin agent."""
    concurrency_limits = [
        agent.settings.in_flight if agent.kind == "remote" else 1
        for agent in study.agent_versions
        if agent.runs_in_worker
    ]
    return min(MAX_CONCURRENT_TABLES, *concurrency_limits)
