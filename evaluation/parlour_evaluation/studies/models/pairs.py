"""The `Pair` and `Item` models: the paired games that raters read."""

from django.db import models

from parlour.matches.models import Match
from parlour_evaluation.studies.models.arms import MAX_ARM_NAME_LENGTH

MAX_PAIRS = 2_000


class Pair(models.Model):
    """The games with one deal and the same opponents, one per arm. Only pairs with `kept` set are rated."""

    study = models.ForeignKey("Study", models.CASCADE, related_name="pairs")
    number = models.PositiveIntegerField()
    opponent = models.TextField()
    opponent_models = models.JSONField(default=list)
    kept = models.BooleanField(default=False)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["study", "number"], name="one_pair_per_number")]

    def __str__(self) -> str:
        return f"P{self.number:04}"


class Item(models.Model):
    """One game of a pair."""

    pair = models.ForeignKey(Pair, models.CASCADE, related_name="items")
    arm = models.CharField(max_length=MAX_ARM_NAME_LENGTH, help_text="The name of its arm.")
    match = models.ForeignKey(Match, models.PROTECT, related_name="study_items")
    won = models.BooleanField(null=True)
    faults = models.JSONField(default=list, help_text="Why this game drops its pair.")
    parts = models.JSONField(default=list, help_text="The kinds of private record that its rated players left.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["pair", "arm"], name="one_game_per_arm")]

    def __str__(self) -> str:
        return f"{self.pair}-{self.arm}"
