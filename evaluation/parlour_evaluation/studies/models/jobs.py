"""Background job models of a study: `Pairing` and `ModelRater`."""

from django.db import models

from parlour.agents.models import AgentVersion
from parlour.work.models import Job
from parlour_evaluation.studies.models.study import Study


class Pairing(Job):
    """The job that precedes a launch: it plays the games, pairs two collections, or calibrates the pace."""

    study = models.OneToOneField(Study, models.CASCADE, related_name="pairing")
    ends = models.DateTimeField(null=True, blank=True, help_text="When it should end, at its pace so far.")

    def __str__(self) -> str:
        return f"{'Rehearsal' if self.study.is_interactive else 'Pairs'} for {self.study}"

    def get_runner_path(self) -> str:
        runner = "pace_calibration.calibrate_pace" if self.study.is_interactive else "pairing.generate_pairs"
        return f"parlour_evaluation.studies.{runner}"


class ModelRater(Job):
    """A job in which a model rates a study's games. Its scores are never pooled with human ratings."""

    study = models.ForeignKey(Study, models.CASCADE, related_name="model_raters")
    agent_version = models.ForeignKey(AgentVersion, models.PROTECT, related_name="+")
    family = models.CharField(max_length=40, help_text="Opponents whose model's name holds this word are its kin.")
    scores = models.JSONField(default=dict, help_text="By item.")
    failures = models.JSONField(default=dict, help_text="By item: why it has no scores.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["study", "agent_version"], name="one_run_per_version")]

    def __str__(self) -> str:
        return f"{self.agent_version} rating {self.study}"

    def get_runner_path(self) -> str:
        return "parlour_evaluation.studies.model_rater.rate_games"
