"""The `Intervention` job, and one `Pair` row for each message that it edits."""

from functools import cached_property

from django.db import models
from django.urls import reverse

from parlour.agents.models import AgentVersion
from parlour.matches.models import Match
from parlour.work.models import Job
from parlour_evaluation.interventions.plan import EDIT_TITLES, InterventionPlan

CONTROL, EDITED, PLACEBO = "control", "edited", "placebo"


class Intervention(Job):
    source = models.CharField(max_length=100, help_text="The collection's name, or empty for a single message.")
    settings = models.JSONField(help_text="An InterventionPlan.")
    versions = models.ManyToManyField(AgentVersion, related_name="+", help_text="One for each name in the plan.")
    budget = models.PositiveBigIntegerField(null=True, blank=True, help_text="Tokens, of prompts and replies together.")
    tokens = models.PositiveBigIntegerField(default=0)
    matches = models.ManyToManyField(Match, related_name="+", help_text="The games that messages are drawn from.")
    skipped_games = models.PositiveIntegerField(default=0, help_text="Games that the current rules cannot replay.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        """The title. It names bot listeners, since their reactions are not those of people or models."""
        versions = self.get_versions()
        kinds = {versions[name].kind == "bot" for name in (self.plan.listener, self.plan.hidden_listener) if name}
        listeners = " and ".join("bot" if is_bot else "model" for is_bot in sorted(kinds, reverse=True))
        subject = f"{EDIT_TITLES[self.plan.edit]} in {self.source}" if self.source else "What if…"
        return f"{subject} ({listeners} listeners)"

    def get_absolute_url(self) -> str:
        return reverse("intervention", args=[self.pk])

    def get_runner_path(self) -> str:
        return "parlour_evaluation.interventions.execution.run_intervention"

    @cached_property
    def plan(self) -> InterventionPlan:
        return InterventionPlan.model_validate(self.settings)

    def get_versions(self) -> dict[str, AgentVersion]:
        """Return the pinned version for each agent name in the plan."""
        return {version.agent.name: version for version in self.versions.all()}


class Pair(models.Model):
    """One message and its continuations. The other fields are null until they have been played."""

    intervention = models.ForeignKey(Intervention, models.CASCADE, related_name="pairs")
    match = models.ForeignKey(Match, models.CASCADE, related_name="+")
    position = models.PositiveIntegerField(help_text="The message's 1-based position in the match's log.")
    deal = models.CharField(max_length=200, help_text="Pairs of one deal are one cluster in an interval.")
    speaker = models.CharField(max_length=40)
    side = models.CharField(max_length=40)
    texts = models.JSONField(null=True, help_text="By branch. Empty if the writer's reply was invalid.")
    outcomes = models.JSONField(null=True, help_text="By branch, then by measure.")
    events = models.JSONField(null=True, help_text="By branch: the log from the message on.")
    keeps_claims = models.BooleanField(null=True, help_text="Whether the placebo makes the original's claims.")
    provenance = models.JSONField(null=True)

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return f"{self.speaker} in {self.match}"

    def get_absolute_url(self) -> str:
        return reverse("intervention-pair", args=[self.intervention_id, self.pk])
