"""`parlour train`: creates a training job, or the jobs of a sweep, and runs them in this process."""

import textwrap
import time
from typing import Any

from django.core.management import CommandError, CommandParser
from django.urls import reverse
from tqdm import tqdm

from parlour.core.base_command import ParlourCommand, ResultError
from parlour_games.agents import ConfigurationError
from parlour_games.engine import format_list
from parlour_games.measures.degeneracy import FAULTS
from parlour_games.rewards import REWARDS
from parlour_training.jobs.agent_names import resolve_agent_names
from parlour_training.jobs.models import TrainingJob
from parlour_training.jobs.sweeps import create_jobs, group_by_combination, rank_combinations
from parlour_training.model_card import format_estimate
from parlour_training.recipe import add_arguments, find_recipe, parse_recipe
from parlour_training.sweeps import expand_sweep, format_settings, select_server_recipe
from parlour_training.vllm_launcher import add_launcher_arguments, run_rollout_servers


class Command(ParlourCommand):
    help = "Run a training recipe in this process. The site lists the job, and its checkpoint becomes an agent."
    result_keys = ("checkpoint", "base", "metric", "chance", "before", "after")

    def add_arguments(self, parser: CommandParser) -> None:
        add_arguments(parser)
        parser.add_argument("--seeds", type=parse_seeds, help="Comma-separated seeds, one job each. Overrides --seed.")
        add_launcher_arguments(parser)

    def run(self, **options: Any) -> dict[str, Any]:
        if not options["vllm_servers"]:
            return self.run_jobs(options)
        text = find_recipe(options["recipe"])[1]
        combinations = expand_sweep(text, dict(options["set"]), resolve_names=resolve_agent_names)
        recipe = select_server_recipe(
            [parse_recipe(text, overrides, resolve_agent_names) for overrides in combinations]
        )
        try:
            with run_rollout_servers(recipe, options["vllm_servers"], options["vllm"]):
                return self.run_jobs(options)
        except ConfigurationError as error:
            raise CommandError(error) from error

    def run_jobs(self, options: dict[str, Any]) -> dict[str, Any]:
        jobs = create_jobs(*find_recipe(options["recipe"]), dict(options["set"]), options["seeds"] or [options["seed"]])
        page_url = reverse("training-sweep", args=[jobs[0].sweep]) if len(jobs) > 1 else jobs[0].get_absolute_url()
        try:
            for job in jobs:
                run_job_with_progress(job)
        except KeyboardInterrupt:
            for job in jobs:
                job.cancel()
            raise CommandError(f"Stopped. The page {page_url} can resume it.") from None
        if len(jobs) > 1:
            return summarize_sweep(jobs, page_url)
        if "error" in (result := summarize_job(jobs[0])):
            raise CommandError(result["error"])
        return result

    def format_result(self, result: dict[str, Any]) -> str:
        if "runs" in result:
            return "\n".join([*map(format_run, result["runs"]), f"The site compares them at {result['page']}."])
        keys = [key for key in ("before", "warm_start", "sft", "after", "gain", "grpo_gain") if key in result]
        lines = [f"  {key:<12}{format_estimate({'mean': result[key], 'ci': result[f'{key}_ci']})}" for key in keys]
        chance_lines = [] if result["chance"] is None else [f"  {'chance':<12}{result['chance']:.3f}"]
        heading = f"{REWARDS[result['metric']].title} on {result['deals']} held-out deals, with 95% intervals:"
        for side, estimates in result.get("sides", {}).items():
            lines += [f"  {side}, {key}: {format_estimate(estimate)}" for key, estimate in estimates.items()]
        if (speech := result.get("speech")) and speech["messages"]:
            rates = ", ".join(f"{speech[fault]:.0%} {fault}" for fault in FAULTS)
            lines.append(f"Of its {speech['messages']:,} messages: {rates}. Samples:")
            lines += [f"  {textwrap.shorten(sample['words'], 200)!r}" for sample in speech["samples"][:3]]
        agents = format_list([result["checkpoint"], *result.get("other_checkpoints", {}).values(), result["base"]])
        return "\n".join([heading, *chance_lines, *lines, f"The agents {agents} can be seated."])


def parse_seeds(text: str) -> list[int]:
    return [int(seed) for seed in text.strip("[]").replace(",", " ").split()]


def run_job_with_progress(job: TrainingJob) -> None:
    with tqdm(desc=str(job), total=job.total, unit="step") as progress_bar:

        def show_progress(step: int) -> None:
            progress_bar.total = job.total
            progress_bar.update(step - progress_bar.n)

        job.on_step = show_progress
        if not job.claim_and_run():
            job.refresh_from_db()
        while job.active:  # A worker of a running site claimed the job first.
            time.sleep(1)
            job.refresh_from_db()
            show_progress(job.done)


def summarize_job(job: TrainingJob) -> dict[str, Any]:
    if job.state != TrainingJob.State.DONE:
        return {"error": job.error or "The job was cancelled.", "seed": job.seed}
    checkpoint = job.checkpoint
    names = {"checkpoint": checkpoint.agent.name, "base": checkpoint.base.name, "folder": str(checkpoint.directory)}
    extra_names = {suffix: agent.name for suffix, agent in checkpoint.extra_agents.items()}
    return names | checkpoint.result | ({"other_checkpoints": extra_names} if extra_names else {})


def summarize_sweep(jobs: list[TrainingJob], page_url: str) -> dict[str, Any]:
    """Return all "runs", with the keys of the best combination's first run. Raise `ResultError` if a run failed."""
    combinations = group_by_combination(jobs)
    runs = [
        {"job": str(job), "settings": combination.settings, **summarize_job(job)}
        for combination in combinations
        for job in combination.jobs
    ]
    finished_jobs = [job for item in rank_combinations(combinations) or combinations for job in item.finished_jobs]
    result = (summarize_job(finished_jobs[0]) if finished_jobs else {}) | {"runs": runs, "page": page_url}
    if failure_count := sum("error" in run for run in runs):
        raise ResultError(f"{failure_count} of {len(runs)} jobs did not finish.", result)
    return result


def format_run(run: dict[str, Any]) -> str:
    settings = format_settings(run["settings"] | {"seed": run["seed"]})
    if "error" in run:
        return f"{run['job']} ({settings}): {run['error']}"
    after, gain = (format_estimate({"mean": run[key], "ci": run[f"{key}_ci"]}) for key in ("after", "gain"))
    return f"{run['checkpoint']} ({settings}): {run['metric']} {after}, gain {gain}"
