"""Heartbeats of worker and scheduler processes."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.utils import timezone

from parlour.work import leases
from parlour.work.models import Process


@contextmanager
def register_process(service_name: str) -> Iterator[None]:
    """Create a `Process` row for `service_name`, and renew its lease while the block runs."""
    Process.objects.filter(lease_until__lt=timezone.now() - timedelta(days=1)).delete()
    process = Process.objects.create(duty=service_name, host=socket.gethostname(), pid=os.getpid())
    with leases.renew_leases_in_background(Process.objects.filter(pk=process.pk)):
        yield
