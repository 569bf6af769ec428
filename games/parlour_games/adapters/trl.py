"""Whole games of an `Environment` as rollouts for TRL's `GRPOTrainer`."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from random import Random
from typing import Any, NamedTuple

from parlour_games.environment import Environment
from parlour_games.errors import ConfigurationError

REWARD_COLUMN = "parlour_reward"


class Sample(NamedTuple):
    prompt_ids: list[int]
    completion_ids: list[int]
    logprobs: list[float] | None


@dataclass
class Rollout:
    """One game, with the token ids of every decision that the model made in it."""

    environment: Environment
    samples: list[Sample]


def get_game_rewards(completions: Sequence[Any], **columns: Any) -> list[float]:
    """The value for `reward_funcs`: it returns the rewards that `GameRollouts` computed. TRL logs it by this name."""
    return columns[REWARD_COLUMN]


class GameRollouts:
    """The value for `rollout_func`. Each "prompt" of the dataset is the seed of a deal.

    TRL trains on one prompt and completion per row, and a game has many. Each game therefore fills `rows_per_game`
    rows with decisions that are sampled uniformly from it, and each row gets the game's reward. A group has
    `num_generations / rows_per_game` games on the same deal.
    """

    def __init__(self, environment: Environment, rows_per_game: int = 1) -> None:
        if rows_per_game < 1:
            raise ValueError(f"rows_per_game must be at least 1, not {rows_per_game}.")
        self.environment, self.rows_per_game = environment, rows_per_game
        self.rollouts: list[Rollout] = []
        """The games of the latest call, for inspection."""
        self._call_count = 0

    def __call__(self, prompts: Sequence[str], trainer: Any) -> dict[str, Any]:
        """Play the games for `prompts`, which repeats each seed. Raises `ConfigurationError` for invalid settings."""
        self._check_settings(prompts, trainer)
        self._call_count += 1
        key = f"{trainer.args.seed}/{trainer.state.global_step}/{self._call_count}"
        self.rollouts = []
        for index, seed in enumerate(prompts[:: self.rows_per_game]):
            self.rollouts.append(Rollout(copy.copy(self.environment), []))
            self.rollouts[-1].environment.reset(seed, sampling_seed=f"{key}/{index}")
        self._play_rollouts(trainer)
        return self._build_rows(Random(key), trainer.processing_class.eos_token_id)

    def _check_settings(self, prompts: Sequence[str], trainer: Any) -> None:
        if trainer.accelerator.num_processes > 1:
            raise ConfigurationError("GameRollouts needs a single process: games differ in length between processes.")
        if not all(isinstance(prompt, str) for prompt in prompts):
            raise ConfigurationError('Each "prompt" of the dataset must be a string: the seed of a deal.')
        for _, rows in groupby(prompts):
            game_count, remainder = divmod(len(list(rows)), self.rows_per_game)
            if remainder or (game_count < 2 and trainer.model.training):
                raise ConfigurationError(
                    f"num_generations must be a multiple of rows_per_game={self.rows_per_game}, and at least twice it."
                )

    def _play_rollouts(self, trainer: Any) -> None:
        """Generate one batch per round, with the pending decisions of all games, until every game has ended."""
        while pending := [
            (rollout, observation)
            for rollout in self.rollouts
            for observation in rollout.environment.observe().values()
        ]:
            # TRL has no public method that samples with the trainer's own settings and back end.
            prompt_ids, _ = trainer._tokenize_prompts([observation.messages for _, observation in pending])
            completion_ids, logprobs, _ = trainer._generate_single_turn(prompt_ids, None, 1)
            texts = trainer.processing_class.batch_decode(completion_ids, skip_special_tokens=True)
            for index, (rollout, observation) in enumerate(pending):
                rollout.samples.append(Sample(prompt_ids[index], completion_ids[index], logprobs and logprobs[index]))
                rollout.environment.step({observation.seat: texts[index]})

    def _build_rows(self, rng: Random, eos_token_id: int) -> dict[str, Any]:
        # A seat can be eliminated before its first decision. That game's rows are masked, and count in the baseline.
        padding = Sample([eos_token_id], [eos_token_id], [0.0])
        rows: list[Sample] = []
        rewards: list[float] = []
        for rollout in self.rollouts:
            samples = rng.sample(rollout.samples, len(rollout.samples)) or [padding]
            rows += [samples[index % len(samples)] for index in range(self.rows_per_game)]
            rewards += [rollout.environment.compute_reward()] * self.rows_per_game
        return {
            "prompt_ids": [row.prompt_ids for row in rows],
            "completion_ids": [row.completion_ids for row in rows],
            "logprobs": [row.logprobs for row in rows] if all(row.logprobs for row in rows) else None,
            "env_mask": [[int(row is not padding)] * len(row.completion_ids) for row in rows],
            REWARD_COLUMN: rewards,
        }
