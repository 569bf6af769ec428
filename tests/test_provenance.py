"""Provenance: Parlour's version and commit, model revisions and server snapshots."""

import io
import json
import shutil
import subprocess
import zipfile

import pytest
from django.core.management import CommandError

from parlour.agents.models import Agent
from parlour.core.base_command import ResultError
from parlour.matches.models import Match
from parlour_evaluation.stats.ratings import ARMS
from parlour_evaluation.studies.exports import build_archive
from parlour_games.agents import AgentSpec, ConfigurationError, make_policy
from parlour_games.build_info import get_build_info, read_source_info
from tests.agents.helpers import ScriptedServer, find_request, respond_with_valid_json
from tests.logs.writers import run_command
from tests.studies.raters import RaterClient, create_open_study
from tests.tiny_model import write_tiny_model

OLD_COMMIT, NEW_COMMIT = "a" * 40, "b" * 40


@pytest.fixture
def server(db):
    """A chat server for the agent `hosted`, whose responses include `server.response_fields`."""
    with ScriptedServer() as server:
        server.response_fields = {"model": "scripted-0613", "system_fingerprint": "fp_1"}
        server.script = lambda body: (200, respond_with_valid_json(body)[1] | server.response_fields)
        Agent.objects.create(name="hosted", config=server.build_spec().model_dump())
        yield server
        server.shutdown()


def play_hosted_game(agent="hosted"):
    run_command("play", "one-night", "--seed", 1, "--agent", f"1={agent}", "--collection", "games")
    return Match.objects.latest("id")


@pytest.fixture
def cached_hub_model(tmp_path, monkeypatch):
    """The id of a model with two commits in an offline hub cache. Only the older one has the tag v1."""
    from parlour_games.agents import shared_models

    repository_directory = tmp_path / "hub/models--lab--tiny"
    write_tiny_model(repository_directory / "snapshots" / OLD_COMMIT)
    shutil.copytree(repository_directory / "snapshots" / OLD_COMMIT, repository_directory / "snapshots" / NEW_COMMIT)
    (repository_directory / "refs").mkdir()
    (repository_directory / "refs/v1").write_text(OLD_COMMIT)
    (repository_directory / "refs/main").write_text(NEW_COMMIT)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    yield "lab/tiny"
    shared_models.load_base_model.cache_clear()
    shared_models.get_cached_commit.cache_clear()


def test_source_info_has_the_commit_and_marks_uncommitted_changes(tmp_path, monkeypatch):
    def run_git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True).strip()

    monkeypatch.setenv("PARLOUR_COMMIT", "from-environment")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "parlour"\nversion = "9.9"\n')
    assert read_source_info(tmp_path) == {"version": "9.9", "commit": "from-environment"}
    for arguments in (["init", "--quiet"], ["add", "."], ["commit", "--message", "Add"]):
        run_git(*arguments)
    assert read_source_info(tmp_path)["commit"] == run_git("rev-parse", "HEAD")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "parlour"\nversion = "10.0"\n')
    assert read_source_info(tmp_path)["commit"] == run_git("rev-parse", "HEAD") + "-dirty"


