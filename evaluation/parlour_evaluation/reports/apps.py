"""App configuration: connects scorecard computation to the `matches_stored` signal."""

from django.apps import AppConfig


class ReportsConfig(AppConfig):
    name = "parlour_evaluation.reports"

    def ready(self) -> None:
        from parlour.core.signals import matches_stored
        from parlour_evaluation.reports.cards import save_scorecards

        matches_stored.connect(save_scorecards)
