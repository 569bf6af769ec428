"""Execution of a training job. It imports torch, so only a worker or `parlour train` imports this module."""

import gc
import shutil
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import torch
from django.conf import settings
from django.db import transaction
from filelock import FileLock, Timeout

from parlour.agents.models import Agent
from parlour.core import storage
from parlour.matches import repository
from parlour.work.errors import JobError
from parlour_games.agents import AgentSpec, make_policy
from parlour_games.agents.shared_models import load_base_model
from parlour_games.engine import Policy, Record
from parlour_games.engine.events import format_side_name
from parlour_training.adapter_store import AdapterStore
from parlour_training.jobs.agent_names import format_opponent_name
from parlour_training.jobs.models import Checkpoint, Step, TrainingJob
from parlour_training.learner import NonFiniteGradientError
from parlour_training.lineage import SFT_ADAPTER, START_ADAPTER, load_agent_spec, read_lineage
from parlour_training.recipe import validate_recipe
from parlour_training.tracking import open_trackers
from parlour_training.trainer import StepReport, Trainer

EXAMPLE_MATCH_COUNT = 10
OUT_OF_MEMORY_HINT = (
    "Set machine.recompute = true, or lower machine.row_tokens or grpo.groups, if it ran on a CPU. "
    "On a GPU, row size and recomputation adjust automatically: lower agent.context or use a smaller agent.model."
)


def get_storage_name(path: Path) -> str:
    return path.relative_to(settings.MEDIA_ROOT).as_posix()


class SiteAdapterStore(AdapterStore):
    """Mirrors each adapter to the site's storage."""

    @contextmanager
    def replace_directory(self, name: str) -> Iterator[Path]:
        directory = self.get_directory(name)
        storage.delete_directory(get_storage_name(directory))
        yield directory
        storage.upload_directory(get_storage_name(directory))

    def load_adapter(self, name: str) -> None:
        if storage.is_remote():  # The local copy may be stale if another machine has since run the job.
            shutil.rmtree(self.get_directory(name), ignore_errors=True)
        storage.download_directory(get_storage_name(self.get_directory(name)))
        super().load_adapter(name)


class JobTrainer(Trainer):
    """Uploads its resume state to the site's storage, so that the job can resume on another machine."""

    adapter_store_class = SiteAdapterStore

    @property
    def state_name(self) -> str:
        return get_storage_name(self.state_file)

    def save_state(self) -> None:
        super().save_state()
        storage.upload_file(self.state_name)


def run_job(job: TrainingJob) -> None:
    """Train unless the checkpoint already exists, then upload and publish it and delete the resume state."""
    state_directory, checkpoint_directory = settings.MEDIA_ROOT / job.state_directory, settings.MEDIA_ROOT / job.adapter
    if not checkpoint_directory.exists():
        with acquire_gpu(job), release_memory_on_exit():
            run_training(job, state_directory, checkpoint_directory)
    storage.upload_directory(job.adapter)
    publish_checkpoint(job, checkpoint_directory)
    storage.delete_directory(job.state_directory)


def run_training(job: TrainingJob, state_directory: Path, checkpoint_directory: Path) -> None:
    recipe = validate_recipe(job.config)  # A reward of the recipe may not be registered in this worker.
    trainer = JobTrainer(
        recipe,
        job.seed,
        state_directory,
        iterate_collection(recipe.task.collection),
        make_site_policy,
        demonstrations=iterate_collection(recipe.supervised.collection) if recipe.supervised else (),
        start_directory=find_start_directory(recipe.start),
    )
    storage.download_file(trainer.state_name)

    def report_progress(progress: StepReport) -> None:
        save_progress(job, progress)
        log_metrics(progress.step, progress.metrics)

    with open_trackers(recipe, job.run_name, job.seed, settings.HOME / "trackers") as log_metrics:
        trainer.run_training(job.name, checkpoint_directory, report_progress)


def iterate_collection(name: str) -> Iterator[Record]:
    for _, record in repository.iterate_records(repository.get_collection(name).matches.all()):
        yield record


def find_start_directory(start: str) -> Path | None:
    """Return the local directory of `start`, which is an absolute path or a path in the site's storage."""
    if not start:
        return None
    return Path(start) if Path(start).is_absolute() else storage.download_directory(start)


def make_site_policy(spec: AgentSpec) -> Policy:
    """Create a policy. If `spec.adapter` is the storage path of one of the site's checkpoints, download it first.

    Recipes use storage paths because those are the same on every machine.
    """
    if find_checkpoint_agent(spec):
        spec = spec.copy_with_changes(adapter=str(storage.download_directory(spec.adapter)))
    return make_policy(spec)


def find_checkpoint_agent(spec: AgentSpec) -> Agent | None:
    return Agent.with_deleted.filter(config__adapter=spec.adapter).first() if spec.adapter else None


