"""Progress report throttling and estimated completion time (ETA) for long-running jobs."""

from datetime import datetime, timedelta
from time import monotonic

from django.utils import timezone

REPORT_INTERVAL_SECONDS = 1.0
WARM_UP_SECONDS = 30
"""Minimum elapsed time before the rate of progress is used for an estimate."""


class EtaEstimator:
    """Extrapolates the rate of progress since the job started or resumed with `initial_fraction` of its work done."""

    def __init__(self, initial_fraction: float) -> None:
        self.initial_fraction = initial_fraction
        self.start_time = self.last_report_time = monotonic()

    def is_report_due(self) -> bool:
        """Return True at most once per `REPORT_INTERVAL_SECONDS`."""
        if is_due := monotonic() > self.last_report_time + REPORT_INTERVAL_SECONDS:
            self.last_report_time = monotonic()
        return is_due

    def estimate_end_time(self, fraction_done: float) -> datetime | None:
        """Return the ETA, or None during warm-up, without progress, or when `fraction_done` is 1."""
        elapsed_seconds = monotonic() - self.start_time
        if elapsed_seconds < WARM_UP_SECONDS or not self.initial_fraction < fraction_done < 1:
            return None
        remaining_seconds = elapsed_seconds * (1 - fraction_done) / (fraction_done - self.initial_fraction)
        return timezone.now() + timedelta(seconds=min(remaining_seconds, 1e9))  # The cap avoids a datetime overflow.
