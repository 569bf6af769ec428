"""The training loop: runs a recipe's stages, and evaluates, snapshots and saves between their steps."""

import resource
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from io import BytesIO
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import torch

from parlour_games.agents import ConfigurationError, make_policy
from parlour_games.atomic_write import write_atomically
from parlour_games.engine import Record, Reply
from parlour_games.engine.steps import PROBE
from parlour_games.rewards import REWARDS, Episode
from parlour_games.serial import Json
from parlour_training import distributed
from parlour_training.adapter_store import AdapterStore
from parlour_training.adapters import POLICY_ADAPTER, SideAdapters, copy_adapter, get_adapter_weights, use_adapter
from parlour_training.checkpoints import save_checkpoint
from parlour_training.evaluation import Scores, compute_histograms, compute_mean_scores, summarize_score
from parlour_training.evaluator import Evaluator, score_groups
from parlour_training.group_log import ScoredEpisode, describe_group
from parlour_training.learner import Learner, load_trainable_model
from parlour_training.lineage import CHECKPOINT_FORMAT, SFT_ADAPTER, START_ADAPTER, get_side_adapter_name
from parlour_training.logprobs import Sample
from parlour_training.loss import compute_advantages, compute_token_weight
from parlour_training.opponent_specs import list_opponents
from parlour_training.opponents import Opponent, PolicyFactory, SidePolicies, create_side_policies
from parlour_training.recipe import Recipe
from parlour_training.rollouts import RolloutCollector, compute_record_hash
from parlour_training.sampler import Sampler, create_samples
from parlour_training.schedule import StageProgress
from parlour_training.sharding import synchronize_forward_passes
from parlour_training.snapshots import SnapshotSeries
from parlour_training.start import read_start, read_trained_games
from parlour_training.supervised import SupervisedData

KL_LOG_INTERVAL = 5
"""Without a KL penalty, the reference model is run only once in this many steps, to log the KL divergence."""


class StepReport(NamedTuple):
    """One step's metrics. Step 0 has only the scores before training."""

    step: int
    metrics: Json
    example: Episode | None = None
    group: Json | None = None
    """The step's first group, as `describe_group` gives it."""
    total: int | None = None
    """The run's step count. Under a time budget, it is the current estimate."""


class RolloutBatch(NamedTuple):
    groups: list[list[Episode]]
    scores: list[list[Scores]]
    version: int
    """The number of optimiser steps that the sampling weights had completed."""