def test_enclosing_project_is_not_taken_for_parlour(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "other"\nversion = "9.9"\n')
    assert read_source_info(tmp_path)["version"] == ""


def test_match_records_software_snapshot_and_fingerprint(server):
    provenance = play_hosted_game().provenance
    assert provenance["version"] == get_build_info()["version"] != ""
    assert provenance["commit"] == get_build_info()["commit"]
    assert provenance["models"] == [{"model": "scripted", "snapshot": "scripted-0613", "fingerprint": "fp_1"}]


def test_malformed_snapshot_and_fingerprint_are_sanitized(server):
    server.response_fields = {"model": "a\0" * 1000, "system_fingerprint": {"id": 1}}
    assert play_hosted_game().provenance["models"] == [{"model": "scripted", "snapshot": "a" * 200}]


def test_pinned_remote_agent_stops_when_the_snapshot_changes(server):
    run_command("agent", "add", "pinned", "--model=scripted", "--base-url", server.url, "--revision=scripted-0613")
    play_hosted_game("pinned")
    server.response_fields["model"] = "scripted-1106"
    with pytest.raises(CommandError, match="answered with the snapshot 'scripted-1106'"):
        play_hosted_game("pinned")
    assert Match.objects.count() == 1


@pytest.fixture
def exported_row(server, tmp_path):
    play_hosted_game()
    run_command("export", "--collection", "games", "--out", tmp_path / "games.jsonl")
    Match.objects.all().delete()
    return json.loads((tmp_path / "games.jsonl").read_text())


def import_row(row, directory):
    (directory / "row.jsonl").write_text(json.dumps(row))
    run_command("import", directory / "row.jsonl")
    return Match.objects.get()


def test_import_keeps_the_exported_provenance(exported_row, tmp_path):
    expected = json.loads(exported_row["provenance"]) | {"version": "0.0.1"}
    assert expected["models"]
    assert import_row(exported_row | {"provenance": json.dumps(expected)}, tmp_path).provenance == expected


def test_export_without_provenance_is_not_attributed_to_the_importer(exported_row, tmp_path):
    del exported_row["provenance"]
    assert import_row(exported_row, tmp_path).provenance is None


def test_malformed_provenance_is_refused(exported_row, tmp_path):
    with pytest.raises(ResultError) as failure:
        import_row(exported_row | {"provenance": '{"version": [1]}'}, tmp_path)
    assert "The provenance" in failure.value.result["refused"][0]["reason"]


def test_report_warns_only_when_it_pools_different_snapshots(server):
    play_hosted_game()
    assert "pooled" not in run_command("report", "evaluation", "--collection", "games", text=True)
    server.response_fields["model"] = "scripted-1106"
    play_hosted_game()
    provenance = run_command("report", "evaluation", "--collection", "games")["provenance"]
    assert provenance["mixed"] == ["scripted snapshot"]
    assert provenance["games"]["scripted fingerprint"] == {"fp_1": 2}
    assert provenance["generated_by"]["version"] == get_build_info()["version"]
    expected = "Games from different scripted snapshots are pooled: scripted-0613 (1), scripted-1106 (1)."
    assert expected in run_command("report", "evaluation", "--collection", "games", text=True)


@pytest.mark.parametrize("path", ["/leaderboard/?game=one-night", "/api/v1/leaderboard/?game=one-night"])
def test_only_staff_see_the_provenance_of_the_leaderboard(server, client, admin_client, path):
    play_hosted_game().update_and_notify(provenance=None)
    play_hosted_game()
    Match.objects.update(visibility="public")
    staff_text, visitor_text = admin_client.get(path).text, client.get(path).text
    assert "unrecorded" in staff_text
    assert "scripted-0613" in staff_text
    assert "hosted" in visitor_text
    assert "scripted-0613" not in visitor_text


def test_study_archive_has_the_provenance_of_its_games(db):
    study = create_open_study(size=2, games_per_rater=2)
    for _ in ARMS:
        RaterClient(study).pass_comprehension_check().submit_all_ratings()
    study.close()
    study.get_kept_items().first().match.update_and_notify(provenance=None)
    provenance = json.loads(zipfile.ZipFile(io.BytesIO(build_archive(study))).read("provenance.json"))
    assert provenance["generated_by"]["commit"] == get_build_info()["commit"]
    assert sorted(provenance["games"]["Parlour"].values()) == [1, 3]
    assert provenance["mixed"] == ["Parlour"]


def test_local_calls_record_the_commit_that_was_loaded(cached_hub_model):
    policies = {
        revision: make_policy(AgentSpec(kind="local", model=cached_hub_model, revision=revision, style="digest"))
        for revision in ("", "v1", NEW_COMMIT)
    }
    for revision, expected_commit in ("", NEW_COMMIT), ("v1", OLD_COMMIT):
        (reply,) = policies[revision].answer([find_request("vote")])
        assert reply.call.provenance == {"model": cached_hub_model, "revision": expected_commit}
    assert policies[""].backend.base is policies[NEW_COMMIT].backend.base


def test_unknown_revision_is_an_error(cached_hub_model, tmp_path):
    with pytest.raises(ConfigurationError, match="cannot be loaded"):
        make_policy(AgentSpec(kind="local", model=cached_hub_model, revision="v2"))
    with pytest.raises(ConfigurationError, match="is a directory"):
        make_policy(AgentSpec(kind="local", model=str(tmp_path), revision="v1"))


def test_checkpoint_and_its_base_are_pinned_to_the_trained_commit(db, cached_hub_model):
    overrides = [f"agent.model={cached_hub_model}", "agent.revision=v1", "grpo.steps=1", "evaluation.deals=2"]
    result = run_command("train", "avalon-reading-cpu", *(f"--set={override}" for override in overrides))
    agent, base = (Agent.objects.get(name=result[key]) for key in ("checkpoint", "base"))
    assert agent.settings.revision == OLD_COMMIT
    assert base.settings.revision == OLD_COMMIT
    assert agent.checkpoint.lineage["provenance"]["version"] == get_build_info()["version"]
    assert f"--revision {OLD_COMMIT}" in " ".join(run_command("serve", cached_hub_model, "--print")["command"])
