"""Status of processes, jobs and tables, for the workers page and `parlour doctor`."""

from datetime import timedelta
from typing import NamedTuple

from django.conf import settings
from django.utils import timezone

from parlour.live.timing import MODEL_TIMEOUT_SECONDS
from parlour.matches.models import Match
from parlour.work.celery import QUEUES
from parlour.work.models import Job, Process, get_job_models


class ServiceStatus(NamedTuple):
    name: str
    description: str
    command: str
    processes: list[Process]


def list_service_statuses() -> list[ServiceStatus]:
    live_processes = list(Process.objects.filter(lease_until__gt=timezone.now()).order_by("started"))
    return [
        ServiceStatus(
            name, description, f"parlour {command}", [process for process in live_processes if process.duty == name]
        )
        for name, description, command in [
            ("clock", "deadlines and lapsed work", "clock"),
            *((queue, description, f"worker {queue}") for queue, description in QUEUES.items()),
        ]
    ]


def list_active_jobs() -> list[Job]:
    states = (Job.State.RUNNING, Job.State.QUEUED)
    jobs = [
        job
        for job_model in get_job_models()
        for job in job_model._default_manager.filter(state__in=states).order_by("-state", "-priority", "created")[:100]
    ]
    return sorted(jobs, key=lambda job: (job.queue, states.index(job.state), -job.priority, job.created))


def count_tables_by_status() -> dict[str, int]:
    """Count the live, waiting and stuck tables. A table is stuck if its step has outlasted every timeout."""
    live_matches = Match.objects.filter(state=Match.State.LIVE)
    max_step_duration = timedelta(
        seconds=max(MODEL_TIMEOUT_SECONDS, settings.TURN_SECONDS, settings.SECRET_SECONDS) + 10
    )
    return {
        "live": live_matches.count(),
        "waiting": Match.objects.filter(state=Match.State.WAITING).count(),
        "stuck": live_matches.filter(opened_at__lt=timezone.now() - max_step_duration).count(),
    }
