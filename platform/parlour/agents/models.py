"""Models for agents, their immutable versions and their trials."""

from datetime import timedelta
from functools import cached_property
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.urls import reverse
from django.utils import timezone

from parlour.accounts.access import RequestUser
from parlour.core import storage
from parlour.work.models import Job
from parlour_games.agents import AgentSpec, make_policy
from parlour_games.agents.python_agents import AGENT_NAME_PATTERN, AGENTS, is_bot_level
from parlour_games.agents.spec import STORED_CONTEXT
from parlour_games.bots import BOT_LEVELS
from parlour_games.engine import Game, InvalidInputError, Policy

CONNECTION_SETTINGS = frozenset({"base_url", "api_key_env", "in_flight", "timeout", "retries"})
"""Settings for reaching a model. They do not affect play, so changing one creates no `AgentVersion`."""


def format_agent_name(name: str) -> str:
    """Return an agent's display name. A bot level, such as "strong", gets the suffix "bot"."""
    return f"{name} bot" if name in BOT_LEVELS else name


class AgentManager(models.Manager["Agent"]):
    def get_queryset(self) -> models.QuerySet[Agent]:
        return super().get_queryset().filter(deleted_at=None)

    def get_by_name(self, name: str) -> Agent:
        """Return the agent called `name`, ignoring case, or raise `InvalidInputError`."""
        agent = self.filter(name=name.strip().lower()).first()
        if agent is None:
            known_names = ", ".join(self.values_list("name", flat=True)[:50])
            raise InvalidInputError(f"There is no agent called {name!r}. Choose from: {known_names}.")
        return agent

    def get_default_bot(self) -> Agent:
        """Return the bot that plays the seats to which no agent is assigned."""
        return self.get_by_name("strong")

    def available_to(self, user: RequestUser) -> models.QuerySet[Agent]:
        """Return the agents that `user` may seat.

        Models cost money, so non-staff users get only those opened to them.
        """
        return self.all() if user.is_staff else self.filter(open_to_visitors=True)


class Configured(models.Model):
    """Base class of the models that store an `AgentSpec`."""

    config = models.JSONField(help_text="An AgentSpec. Its adapter is a path inside the site's storage.")

    class Meta:
        abstract = True

    @property
    def kind(self) -> str:
        return self.config.get("kind", "bot")

    @property
    def is_plugin(self) -> bool:
        """Whether it is a Python agent from a plugin, which may no longer be installed."""
        return self.kind == "bot" and not is_bot_level(self.config.get("model", "strong"))

    @property
    def runs_in_worker(self) -> bool:
        """Whether a worker computes its moves, which may be slow. Any process computes a bot's."""
        return self.kind != "bot" or self.is_plugin

    @property
    def plugin_error(self) -> str:
        """Why this agent's plugin is unavailable, or "" if it is available or not required."""
        if self.is_plugin:
            try:
                AGENTS.require(self.config["model"])
            except InvalidInputError as error:
                return str(error)
        return ""

    @property
    def is_checkpoint(self) -> bool:
        return bool(self.config.get("adapter"))

    @property
    def public_config(self) -> dict[str, Any]:
        """`config` without `base_url` and `api_key_env`, as stored with a match."""
        return {key: value for key, value in self.config.items() if key not in ("base_url", "api_key_env")}

    @property
    def settings(self) -> AgentSpec:
        """The stored `config` with defaults applied."""
        return AgentSpec.model_validate(self.config, context=STORED_CONTEXT)

    @cached_property
    def spec(self) -> AgentSpec:
        """`settings` with a local adapter path. It may download a checkpoint, so views use `settings` instead."""
        spec = self.settings
        return spec.copy_with_changes(adapter=str(storage.download_directory(spec.adapter))) if spec.adapter else spec

    @property
    def play_settings(self) -> dict[str, Any]:
        """The settings that identify a version: all except `CONNECTION_SETTINGS`."""
        return self.settings.model_dump(exclude=set(CONNECTION_SETTINGS))

    def build_policy(self) -> Policy:
        """Return the agent's policy. A local model imports torch, so the web process calls this only for bots."""
        return make_policy(self.spec)


