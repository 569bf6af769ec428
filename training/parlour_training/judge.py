"""A study's model rater as the reward `judge`: the recipe's `[judge]` table, and the rating of episodes."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from parlour_games.agents import AgentSpec, ConfigurationError
from parlour_games.engine import Policy
from parlour_games.registry import get_game
from parlour_games.rewards import Episode
from parlour_games.serial import Json
from parlour_games.transcripts.model_rating import Rubric, get_rating_spec, rate_records

JUDGE_REWARD = "judge"
MAX_JUDGE_FILE_BYTES = 1_000_000


def read_judge_file(path: str) -> Json:
    """Return the content of the file that `parlour study judge` wrote. Raises `ValueError` if it is unreadable."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            data = json.loads(file.read(MAX_JUDGE_FILE_BYTES))
    except OSError as error:
        raise ValueError(f"source: {path[:200]} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError):
        data = None
    if not isinstance(data, dict) or "rubric" not in data:
        raise ValueError(f"source: {path[:200]} is not a judge file. Write one with `parlour study judge`.")
    return data


class Judge(BaseModel):
    """A recipe gives only `source` and `scales`. The other fields come from the source, and go into the checkpoint."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    scales: dict[str, float]
    """The weight of each scale in the reward. By default, the study's first scale alone."""
    format: Literal[1]
    study: dict[str, int | str]
    rater: str
    agent: AgentSpec
    game: str
    players: int
    options: dict[str, bool | int | str]
    rubric: Rubric
    agreement: dict[str, Any] = Field(min_length=1)
    """With people, and between people, on the study's held-out deals."""

    @model_validator(mode="before")
    @classmethod
    def _load_source(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        if "rubric" not in data:
            if not isinstance(data.get("source"), str) or data.keys() - {"source", "scales"}:
                raise ValueError("Give source, and optionally scales, and no other key.")
            data = read_judge_file(data["source"]) | {key: data[key] for key in data.keys() - {"source"}}
        scales = data.get("scales") or list(Rubric.model_validate(data["rubric"]).scales)[:1]
        scales = [scales] if isinstance(scales, str) else scales
        return data | {"scales": dict.fromkeys(map(str, scales), 1.0) if isinstance(scales, list) else scales}

    @model_validator(mode="after")
    def _validate_scales(self) -> Self:
        if self.agent.kind == "bot":
            raise ValueError("The judge must be a local or remote model.")
        for name, weight in self.scales.items():
            if name not in self.rubric.scales:
                raise ValueError(f"There is no scale {name[:40]!r}. Choose from: {', '.join(self.rubric.scales)}.")
            if weight <= 0:
                raise ValueError(f"The weight of {name} must be above 0.")
        return self

    def check_task(self, game_name: str, player_count: int, options: Json, side: str | None) -> None:
        """Raise `ValueError` unless the task is the study's: the judge's prompt states its rules and its rated side."""
        game = get_game(self.game)
        if get_game(game_name) is not game or side != self.rubric.side:
            raise ValueError(
                f"The judge rates the side {self.rubric.side} of {game.name}. Set task.game to that game, and "
                "task.trained to that side or one of its roles, without task.self_play."
            )
        study_options = game.parse_options(self.players, self.options)
        if player_count != self.players or game.parse_options(player_count, options) != study_options:
            changed = {
                option.name: value for option in game.options if (value := study_options[option.name]) != option.default
            }
            raise ValueError(
                f"The judge was given the study's rules. Set task.players to {self.players}, and task.options to "
                f"{json.dumps(changed)}."
            )


class EpisodeRater:
    """Rates episodes with a recipe's judge."""

    def __init__(self, judge: Judge, policy_factory: Callable[[AgentSpec], Policy]) -> None:
        self.judge = judge
        self.policy: Any = policy_factory(get_rating_spec(judge.agent))

    def rate_episodes(self, episodes: Sequence[Episode]) -> None:
        """Set each episode's `judge_scores`, from 0 for a scale's lowest point to 1 for its highest.

        An episode that the judge fails to rate keeps none. Raises `ConfigurationError` if that happens to all.
        """
        rubric, weights = self.judge.rubric, self.judge.scales
        ratings = rate_records(self.policy, rubric, [episode.match for episode in episodes])
        if ratings and all(rating.failure for rating in ratings):
            raise ConfigurationError(
                f"The judge {self.judge.rater} rated none of {len(ratings)} games: {ratings[0].failure}."
            )
        for episode, rating in zip(episodes, ratings, strict=True):
            if rating.scores:
                scores = {
                    name: (rating.scores[name] - scale.low) / (scale.high - scale.low)
                    for name, scale in rubric.scales.items()
                }
                total = sum(weight * scores[name] for name, weight in weights.items()) / sum(weights.values())
                episode.judge_scores = {JUDGE_REWARD: total} | {f"judge.{name}": scores[name] for name in scores}


def describe_judge(judge: Json | None) -> str:
    """Return the model card's section about the dumped `judge`, or "" if the recipe has none."""
    if not judge:
        return ""

    def format_agreement(estimate: Json) -> str:
        interval = " ({:z.2f} to {:z.2f})".format(*estimate["ci"]) if estimate["ci"] else ""
        return "not measured" if estimate["value"] is None else f"{estimate['value']:z.2f}{interval}"

    agreement = judge["agreement"]
    rows = "".join(
        f"| {name} | {weight:g} | {format_agreement(estimates['with_people'])} | "
        f"{format_agreement(estimates['between_people'])} |\n"
        for name, weight in judge["scales"].items()
        for estimates in [agreement["scales"][name]]
    )
    measure = "the share of equal choices" if "judgements" in agreement else "Spearman's rho"
    return f"""## Judge

The reward came from {judge["agent"]["model"]}, a model rater of the study {json.dumps(judge["study"]["name"])}. \
Its agreement is {measure} on {agreement["deals"]} held-out deals, with 95% intervals. This checkpoint was trained to \
please that model, so its ratings of the checkpoint are not independent evidence.

| Scale | Weight | Model and a person | Two people |
| --- | --- | --- | --- |
{rows}
"""
