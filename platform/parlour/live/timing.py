"""Step deadlines, timeouts and reading delays at live tables.

With human players, the duration of a non-open step depends only on public information, to prevent timing leaks.
"""

from datetime import datetime, timedelta
from itertools import takewhile
from random import Random
from typing import NamedTuple

from django.conf import settings

from parlour.live.state import LiveState
from parlour_games.engine import PUBLIC, Event, Phase, Privacy, Said, Step, Text, Voted

MODEL_TIMEOUT_SECONDS = 300
"""Time to wait for a backend or a worker before the fallback bot replies for a model."""


class StepDeadlines(NamedTuple):
    earliest_close: datetime
    """The time at which bots reply. The step does not close earlier."""
    model_deadline: datetime
    human_deadline: datetime
    """After `model_deadline` or `human_deadline`, the fallback bot replies for such a seat."""


def estimate_reading_seconds(event: Event) -> float:
    match event:
        case Said():
            return min(0.8 + len(event.words) / 30, 8) if event.words else 0.4
        case Voted():
            return 2.5
        case Phase():
            return 0.5
    return 2.5 if event.tone else 1.0


def compute_reading_delay(state: LiveState) -> float:
    """Return the seconds needed to read the previous step's events.

    Secret events count only without human players, when spectators may use the omniscient view.
    """
    game = state.game
    if not game.number:
        return 1.0
    last_step_entries = takewhile(lambda entry: entry.step == game.number - 1, reversed(game.log))
    visible_events = [
        event
        for event, audience, _ in last_step_entries
        if PUBLIC in audience or (audience and not state.match.has_people)
    ]
    return min(sum(map(estimate_reading_seconds, visible_events)), 9)


def compute_hidden_step_seconds(state: LiveState) -> float:
    """Return the seconds allotted to agents in a non-open step, independent of the time that they take."""
    privacy = state.game.step and state.game.step.privacy
    candidate_seats = state.asks if privacy is Privacy.SEALED and not state.match.is_masked else state.seats
    if not any(state.seats[name].runs_in_worker for name in candidate_seats):
        return 0 if privacy is Privacy.PROBE else 1.5 * settings.PACE
    model_seconds = state.match.model_seconds
    return settings.SECRET_SECONDS if model_seconds is None else min(2 * model_seconds + 1, 60)


def sample_response_delay(state: LiveState) -> float:
    """Return a seeded, human-like response time in seconds, for agents at an anonymous or paced table."""
    has_text_ask = any(isinstance(ask.field, Text) for ask in state.asks.values())
    return Random(f"{state.game.setup.seed}/pace/{state.game.number}").lognormvariate(2.3 if has_text_ask else 1.2, 0.4)


def get_pace_category(step: Step) -> str:
    """Return the key of a paced table's duration for `step`. It depends only on public information."""
    if step.privacy is not Privacy.OPEN:
        return "secret"
    return "message" if any(isinstance(ask.field, Text) for ask in step.asks) else "move"


def compute_deadlines(state: LiveState) -> StepDeadlines:
    match, step = state.match, state.game.step
    min_seconds = compute_reading_delay(state) * settings.PACE
    model_timeout, human_timeout = float(MODEL_TIMEOUT_SECONDS), settings.TURN_SECONDS
    if match.is_masked and step and step.privacy is not Privacy.PROBE:
        min_seconds = max(min_seconds, sample_response_delay(state) * settings.PACE)
    pace = match.study_meta.pace
    if pace and step and (step.privacy is not Privacy.OPEN or any(state.seats[name].agent_id for name in state.asks)):
        # A paced step has the same duration for every agent, so that timing cannot unblind a study.
        min_seconds = model_timeout = max(
            min_seconds, sample_response_delay(state) * settings.PACE, pace[get_pace_category(step)]
        )
    elif state.has_fixed_duration:
        min_seconds = model_timeout = human_timeout = max(settings.SECRET_SECONDS, compute_hidden_step_seconds(state))
    elif step and step.privacy is not Privacy.OPEN and match.has_people:
        min_seconds = model_timeout = max(min_seconds, compute_hidden_step_seconds(state))
    elif not match.is_masked and all(not (seat := state.seats[name]).agent_id and not seat.away for name in state.asks):
        min_seconds = 0
    offsets = (min_seconds, model_timeout, human_timeout)
    return StepDeadlines(*(match.opened_at + timedelta(seconds=seconds) for seconds in offsets))
