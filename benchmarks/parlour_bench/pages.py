"""Latency benchmark of every page, API endpoint and command, on a nearly empty site and with 100,000 matches."""

import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import httpx2
from django.contrib import messages
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import resolve
from django.utils.crypto import get_random_string
from tqdm import tqdm

from parlour.matches import repository
from parlour.matches.models import Match
from parlour.operations.ports import LOOPBACK, find_free_port, run_server_process
from parlour_bench import archive
from parlour_bench.cases import BACKUP_COMMANDS, COMMANDS, GET_CASES, POST_CASES, RequestCase, list_untimed_targets
from parlour_bench.harness import build_parlour_command, compute_percentile_ms, get_cpu_seconds, run_in_temporary_home
from parlour_bench.site_fixture import SiteFixture, create_client
from parlour_games.agents import CPU_MODEL

MATCH_COUNT = 100_000
BACKUP_MATCH_COUNT = 10_000
"""A backup reads every transcript, so with `MATCH_COUNT` matches it would take longer than all other cases together."""
GET_REPETITIONS, POST_REPETITIONS = 20, 5
CASE_TIME_BUDGET_SECONDS = 0.5
"""A case stops repeating once it has two samples, not counting the first request, whose total time exceeds this."""
CSRF_TOKEN = get_random_string(32)
Measurements = dict[str, float]


class PreparedRequest(NamedTuple):
    client: Client
    path: str
    data: dict[str, Any] | None

    @property
    def is_json(self) -> bool:
        return self.path.startswith("/api/")


def prepare_request(site: SiteFixture, case: RequestCase) -> PreparedRequest:
    path, data = case.path.format_map(site), case.data
    if callable(data):
        data = data(**resolve(path).kwargs)
    elif data:
        data = {key: value.format_map(site) if isinstance(value, str) else value for key, value in data.items()}
    return PreparedRequest(create_client(None if case.user_key == "visitor" else site[case.user_key]), path, data)


def count_queries(request: PreparedRequest) -> int:
    """Return the SQL query count of `request`, sent in-process. Raises `RuntimeError` if the site rejects it."""
    client, path, data = request
    post_kwargs: dict[str, Any] = {"content_type": "application/json"} if request.is_json else {}
    with CaptureQueriesContext(connection) as queries:
        response = client.get(path) if data is None else client.post(path, data, **post_kwargs)
    errors = [message for message in messages.get_messages(response.wsgi_request) if message.level == messages.ERROR]
    if response.status_code >= 400 or errors or b"errorlist" in response.getvalue():
        raise RuntimeError(f"{path} was refused: {response.status_code} {errors or response.getvalue()[-500:]!r}")
    return len(queries)


def build_http_request(http_client: httpx2.Client, request: PreparedRequest) -> httpx2.Request:
    cookies = [
        f"csrftoken={CSRF_TOKEN}",
        *(f"{name}={cookie.value}" for name, cookie in request.client.cookies.items()),
    ]
    headers = {"Cookie": "; ".join(cookies), "X-CSRFToken": CSRF_TOKEN}
    body: dict[str, Any] = {"json" if request.is_json else "data": request.data}
    return http_client.build_request("GET" if request.data is None else "POST", request.path, headers=headers, **body)


def time_request(site: SiteFixture, case: RequestCase, http_client: httpx2.Client, pid: int) -> Measurements:
    last_match_id = Match.objects.latest("id").pk
    query_count = count_queries(request := prepare_request(site, case))
    durations: list[float] = []
    cpu_seconds = 0.0
    while len(durations) < (GET_REPETITIONS if case.data is None else POST_REPETITIONS):
        http_request = build_http_request(http_client, request if case.data is None else prepare_request(site, case))
        cpu_before, start = get_cpu_seconds(pid), time.perf_counter()
        response = http_client.send(http_request)
        durations.append(time.perf_counter() - start)
        cpu_seconds += get_cpu_seconds(pid) - cpu_before
        if response.is_error:
            response.raise_for_status()
        if len(durations) > 2 and sum(durations[1:]) > CASE_TIME_BUDGET_SECONDS:
            break
    # Delete the tables that the case created, to stay under the site's limit on active tables.
    Match.objects.filter(id__gt=last_match_id, state__in=Match.ACTIVE_STATES, demo=False).delete()
    return {
        "first_ms": round(1000 * durations[0], 1),
        "p50_ms": compute_percentile_ms(durations[1:], 50),
        "p95_ms": compute_percentile_ms(durations[1:], 95),
        "cpu_ms": round(1000 * cpu_seconds / len(durations), 1),
        "queries": query_count,
    }


@contextmanager
def run_web_server(*args: str, **env: str) -> Iterator[tuple[httpx2.Client, int]]:
    port, env = find_free_port(), os.environ | {"PARLOUR_DEMO": "1", "PARLOUR_PACE": "1"} | env
    with (
        run_server_process(build_parlour_command(*args, "--port", port), port, env=env) as server,
        httpx2.Client(base_url=f"http://{LOOPBACK}:{port}", trust_env=False, timeout=120) as http_client,
    ):
        yield http_client, server.pid


def time_command(site: SiteFixture, line: str) -> Measurements:
    """Return the wall and CPU time of `parlour <line>` and its children. `up` is timed to its first response."""
    args = [word.format_map(site) for word in line.split()]
    with tempfile.TemporaryDirectory() as home:
        env = os.environ | ({"PARLOUR_HOME": home} if args[0] == "restore" else {})
        cpu_before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        if line == "up":
            with run_web_server("up") as (http_client, _):
                http_client.get("/").raise_for_status()
                seconds = time.perf_counter() - start
        else:
            process = subprocess.run(build_parlour_command(*args), env=env, capture_output=True, text=True)
            seconds = time.perf_counter() - start
            # `doctor` exits with status 1 and "Failed checks", since no worker is running.
            if process.returncode and "Failed checks" not in process.stderr:
                raise RuntimeError(f"parlour {line} failed: {process.stderr}")
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
    return {"ms": round(1000 * seconds), "cpu_ms": round(1000 * cpu_seconds)}


def time_all(site: SiteFixture) -> dict[str, Measurements]:
    with run_web_server("web") as (http_client, pid):
        request_results = {
            str(case): time_request(site, case, http_client, pid) for case in tqdm(GET_CASES + POST_CASES, "Requests")
        }
    site.cancel_jobs()
    return request_results | {f"parlour {line}": time_command(site, line) for line in tqdm(COMMANDS, "Commands")}


def time_backups(site: SiteFixture) -> dict[str, Measurements]:
    return {
        f"parlour {line} (full is {BACKUP_MATCH_COUNT:,} matches)": time_command(site, line) for line in BACKUP_COMMANDS
    }


def run_measurements(model: str) -> dict[str, Any]:
    site = SiteFixture(model)
    empty_results = time_all(site) | time_backups(site)
    archive.populate_archive(site.originals, BACKUP_MATCH_COUNT)
    full_results = time_backups(site)
    archive.populate_archive(site.originals, MATCH_COUNT)
    site.collection = repository.get_collection("batch-0")
    full_results |= time_all(site)
    sorted_names = sorted(full_results, key=lambda name: (name.startswith("parlour"), full_results[name]["cpu_ms"]))
    return {
        "unit": "each figure is [nearly empty, full]; the slowest come last",
        **{
            name: {key: [empty_results[name][key], value] for key, value in full_results[name].items()}
            for name in sorted_names
        },
        "not_timed": list_untimed_targets(),
    }


def run(model: str = CPU_MODEL) -> dict[str, Any]:
    return run_in_temporary_home(__name__, model, PARLOUR_PACE="0")
