"""The process supervisor of `parlour up`: starts, restarts and stops child processes."""

import ctypes
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable

PR_SET_PDEATHSIG = 1
SHUTDOWN_GRACE_SECONDS = 3


def set_parent_death_signal() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


class Supervisor:
    def __init__(self) -> None:
        self.children: dict[tuple[str, ...], subprocess.Popen] = {}
        self.stop_event = threading.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, lambda *_: self.stop_event.set())

    def start_processes(self, commands: Iterable[tuple[str, ...]]) -> None:
        for command in commands:
            # In its own process group, a child does not receive the terminal's SIGINT, only the supervisor's signals.
            self.children[command] = subprocess.Popen(
                [sys.executable, "-P", "-m", "parlour", *command],  # -P: import nothing from the working directory.
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                process_group=0,
                preexec_fn=set_parent_death_signal,
            )

    def list_exited_commands(self) -> list[tuple[str, ...]]:
        return [command for command, child in self.children.items() if child.poll() is not None]

    def monitor_processes(self) -> None:
        """Restart each child that exits, until `stop_event` is set."""
        while not self.stop_event.wait(1):
            for command in self.list_exited_commands():
                print(f"`parlour {' '.join(command)}` ended; starting it again.", file=sys.stderr)
                self.start_processes([command])

    def stop_processes(self) -> None:
        """Send SIGTERM, then SIGKILL after `SHUTDOWN_GRACE_SECONDS`. An interrupted job resumes at the next start."""
        for child in self.children.values():
            child.terminate()
        deadline = time.monotonic() + SHUTDOWN_GRACE_SECONDS
        for child in self.children.values():
            try:
                child.wait(max(0, deadline - time.monotonic()))
            except subprocess.TimeoutExpired:
                child.kill()
                child.wait()
