"""Backup, restore, `doctor` and deployment checks, run as subprocesses."""

import json
import secrets
import subprocess
import sys
from zipfile import ZipFile

import httpx2
import pytest

from parlour.operations.deployment_checks import list_security_errors
from parlour.operations.ports import find_free_port
from tests.processes import LocalSite, provide_postgres_url, wait_until


def run_cli(site, *args, **env):
    command = [sys.executable, "-m", "parlour", *map(str, args)]
    return subprocess.run(command, env=site.env | env, capture_output=True, text=True, timeout=120)


def read_tables(path):
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.startswith("tables/")]
        return {name: [json.loads(line) for line in archive.read(name).splitlines()] for name in names}


@pytest.mark.slow
def test_backup_of_running_sqlite_site_restores_and_resumes_on_postgres(tmp_path):
    sqlite_backup, postgres_backup = tmp_path / "first.zip", tmp_path / "second.zip"
    with LocalSite(tmp_path / "old", PARLOUR_PACE="0.3") as sqlite_site:
        sqlite_site.run_command("play", "werewolf", "--games", 3, "--collection", "moved", "--public")
        weights = sqlite_site.home / "storage" / "checkpoints" / "one" / "weights"
        weights.parent.mkdir(parents=True)
        weights.write_bytes(b"\0\1")
        api = httpx2.Client(trust_env=False)
        credentials = {"username": "admin", "password": sqlite_site.password}
        token = api.post(f"{sqlite_site.url}/api/v1/tokens/", json=credentials).json()["token"]
        api.headers["Authorization"] = f"Token {token}"
        table = {"game": "avalon", "seats": ["strong"] * 5, "options": {"discussion": "per_mission"}}
        code = api.post(f"{sqlite_site.url}/api/v1/tables/", json=table).json()["code"]
        wait_until(lambda: api.get(f"{sqlite_site.url}/api/v1/matches/{code}/events/").json()["cursor"] > 3)
        assert sqlite_site.run_command("backup", sqlite_backup)["files"] == 1
        wait_until(lambda: run_cli(sqlite_site, "doctor").returncode == 0, 120)  # The workers may still be starting.
    assert sqlite_backup.stat().st_mode & 0o077 == 0
    assert "exists already" in run_cli(sqlite_site, "backup", sqlite_backup).stderr

    with provide_postgres_url() as url:
        postgres_site = LocalSite(tmp_path / "new", DATABASE_URL=url)
        postgres_site.run_command("restore", sqlite_backup)
        postgres_site.run_command("backup", postgres_backup)
        assert read_tables(sqlite_backup) == read_tables(postgres_backup)
        assert (postgres_site.home / "storage" / "checkpoints" / "one" / "weights").read_bytes() == b"\0\1"
        with postgres_site:
            matches_url = f"{postgres_site.url}/api/v1/matches/"
            wait_until(lambda: api.get(f"{matches_url}{code}/").json()["state"] == "finished", 120)
            assert api.post(f"{postgres_site.url}/api/v1/tables/", json=table).status_code == 201
            assert "has data already" in run_cli(postgres_site, "restore", sqlite_backup).stderr
            assert api.get(matches_url).json()["count"] == 5
            postgres_site.run_command("restore", sqlite_backup, "--replace")
            assert api.get(matches_url).json()["count"] == 4

    (tmp_path / "truncated.zip").write_bytes(sqlite_backup.read_bytes()[:-100])
    process = run_cli(sqlite_site, "restore", tmp_path / "truncated.zip", "--replace")
    assert "not a whole Parlour backup" in process.stderr


@pytest.mark.slow
def test_backup_with_nul_character_restores_on_postgres(tmp_path):
    def run_shell(site, code):
        command = [sys.executable, "-m", "parlour", "shell", "--no-imports", "-c"]
        code = f"from parlour.agents.models import Agent; agent = Agent.objects.filter(name='naive'); {code}"
        return subprocess.check_output([*command, code], env=site.env, text=True)

    sqlite_site = LocalSite(tmp_path / "old")
    sqlite_site.run_command("experiment", "list")  # Applies migrations, which `shell` does not.
    run_shell(sqlite_site, r"agent.update(about='a\0', config={'k\0': ['b\0', r'\u0000', 1]})")
    sqlite_site.run_command("backup", tmp_path / "lab.zip")
    with provide_postgres_url() as url:
        postgres_site = LocalSite(tmp_path / "new", DATABASE_URL=url)
        postgres_site.run_command("restore", tmp_path / "lab.zip")
        stored = run_shell(postgres_site, "import json; print(json.dumps(agent.values_list('about', 'config').get()))")
    assert json.loads(stored) == ["a\ufffd", {"k\ufffd": ["b\ufffd", r"\u0000", 1]}]


def test_doctor_reports_problems_with_remedies(tmp_path):
    unused_address = f"127.0.0.1:{find_free_port()}"
    site = LocalSite(tmp_path, REDIS_URL=f"redis://{unused_address}", PARLOUR_URL="http://parlour.example.org")
    result = subprocess.run([*site.program, "doctor", "--json"], env=site.env, capture_output=True, text=True)
    assert result.returncode == 1
    problems = {
        name: " ".join(messages) for name, messages in json.loads(result.stdout)["problems"].items() if messages
    }
    assert problems.keys() == {"broker", "address", "admin", "processes"}
    assert "Check REDIS_URL" in problems["broker"]
    assert "parlour worker live" in problems["processes"]


PUBLIC_ENV = {"PARLOUR_URL": "https://parlour.example.org"}


@pytest.mark.parametrize(
    ("env", "hint"),
    [
        ({"PARLOUR_URL": "http://parlour.example.org"}, "TLS proxy"),
        (PUBLIC_ENV | {"PARLOUR_SECRET_KEY": "x"}, "50 or more"),
    ],
)
def test_public_url_with_insecure_settings_fails_to_start(tmp_path, env, hint):
    process = run_cli(LocalSite(tmp_path), "web", "--port", find_free_port(), **env)
    assert process.returncode == 1
    assert hint in process.stderr


def test_non_loopback_host_requires_public_url():
    assert list_security_errors("127.0.0.1") == []
    assert "PARLOUR_URL" in list_security_errors("0.0.0.0")[0]


def test_deployment_checks_pass(tmp_path):
    secret_key_env = {"PARLOUR_SECRET_KEY": secrets.token_hex(32)}
    process = run_cli(LocalSite(tmp_path), "check", "--deploy", "--fail-level=WARNING", **PUBLIC_ENV, **secret_key_env)
    assert process.returncode == 0, process.stderr
