"""Rewards by name: the built-in ones, and the entry points of the group `parlour.rewards`. They need no torch."""

from parlour_games.rewards.definition import RewardDefinition, mean, reward
from parlour_games.rewards.episode import Episode
from parlour_games.rewards.scoring import (
    REWARDS,
    compute_score,
    compute_scores,
    compute_total_reward,
    get_reward_title,
    is_probe_reward,
)

__all__ = [
    "REWARDS",
    "Episode",
    "RewardDefinition",
    "compute_score",
    "compute_scores",
    "compute_total_reward",
    "get_reward_title",
    "is_probe_reward",
    "mean",
    "reward",
]
