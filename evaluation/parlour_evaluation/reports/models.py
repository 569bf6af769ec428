"""Precomputed scores of each ended match. Both models can be recomputed from the transcript."""

from django.db import models

from parlour.matches.models import Match


class Scorecard(models.Model):
    match = models.OneToOneField(Match, models.CASCADE, primary_key=True)
    facts = models.JSONField(help_text="Its seats, its deal, and its place in an experiment.")
    names = models.TextField(help_text="Its scores' names, as a JSON list.")
    totals = models.BinaryField(help_text="A sum and a count for each seat and name, as doubles.")

    def __str__(self) -> str:
        return f"Scorecard {self.pk}"


class Duel(models.Model):
    """A match's winners and losers. The table is separate and narrow, since the leaderboard scans every row."""

    match = models.OneToOneField(Match, models.CASCADE, primary_key=True)
    version = models.PositiveSmallIntegerField()
    deal = models.CharField(max_length=64, default="", help_text="A hash of its seed, options and each seat's player.")
    teams = models.TextField(help_text="Each different (player, side, won), as JSON.")

    def __str__(self) -> str:
        return self.teams
