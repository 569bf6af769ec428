"""Helpers for local servers: free ports, readiness checks and the open file limit."""

import resource
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

LOOPBACK = "127.0.0.1"


def raise_open_file_limit() -> None:
    """Raise the soft limit on file descriptors to the hard limit. The usual 1,024 allows too few WebSockets."""
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError):  # macOS reports a hard limit that `setrlimit` rejects.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]


def is_port_listening(port: int, host: str = LOOPBACK) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


@contextmanager
def run_server_process(command: Sequence[Any], port: int, **options: Any) -> Iterator[subprocess.Popen]:
    """Start `command`, yield its process once `port` accepts connections, and terminate it on exit."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, **options) as process:
        try:
            while not is_port_listening(port):
                if process.poll() is not None:
                    raise RuntimeError(f"{command[0]} exited before listening on port {port}.")
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()
