"""The `Arm` model: one of the conditions that a study compares."""

from django.db import models

from parlour.agents.models import AgentVersion
from parlour.matches.models import Collection

MAX_ARMS = 8
MAX_ARM_NAME_LENGTH = 100
PAPER_ARM_NAMES = ("base", "rft")


class Arm(models.Model):
    """An agent version, or a collection of its games. The arm with `index` 0 is the reference."""

    study = models.ForeignKey("Study", models.CASCADE, related_name="arms", db_index=False)
    index = models.PositiveSmallIntegerField()
    name = models.CharField(max_length=MAX_ARM_NAME_LENGTH, help_text="Its key in results and exports.")
    label = models.TextField(help_text="The name of its agent version or collection.")
    agent_version = models.ForeignKey(AgentVersion, models.PROTECT, null=True, blank=True, related_name="+")
    collection = models.ForeignKey(Collection, models.SET_NULL, null=True, blank=True, related_name="+")
    # Withdrawals after seating. NULL if some were not counted; incrementing NULL leaves it NULL.
    withdrawals = models.PositiveIntegerField(default=0, null=True, blank=True)
    speech = models.JSONField(default=dict, blank=True, help_text="`summarize_speech` of its games or rehearsals.")

    class Meta:
        ordering = ["index"]
        constraints = [models.UniqueConstraint(fields=["study", "name"], name="one_arm_per_name")]

    def __str__(self) -> str:
        return self.label if self.name == self.label else f"{self.label} ({self.name})"