@transaction.atomic
def save_progress(job: TrainingJob, progress: StepReport) -> None:
    """Store one step's metrics and, for about `EXAMPLE_MATCH_COUNT` steps of the job, its example match."""
    step_number, episode = progress.step, progress.example
    if job.steps.filter(number=step_number).exists():
        job.done = step_number  # A repeated step is not progress, so it must not reset `job.losses`.
    job.report_progress(done=step_number, total=progress.total or job.total)
    fields = {"metrics": progress.metrics, "group": progress.group}
    step, _ = Step.objects.update_or_create(job=job, number=step_number, defaults=fields)
    if (
        episode
        and not step.example_id
        and (step_number == 1 or step_number % -(-job.total // EXAMPLE_MATCH_COUNT) == 0)
    ):
        opponents = format_opponent_name(episode.opponent)
        players = {
            seat: f"{job}, step {step_number}" if seat in episode.seats or episode.side else opponents
            for seat in episode.match.seats
        }
        (step.example,) = repository.save_matches(
            [repository.PlayedMatch(episode.match, players, {"training_job": job.pk, "step": step_number})],
            collection=repository.get_or_create_collection(f"job-{job.pk}"),
        )
        step.save()
    if job.on_step:
        job.on_step(step_number)


@transaction.atomic
def publish_checkpoint(job: TrainingJob, checkpoint_directory: Path) -> None:
    """Create the `Checkpoint` row and its agents, unless they exist."""
    lineage = read_lineage(checkpoint_directory)
    # Under a time budget, an interrupted attempt can have made more steps than the one that finished.
    step_count = sum(lineage["steps"].values()) if "steps" in lineage else job.total
    job.steps.filter(number__gt=step_count).delete()
    job.report_progress(done=step_count, total=step_count)
    if Checkpoint.objects.filter(job=job).exists():
        return
    config = load_agent_spec(checkpoint_directory).model_dump(mode="json")
    names = (f"{job}-{suffix}" if suffix else str(job) for suffix in count())
    extra_adapters = job.get_extra_adapters()
    suffixes = ["", "-base", *(f"-{suffix}" for suffix in extra_adapters)]
    name = next(
        name for name in names if not Agent.with_deleted.filter(name__in=[name + end for end in suffixes]).exists()
    )

    def create_agent(suffix: str, adapter: str, about: str) -> Agent:
        agent = Agent.objects.create(name=name + suffix, about=about, config=config | {"adapter": adapter})
        agent.pin_version()  # Version 1 has the settings that the held-out scores were measured with.
        return agent

    side_note = f" It plays the {format_side_name(lineage['side'])}." if "side" in lineage else ""
    agent = create_agent("", job.adapter, f"Trained with the recipe {job.name}, seed {job.seed}.{side_note}")
    if "start" in lineage:
        base = create_agent("-base", f"{job.adapter}-{START_ADAPTER}", f"{name} with the weights that it started from.")
    else:
        base = create_agent("-base", "", f"{name} with its adapter off.")
    for suffix, adapter in extra_adapters.items():
        about = f"{name} before GRPO." if suffix == SFT_ADAPTER else f"{name} for the {format_side_name(suffix)}."
        create_agent(f"-{suffix}", adapter, about)
    Checkpoint.objects.create(job=job, lineage=lineage, agent=agent, base=base)


def create_gpu_locks() -> list[FileLock]:
    """Return one file lock per visible GPU, shared by all processes on this machine."""
    uuids = [torch.cuda.get_device_properties(index).uuid for index in range(torch.cuda.device_count())]
    return [FileLock(Path(tempfile.gettempdir(), f"parlour-gpu-{uuid}.lock")) for uuid in uuids]


@contextmanager
def acquire_gpu(job: TrainingJob) -> Iterator[None]:
    """Block until a GPU's lock is free, and hold it. The operating system releases it if this process dies."""
    locks = create_gpu_locks()
    while locks and not any(lock.is_locked for lock in locks):
        for index, lock in enumerate(locks):
            with suppress(Timeout):
                lock.acquire(blocking=False)
                torch.cuda.set_device(index)
                break
        else:
            job.report_progress()
            time.sleep(1)
    try:
        yield
    finally:
        for lock in locks:
            lock.release()


@contextmanager
def release_memory_on_exit() -> Iterator[None]:
    """Free the model's memory for the worker's next job, even if a traceback references it.

    Out-of-memory and non-finite gradient errors are raised as `JobError`.
    """
    try:
        yield
    except Exception as error:
        traceback.clear_frames(error.__traceback__)
        # On a CPU, torch raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error):
            raise JobError(f"The job ran out of memory. {OUT_OF_MEMORY_HINT} {str(error)[:300]}") from error
        if isinstance(error, NonFiniteGradientError):
            raise JobError(error) from error
        raise
    finally:
        load_base_model.cache_clear()  # The opponents' models.
        gc.collect()
        torch.cuda.empty_cache()
