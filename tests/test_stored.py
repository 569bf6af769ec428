"""Data stored in each format must load in every later version. Never regenerate a fixture: add another beside it.

backup-1.zip and backup-2.zip hold the same demo data: bots' games, a study with scripted scores, an experiment, and a
checkpoint of the tiny model. backup-2-full.zip, written by 0.2.0, adds imported games, scripted people and raters, a
model rater, an evaluation with forecasts and two live tables; export-1-full.jsonl.gz is its collection `all`.
"""

import gzip
import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import httpx2
import pytest

from parlour_games.logs import read_logs
from tests.processes import LocalSite, provide_postgres_url
from tests.tiny_model import write_tiny_model

FIXTURES = Path(__file__).parent / "fixtures"
FULL_ROW_COUNTS = {
    "accounts.user": 4,
    "agents.agent": 8,
    "experiments.experiment": 2,
    "matches.answer": 159,
    "matches.calllog": 5,
    "matches.match": 35,
    "matches.seat": 183,
    "studies.arm": 6,
    "studies.assignment": 10,
    "studies.modelrater": 1,
    "studies.rater": 6,
    "studies.sitting": 2,
    "studies.study": 3,
    "training.checkpoint": 1,
}


def restore_and_read(site, version):
    """Restore backup format `version`. Return the study's results, the exported games and the checkpoint's files."""
    site.run_command("restore", FIXTURES / f"backup-{version}.zip")
    study = site.run_command("study", "analyze", "Demo data with scripted scores")
    assert study["pairs"] == 4
    assert study["ratings"] == 8
    assert study["scales"]["overall"]["delta"] == 2
    games = site.home / "demo.jsonl"
    assert site.run_command("export", "--collection", "demo", "--out", games)["exported"] == 7
    return study, games.read_bytes(), {path.name: path.read_bytes() for path in site.home.glob("storage/*/*/*")}


def test_backup_formats_restore_identical_data_and_checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tiny_model(tmp_path / "tiny")
    site = LocalSite(tmp_path / "home")
    assert restore_and_read(site, 1) == restore_and_read(LocalSite(tmp_path / "second"), 2)
    played = site.run_command("play", "avalon", "--set", "discussion=none", "--agent", "all=avalon-reading-cpu-1")
    assert played["valid_rate"] == 1

    with site.run_web_process(), httpx2.Client(base_url=site.url, trust_env=False) as client:
        matches = client.get("/api/v1/matches/").json()["results"]
        assert {match["game"]: match["winner"] for match in matches} == {
            "avalon": "good",
            "werewolf": "wolves",
            "one-night": "wolves",
            "secret-hitler": "liberal",
            "spyfall": "locals",
            "deception": "investigators",
        }
        for match in matches:
            assert 'class="verdict"' in client.get(match["url"], params={"view": "all", "at": "end"}).text
            client.get(f"{match['url']}analysis/").raise_for_status()


def read_games(path):
    return [(game.key, game.record.log, game.record.answers) for game in read_logs([path])]


@pytest.mark.parametrize("database", [nullcontext, provide_postgres_url], ids=["sqlite", "postgres"])
def test_full_backup_and_export_of_0_2_0_load_completely(tmp_path, database):
    old_export, new_export = tmp_path / "old.jsonl", tmp_path / "new.jsonl"
    old_export.write_bytes(gzip.decompress((FIXTURES / "export-1-full.jsonl.gz").read_bytes()))
    with database() as url:
        site = LocalSite(tmp_path / "home", **({"DATABASE_URL": url} if url else {}))
        site.run_command("restore", FIXTURES / "backup-2-full.zip")
        command = [sys.executable, "-m", "tests.inspect_home"]
        home = json.loads(subprocess.check_output(command, env=site.env, cwd=FIXTURES.parents[1]))
        assert site.run_command("export", "--collection", "all", "--out", new_export)["exported"] == 5
    assert {name: home["row_counts"][name] for name in FULL_ROW_COUNTS} == FULL_ROW_COUNTS
    assert {path: status for path, status in home["statuses"].items() if status != 200} == {}
    assert home["seats_without_version"] == 0
    assert home["relabelled_seats"] == [["hosted", {"forecast": True}]] * 3
    assert read_games(new_export) == read_games(old_export)
