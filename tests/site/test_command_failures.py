"""A failing command prints a short error and, with `--json`, one object. It leaves no partial file."""

import json
import os
import resource
import signal
import subprocess
import sys

import pytest
from django.core.management import load_command_class
from django.db import connection

from tests.processes import PARLOUR_COMMAND, wait_until


def build_environment(home):
    return os.environ | {"PARLOUR_HOME": str(home), "DJANGO_SETTINGS_MODULE": "parlour.settings"}


def run_command(home, *arguments, max_file_size=resource.RLIM_INFINITY):
    """`max_file_size` simulates a full disk: a write past it fails."""
    return subprocess.run(
        [*PARLOUR_COMMAND, *arguments, "--json"],
        env=build_environment(home) | {"PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_size, max_file_size)),
    )


@pytest.mark.parametrize("max_file_size", [0, 1000], ids=["secret key", "database"])
def test_full_disk_gives_a_short_error(tmp_path, max_file_size):
    process = run_command(tmp_path, "play", "avalon", max_file_size=max_file_size)
    assert process.returncode == 1
    assert "cli.py" not in process.stderr  # The first frames of a traceback.
    assert process.stderr.endswith(json.loads(process.stdout)["error"] + "\n")
    assert (tmp_path / "secret-key").exists() == (max_file_size > 0)


def test_empty_secret_key_is_replaced(tmp_path):
    (tmp_path / "secret-key").touch()
    subprocess.run([sys.executable, "-c", "import parlour.settings"], env=build_environment(tmp_path), check=True)
    assert len((tmp_path / "secret-key").read_text()) > 50
    assert (tmp_path / "secret-key").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("arguments", [["--collection", "missing"], ["--unknown-option"]])
def test_failure_prints_json_with_the_documented_keys(db, capsys, monkeypatch, arguments):
    monkeypatch.setattr("django.db.connections.close_all", lambda: None)
    command = load_command_class("parlour_evaluation.reports", "report")
    with pytest.raises(SystemExit):
        command.run_from_argv(["parlour", "report", "reading", *arguments, "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["error"]
    assert result["chance"] is None
    assert result["reference"] is None


def test_sigterm_during_a_backup_leaves_no_file(tmp_path):
    # Opening a FIFO with no writer blocks, which holds the backup at its last stage.
    (checkpoints := tmp_path / "home/storage/checkpoints").mkdir(parents=True)
    os.mkfifo(checkpoints / "weights")
    (output_directory := tmp_path / "output").mkdir()
    command = [*PARLOUR_COMMAND, "backup", output_directory / "backup.zip"]
    with subprocess.Popen(command, env=build_environment(tmp_path / "home")) as process:
        try:
            wait_until(lambda: any(output_directory.glob(".*/backup.zip")), 120)
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert not list(output_directory.iterdir())


def test_sqlite_syncs_every_commit(db):
    assert connection.cursor().execute("PRAGMA synchronous").fetchone() == (2,)
