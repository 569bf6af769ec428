"""Runs a job from a command, with a progress bar."""

import time
from collections.abc import Callable

from tqdm import tqdm

from parlour.work.models import Job
from parlour.work.recovery import requeue_expired_jobs

POLL_INTERVAL_SECONDS = 1


def run_in_foreground(job: Job, unit: str, get_status: Callable[[], str] = str) -> None:
    """Run `job` in this process until it is no longer active, or poll it if a worker claimed it first.

    `unit` names what `job.done` counts, and `get_status` returns the text that follows the bar.
    """
    with tqdm(total=job.total, initial=job.done, unit=unit, delay=1) as progress_bar:

        def update_progress_bar() -> None:
            progress_bar.total = job.total
            progress_bar.set_postfix_str(get_status(), refresh=False)
            progress_bar.update(job.done - progress_bar.n)

        job.on_progress = update_progress_bar
        while job.active and not job.claim_and_run():
            time.sleep(POLL_INTERVAL_SECONDS)
            requeue_expired_jobs()
            job.refresh_from_db()
            update_progress_bar()
