"""The abstract model of background jobs (training, experiments, study games), and the process registry."""

import logging
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Self

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.db import InterfaceError, OperationalError, models
from django.db.models import F
from django.utils import timezone
from django.utils.module_loading import import_string

from parlour.work import leases
from parlour.work.celery import enqueue_task
from parlour.work.errors import JobError, JobInterruptedError
from parlour_games.cancellation import use_cancellation_check
from parlour_games.engine import InvalidInputError
from parlour_games.errors import BackendUnavailableError, ConfigurationError

logger = logging.getLogger(__name__)


class Job(models.Model):
    """A resumable background job. A subclass sets `queue` and implements `get_runner_path`.

    After a worker crash the runner is called again, and must resume from its stored progress.
    """

    class State(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"
        CANCELLED = "cancelled"

    queue: ClassVar[str] = "batch"
    expected_errors: ClassVar[tuple[type[Exception], ...]] = (
        InvalidInputError,
        ConfigurationError,
        BackendUnavailableError,
        JobError,
    )
    """Their messages are written for the user. Any other exception is logged with its traceback at level ERROR."""
    MAX_WORKER_FAILURES = 5
    on_progress: Callable[[], object] | None = None
    """If set on an instance, `report_progress` calls it."""

    state = models.CharField(max_length=10, choices=State, default=State.QUEUED, db_index=True)
    priority = models.SmallIntegerField(default=0, help_text="Higher goes first.")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+")
    created = models.DateTimeField(default=timezone.now)
    done = models.PositiveIntegerField(default=0)
    total = models.PositiveIntegerField(default=0)
    error = models.TextField(blank=True)
    attempt = models.PositiveIntegerField(default=0)
    losses = models.PositiveIntegerField(default=0, help_text="Workers lost since the last progress.")
    lease_until = models.DateTimeField(null=True, blank=True)

    class Meta:
        abstract = True

    def get_runner_path(self) -> str:
        """Return the dotted path of the function that runs this job, so that models need not import their runners."""
        raise NotImplementedError

    def run(self) -> None:
        import_string(self.get_runner_path())(self)

    @property
    def active(self) -> bool:
        return self.state in (self.State.QUEUED, self.State.RUNNING)

    def as_queryset(self, **conditions: Any) -> models.QuerySet[Self]:
        return type(self)._default_manager.filter(pk=self.pk, **conditions)

    def enqueue(self) -> None:
        """Notify a worker of this job, which must already be saved."""
        enqueue_task("parlour.work.tasks.run_queued_jobs", self.queue, queue=self.queue)

    def cancel(self) -> None:
        self.as_queryset(state__in=[self.State.QUEUED, self.State.RUNNING]).update(state=self.State.CANCELLED)

    def resume(self) -> None:
        """Requeue the job if it failed or was cancelled."""
        resumable = self.as_queryset(state__in=[self.State.FAILED, self.State.CANCELLED])
        if resumable.update(state=self.State.QUEUED, error="", losses=0):
            self.enqueue()

    def report_progress(self, **fields: Any) -> None:
        """Store `fields`, such as `done` and `total`, and renew the lease.

        Raise `JobInterruptedError` if this worker no longer owns the job, so that results written in the same
        transaction are written exactly once.
        """
        failure_reset = {"losses": 0} if fields.get("done", 0) > self.done else {}
        if not self._filter_owned().update(**fields, **failure_reset, lease_until=leases.fresh()):
            raise JobInterruptedError
        vars(self).update(fields)
        if self.on_progress:
            self.on_progress()

    def check_ownership(self) -> None:
        """Raise `JobInterruptedError` if the job was cancelled or reclaimed. Polled while `run` waits for a server."""
        if not self._filter_owned().exists():
            raise JobInterruptedError

    def _filter_owned(self) -> models.QuerySet[Self]:
        return self.as_queryset(state=self.State.RUNNING, attempt=self.attempt)

    def claim_and_run(self) -> bool:
        """Claim the job and run it in this process. Return False if it is no longer queued."""
        claimable = self.as_queryset(state=self.State.QUEUED, attempt=self.attempt)
        if not claimable.update(state=self.State.RUNNING, attempt=F("attempt") + 1, lease_until=leases.fresh()):
            return False
        attempt = self.attempt + 1
        self.refresh_from_db()
        self.attempt = attempt
        try:
            with leases.renew_leases_in_background(self._filter_owned()), use_cancellation_check(self.check_ownership):
                self.run()
            self._filter_owned().update(state=self.State.DONE)
        except JobInterruptedError:
            pass
        except KeyboardInterrupt:
            self.cancel()
            raise
        except OperationalError, InterfaceError:
            raise  # The database is unavailable. The lease expires, and the job resumes after recovery.
        except Exception as error:
            is_expected = isinstance(error, self.expected_errors)
            logger.log(logging.INFO if is_expected else logging.ERROR, "%s failed", self, exc_info=True)
            message = str(error) if is_expected else "".join(traceback.format_exception_only(error)).strip()
            self._filter_owned().update(state=self.State.FAILED, error=message or type(error).__name__)
        with suppress(ObjectDoesNotExist):  # The job was deleted while running.
            self.refresh_from_db()
        return True


class Process(models.Model):
    """A worker or scheduler process, which renews the lease on its row while it runs."""

    duty = models.CharField(max_length=20)
    host = models.CharField(max_length=255)
    pid = models.PositiveIntegerField()
    started = models.DateTimeField(default=timezone.now)
    lease_until = models.DateTimeField(default=leases.fresh)

    def __str__(self) -> str:
        return f"{self.host}, pid {self.pid}"


def get_job_models() -> list[type[Job]]:
    return [model for model in apps.get_models() if issubclass(model, Job)]
