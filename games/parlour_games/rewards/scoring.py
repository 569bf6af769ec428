"""The reward registry, and the scores and total reward of an episode."""

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from math import isfinite

from parlour_games.engine.steps import PROBE
from parlour_games.measures.influence import compute_follow_rate
from parlour_games.plugins import Registry
from parlour_games.rewards import builtin, speech
from parlour_games.rewards.builtin import average_intermediate_outcomes
from parlour_games.rewards.definition import RewardDefinition, mean
from parlour_games.rewards.episode import Episode

INFLUENCE_NAMES = ("influence", "truthful_influence", "deceptive_influence")
"""The follow rate and its two parts. If one is requested, all are logged."""
RESERVED_NAMES = ("reward", "reply_tokens", "judge_failures")
"""Scores that are logged beside the rewards. The others contain a dot."""


def validate_reward(name: str, definition: object) -> None:
    if not isinstance(definition, RewardDefinition):
        raise TypeError(f"Expected a function decorated with @reward(...), got {type(definition).__name__}")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or name in RESERVED_NAMES:
        raise ValueError(f"The name must match [a-z][a-z0-9_-]* and not be {' or '.join(RESERVED_NAMES)}")


REWARDS = Registry[RewardDefinition](
    "reward",
    "parlour.rewards",
    {name: value for name, value in (vars(builtin) | vars(speech)).items() if isinstance(value, RewardDefinition)},
    validate_reward,
)


def get_reward_title(name: str) -> str:
    """Return the title of the reward `name`, or `name` itself: a stored job may use a reward that was removed."""
    return REWARDS[name].title if name in REWARDS else name


def is_probe_reward(name: str) -> bool:
    """Return whether `name` is a registered reward that scores belief probes."""
    return name in REWARDS and REWARDS[name].decision == PROBE


def compute_score(episode: Episode, name: str) -> float | None:
    """Return the unweighted score of the reward `name`, or None if `episode` has nothing to score.

    Raises `PluginError` if the reward is unknown or its plugin fails, and `ValueError` if the score is not finite.
    """
    definition = REWARDS.require(name)
    with REWARDS.attribute_errors(name):
        score = definition.score(episode)
        if score is not None and not isfinite(score):
            raise ValueError(f"The score {name} is {score}. It must be finite, or None if there is nothing to score.")
    return None if score is None else float(score)


def compute_scores(episode: Episode, requested: Iterable[str]) -> dict[str, float]:
    """Return the `requested` scores and the built-in scores that are always logged. Raises as `compute_score` does.

    "round.N" is the reading F1 in round N, and "followed.N" is the follow rate.
    """
    game_names = "", episode.match.game.name
    always_logged = [name for name, entry in REWARDS.builtins.items() if not entry.costly and not entry.scaffold]
    names = dict.fromkeys([*always_logged, *requested])
    if not names.keys().isdisjoint(INFLUENCE_NAMES):
        names |= dict.fromkeys(INFLUENCE_NAMES)
    scores = {name: compute_score(episode, name) for name in names if REWARDS.require(name).game in game_names}
    scores |= {f"goods.{name}": value for name, value in average_intermediate_outcomes(episode).items()}
    for round_number in sorted({reading.round for reading in episode.readings}):
        scores[f"round.{round_number}"] = mean(
            reading.f1 for reading in episode.readings if reading.round == round_number
        )
    for round_number, speeches in groupby(episode.speeches if "influence" in names else (), episode.get_round):
        scores[f"followed.{round_number}"] = mean(compute_follow_rate(episode.match, answer) for answer in speeches)
    scores["chance.f1"] = mean(reading.chance for reading in episode.readings)
    scores["chance.alignment"] = mean(reading.chance**2 + (1 - reading.chance) ** 2 for reading in episode.readings)
    scores["reply_tokens"] = mean(answer.reply.call.reply_tokens for answer in episode.answers if answer.reply.call)
    # Convert NumPy scalars: `torch.load(weights_only=True)` would reject them in the resume state.
    return {name: float(value) for name, value in scores.items() if value is not None}


def compute_total_reward(scores: Mapping[str, float], weights: Mapping[str, float]) -> float:
    """Return the weighted sum of `scores`. Penalties are subtracted, and a missing score counts as 0."""
    return sum((-weight if REWARDS[name].penalty else weight) * scores.get(name, 0) for name, weight in weights.items())
