"""Django models for training jobs, their steps and their checkpoints."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.text import slugify

from parlour.agents.models import Agent
from parlour.core import storage
from parlour.matches.models import Match
from parlour.matches.repository import get_collection
from parlour.work.models import Job
from parlour_games.agents.factory import require_training_extra
from parlour_games.engine import InvalidInputError
from parlour_training.jobs.agent_names import resolve_agent_names
from parlour_training.lineage import SFT_ADAPTER, get_side_adapter_name, summarize_lineage
from parlour_training.recipe import STORED_CONTEXT, Recipe, parse_recipe

MAX_SEEDS = 20
MAX_SEED = 2**31 - 1


def new_key() -> str:
    """Return a random `TrainingJob.key`. The initial migration refers to this function by name."""
    return secrets.token_hex(6)


class TrainingJobManager(models.Manager["TrainingJob"]):
    def create_from_recipe(
        self, name: str, text: str, changes: Mapping[str, Any], seeds: Sequence[int], **fields: Any
    ) -> list[TrainingJob]:
        """Validate the recipe and save one job per seed, without enqueueing them. Raises `InvalidInputError`."""
        recipe = parse_recipe(text, changes, resolve_agent_names)
        for collection in filter(
            None, [recipe.task.collection, recipe.supervised.collection if recipe.supervised else ""]
        ):
            get_collection(collection)
        if not 0 < len(seeds) == len(set(seeds)) <= MAX_SEEDS or not all(0 <= seed <= MAX_SEED for seed in seeds):
            raise InvalidInputError(f"Give 1 to {MAX_SEEDS} different seeds, each from 0 to {MAX_SEED}.")
        fields |= {"name": slugify(name)[:60] or "recipe", "text": text, "config": recipe.model_dump(mode="json")}
        return self.bulk_create(TrainingJob(seed=seed, total=recipe.steps, **fields) for seed in seeds)


class TrainingJob(Job):
    """A training run of one recipe with one seed."""

    queue = "train"
    on_step: Callable[[int], object] | None = None

    name = models.SlugField(max_length=60)
    text = models.TextField(help_text="The recipe as it was written.")
    config = models.JSONField(help_text="The recipe as it runs, with every change and default.")
    seed = models.PositiveIntegerField()
    key = models.CharField(max_length=12, default=new_key, help_text="Keeps its folders' names from ever being reused.")
    sweep = models.PositiveIntegerField(null=True, blank=True, help_text="The id of its sweep's first job.")

    objects = TrainingJobManager()

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.name}-{self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("training-job", args=[self.pk])

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.model_validate(self.config, context=STORED_CONTEXT)

    @property
    def run_name(self) -> str:
        """Its name in a metric tracker, which other sites may share."""
        return f"{self}-{self.key}"

    @property
    def adapter(self) -> str:
        """The checkpoint directory's path, relative to the site's storage."""
        return f"checkpoints/{self}-{self.key}"

    @property
    def state_directory(self) -> str:
        """The resume state directory's path, relative to the site's storage."""
        return f"runs/{self}-{self.key}"

    def get_extra_adapters(self) -> dict[str, str]:
        """Return the storage paths of the SFT checkpoint and of other sides' adapters, by their agents' name suffix."""
        recipe, adapters = self.recipe, {}
        if recipe.supervised and recipe.grpo.steps:
            adapters[SFT_ADAPTER] = SFT_ADAPTER
        if recipe.task.self_play == "separate" and recipe.grpo.steps:
            adapters |= {slugify(side): get_side_adapter_name(side) for side in recipe.task.sides[1:]}
        return {suffix: f"{self.adapter}-{name}" for suffix, name in adapters.items()}

    def get_runner_path(self) -> str:
        return "parlour_training.jobs.runner.run_job"

    def run(self) -> None:
        require_training_extra()
        super().run()

    def delete_with_files(self) -> None:
        """Delete a failed or cancelled job, with its steps and its files."""
        stopped = self.as_queryset(state__in=[self.State.FAILED, self.State.CANCELLED], checkpoint=None)
        if not stopped.delete()[0]:
            raise InvalidInputError("Only a failed or cancelled job without a checkpoint can be deleted.")
        for directory in (self.state_directory, self.adapter, *self.list_adapter_directories()):
            storage.delete_directory(directory)

    def list_adapter_directories(self) -> set[str]:
        """Return the storage paths of the job's other adapters, such as its snapshots."""
        parent, _, name = self.adapter.rpartition("/")
        names = [path.name for path in (settings.MEDIA_ROOT / parent).glob(f"{name}-*")]
        names += default_storage.listdir(parent)[0] if storage.is_remote() else []
        return {f"{parent}/{other}" for other in names if other.startswith(f"{name}-")}


class Step(models.Model):
    job = models.ForeignKey(TrainingJob, models.CASCADE, related_name="steps", db_index=False)
    number = models.PositiveIntegerField()
    metrics = models.JSONField()
    example = models.ForeignKey(Match, models.SET_NULL, null=True, blank=True, related_name="+")
    group = models.JSONField(null=True, blank=True, help_text="The episodes of the step's first deal, with rewards.")

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["job", "number"], name="one_row_per_training_step")]

    def __str__(self) -> str:
        return f"Step {self.number}"


class Checkpoint(models.Model):
    """A finished job's adapter. `base` is the same agent with the weights that the job started from."""

    job = models.OneToOneField(TrainingJob, models.PROTECT, related_name="checkpoint")
    agent = models.OneToOneField(Agent, models.PROTECT, related_name="checkpoint")
    base = models.ForeignKey(Agent, models.PROTECT, related_name="+")
    lineage = models.JSONField()
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.agent.name

    def get_absolute_url(self) -> str:
        return reverse("checkpoint", args=[self.pk])

    @cached_property
    def extra_agents(self) -> dict[str, Agent]:
        """The agents of `get_extra_adapters`, by name suffix."""
        agents = {
            suffix: Agent.with_deleted.filter(config__adapter=adapter).order_by("id").first()
            for suffix, adapter in self.job.get_extra_adapters().items()
        }
        return {suffix: agent for suffix, agent in agents.items() if agent}

    @property
    def comparison_agent(self) -> Agent:
        """The default comparison arm: the weights that GRPO started from, or `base` after a warm start."""
        return self.extra_agents.get(SFT_ADAPTER, self.base)

    @property
    def changed_agents(self) -> list[Agent]:
        """Those of `agent` and `base` whose settings differ from version 1, which the job evaluated."""
        agents = [agent for agent in (self.agent, self.base) if not agent.deleted_at]
        return [agent for agent in agents if (first := agent.versions.first()) and first != agent.find_version()]

    @property
    def directory(self) -> Path:
        """The local checkpoint directory, downloaded from the site's storage if necessary."""
        return storage.download_directory(self.job.adapter)

    @property
    def result(self) -> dict[str, Any]:
        return summarize_lineage(self.lineage)
