"""`parlour worker`: run a Celery worker for one queue."""

import warnings
from typing import Any

from celery.exceptions import SecurityWarning
from django.core.management import CommandParser

from parlour.core.base_command import ParlourCommand
from parlour.work.celery import QUEUES, app
from parlour.work.heartbeat import register_process


class Command(ParlourCommand):
    help = "Run a Celery worker for one queue."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "queue", choices=QUEUES, help="; ".join(f"{name}: {description}" for name, description in QUEUES.items())
        )

    def run(self, **options: Any) -> None:
        queue = options["queue"]
        # Celery's ten-line warning per worker about running as root would obscure the login that `parlour up` prints.
        warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)
        # No prefork pool: CUDA cannot initialize after a fork, and a loaded model must stay in memory.
        pool_flags = (
            ["--pool=threads", "--concurrency=32", "--prefetch-multiplier=0"] if queue == "live" else ["--pool=solo"]
        )
        standalone_flags = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        with register_process(queue):
            app.start(
                ["--quiet", "worker", f"--queues={queue}", f"--hostname={queue}@%h", *pool_flags, *standalone_flags]
            )