class Agent(Configured):
    """A bot, a local model, a checkpoint or a remote model. It is mutable: results refer to an `AgentVersion`."""

    name = models.SlugField(max_length=100)
    about = models.CharField(max_length=300, blank=True)
    open_to_visitors = models.BooleanField(default=False)
    created = models.DateTimeField(default=timezone.now)
    deleted_at = models.DateTimeField(null=True, blank=True, help_text="The row is kept for results that refer to it.")

    # The first manager is the default one, which relations and backups use.
    with_deleted = models.Manager["Agent"]()
    objects = AgentManager()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["name"], condition=models.Q(deleted_at=None), name="unique_agent_name")
        ]

    def __str__(self) -> str:
        return self.name

    @transaction.atomic
    def save(self, **options: Any) -> None:
        """If `settings` changed, delete outdated trials and copy `CONNECTION_SETTINGS` to this model's versions."""
        stored_agent = Agent.with_deleted.filter(pk=self.pk).first() if self.pk else None
        super().save(**options)
        if stored_agent and stored_agent.settings != self.settings:
            self.trials.delete()
            settings = self.settings
            for version in self.versions.filter(config__kind=settings.kind, config__model=settings.model):
                version.config |= settings.model_dump(include=set(CONNECTION_SETTINGS))
                version.save(update_fields=["config"])

    def get_absolute_url(self) -> str:
        return reverse("deleted-agent", args=[self.pk]) if self.deleted_at else reverse("agent", args=[self.name])

    def clean(self) -> None:
        if self.pk is None:
            for existing_agent in Agent.with_deleted.filter(name=self.name):
                if not existing_agent.deleted_at:
                    raise ValidationError({"name": "An agent with this name already exists."})
                if existing_agent.is_checkpoint:
                    raise ValidationError({"name": "A deleted checkpoint had this name, and it cannot be reused."})

    @property
    def is_builtin(self) -> bool:
        """Whether it is a bot that every installation has, or that an installed plugin provides, under its own name."""
        has_own_name = self.pk is not None and self.kind == "bot" and self.name == self.config.get("model")
        return has_own_name and (not self.is_plugin or AGENTS.get_plugin(self.name) is not None)

    @property
    def trials(self) -> models.QuerySet[Trial]:
        return Trial.objects.filter(agent=self)

    def find_version(self) -> AgentVersion | None:
        """Return the version that has this instance's `play_settings`, if one has been pinned."""
        expected = self.play_settings
        return next((version for version in self.versions.all() if version.play_settings == expected), None)

    def pin_version(self) -> AgentVersion:
        """Return the version that has this instance's `play_settings`, and create it on first use."""
        if version := self.find_version():
            return version
        with transaction.atomic():
            # Locks the rows. Numbering continues from deleted agents of this name, so that a label is never ambiguous.
            same_name_agents = list(Agent.with_deleted.select_for_update().filter(name=self.name))
            number = AgentVersion.objects.filter(agent__in=same_name_agents).count() + 1
            return self.find_version() or self.versions.create(number=number, config=self.settings.model_dump())


def create_plugin_agents(**signal_kwargs: object) -> None:
    """Store an `Agent` for each plugin's agent whose name is unused, so that it can be seated by name."""
    for plugin in AGENTS.list_plugins():
        name = plugin.entry_point.name
        if AGENT_NAME_PATTERN.fullmatch(name):
            about = f"A Python agent from the plugin {plugin.distribution}."
            Agent.objects.get_or_create(name=name, defaults={"about": about, "config": {"kind": "bot", "model": name}})


class AgentVersion(Configured):
    """An agent's settings when a game, experiment or study used it. Only `CONNECTION_SETTINGS` can change."""

    agent = models.ForeignKey(Agent, models.PROTECT, related_name="versions", db_index=False)
    number = models.PositiveIntegerField()
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["id"]
        constraints = [models.UniqueConstraint(fields=["agent", "number"], name="unique_agent_version")]

    def __str__(self) -> str:
        return self.agent.name if self.number == 1 else f"{self.agent.name} v{self.number}"

    def get_absolute_url(self) -> str:
        return f"{self.agent.get_absolute_url()}?version={self.number}"


class TrialQueueManager(models.Manager["Trial"]):
    """Selects the trials of the model's own queue. Workers find jobs through the default (first) manager."""

    def get_queryset(self) -> models.QuerySet[Trial]:
        return super().get_queryset().filter(local=self.model is LocalTrial)


class Trial(Job):
    """A smoke test of an agent on a few sample decisions."""

    queue = "live"

    agent = models.ForeignKey(Agent, models.CASCADE, related_name="+")
    game = models.CharField(max_length=40)
    local = models.BooleanField(default=False)
    decisions = models.JSONField(default=list)

    queued_here = TrialQueueManager()
    objects = models.Manager["Trial"]()

    def __str__(self) -> str:
        return f"Trial of {self.agent}"

    @staticmethod
    def create_and_enqueue(agent: Agent, game: Game) -> Trial:
        is_local = agent.kind == "local"
        with transaction.atomic():
            agent.trials.filter(state=Job.State.QUEUED).update(state=Job.State.CANCELLED)
            agent.trials.filter(created__lt=timezone.now() - timedelta(days=1)).delete()
            trial = (LocalTrial if is_local else Trial).objects.create(agent=agent, game=game.name, local=is_local)
            trial.enqueue()
        return trial

    def get_runner_path(self) -> str:
        return "parlour.agents.trials.run_trial"


class LocalTrial(Trial):
    """A trial of a local model, which runs on the `models` queue."""

    queue = "models"

    class Meta:
        proxy = True
