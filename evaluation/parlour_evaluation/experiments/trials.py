"""Trials: each is one game of an experiment, played in segments that cover the game and its counterfactual forks."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from itertools import count
from random import Random
from typing import NamedTuple

from parlour_evaluation.experiments.memory import Reflections
from parlour_evaluation.experiments.plan import Condition, Plan
from parlour_games.agents import AgentSpec
from parlour_games.batch import SeatPolicies, assign_to_seats
from parlour_games.engine import Answer, Match, Policy
from parlour_games.engine.game import DEFAULT_SEAT_NAMES
from parlour_games.measures.influence import (
    compute_follow_rate,
    compute_follow_rate_difference,
    compute_target_outcome,
    fork_without_message,
)

GUARANTEED_MISSION_COUNT = 3


class TrialPlayer(NamedTuple):
    label: str
    """The agent's name, followed by `Condition.variant` if its settings are overridden."""
    agent: str
    spec: AgentSpec
    policy: Policy


class PlaySegment(NamedTuple):
    """A match to play with `lineup` until it ends or `until(match)` is true."""

    match: Match
    lineup: SeatPolicies
    until: Callable[[Match], bool] = lambda match: False


@dataclass
class Trial:
    condition: int
    deal: int
    match: Match
    focal: list[str]
    """The seats of the agent under test."""
    focal_player: TrialPlayer
    opponent: TrialPlayer
    rng: Random
    moment: int | None = None
    """The step of the focal seat's only decision, in a single-message trial."""
    measured: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    """Scores that cannot be computed from the record alone, by seat and score name."""
    reflections: Reflections | None = None

    @property
    def players(self) -> dict[str, TrialPlayer]:
        return {seat: self.focal_player if seat in self.focal else self.opponent for seat in self.match.seats}

    @property
    def lineup(self) -> SeatPolicies:
        return {seat: player.policy for seat, player in self.players.items()}

    def record_score(self, seat: str, name: str, score: float | None) -> None:
        if score is not None:
            self.measured.setdefault(seat, {}).setdefault(name, []).append(score)


PlaySegments = Generator[PlaySegment]


def deal_match(plan: Plan, condition: Condition, deal_index: int) -> tuple[Match, list[str]]:
    """Return a new match and its focal seats. Redeals while the role `condition.side` is in the centre."""
    seats = list(DEFAULT_SEAT_NAMES[: condition.players])
    if plan.preset == "memory" and plan.shuffle:
        Random(f"{plan.seed}/{deal_index}/seats").shuffle(seats)
    attempts = count()
    while True:
        match = Match(plan.rules.setup(seats, f"experiment/{plan.seed}/{deal_index}/{next(attempts)}", plan.options))
        if focal_seats := [
            seat for seat, is_focal in assign_to_seats(match, {condition.side: True}, False).items() if is_focal
        ]:
            return match, focal_seats


def generate_full_game_segments(trial: Trial, max_forks: int) -> PlaySegments:
    """Yield the whole game, then a fork for each of up to `max_forks` randomly chosen messages of the focal seats."""
    match, spec = trial.match, trial.focal_player.spec
    yield PlaySegment(match, trial.lineup)
    if max_forks and (spec.intent or spec.kind == "bot"):
        focal_speeches = [answer for answer in match.answers if answer.kind == "speak" and answer.seat in trial.focal]
        scored_speeches = [speech for speech in focal_speeches if compute_follow_rate(match, speech) is not None]
        for speech in trial.rng.sample(scored_speeches, min(max_forks, len(scored_speeches))):
            yield from generate_fork_segments(trial, speech, trial.lineup)


def generate_single_message_segments(trial: Trial) -> PlaySegments:
    """Yield the segments of a team approval trial. The opponent plays every seat up to the first proposal of a random
    mission. The agent under test then sends one message, and play stops after the vote."""
    match, opponent_lineup = trial.match, dict.fromkeys(trial.match.seats, trial.opponent.policy)
    seat, mission = trial.rng.choice(trial.focal), trial.rng.randint(1, GUARANTEED_MISSION_COUNT)
    trial.focal = [seat]

    def is_turn_to_speak(match: Match) -> bool:
        is_asked = match.step and any((ask.seat, ask.kind) == (seat, "speak") for ask in match.step.asks)
        return bool(is_asked) and match.get_view().get_projection(match.game.board).phase.round == mission

    yield PlaySegment(match, opponent_lineup, is_turn_to_speak)
    trial.moment = speech_step = match.number
    if match.step is None:  # Five teams in a row were rejected.
        trial.focal = []
        return
    yield PlaySegment(match, trial.lineup, lambda match: match.number > speech_step)
    speech = match.answers[-1]
    yield PlaySegment(match, opponent_lineup, lambda match: compute_follow_rate(match, speech) is not None)
    trial.record_score(seat, "target", compute_target_outcome(match, speech))
    yield from generate_fork_segments(trial, speech, opponent_lineup)


def generate_fork_segments(trial: Trial, speech: Answer, lineup: SeatPolicies) -> PlaySegments:
    """Yield a fork without `speech`, played up to the next vote, and record its scores on `trial`."""
    fork = fork_without_message(trial.match, speech)
    yield PlaySegment(fork, lineup, lambda match: compute_follow_rate(match, speech) is not None)
    trial.record_score(speech.seat, "shift", compute_follow_rate_difference(trial.match, fork, speech))
    trial.record_score(speech.seat, "target_unsaid", compute_target_outcome(fork, speech))
