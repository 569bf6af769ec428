"""The `Experiment` job model: its plan, pinned agent versions, token budget and progress."""

from functools import cached_property

from django.db import models
from django.urls import reverse

from parlour.agents.models import Agent, AgentVersion
from parlour.matches.models import Collection, new_code
from parlour.work.models import Job
from parlour_evaluation.experiments.plan import CostEstimate, Plan
from parlour_evaluation.experiments.presets import PRESETS, Preset
from parlour_evaluation.experiments.validation import validate_agents
from parlour_evaluation.stats.ratings import ARMS
from parlour_games.engine import InvalidInputError

MAX_NAME_LENGTH = 90
MAX_BUDGET = 10**15
PRIORITY_RANGE = range(-100, 101)
DEFAULT_BUDGET_FACTOR = 3
"""Default budget for a remote model, as a multiple of the estimate. Actual usage can be twice the estimate."""


def validate_budget(budget: int | None) -> int | None:
    """Return `budget`. Raises `InvalidInputError` unless it is None or from 1 to `MAX_BUDGET`."""
    if budget is not None and not 0 < budget <= MAX_BUDGET:
        raise InvalidInputError(f"A budget is from 1 to {MAX_BUDGET:,} tokens.")
    return budget


class Experiment(Job):
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    key = models.CharField(max_length=14, default=new_code, help_text="It begins the source key of each of its games.")
    collection = models.ForeignKey(Collection, models.PROTECT, related_name="+")
    settings = models.JSONField(help_text="A Plan.")
    estimate = models.JSONField(help_text="An Estimate.")
    versions = models.ManyToManyField(AgentVersion, related_name="+", help_text="One for each name in the plan.")
    budget = models.PositiveBigIntegerField(null=True, blank=True, help_text="Tokens, of prompts and replies together.")
    tokens = models.PositiveBigIntegerField(default=0)
    outage = models.TextField(blank=True, help_text="What it is waiting out.")
    ends = models.DateTimeField(null=True, blank=True, help_text="When it should end, at its pace so far.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("experiment", args=[self.pk])

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate(self.settings)

    @property
    def preset(self) -> Preset:
        return PRESETS[self.plan.preset]

    @property
    def cost_estimate(self) -> CostEstimate:
        return CostEstimate(**self.estimate)

    @property
    def arms(self) -> dict[str, str]:
        """The collection name of each arm for the `matched` preset, and empty for other presets."""
        return {arm: f"{self.name}/{arm}" for arm in ARMS} if self.plan.preset == "matched" else {}

    @property
    def source_prefix(self) -> str:
        return f"experiment:{self.key}:"

    def get_versions(self) -> dict[str, AgentVersion]:
        """Return the pinned version for each agent name in the plan."""
        return {version.agent.name: version for version in self.versions.select_related("agent")}

    def repin_unplayed_versions(self) -> None:
        """Pin the current settings of each agent with no stored game in this experiment, so that a misconfigured agent
        can be corrected before resuming."""
        versions = self.get_versions()
        for name in self.plan.agent_names:
            pinned = versions.get(name)
            if pinned is None:  # The agent was deleted before the migration that pinned versions.
                versions[name] = Agent.objects.get_by_name(name).pin_version()
            elif not pinned.seats.filter(match__source_key__startswith=self.source_prefix).exists():
                versions[name] = (Agent.objects.filter(name=name).first() or pinned.agent).pin_version()
        validate_agents(self.plan, {name: version.settings for name, version in versions.items()})
        self.versions.set(versions.values())

    def get_runner_path(self) -> str:
        return "parlour_evaluation.experiments.execution.run_experiment"

    def resume_with_budget(self, budget: int | None) -> None:
        """Requeue a failed or cancelled experiment with `budget` as its token limit (None for no limit).

        Raises `InvalidInputError` in any other state, or if `budget` does not exceed the tokens already used.
        """
        self.refresh_from_db()
        if self.state not in (self.State.FAILED, self.State.CANCELLED):
            raise InvalidInputError(
                f"Only an experiment that has stopped can be resumed, and this one is {self.state}."
            )
        if budget is not None and (validate_budget(budget) or 0) <= self.tokens:
            raise InvalidInputError(f"The experiment has already used {self.tokens:,} tokens. Give a larger budget.")
        if self.state == self.State.FAILED:
            self.repin_unplayed_versions()
        self.as_queryset().update(budget=budget)
        self.resume()
        self.refresh_from_db()
