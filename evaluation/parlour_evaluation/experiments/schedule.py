"""Trial scheduling. The next trial is derived from the stored games, so a run can resume from any point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from parlour_evaluation.experiments.plan import Condition, Plan
from parlour_evaluation.experiments.presets import count_deals

TrialKey = tuple[int, int]
"""(condition index, deal index)."""


@dataclass
class TrialSeries:
    """The trials of one condition or, if the condition has memory, of one tournament."""

    condition: int
    deals: range
    target_count: int
    is_sequential: bool
    next_deal_index: int = 0
    """Index into `deals`. All earlier deals are stored or running."""
    completed_count: int = 0
    running_count: int = 0

    @property
    def can_start_trial(self) -> bool:
        """Running trials count toward `target_count`, so that no surplus game is played."""
        needs_trial = self.completed_count + self.running_count < self.target_count and self.next_deal_index < len(
            self.deals
        )
        return needs_trial and not (self.is_sequential and self.running_count)


class TrialSchedule:
    """Orders trials by deal, so that the conditions of an interrupted run still have the same deals."""

    def __init__(self, plan: Plan, conditions: Sequence[Condition], validity_by_trial: Mapping[TrialKey, bool]) -> None:
        """`validity_by_trial` maps each stored trial to whether its game is valid."""
        self.only_valid = plan.preset == "cross-model"
        self.stored = set(validity_by_trial)
        self.series: dict[int, list[TrialSeries]] = {}
        for condition_index, condition in enumerate(conditions):
            target_count = plan.games if condition.memory else count_deals(plan)
            max_attempts = target_count * (plan.tries if self.only_valid else 1)
            self.series[condition_index] = [
                TrialSeries(
                    condition_index, range(first_deal, first_deal + max_attempts), target_count, condition.memory
                )
                for first_deal in range(0, count_deals(plan), target_count)
            ]
        self.all_series = [series for condition_series in self.series.values() for series in condition_series]
        for key, is_valid in validity_by_trial.items():
            self.get_series(key).completed_count += self.counts_toward_target(is_valid)

    def counts_toward_target(self, is_valid: bool) -> bool:
        return is_valid or not self.only_valid

    def get_series(self, key: TrialKey) -> TrialSeries:
        return next(series for series in self.series[key[0]] if key[1] in series.deals)

    @property
    def done(self) -> int:
        return sum(series.completed_count for series in self.all_series)

    @property
    def total(self) -> int:
        return sum(series.target_count for series in self.all_series)

    def claim_next_trial(self) -> TrialKey | None:
        """Mark the next trial as running and return its key, or return None if no trial can start now."""
        while ready_series := [series for series in self.all_series if series.can_start_trial]:
            series = min(ready_series, key=lambda series: series.next_deal_index / series.target_count)
            key = series.condition, series.deals[series.next_deal_index]
            series.next_deal_index += 1
            if key not in self.stored:
                series.running_count += 1
                return key
        return None

    def mark_finished(self, key: TrialKey, is_valid: bool) -> None:
        series = self.get_series(key)
        series.running_count -= 1
        series.completed_count += self.counts_toward_target(is_valid)
