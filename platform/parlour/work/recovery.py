"""Crash recovery: requeues jobs whose leases have expired."""

from django.db.models import F
from django.utils import timezone

from parlour.work import leases
from parlour.work.models import Job, get_job_models


def requeue_expired_jobs() -> set[str]:
    """Requeue running jobs with expired leases, and return the names of the queues that have queued jobs.

    A job fails instead after `Job.MAX_WORKER_FAILURES` expiries without progress.
    """
    pending_queues = set()
    for job_model in get_job_models():
        # Clamp leases after the system clock is set back, or a crashed worker's lease would last that much longer.
        future_leases = job_model._default_manager.filter(
            state=Job.State.RUNNING, lease_until__gt=leases.fresh() + leases.LEASE_DURATION
        )
        if future_leases.exists():
            future_leases.update(lease_until=leases.fresh())
        expired_jobs = job_model._default_manager.filter(state=Job.State.RUNNING, lease_until__lt=timezone.now())
        if expired_jobs.exists():
            message = "Its worker died again and again at the same point, most likely for lack of memory."
            expired_jobs.filter(losses__gte=Job.MAX_WORKER_FAILURES).update(state=Job.State.FAILED, error=message)
            expired_jobs.update(state=Job.State.QUEUED, losses=F("losses") + 1)
        if job_model._default_manager.filter(state=Job.State.QUEUED).exists():
            pending_queues.add(job_model.queue)
    return pending_queues
