"""The progress of a training stage, which ends at its step limit or at its time budget."""

from dataclasses import dataclass
from math import ceil

from parlour_training.recipe import Stage


@dataclass
class StageProgress[S: Stage]:
    name: str
    """The name of the stage's table in the recipe."""
    stage: S
    steps: int = 0
    seconds: float = 0.0
    """The time spent in the completed steps. Evaluation and saving are not counted."""

    @property
    def is_complete(self) -> bool:
        return self.count_completed_intervals(1) == 1

    def count_completed_intervals(self, interval_count: int) -> int:
        """Return how many of `interval_count` equal intervals of the stage are complete, by steps or by time."""
        by_steps = self.steps * interval_count // self.stage.steps
        by_time = int(self.seconds * interval_count / (60 * self.stage.minutes)) if self.stage.minutes else 0
        return min(max(by_steps, by_time), interval_count)

    def estimate_total_steps(self) -> int:
        """Return the stage's final step count. Under a time budget, it is extrapolated from the mean step time."""
        if not self.stage.minutes or not self.seconds:
            return self.stage.initial_step_estimate
        remaining_seconds = max(60 * self.stage.minutes - self.seconds, 0)
        return min(self.steps + ceil(remaining_seconds * self.steps / self.seconds), self.stage.steps)

    def get_optimiser_settings(self) -> Stage:
        """Return the stage with its estimated step count, so that the learning rate decays at the end of the budget."""
        return self.stage.model_copy(update={"steps": self.estimate_total_steps()})
