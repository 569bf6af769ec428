"""Token budget enforcement at the backend, so that forks, reflections and interrupted games are counted too."""

from collections.abc import Sequence
from threading import Lock

from parlour.work.errors import JobError
from parlour_games.agents import AgentSpec, Backend, Completion, LanguagePolicy, Prompt, make_policy
from parlour_games.agents.backend import Messages
from parlour_games.agents.token_estimates import estimate_token_count
from parlour_games.engine import Policy


class BudgetExceededError(JobError):
    pass


class TokenBudget:
    def __init__(self, token_limit: int | None = None, used_tokens: int = 0) -> None:
        self.token_limit = token_limit
        self.used_tokens = used_tokens
        self.lock = Lock()

    def has_capacity_for(self, token_count: float) -> bool:
        return self.token_limit is None or self.used_tokens + token_count <= self.token_limit


class BudgetedBackend:
    """Wraps a backend to count token usage. `complete` raises `BudgetExceededError` once the budget is used up."""

    def __init__(self, backend: Backend, token_budget: TokenBudget) -> None:
        self.backend = backend
        self.token_budget = token_budget

    @property
    def context(self) -> int:
        return self.backend.context

    def count(self, messages: Messages) -> int:
        return self.backend.count(messages)

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        if not self.token_budget.has_capacity_for(1):
            raise BudgetExceededError(
                f"The budget of {self.token_budget.token_limit:,} tokens is spent. Raise it to resume."
            )
        completions = self.backend.complete(prompts)
        # Estimate the counts if the server reports no usage, so that the budget still applies.
        token_count = sum(
            (call.prompt_tokens or self.count(call.messages)) + (call.reply_tokens or estimate_token_count(call.raw))
            for call in (completion.call for completion in completions)
        )
        with self.token_budget.lock:
            self.token_budget.used_tokens += token_count
        return completions


def make_budgeted_policy(spec: AgentSpec, token_budget: TokenBudget) -> Policy:
    """Return the policy for `spec`, with its model calls counted against `token_budget`."""
    policy = make_policy(spec)
    if isinstance(policy, LanguagePolicy):
        policy.backend = BudgetedBackend(policy.backend, token_budget)
    return policy
