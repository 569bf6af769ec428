"""`parlour up` on an empty PARLOUR_HOME, and after a restart."""

import signal
import subprocess
import sys

import httpx2
import psutil
import pytest

from tests.processes import LocalSite, wait_until


def get_response(site, path):
    return httpx2.get(site.url + path, trust_env=False).raise_for_status()


def get_events(site, code):
    return get_response(site, f"/api/v1/matches/{code}/events/").json()["events"]


def wait_for_children(site):
    return wait_until(lambda: len(children := psutil.Process(site.process.pid).children(True)) == 6 and children)


def assert_signal_stops_all_processes(site, stop_signal):
    children = wait_for_children(site)
    site.process.send_signal(stop_signal)
    site.process.wait(30)
    wait_until(lambda: not any(map(is_process_alive, children)), 10)
    assert "Traceback" not in site.log


def is_process_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first_signal", "second_signal"),
    [
        (signal.SIGKILL, signal.SIGINT),
        (signal.SIGINT, signal.SIGTERM),
        (signal.SIGTERM, signal.SIGKILL),
    ],
    ids=lambda number: number.name,
)
def test_signal_stops_all_processes_and_restart_resumes_match(tmp_path, first_signal, second_signal):
    site = LocalSite(tmp_path / "home", PARLOUR_DEMO="1", PARLOUR_PACE="0.5", HF_HOME=str(tmp_path / "models"))
    with site:
        assert get_response(site, "/healthz").json() == {"status": "ok"}
        (match,) = get_response(site, "/api/v1/matches/").json()["results"]
        assert match["code"] in get_response(site, "/").text
        initial_events = wait_until(lambda: len(events := get_events(site, match["code"])) > 3 and events)
        children = wait_for_children(site)
        listen_addresses = [
            connection.laddr
            for child in children
            for connection in child.net_connections()
            if connection.status == "LISTEN"
        ]
        assert listen_addresses == [("127.0.0.1", site.port)]
        assert not any("libtorch" in library.path for child in children for library in child.memory_maps())
        secret_key = (site.home / "secret-key").read_text()
        assert_signal_stops_all_processes(site, first_signal)
    assert len(site.password) >= 16
    assert not (tmp_path / "models").exists()

    with site:
        assert "password:" not in site.log
        assert (site.home / "secret-key").read_text() == secret_key
        event_count = len(get_events(site, match["code"]))
        resumed_events = wait_until(lambda: len(events := get_events(site, match["code"])) > event_count and events)
        assert resumed_events[: len(initial_events)] == initial_events
        assert_signal_stops_all_processes(site, second_signal)


def test_port_in_use_error_names_port(site):
    command = [sys.executable, "-m", "parlour", "up", "--port", str(site.port)]
    process = subprocess.run(command, env=site.env, capture_output=True, text=True, timeout=60)
    assert process.returncode == 1
    assert f"Port {site.port} is in use" in process.stderr
