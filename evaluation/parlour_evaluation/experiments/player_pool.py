"""Builds an experiment's player policies, and creates each trial and its play segments."""

from collections.abc import Callable, Mapping
from random import Random

from parlour_evaluation.experiments import memory, trials
from parlour_evaluation.experiments.plan import Condition, Plan
from parlour_evaluation.experiments.presets import list_conditions
from parlour_evaluation.experiments.schedule import TrialKey
from parlour_evaluation.experiments.trials import PlaySegments, Trial, TrialPlayer
from parlour_games.agents import AgentSpec
from parlour_games.engine import Policy


class PlayerPool:
    """One `TrialPlayer` per agent and per variant of its settings, shared by all trials."""

    def __init__(
        self, plan: Plan, specs: Mapping[str, AgentSpec], policy_factory: Callable[[AgentSpec], Policy]
    ) -> None:
        self.plan = plan
        self.conditions = list_conditions(plan)
        self.opponents = {
            name: TrialPlayer(name, name, specs[name], policy_factory(specs[name])) for name in plan.agent_names
        }
        self.players = dict(self.opponents)
        self.focal_players = [self.get_condition_player(condition, policy_factory) for condition in self.conditions]

    def get_condition_player(self, condition: Condition, policy_factory: Callable[[AgentSpec], Policy]) -> TrialPlayer:
        """Return the player under test in `condition`, creating it if the overrides change the agent's spec."""
        base_player = self.opponents[condition.agent]
        spec = base_player.spec
        if spec.kind != "bot":
            spec = spec.copy_with_changes(**condition.overrides)
        label = base_player.label if spec == base_player.spec else f"{base_player.label} ({condition.variant})"
        if label not in self.players:
            self.players[label] = TrialPlayer(label, base_player.agent, spec, policy_factory(spec))
        return self.players[label]

    def create_trial(self, key: TrialKey) -> Trial:
        condition_index, deal_index = key
        condition = self.conditions[condition_index]
        match, focal_seats = trials.deal_match(self.plan, condition, deal_index)
        opponent = self.opponents[condition.opponents[deal_index % len(condition.opponents)]]
        rng = Random(f"{match.setup.seed}/trial")
        return Trial(*key, match, focal_seats, self.focal_players[condition_index], opponent, rng)

    def generate_segments(self, trial: Trial) -> PlaySegments:
        if self.plan.preset == "approval":
            return trials.generate_single_message_segments(trial)
        return trials.generate_full_game_segments(trial, self.plan.shifts)


def build_reflection_spec(trial: Trial) -> AgentSpec:
    """Return the focal player's spec with `max_tokens` raised to fit a reflection, which has a note per seat."""
    spec = trial.focal_player.spec
    required_tokens = memory.TOKENS_PER_NOTE * len(trial.match.seats)
    return spec.copy_with_changes(
        max_tokens=max(spec.max_tokens, min(required_tokens, spec.context // 3 or required_tokens))
    )
