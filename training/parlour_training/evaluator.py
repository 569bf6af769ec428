"""Plays and scores held-out and validation deals."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from parlour_games.engine import Policy
from parlour_games.measures.degeneracy import ClassifiedMessage, classify_messages, summarize_speech
from parlour_games.rewards import Episode, compute_scores, compute_total_reward
from parlour_games.serial import Json
from parlour_training import distributed
from parlour_training.adapters import NO_ADAPTER, SideAdapters
from parlour_training.evaluation import Scores, compute_mean_scores
from parlour_training.judge import EpisodeRater
from parlour_training.lineage import START_ADAPTER
from parlour_training.opponent_specs import OwnWeights, WeightedOpponent
from parlour_training.opponents import Opponent, SidePolicies, create_opponents, create_side_policies
from parlour_training.recipe import Recipe
from parlour_training.rollouts import RolloutCollector
from parlour_training.sampler import Sampler
from parlour_training.sharding import synchronize_forward_passes
from parlour_training.speech_samples import sample_table_speech

EVALUATION_BATCH_SIZE = 1000
"""The maximum number of matches in memory at once."""


def score_groups(
    groups: Sequence[Sequence[Episode]], recipe: Recipe, rater: EpisodeRater | None = None
) -> list[list[Scores]]:
    """Return each episode's scores and total "reward". In self-play, "side.SIDE" repeats the recipe's metric.

    `rater` is required if the recipe has a judge.
    """
    if rater:
        rater.rate_episodes([episode for group in groups for episode in group])

    def score_episode(episode: Episode, fallback_scores: Scores) -> Scores:
        scores = compute_scores(episode, recipe.scores) | episode.judge_scores
        scores["reward"] = compute_total_reward(fallback_scores | scores, recipe.reward)
        if rater:
            scores["judge_failures"] = float(not episode.judge_scores)
        if episode.side and recipe.metric in scores:
            scores[f"side.{episode.side}"] = scores[recipe.metric]
        return scores

    # A game that the judge fails to rate gets its group's mean, so that the failure is neither rewarded nor penalised.
    judge_means = [compute_mean_scores([episode.judge_scores for episode in group]) for group in groups]
    return [
        [score_episode(episode, means) for episode in group] for group, means in zip(groups, judge_means, strict=True)
    ]


class Evaluator:
    """Evaluates adapters with the checkpoint's own sampling settings. In self-play, each side is evaluated in turn."""

    def __init__(self, recipe: Recipe, collector: RolloutCollector, sampler: Sampler) -> None:
        self.recipe, self.collector, self.sampler = recipe, collector, sampler
        self.rater = EpisodeRater(recipe.judge, collector.policy_factory) if recipe.judge else None
        task = recipe.task
        self.collectors = (
            {side: collector.copy_with_task(task.select_seats(side)) for side in task.sides}
            if task.self_play
            else {"": collector}
        )
        """By the side that the model plays in self-play, and otherwise under ""."""

    def create_opponents(
        self,
        specs: Sequence[WeightedOpponent],
        create_policy: Callable[[str], Policy],
        pool: Mapping[str, SideAdapters] | None = None,
    ) -> list[Opponent]:
        """`create_policy` takes an adapter's name. `pool` has the snapshots by name; without any, the start is used."""

        def create_own_policies(kind: OwnWeights) -> dict[str, SidePolicies]:
            if kind == "snapshots" and pool:
                return {name: create_side_policies(adapters, create_policy) for name, adapters in pool.items()}
            return {kind: create_policy(START_ADAPTER if self.recipe.start and kind != "base" else NO_ADAPTER)}

        return create_opponents(specs, self.collector.policy_factory, create_own_policies)

    def create_fixed_opponents(self) -> list[Opponent]:
        return self.create_opponents(self.recipe.fixed_opponents, self.sampler.get_evaluation_policy)

    def score_held_out_deals(self, adapters: SideAdapters) -> tuple[list[Scores], Json]:
        """Return each held-out deal's scores against the fixed opponents, and the summary of the model's speech."""
        messages: list[ClassifiedMessage] = []

        def collect_messages(episode: Episode) -> None:
            all_messages = classify_messages(episode.match)
            messages.extend(message for message in all_messages if episode.has_decision(message.step, message.seat))

        deal_seeds = self.collector.get_held_out_seeds(self.recipe.evaluation.deals)
        scores = self.score_deals(deal_seeds, adapters, self.create_fixed_opponents(), (), collect_messages)
        return scores, summarize_speech(distributed.all_gather_items(messages))

    def summarize_table_speech(self, adapters: SideAdapters) -> Json:
        """Return the summary of `evaluation.speech_samples` messages, marked as "outside_task"."""
        policies = create_side_policies(adapters, self.sampler.get_evaluation_policy)
        deal_indices = distributed.get_local_indices(self.recipe.evaluation.speech_samples)
        with synchronize_forward_passes(self.sampler.backend.model):
            messages = sample_table_speech(self.recipe.task, policies, deal_indices)
        return summarize_speech(distributed.all_gather_items(messages)) | {"outside_task": True}

    def score_deals(
        self,
        deal_seeds: Sequence[str],
        adapters: SideAdapters,
        opponents: Sequence[Opponent],
        sides: Sequence[str] = (),
        inspect_episode: Callable[[Episode], Any] = bool,
    ) -> list[Scores]:
        """Return each deal's scores: in self-play, their means over `sides`, which defaults to all sides.

        The processes share the deals. `inspect_episode` is called with each episode of this process.
        """
        local_seeds = [deal_seeds[index] for index in distributed.get_local_indices(len(deal_seeds))]
        policies = create_side_policies(adapters, self.sampler.get_evaluation_policy)
        local_scores: list[Scores] = []
        with synchronize_forward_passes(self.sampler.backend.model):
            for offset in range(0, len(local_seeds), EVALUATION_BATCH_SIZE):
                batch_seeds, episodes_by_side = local_seeds[offset : offset + EVALUATION_BATCH_SIZE], []
                for side in sides or self.collectors:
                    groups = self.collectors[side].collect_groups(batch_seeds, 1, policies, opponents)
                    episodes_by_side.append([episode for (episode,) in groups])
                    for episode in episodes_by_side[-1]:
                        episode.side = side
                        inspect_episode(episode)
                scores_by_side = score_groups(episodes_by_side, self.recipe, self.rater)
                local_scores += map(compute_mean_scores, zip(*scores_by_side, strict=True))
        return distributed.all_gather_items(local_scores)
