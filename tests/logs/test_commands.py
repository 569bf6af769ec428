"""`parlour import` and `parlour export`, on a database."""

import json
import subprocess
import sys
from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from parlour.core.base_command import ResultError
from parlour.matches.models import Collection, Match, Seat
from tests.logs.writers import build_online_log, play_bot_game, run_command, write_json, write_tournament
from tests.processes import LocalSite

pytestmark = pytest.mark.django_db


def import_with_failures(*arguments):
    with pytest.raises(ResultError) as failure:
        run_command("import", *arguments)
    return failure.value.result


def test_repeated_import_skips_duplicates_and_fills_collection(tmp_path):
    logs = write_tournament(tmp_path)
    write_json(tmp_path / "game_01.json", logs[0])
    (tmp_path / "cut.json").write_text('{"game_id": "a')
    first = import_with_failures(tmp_path)
    assert first["imported"] == 3
    assert first["duplicates"] == 1
    assert first["unfinished"] == 0
    assert first["winners"] == {log["winner"]: [log["winner"] for log in logs].count(log["winner"]) for log in logs}
    assert [failure["file"] for failure in first["refused"]] == [str(tmp_path / "cut.json")]
    second = import_with_failures(tmp_path, "--collection", "cup")
    assert second["imported"] == 0
    assert second["duplicates"] == 4
    assert second["winners"] == {}
    assert Match.objects.count() == Collection.objects.get(name="cup").matches.count() == 3


@pytest.mark.parametrize("single_command", [True, False])
def test_reflections_are_added_to_previously_imported_game(tmp_path, single_command):
    standalone_file = write_json(tmp_path / "alone" / "game.json", write_tournament(tmp_path / "cup")[0])
    for paths in [(standalone_file, tmp_path / "cup")] if single_command else [(standalone_file,), (tmp_path / "cup",)]:
        run_command("import", *paths)
    assert Match.objects.filter(meta__has_key="reflections").count() == Match.objects.count() == 3


def test_imported_game_page_shows_attribution(tmp_path, client):
    write_tournament(tmp_path, games=1)
    write_json(tmp_path / "log-1", build_online_log(play_bot_game(0, discussion="none")))
    run_command("import", tmp_path, "--public")
    for match, credit in zip(Match.objects.order_by("id"), ("Ellawela", "avalongame.online"), strict=True):
        assert credit in client.get(match.get_absolute_url()).text


def test_third_party_logs_are_staff_only_by_default(tmp_path, client):
    run_command("import", write_json(tmp_path / "log", build_online_log(play_bot_game(0, discussion="none"))))
    assert client.get(Match.objects.get().get_absolute_url()).status_code == 404


@pytest.mark.parametrize(("flags", "expected"), [((), "public"), (("--staff-only",), "staff")])
def test_staff_only_overrides_visibility_in_export(tmp_path, flags, expected):
    run_command("play", "werewolf", "--public", "--collection", "all")
    run_command("export", "--collection", "all", "--out", tmp_path / "out.jsonl")
    Match.objects.all().delete()
    run_command("import", tmp_path / "out.jsonl", *flags)
    assert Match.objects.get().visibility == expected


def test_import_failure_exits_with_1_and_prints_result(tmp_path):
    write_json(tmp_path / "logs" / "good", build_online_log(play_bot_game(0, discussion="none")))
    (tmp_path / "logs" / "bad").write_text("{")
    command = [sys.executable, "-m", "parlour", "import", tmp_path / "logs", "--json"]
    process = subprocess.run(command, env=LocalSite(tmp_path / "home").env, capture_output=True, check=False)
    assert process.returncode == 1
    assert json.loads(process.stdout)["imported"] == 1
    assert len(json.loads(process.stdout)["refused"]) == 1


def test_export_has_pseudonyms_and_no_personal_links(tmp_path, django_user_model):
    run_command("play", "werewolf", "--games", 2, "--collection", "all")
    Match.objects.update(has_people=True, meta={"return_to": "/rate/token/", "withdraw_at": "/rate/token/withdraw/"})
    for index, user in enumerate([django_user_model.objects.create_user("zelda"), None]):
        Seat.objects.filter(index=index).update(agent=None, agent_version=None, user=user, label=f"Zelda {index}")
    first, second = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    run_command("export", "--collection", "all", "--out", first)
    assert "zelda" not in first.read_text().lower()
    assert "/rate/" not in first.read_text()
    names = [[player["name"] for player in json.loads(line)["players"]] for line in first.read_text().splitlines()]
    assert names[0] == names[1]
    assert len(set(names[0])) == 3
    Match.objects.all().delete()
    run_command("import", first, "--collection", "all")
    run_command("export", "--collection", "all", "--out", second)
    assert second.read_bytes() == first.read_bytes()


def test_export_round_trip_preserves_data_and_visibility(tmp_path):
    write_tournament(tmp_path / "cup")
    run_command("import", tmp_path / "cup", "--collection", "mixed")
    run_command("play", "werewolf", "--games", 3, "--collection", "mixed")
    _, withdrawn, unlisted = Match.objects.filter(game="werewolf").order_by("id")
    withdrawn.update_and_notify(ever_public=True)
    unlisted.update_and_notify(visibility="unlisted", ever_public=True)

    def load_stored_rows():
        columns = ("game", "state", "winner", "visibility", "ever_public", "lineup", "created", "has_people", "setup")
        return list(Match.objects.order_by("id").values_list(*columns, "transcript__events", "transcript__answers"))

    before, first, second = load_stored_rows(), tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    assert run_command("export", "--collection", "mixed", "--out", first)["exported"] == 6
    assert run_command("import", first)["duplicates"] == 6
    Match.objects.all().delete()
    assert run_command("import", first, "--collection", "again")["imported"] == 6
    assert load_stored_rows() == before
    assert [row[3] for row in before[3:]] == ["staff", "staff", "unlisted"]
    run_command("export", "--collection", "again", "--out", second)
    assert second.read_bytes() == first.read_bytes()
    assert run_command("import", tmp_path / "cup")["imported"] == 0


def test_anonymous_table_is_not_exported_until_it_is_unmasked(tmp_path):
    run_command("play", "werewolf", "--games", 2, "--collection", "both")
    anonymous, named = Match.objects.order_by("id")
    output_path = tmp_path / "out.jsonl"
    anonymous.update_and_notify(masked_until=timezone.now() + timedelta(minutes=10))
    assert run_command("export", "--collection", "both", "--out", output_path) == {"exported": 1, "in_progress": 1}
    assert json.loads(output_path.read_text())["id"] == f"parlour:{named.code}"
    anonymous.update_and_notify(masked_until=timezone.now())
    assert run_command("export", "--collection", "both", "--out", output_path) == {"exported": 2, "in_progress": 0}


def test_failed_export_reports_reason_and_preserves_existing_file(tmp_path):
    (tmp_path / "out").write_text("earlier")
    Collection.objects.create(name="known")
    for name, output_path, message in (
        ("other", "out", "known"),
        ("known", "no/out", "cannot be written"),
        ("known", "", "plain"),
    ):
        with pytest.raises(CommandError, match=message):
            run_command("export", "--collection", name, "--out", tmp_path / output_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "earlier")]
