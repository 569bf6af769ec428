"""Parlour's own format."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import pytest

from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Call, Match, Status
from parlour_games.logs import LoggedGame, Player
from parlour_games.logs.export import CHECKSUM_COLUMNS, compute_checksum, dump_line
from parlour_games.registry import GAMES
from tests.logs.writers import corrupt_value, read_games_and_failures


def build_logged_game(name, seed=0, until=None):
    match = play(Match(GAMES[name].setup(seed=seed)), BotPolicy("naive"), until)
    reply = match.answers[0].reply
    reply.thought, reply.seconds, reply.status = "Zoë\u2028\n\ud83d", 0.25, Status.INVALID
    reply.call = Call([{"role": "user", "content": "Hello"}], "{", schema={"a": [1]}, reply_ids=[7], logprobs=[-0.1])
    players = dict.fromkeys(match.seats, Player("bot", "naive"))
    played_at = datetime(2026, 5, 1, tzinfo=UTC)
    return LoggedGame(match, f"test:{name}/{seed}", players, played_at, "Us", {"arm": [1, None]}, "staff", False)


@pytest.fixture
def import_row(tmp_path):
    def import_single_row(row):
        (tmp_path / "out").write_text(row if isinstance(row, str) else json.dumps(row), encoding="utf-8")
        games, failures = read_games_and_failures(tmp_path / "out")
        [item] = games + failures
        return item

    return import_single_row


@pytest.mark.parametrize("until", [None, lambda match: len(match.answers) > 3], ids=["finished", "unfinished"])
@pytest.mark.parametrize("name", GAMES)
def test_match_round_trips_with_or_without_checksum(import_row, name, until):
    before = build_logged_game(name, until=until)
    line = dump_line(before)
    for after in (import_row(line), import_row(json.loads(line) | {"checksum": ""})):
        assert after.record.setup == before.record.setup
        assert after.record.log == before.record.log
        assert after.record.answers == before.record.answers
        assert replace(after, record=before.record, file="", provenance=None) == before
        assert dump_line(after) == line


def collect_column_types(value, path=""):
    if isinstance(value, dict):
        return {(path, tuple(value))}.union(
            *(collect_column_types(item, f"{path}.{key}") for key, item in value.items())
        )
    if isinstance(value, list):
        return set().union(*(collect_column_types(item, path) for item in value))
    return {(path, type(value))}


def test_every_column_has_one_type_in_every_game_and_no_nulls():
    """pandas and Arrow require a uniform schema."""
    column_types = collect_column_types([json.loads(dump_line(build_logged_game(name))) for name in GAMES])
    assert len(column_types) == len(dict(column_types))
    assert type(None) not in dict(column_types).values()


def test_missing_visibility_defaults_to_staff(import_row):
    row = json.loads(dump_line(build_logged_game("avalon")))
    del row["visibility"]
    assert import_row(row).visibility == "staff"


def test_newer_format_version_is_rejected(import_row):
    assert (
        "version 3 of the format"
        in import_row(json.loads(dump_line(build_logged_game("avalon"))) | {"version": 3}).reason
    )


def test_version_accepts_string_or_float(import_row):
    before = build_logged_game("avalon")
    for version in ("2", 2.0):
        assert import_row(json.loads(dump_line(before)) | {"version": version}).record.log == before.record.log


def test_unknown_event_error_names_event(import_row):
    line = dump_line(build_logged_game("avalon")).replace('"kind":"Led"', '"kind":"Lead"')
    assert import_row(line).reason == "Line 1. The events: Avalon has no event 'Lead'."


def test_replay_validation_runs_only_on_checksum_mismatch(import_row):
    row = json.loads(dump_line(build_logged_game("avalon")))
    assert "gives the winner as 'draw'" in import_row(row | {"winner": "draw"}).reason
    row["events"][-1]["data"] = json.dumps(json.loads(row["events"][-1]["data"]) | {"reason": "an older rule"})
    assert "the events differ from the rules" in import_row(row).reason
    assert import_row(row | {"checksum": compute_checksum(row)}).record.ended.reason == "an older rule"


@pytest.mark.parametrize("name", GAMES)
def test_corrupted_row_is_rejected_or_keeps_events(import_row, name):
    before, rng = build_logged_game(name, until=lambda match: len(match.answers) > 8), Random(name)
    line = dump_line(before)
    for _ in range(60):
        row = json.loads(line)
        checksummed_columns = {column: row.pop(column) for column in sorted(CHECKSUM_COLUMNS)}
        corrupt_value(rng.choice([row, checksummed_columns, checksummed_columns]), rng)
        item = import_row(row | checksummed_columns)
        assert hasattr(item, "reason") or item.record.log == before.record.log


def test_export_of_version_1_still_opens():
    """The file was written by version 0.1.0, from games between bots. Never write it again."""
    games, failures = read_games_and_failures(Path(__file__).parent / "fixtures" / "version-1.jsonl")
    assert not failures
    assert [(game.record.game.name, game.record.ended and game.record.ended.winner) for game in games] == [
        ("avalon", "evil"),
        ("werewolf", None),
        ("one-night", "wolves"),
    ]
    assert all(event.text() is not None for game in games for event, _, _ in game.record.log)
    assert games[0].record.answers[0].reply.call.reply_ids == [7]
