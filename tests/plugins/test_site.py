"""The example plugin works in commands, pages and workers, and its stored matches outlive it."""

import json
import re
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from parlour.agents.models import Agent
from parlour.core.auto_migration import apply_pending_migrations
from parlour.live import runner, tasks
from parlour.live.lobby import create_table
from parlour.matches.models import Match
from parlour_games.engine import Status
from parlour_games.transcripts.redaction import get_identifying_terms
from parlour_training.jobs.models import TrainingJob
from parlour_training.recipe import find_recipe
from tests.plugins.example import EXAMPLE_DIRECTORY, MOLE
from tests.site.helpers import create_client, create_test_table, create_user, play_until, reload_match

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def install_example(installer):
    installer.install_example()
    apply_pending_migrations()


def run_command(*args):
    call_command(*args, "--json", stdout=(output := StringIO()))
    return json.loads(output.getvalue())


def play_collection():
    run_command("play", "mole", "--games=3", "--seed=1", "--agent=1=conformist", "--collection=moles", "--public")
    return Match.objects.filter(winner="crew").first()


def test_game_has_pages(admin_client):
    match = play_collection()
    assert "In the cell" in admin_client.get(match.get_absolute_url()).text
    for page in ("analysis/", "decisions/"):
        assert admin_client.get(match.get_absolute_url() + page).status_code == 200
    assert admin_client.get("/api/v1/matches/").json()["results"][0]["game"] == "mole"
    assert MOLE.blurb in admin_client.get("/").text
    assert MOLE.how_to_play[0] in admin_client.get("/games/mole/").text
    assert "Python agent" in admin_client.get("/agents/conformist/").text


def test_game_has_reading_report():
    run_command("play", "mole", "--games=3", "--collection=moles")
    assert list(run_command("report", "reading", "--collection=moles")["agents"]["f1_by_round"]) == ["1", "2"]


def test_human_can_finish_game():
    player = create_user("player")
    match = play_until(create_test_table(player, game="mole"), until=lambda state: "Alice" in state.pending_asks)
    page = create_client(player).get(match.get_absolute_url()).text
    assert "In the cell" in page
    assert "You are Alice" in page
    assert play_until(match).winner in MOLE.sides


def test_agent_plays_live_table_in_worker(monkeypatch):
    queued = []
    monkeypatch.setattr(runner, "enqueue_task", lambda name, *args, queue: queued.append((queue, args)))
    monkeypatch.setattr(tasks.connection, "close", lambda: None)
    match = create_table(MOLE, [Agent.objects.get_by_name("conformist")] * 4, host=None, options={"laps": 1})
    runner.advance_match(match.pk)
    for _, args in queued:
        tasks.generate_model_replies(*args)
    assert {queue for queue, _ in queued} == {"live"}
    assert {answer.reply.status for answer in reload_match(match).load_record().answers} == {Status.OK}


def test_log_format_imports_and_deduplicates():
    assert run_command("import", str(EXAMPLE_DIRECTORY / "logs"))["winners"] == {"crew": 1}
    assert run_command("import", str(EXAMPLE_DIRECTORY / "logs"))["duplicates"] == 1


def test_plugins_command_lists_entry_points():
    names = [plugin["name"] for plugin in run_command("plugins")["plugins"]]
    assert names == ["conformist", "mole", "mole-club", "unsuspected"]


@pytest.fixture(params=["missing", "broken"])
def disable_example(request, installer):
    def disable():
        installer.uninstall_all()
        if request.param == "broken":
            entry_points = {"parlour.games": {"mole": "absent:MOLE"}, "parlour.agents": {"conformist": "absent:Agent"}}
            installer.install("parlour-mole", entry_points)

    return disable


def test_stored_matches_export_unchanged_without_plugin(disable_example, tmp_path):
    play_collection()
    run_command("export", "--collection=moles", f"--out={tmp_path / 'before.jsonl'}")
    disable_example()
    run_command("export", "--collection=moles", f"--out={tmp_path / 'after.jsonl'}")
    assert (tmp_path / "after.jsonl").read_text() == (tmp_path / "before.jsonl").read_text()


def test_tables_export_without_plugin(disable_example, tmp_path):
    play_collection()
    disable_example()
    assert run_command("export", "--collection=moles", "--format=parquet", f"--out={tmp_path / 'out'}")["exported"] == 3


def test_pages_show_stored_matches_without_plugin(disable_example, admin_client):
    match = play_collection()
    changes = {"task.game": "mole", "task.options": {}, "task.opponents": "conformist", "reward.unsuspected": 1}
    (job,) = TrainingJob.objects.create_from_recipe(*find_recipe("one-night-outcome-cpu"), changes, [0])
    disable_example()
    page = admin_client.get(f"{match.get_absolute_url()}?at=end&view=all").text
    assert "Mole needs the plugin parlour-mole" in page
    assert re.search(r"\w+ is arrested\.", page)
    paths = [match.get_absolute_url() + tab for tab in ("analysis/", "decisions/")]
    paths += ["/", "/matches/", "/agents/", "/agents/strong/", "/reports/", f"/api/v1/matches/{match.code}/"]
    paths += ["/training/", job.get_absolute_url()]
    assert {path: admin_client.get(path).status_code for path in paths} == dict.fromkeys(paths, 200)
    assert "Plugin unavailable" in admin_client.get("/agents/conformist/").text


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["play", "mole"], "'mole'.*plugin"),
        (["play", "avalon", "--agent=1=conformist"], "'conformist'.*plugin"),
        (["report", "reading", "--collection=moles"], "plugin parlour-mole"),
    ],
)
def test_commands_name_unavailable_plugin(disable_example, args, message):
    play_collection()
    disable_example()
    with pytest.raises(CommandError, match=message):
        run_command(*args)


def test_live_table_pauses_without_plugin_and_resumes(disable_example, installer):
    player = create_user("player")
    match = play_until(create_test_table(player, game="mole"), until=lambda state: "Alice" in state.pending_asks)
    disable_example()
    runner.advance_match(match.pk)
    response = create_client(player).get(match.get_absolute_url())
    assert response.status_code == 503
    assert "parlour-mole" in response.text
    assert create_client(player).get("/").status_code == 200
    installer.install_example()
    assert play_until(match).winner in MOLE.sides


def test_invalid_template_falls_back_to_generic_board(installer, admin_client):
    match = play_collection()
    installer.uninstall_all()
    installer.install("bad-board", {"parlour.games": {"mole": "bad_board:MOLE"}}, "from parlour_mole.game import MOLE")
    (directory := installer.directory / "bad_board/templates/games").mkdir(parents=True)
    (directory / "mole.html").write_text("{% invalid %}")
    assert MOLE.blurb in admin_client.get("/").text
    assert 'class="felt"' in admin_client.get(match.get_absolute_url()).text


def test_plugin_agent_is_blinded_like_a_model():
    config = {"kind": "bot", "model": "a-plugin-agent"}
    assert Agent(config=config).runs_in_worker
    assert not Agent(config={"kind": "bot", "model": "strong"}).runs_in_worker
    assert get_identifying_terms({"mine": config, "strong": {"kind": "bot"}}) == {"mine", "a-plugin-agent"}
