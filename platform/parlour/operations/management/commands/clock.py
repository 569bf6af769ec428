"""`parlour clock`: the scheduler process, which enqueues due matches and requeues expired jobs."""

import logging
import time
from typing import Any

from django.db import Error, connection

from parlour.core.base_command import ParlourCommand
from parlour.operations.scheduler import enqueue_due_matches
from parlour.work.celery import enqueue_task
from parlour.work.heartbeat import register_process
from parlour.work.recovery import requeue_expired_jobs

POLL_INTERVAL_SECONDS = 0.05
logger = logging.getLogger(__name__)


class Command(ParlourCommand):
    help = "Run the scheduler: enqueue due matches and requeue expired jobs. Multiple instances are safe."

    def run(self, **options: Any) -> None:
        with register_process("clock"):
            self.run_scheduler_loop()

    def run_scheduler_loop(self) -> None:
        self.wait_seconds_by_queue: dict[str, int] = {}
        last_recovery_at = 0.0
        while True:
            try:
                enqueue_due_matches()
                if time.monotonic() - last_recovery_at > 1:
                    self.notify_waiting_queues()
                    last_recovery_at = time.monotonic()
            except Error as error:
                logger.warning("The database is unavailable: %s", error)
                connection.close()
                time.sleep(1)
            time.sleep(POLL_INTERVAL_SECONDS)

    def notify_waiting_queues(self) -> None:
        """Notify the queues that have queued jobs, with backoff, to limit the messages sent during a long job."""
        self.wait_seconds_by_queue = {
            queue: self.wait_seconds_by_queue.get(queue, 0) + 1 for queue in requeue_expired_jobs()
        }
        for queue, seconds in self.wait_seconds_by_queue.items():
            if seconds.bit_count() == 1 or seconds % 60 == 0:
                enqueue_task("parlour.work.tasks.run_queued_jobs", queue, queue=queue)
