"""Shared helpers of the site benchmarks: subprocess isolation, CPU time and latency percentiles."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

import psutil

from parlour.live.runner import process_step
from parlour.live.state import load_live_state
from parlour.matches.models import Match
from parlour_games.engine import InvalidInputError


def run_in_temporary_home(module: str, *args: str, **env: str) -> dict[str, Any]:
    """Return the result of `run_measurements(*args)` in `module`. Raises `InvalidInputError` if it fails.

    It runs in a subprocess, since a process reads its settings, including `PARLOUR_HOME`, only once.
    """
    with tempfile.TemporaryDirectory() as home:
        child_env = {name: value for name, value in os.environ.items() if not name.startswith("PARLOUR_")}
        child_env |= {"PARLOUR_HOME": home, "PARLOUR_DEMO": "0", "DATABASE_URL": "", "REDIS_URL": "", **env}
        command = [sys.executable, "-P", "-m", __package__, module, *args]
        process = subprocess.run(command, env=child_env, stdout=subprocess.PIPE)
    if process.returncode:
        raise InvalidInputError("The benchmark failed; the cause is above.")
    return json.loads(process.stdout)


def build_parlour_command(*args: object) -> list[str]:
    return [sys.executable, "-P", "-m", "parlour", *map(str, args)]


def advance_one_step(match: Match) -> None:
    match.refresh_from_db()
    with load_live_state(match) as state:
        process_step(state)


def get_cpu_seconds(*pids: int) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def compute_percentile_ms(seconds: Sequence[float], percentile: int) -> float:
    return round(1000 * statistics.quantiles(seconds, n=100, method="inclusive")[percentile - 1], 1)
