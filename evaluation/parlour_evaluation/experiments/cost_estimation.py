"""Cost estimation by dry run: bots play a sample of games, and the prompts that models would receive are counted."""

from collections.abc import Mapping, Sequence
from math import ceil

from parlour_evaluation.experiments import memory
from parlour_evaluation.experiments.plan import CostEstimate, Plan
from parlour_evaluation.experiments.player_pool import PlayerPool, build_reflection_spec
from parlour_evaluation.experiments.presets import count_deals
from parlour_games.agents import AgentSpec, Completion, ConfigurationError, LanguagePolicy, Prompt
from parlour_games.agents.backend import Messages
from parlour_games.agents.token_estimates import estimate_prompt_tokens
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Policy, Reply, Request

TARGET_DRY_RUN_GAMES, MAX_DRY_RUN_GAMES = 24, 100
"""Totals over all conditions. The target is exceeded if needed to pair every condition with every opponent."""


class TokenCountingBackend:
    """Counts calls and tokens without running a model. Each call represents `weight` calls of the real run."""

    context = 10_000_000

    def __init__(self) -> None:
        self.weight = self.calls = self.prompt_tokens = self.reply_tokens = 0.0
        self.memory_tokens = 0

    def count(self, messages: Messages) -> int:
        return estimate_prompt_tokens(messages)

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        for prompt in prompts:
            self.calls += self.weight
            self.prompt_tokens += self.weight * (self.count(prompt.messages) + self.memory_tokens)
            self.reply_tokens += self.weight * prompt.max_tokens
        return [Completion(prompt.create_call(""), 0) for prompt in prompts]


class DryRunPolicy(LanguagePolicy):
    """Sends each prompt to the backend to be counted, then returns a bot's replies."""

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        super().answer(requests)
        return BotPolicy().answer(requests)


def estimate_cost(plan: Plan, specs: Mapping[str, AgentSpec]) -> CostEstimate:
    """Return the estimated cost of `plan`. Raises `InvalidInputError` if the dry run finds a misconfigured agent."""
    backend = TokenCountingBackend()

    def build_dry_run_policy(spec: AgentSpec) -> Policy:
        return BotPolicy(spec.model) if spec.kind == "bot" else DryRunPolicy(spec, backend)

    player_pool = PlayerPool(plan, specs, build_dry_run_policy)
    conditions = player_pool.conditions
    # Without a seed the deals are not yet known, so even a short run is estimated from a full-size sample.
    deal_count = count_deals(plan) if plan.seed else MAX_DRY_RUN_GAMES
    for condition_index, condition in enumerate(conditions):
        if all(specs[name].kind == "bot" for name in (condition.agent, *condition.opponents)):
            continue
        opponent_count = len(condition.opponents)
        sample_size = min(
            deal_count,
            opponent_count * ceil(TARGET_DRY_RUN_GAMES / len(conditions) / opponent_count),
            MAX_DRY_RUN_GAMES // len(conditions) or 1,
        )
        backend.weight = count_deals(plan) / sample_size
        for deal in range(sample_size):
            trial = player_pool.create_trial((condition_index, (condition_index + deal) % deal_count))
            backend.memory_tokens = plan.memory_tokens if condition.memory else 0
            try:
                for segment in player_pool.generate_segments(trial):
                    play(*segment)
                if condition.memory:
                    backend.memory_tokens = 0
                    memory.generate_reflections(trial.match, LanguagePolicy(build_reflection_spec(trial), backend), 0)
            except ConfigurationError as error:
                raise InvalidInputError(str(error)) from None
    return CostEstimate(
        len(conditions) * count_deals(plan), *map(round, (backend.calls, backend.prompt_tokens, backend.reply_tokens))
    )
