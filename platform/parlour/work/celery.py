"""The Celery app and its queues. All state is in the database, so a lost message causes only a delay."""

import logging
from typing import Any

from celery import Celery
from django.db import transaction

QUEUES = {
    "live": "bots and remote models at live tables",
    "models": "local models at live tables",
    "batch": "experiments, interventions and study games",
    "train": "training jobs",
}

app = Celery("parlour")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
logger = logging.getLogger(__name__)


def enqueue_task(task_name: str, *args: Any, queue: str) -> None:
    """Publish `task_name` to `queue` on commit. If the broker is down, the scheduler enqueues the work again later."""

    def publish_message() -> None:
        try:
            app.send_task(task_name, args, queue=queue, ignore_result=True)
        except Exception as error:
            logger.warning("Could not queue %s: %s", task_name, error)

    transaction.on_commit(publish_message)
