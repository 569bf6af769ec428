"""The interface of a reward, which built-in rewards and plugins both implement."""

from collections.abc import Callable, Iterable
from statistics import fmean
from typing import NamedTuple

from parlour_games.rewards.episode import Episode

RewardFunction = Callable[[Episode], float | None]
"""Returns None if the episode has nothing to score. That adds 0 to the reward and is excluded from means."""


class RewardDefinition(NamedTuple):
    score: RewardFunction
    title: str
    penalty: bool
    decision: str
    """The kind of ask that it scores, or "" for any."""
    scaffold: str
    """The `AgentSpec` flag that it requires, or ""."""
    costly: bool
    """Whether it plays additional forks or calls a model, and is therefore computed only if the recipe names it."""
    needs_end: bool
    """Whether the match must be played to its end after a single decision."""
    signed: bool
    """Whether it is a difference, which can be negative. Other scores count as proportions if they lie in [0, 1]."""
    game: str
    """The only game that it applies to, or "" for all."""

    def __call__(self, episode: Episode) -> float | None:
        return self.score(episode)


def reward(
    title: str,
    *,
    penalty: bool = False,
    decision: str = "",
    scaffold: str = "",
    costly: bool = False,
    needs_end: bool = False,
    signed: bool = False,
    game: str = "",
) -> Callable[[RewardFunction], RewardDefinition]:
    """Return a decorator that converts a reward function to a `RewardDefinition`, which describes the options."""
    return lambda score: RewardDefinition(score, title, penalty, decision, scaffold, costly, needs_end, signed, game)


def mean(values: Iterable[float | None]) -> float | None:
    """Return the mean of the values that are not None, or None if there are none."""
    present = [value for value in values if value is not None]
    return fmean(present) if present else None
