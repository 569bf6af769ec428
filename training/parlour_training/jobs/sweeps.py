"""The jobs of a sweep: their creation, and their results by combination of settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import transaction

from parlour_games.rewards import REWARDS
from parlour_games.serial import Json
from parlour_training.jobs.agent_names import resolve_agent_names
from parlour_training.jobs.metric_charts import pool_results
from parlour_training.jobs.models import TrainingJob
from parlour_training.sweeps import Overrides, expand_sweep, flatten_settings, select_differing_settings

ESTIMATE_KEYS = ("before", "after", "gain")


@transaction.atomic
def create_jobs(
    name: str, text: str, changes: Mapping[str, Any], seeds: Sequence[int], **fields: Any
) -> list[TrainingJob]:
    """Call `create_from_recipe` for each combination in `changes`. If one is invalid, no job is saved.

    If there are several jobs, they form a sweep.
    """
    jobs = [
        job
        for overrides in expand_sweep(text, changes, len(seeds), resolve_agent_names)
        for job in TrainingJob.objects.create_from_recipe(name, text, overrides, seeds, **fields)
    ]
    if len(jobs) > 1:
        for job in jobs:
            job.sweep = jobs[0].pk
        TrainingJob.objects.bulk_update(jobs, ["sweep"])
    return jobs


@dataclass
class Combination:
    """The jobs of a sweep that differ only in their seeds. `settings` has the swept keys."""

    settings: Overrides
    jobs: list[TrainingJob] = field(default_factory=list)

    @property
    def metric(self) -> str:
        return self.jobs[0].recipe.metric

    @property
    def finished_jobs(self) -> list[TrainingJob]:
        return [job for job in self.jobs if hasattr(job, "checkpoint")]

    def compute_estimates(self) -> dict[str, Json]:
        """Return the held-out `ESTIMATE_KEYS` of the finished jobs, pooled over their seeds. One may be missing."""
        results = {job.seed: job.checkpoint.result for job in self.finished_jobs}.values()
        estimates = {}
        for key in ESTIMATE_KEYS:
            scored = [result for result in results if result[f"{key}_ci"]]
            if len(scored) > 1:
                estimates[key] = pool_results(scored, key)
            elif scored:
                estimates[key] = {"mean": scored[0][key], "ci": scored[0][f"{key}_ci"]}
        return estimates


def get_comparable_settings(job: TrainingJob) -> Overrides:
    machine = job.recipe.machine.model_dump(mode="json", exclude={"servers", "api_key_env"})
    return flatten_settings(job.recipe.dump_public_settings() | {"machine": machine})


def group_by_combination(jobs: Sequence[TrainingJob]) -> list[Combination]:
    combinations: dict[str, Combination] = {}
    for job, settings in zip(jobs, select_differing_settings(list(map(get_comparable_settings, jobs))), strict=True):
        combinations.setdefault(repr(settings), Combination(settings)).jobs.append(job)
    return list(combinations.values())


def rank_combinations(combinations: Sequence[Combination]) -> list[Combination]:
    """Return those of `combinations` that have a result, best mean gain first. Empty if their metrics differ."""
    if len({combination.metric for combination in combinations}) != 1:
        return []
    definition = REWARDS.get(combinations[0].metric)
    direction = 1 if definition and definition.penalty else -1
    gains = [(gain["mean"], item) for item in combinations if (gain := item.compute_estimates().get("gain"))]
    return [combination for _, combination in sorted(gains, key=lambda pair: direction * pair[0])]