class Trainer:
    """One training run. Its resume state is saved in `state_directory`."""

    adapter_store_class = AdapterStore

    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        state_directory: Path,
        recorded: Iterable[Record] = (),
        policy_factory: PolicyFactory = make_policy,
        loaded: tuple[Any, Any] | None = None,
        demonstrations: Iterable[Record] = (),
        start_directory: Path | None = None,
    ) -> None:
        """`recorded` holds the games of `task.collection`, and `demonstrations` those of `supervised.collection`.

        `loaded` overrides the PEFT model and tokenizer, and `start_directory` overrides the path `recipe.start`.
        """
        self.recipe = recipe
        self.seed = seed
        self.state_file = state_directory / "state.pt"
        start_directory = start_directory or (Path(recipe.start) if recipe.start else None)
        self.start = read_start(start_directory, recipe.agent.model) if start_directory else None
        self.inherited_games = read_trained_games(start_directory) if start_directory else set()
        needs_end, snapshots = any(REWARDS[name].needs_end for name in recipe.scores), recipe.snapshot_settings
        self.rollout_collector = collector = RolloutCollector(
            recipe.task, recorded, needs_end, policy_factory, bool(snapshots), self.inherited_games
        )
        imitation = recipe.supervised or recipe.warm_start
        self.supervised_data = SupervisedData(recipe, imitation, seed, collector, demonstrations) if imitation else None

        # An adapter fits only the weights that it was trained on.
        revision = recipe.agent.revision or (self.start or {}).get("base_revision") or ""
        pinned_recipe = recipe.model_copy(update={"agent": recipe.agent.copy_with_changes(revision=revision)})
        model, tokenizer = loaded or load_trainable_model(pinned_recipe, seed, start_directory)
        if recipe.machine.get_server_specs():
            # Python 3.12 ignores `__lazy_modules__`, and GPU images do not have the HTTP client.
            from parlour_training.vllm_sampler import VllmSampler

            self.sampler: Sampler = VllmSampler(recipe, model, tokenizer, state_directory)
        else:
            self.sampler = Sampler(recipe, model, tokenizer)
        self.evaluator = Evaluator(recipe, collector, self.sampler)
        self.snapshots = SnapshotSeries(snapshots, self.evaluator) if snapshots else None

        self.grpo_adapters = dict.fromkeys(recipe.task.sides, POLICY_ADAPTER)
        """The adapter that GRPO trains for each side."""
        if recipe.task.self_play == "separate" and recipe.grpo.steps:
            self.grpo_adapters |= {side: get_side_adapter_name(side) for side in recipe.task.sides[1:]}
        self.learners = {name: self.create_learner(model, name) for name in dict.fromkeys(self.grpo_adapters.values())}
        self.learner = self.learners[POLICY_ADAPTER]
        if self.start:
            copy_adapter(model, POLICY_ADAPTER, START_ADAPTER)
            self.set_reference(START_ADAPTER)

        self.stages = {name: StageProgress(name, stage) for name, stage in recipe.stages.items()}
        self.held_out_scores: dict[str, list[Scores]] = {}
        """Per-deal scores: "before" training, after the "warm" stage if GRPO follows, and the latest as "after"."""
        self.held_out_speech: dict[str, Json] = {}
        """The summaries of the model's messages, by the same keys."""
        self.prefetch_executor = ThreadPoolExecutor(1)
        self.prefetched_rollouts: Future[RolloutBatch] | None = None

    @property
    def completed_steps(self) -> int:
        return sum(progress.steps for progress in self.stages.values())

    @property
    def current_adapters(self) -> SideAdapters:
        """The adapter of each side. Until GRPO's first step, all sides share one."""
        has_started = "grpo" in self.stages and self.stages["grpo"].steps
        return self.grpo_adapters if has_started else dict.fromkeys(self.grpo_adapters, POLICY_ADAPTER)

    def create_learner(self, model: Any, adapter_name: str) -> Learner:
        copy_adapter(model, POLICY_ADAPTER, adapter_name)
        with use_adapter(model, adapter_name):
            return Learner(model, self.recipe.grpo, self.recipe.machine, self.sampler.backend.runner.fast_layers)

    def set_reference(self, adapter_name: str) -> None:
        for learner in self.learners.values():
            learner.reference_adapter = adapter_name

    def run_training(self, name: str, checkpoint_directory: Path, report: Callable[[StepReport], None]) -> None:
        """Train to the last step, resuming from any saved state, and save the checkpoint.

        `report` is called after each step, and may raise to stop the run.
        """
        recipe, report = self.recipe, report if distributed.is_main_process() else lambda progress: None
        store = self.adapter_store_class(self.learner.model, checkpoint_directory)
        with self.prefetch_executor, closing(self.sampler):
            if self.state_file.exists():
                self.load_state(store)
            else:
                report(StepReport(0, self.start_run(store)))
                self.save_state()
            for progress in self.stages.values():
                while not progress.is_complete:
                    step = self.completed_steps + 1
                    run_step = self.run_grpo_step if progress.name == "grpo" else self.run_supervised_step
                    metrics, group = run_step(step)
                    metrics |= self.evaluate_step(progress, name, store)
                    example, group_log = (
                        (group[0].episode, describe_group(group, recipe.scores)) if group else (None, None)
                    )
                    total = sum(stage.estimate_total_steps() for stage in self.stages.values())
                    # A step is reported before it is saved, so a resumed run may repeat a report but never skips one.
                    report(StepReport(step, metrics, example, group_log, total))
                    if progress.is_complete or "snapshots" in metrics or step % recipe.machine.save_every == 0:
                        self.save_state()
        if distributed.is_main_process():
            for adapter_name in self.learners.keys() - {POLICY_ADAPTER}:
                with store.replace_directory(adapter_name) as directory:
                    self.write_checkpoint(directory, name, recipe, adapter_name)
            self.write_checkpoint(checkpoint_directory, name, recipe)

    def start_run(self, store: AdapterStore) -> Json:
        """Evaluate the initial weights, and return the metrics of step 0."""
        start_time = perf_counter()
        if self.start:
            store.save_adapter(START_ADAPTER)
        metrics = self.evaluate_held_out("before")
        if self.supervised_data and self.supervised_data.records:
            data = self.supervised_data
            metrics |= {"collection_games": len(data.records), "unreplayable_games": data.unreplayable_count}
        if not self.supervised_data and (snapshots := self.start_grpo(store)):
            metrics["snapshots"] = snapshots
        return metrics | {"evaluation_seconds": perf_counter() - start_time}

    def start_grpo(self, store: AdapterStore) -> list[Json]:
        """Give each side's adapter the current weights. Return the initial snapshot's record, if there is one."""
        for adapter_name in self.learners:
            copy_adapter(store.model, POLICY_ADAPTER, adapter_name)
        if not self.snapshots:
            return []
        return [self.snapshots.take_snapshot(self.stages["grpo"], self.completed_steps, self.current_adapters, store)]

    def evaluate_step(self, progress: StageProgress, name: str, store: AdapterStore) -> Json:
        """Take the snapshots and run the evaluations that are due after a step, and end the stage if it is complete."""
        recipe, step, start_time = self.recipe, self.completed_steps, perf_counter()
        metrics: Json = {}
        snapshots = []
        if self.snapshots and self.snapshots.is_due(progress):
            snapshots.append(self.snapshots.take_snapshot(progress, step, self.current_adapters, store))
            if progress.is_complete:
                selected = self.snapshots.select_snapshot(progress.name)
                metrics["selected_snapshot"] = selected["name"]
                for side, adapter_name in self.current_adapters.items():
                    copy_adapter(store.model, selected["adapters"][side], adapter_name)
        precedes_grpo = progress.name != "grpo" and "grpo" in self.stages
        if progress.is_complete or (recipe.evaluation.every and step % recipe.evaluation.every == 0):
            metrics |= self.evaluate_held_out("warm" if precedes_grpo else "after")
        if progress.is_complete and precedes_grpo:
            if recipe.supervised:
                self.save_sft_checkpoint(name, store)
            snapshots += self.start_grpo(store)
        metrics |= {"snapshots": snapshots} if snapshots else {}
        return metrics | {"evaluation_seconds": perf_counter() - start_time} if metrics else {}

    def save_sft_checkpoint(self, name: str, store: AdapterStore) -> None:
        """Freeze the current weights as GRPO's KL reference, and save them as a checkpoint of their own."""
        copy_adapter(store.model, POLICY_ADAPTER, SFT_ADAPTER)
        self.set_reference(SFT_ADAPTER)
        if distributed.is_main_process():
            recipe = self.recipe.model_copy(update={"grpo": self.recipe.grpo.model_copy(update={"steps": 0})})
            with store.replace_directory(SFT_ADAPTER) as directory:
                self.write_checkpoint(directory, name, recipe, phase="warm")

    def run_supervised_step(self, step: int) -> tuple[Json, list[ScoredEpisode]]:
        """Run one supervised step and return its metrics. Each decision has equal weight, whatever its reply length."""
        data = self.supervised_data
        assert data is not None
        progress, backend, start_time = next(iter(self.stages.values())), self.sampler.backend, perf_counter()
        backend.clear_kv_cache()
        if data.records:
            calls = data.collect_recorded_calls(step, backend)
        else:
            opponents = self.create_training_opponents()
            with synchronize_forward_passes(self.learner.model):
                calls = data.collect_teacher_calls(self.get_deal_seeds(step, data.stage.deals), backend, opponents)
            backend.clear_kv_cache()
        (samples,) = create_samples([[call for call in calls if call]], backend, backend.grammar.masks)
        counts_by_rank = distributed.all_gather_items([(len(samples), len(calls))])
        sample_count, decision_count = map(sum, zip(*counts_by_rank, strict=True))
        update_start_time = perf_counter()
        metrics: Json = {"data_seconds": update_start_time - start_time}
        if sample_count:  # Otherwise the optimiser's momentum alone would move the weights.
            for sample in samples:
                sample.weight = 1 / sample_count
            metrics |= self.learner.compute_imitation_gradient(samples)
            metrics |= self.learner.step_optimiser(step, progress.get_optimiser_settings())
        if decision_count:
            metrics["taught"] = sample_count / decision_count
        metrics |= self.finish_step(progress, start_time, update_start_time)
        # A result filter can empty a step by chance, so the error is deferred to the end of the stage.
        if not self.learner.optimiser.state and (progress.is_complete or data.stage.result == "any"):
            raise ConfigurationError(
                f"[{progress.name}] has nothing to teach. Raise agent.max_tokens or {progress.name}.deals."
            )
        return metrics, []

    def run_grpo_step(self, step: int) -> tuple[Json, list[ScoredEpisode]]:
        """Run one GRPO step. Return its metrics and the episodes of its first deal."""
        grpo, progress, start_time = self.recipe.grpo, self.stages["grpo"], perf_counter()
        groups, group_scores, version = self.get_rollouts(step)
        update_start_time = perf_counter()

        scored_episodes = [
            ScoredEpisode(*item)
            for group, scores in zip(groups, group_scores, strict=True)
            for item in zip(group, scores, compute_advantages([row["reward"] for row in scores], grpo), strict=True)
        ]
        samples_by_adapter = {}
        for adapter_name in self.learners:
            items = [item for item in scored_episodes if self.get_episode_adapter(item.episode) == adapter_name]
            samples_by_adapter[adapter_name] = self.build_samples(
                [item.episode for item in items], [item.advantage for item in items]
            )
        updates = [self.update_adapter(name, samples, version) for name, samples in samples_by_adapter.items()]
        metrics: Json = compute_mean_scores(updates) | {
            "computed_tokens": sum(row["computed_tokens"] for row in updates)
        }

        group_scores = distributed.all_gather_items(group_scores)
        episode_scores = [scores for group in group_scores for scores in group]
        metrics |= compute_mean_scores(episode_scores) | {"spread": compute_histograms(episode_scores)}
        constant_group_count = sum(len({scores["reward"] for scores in group}) == 1 for group in group_scores)
        metrics["flat_groups"] = constant_group_count / len(group_scores)
        metrics |= {"sampled_after_step": version, "rollout_seconds": update_start_time - start_time}
        reply_lengths = [len(sample.reply) for samples in samples_by_adapter.values() for sample in samples]
        metrics["sampled_tokens"] = sum(distributed.all_gather_items(reply_lengths))
        first_matches = {episode.match for episode in groups[0]} if groups else set()
        first_deal = [item for item in scored_episodes if item.episode.match in first_matches]
        return metrics | self.finish_step(progress, start_time, update_start_time), first_deal

    def get_episode_adapter(self, episode: Episode) -> str:
        return self.grpo_adapters.get(episode.side, POLICY_ADAPTER)

    def update_adapter(self, adapter_name: str, samples: Sequence[Sample], version: int) -> Scores:
        """Apply GRPO's gradient on `samples`, which were drawn after `version` steps, and return its statistics."""
        learner, progress = self.learners[adapter_name], self.stages["grpo"]
        grpo_step = progress.steps + 1
        with use_adapter(learner.model, adapter_name):
            metrics = learner.compute_grpo_gradient(
                samples, with_reference=grpo_step == 1 or grpo_step % KL_LOG_INTERVAL == 0
            )
            # A server that ignores the adapter reports no error. Its log-probabilities then match the base model's
            # much better than the trained policy's.
            base_gap = 1e9 if learner.reference_adapter else metrics.get("base_gap", 1e9)
            if version >= 3 and metrics["sampler_gap"] > max(0.02, 4 * base_gap):
                raise ConfigurationError(
                    "The rollouts came from the base model: the server is not applying the adapter."
                )
            return metrics | learner.step_optimiser(grpo_step, progress.get_optimiser_settings())

    def finish_step(self, progress: StageProgress, start_time: float, update_start_time: float) -> Json:
        """Count a step and its time, and return its update time and peak memory."""
        end_time = perf_counter()
        progress.steps += 1
        # All processes must agree on when a time budget ends.
        progress.seconds += max(distributed.all_gather_items([end_time - start_time]))
        return {
            "update_seconds": end_time - update_start_time,
            "peak_memory_gb": measure_peak_memory(self.learner.model),
        }

    def create_training_opponents(self) -> list[Opponent]:
        specs, pool = list_opponents(self.recipe.task.opponents), self.snapshots.get_pool() if self.snapshots else {}
        return self.evaluator.create_opponents(specs, self.sampler.get_opponent_policy, pool)

    def get_rollouts(self, step: int) -> RolloutBatch:
        """Return the rollouts of `step`. With `grpo.overlap` and servers, also start prefetching the next step's."""
        version, progress = self.completed_steps, self.stages["grpo"]

        def create_players() -> tuple[SidePolicies, list[Opponent]]:
            policies = create_side_policies(self.grpo_adapters, partial(self.sampler.get_rollout_policy, version))
            return policies, self.create_training_opponents()

        if self.prefetched_rollouts:
            batch, self.prefetched_rollouts = self.prefetched_rollouts.result(), None
        else:
            players = create_players()
            with synchronize_forward_passes(self.learner.model):
                batch = self.collect_rollouts(step, version, *players)
        is_last = progress.steps + 1 >= progress.estimate_total_steps()
        if self.recipe.grpo.overlap and self.recipe.machine.get_server_specs() and not is_last:
            players = create_players()
            self.prefetched_rollouts = self.prefetch_executor.submit(self.collect_rollouts, step + 1, version, *players)
        return batch

    def get_deal_seeds(self, step: int, count: int) -> list[str]:
        """Return this process's part of the `count` deal seeds of `step`."""
        return [f"train/{self.seed}/{step}/{index}" for index in distributed.get_local_indices(count)]

    def collect_rollouts(
        self, step: int, version: int, policies: SidePolicies, opponents: Sequence[Opponent]
    ) -> RolloutBatch:
        deal_seeds = self.get_deal_seeds(step, self.recipe.grpo.groups)
        groups = self.rollout_collector.collect_groups(deal_seeds, self.recipe.grpo.group_size, policies, opponents)
        return RolloutBatch(groups, score_groups(groups, self.recipe, self.evaluator.rater), version)

    def get_trained_replies(self, episode: Episode) -> list[Reply]:
        return [answer.reply for answer in episode.answers if answer.kind != PROBE or self.recipe.trains_probes]

    def build_samples(self, episodes: Sequence[Episode], advantages: Sequence[float]) -> list[Sample]:
        """Return a sample per trained reply, with its episode's advantage. Invalid replies are included as
        generated."""
        samples_by_episode = self.sampler.build_samples(
            [[reply.call for reply in self.get_trained_replies(episode) if reply.call] for episode in episodes]
        )
        lengths = [sum(len(sample.reply) for sample in samples) for samples in samples_by_episode]
        all_lengths = distributed.all_gather_items(lengths)
        for samples, length, advantage in zip(samples_by_episode, lengths, advantages, strict=True):
            weight = compute_token_weight(length, len(all_lengths), sum(all_lengths), self.recipe.grpo)
            for sample in samples:
                sample.advantage, sample.weight = advantage, weight
        return [sample for samples in samples_by_episode for sample in samples]

    def evaluate_held_out(self, phase: str) -> Json:
        """Play the held-out deals against the fixed opponents, and store the scores and the speech under `phase`."""
        metric = self.recipe.metric
        all_scores, speech = self.evaluator.score_held_out_deals(self.current_adapters)
        if not speech["messages"] and all(progress.is_complete for progress in self.stages.values()):
            speech = self.evaluator.summarize_table_speech(self.current_adapters)
        self.held_out_scores[phase], self.held_out_speech[phase] = all_scores, speech
        if phase == "before" and not all(
            any(name in scores for scores in all_scores) for name in (metric, "reply_tokens")
        ):
            raise ConfigurationError(
                f"In {len(all_scores)} held-out deals the model made no decision that {metric} could score. "
                "Check task.trained and task.decisions."
            )
        chance = summarize_score(all_scores, f"chance.{metric}")["mean"]
        return {"held_out": summarize_score(all_scores, metric) | {"chance": chance}, "speech": speech}

    def write_checkpoint(
        self,
        directory: Path,
        name: str,
        recipe: Recipe,
        adapter_name: str = POLICY_ADAPTER,
        phase: str = "after",
    ) -> None:
        """Save `adapter_name` with the lineage of the stages of `recipe`, whose last evaluation is `phase`."""
        details: Json = {"steps": {stage_name: self.stages[stage_name].steps for stage_name in recipe.stages}}
        if phase in self.held_out_speech:
            details["speech"] = self.held_out_speech[phase]
        if self.start:
            details["start"] = self.start
        if len(set(self.current_adapters.values())) > 1:
            details["side"] = next(side for side, other in self.current_adapters.items() if other == adapter_name)
        if self.snapshots:
            stage_names = [stage_name for stage_name in recipe.stages if stage_name != "warm_start"]
            details["snapshots"] = [record for record in self.snapshots.records if record["stage"] in stage_names]
            details["selected_snapshot"] = self.snapshots.select_snapshot(stage_names[-1])["name"]
        games = self.inherited_games | set(map(compute_record_hash, self.rollout_collector.recorded[False]))
        games.update(self.supervised_data.records if self.supervised_data else ())
        model, scores = self.learner.model, self.held_out_scores
        if phase != "after":
            scores = {"before": scores["before"], "after": scores[phase]}
        save_checkpoint(
            directory, model, name, recipe, self.seed, scores, details, get_adapter_weights(model, adapter_name), games
        )

    def get_run_identity(self) -> Json:
        """Return the values that must be unchanged for a saved state to be resumed."""
        recipe, data = self.recipe.dump_public_settings() | {"about": ""}, self.supervised_data
        return {
            "format": CHECKPOINT_FORMAT,
            "seed": self.seed,
            "recipe": recipe,
            "collection": self.rollout_collector.collection_hash
            + (data.collection_hash if data and data.records else ""),
            **({"start": self.start["sha256"]} if self.start else {}),
        }

    def save_state(self) -> None:
        if distributed.is_main_process():
            state = {
                "identity": self.get_run_identity(),
                "done": self.completed_steps,
                "held_out": self.held_out_scores,
                "speech": self.held_out_speech,
                "stages": {name: (progress.steps, progress.seconds) for name, progress in self.stages.items()},
                "snapshots": self.snapshots.records if self.snapshots else [],
                "sides": {
                    name: other.get_state_dict() for name, other in self.learners.items() if other is not self.learner
                },
                **self.learner.get_state_dict(),
            }
            # Serialise to memory first: on a full disk, `torch.save` raises its own error in place of OSError.
            torch.save(state, buffer := BytesIO())
            with write_atomically(self.state_file) as temporary_path:
                temporary_path.write_bytes(buffer.getbuffer())

    def load_state(self, store: AdapterStore) -> None:
        """Restore the saved state. Raises `ConfigurationError` if it belongs to a different run."""
        state = torch.load(self.state_file, map_location="cpu", weights_only=True)
        if state["identity"] != self.get_run_identity():
            raise ConfigurationError(
                f"{self.state_file.parent} holds a run of another recipe or seed, or of other games or weights."
            )
        for name, learner in self.learners.items():
            learner.load_state(state if learner is self.learner else state["sides"][name])
        self.held_out_scores, self.held_out_speech = state["held_out"], state.get("speech", {})
        # A state of version 0.2.0 has only the total step count.
        warm_steps = min(state["done"], self.recipe.warm_steps)
        stages = state.get("stages") or {"warm_start": (warm_steps, 0), "grpo": (state["done"] - warm_steps, 0)}
        for name, progress in self.stages.items():
            progress.steps, progress.seconds = stages[name]
        if self.snapshots:
            self.snapshots.restore_records(state["snapshots"], store)
        if "grpo" in self.stages and "supervised" in self.stages and self.stages["supervised"].is_complete:
            store.load_adapter(SFT_ADAPTER)
            self.set_reference(SFT_ADAPTER)


def measure_peak_memory(model: Any) -> float:
    """Return the peak memory in GB: on a GPU since the last call, and otherwise of the whole process."""
    if model.device.type != "cuda":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    peak_bytes = torch.cuda.max_memory_allocated(model.device)
    torch.cuda.reset_peak_memory_stats(model.device)
    return peak_bytes / 1e9
