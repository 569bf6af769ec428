"""Reports keep table sizes and imported players apart, and count a repeated deal once."""

import csv

import pytest

from parlour.matches.models import Match
from parlour_evaluation.reports.base import generate_report
from parlour_evaluation.reports.registry import REPORTS
from tests.experiments.helpers import run_test_experiment
from tests.logs.writers import run_command, write_tournament
from tests.site.helpers import collapse_whitespace

pytestmark = pytest.mark.django_db


def play_games(seed, count=2, players=5):
    options = ("--games", count, "--seed", seed, "--players", players, "--set", "discussion=none")
    run_command("play", "avalon", *options, "--collection", "all")


def get_game_counts(report, table, **options):
    rows = generate_report(REPORTS[report], Match.objects.all(), options).get_table(table).rows
    return {row.name: row.cells["Games"].value for row in rows}


def test_repeated_seed_counts_once_on_the_leaderboard():
    play_games(seed=1)
    expected = run_command("report", "leaderboard")
    play_games(seed=1)
    assert Match.objects.count() == 4
    assert run_command("report", "leaderboard") | {"provenance": None} == expected | {"provenance": None}


def test_table_sizes_have_separate_rows(admin_client):
    play_games(seed=1, count=1)
    expected = run_command("report", "leaderboard")
    play_games(seed=2, players=7)
    assert get_game_counts("leaderboard", "good") == {"strong, 5 players": 1, "strong, 7 players": 2}
    assert run_command("report", "leaderboard", "--players", 5) == expected
    assert "2 games of 7 players" in collapse_whitespace(admin_client.get("/leaderboard/").text)
    wins = get_game_counts("evaluation", "wins")
    assert wins["strong, 5 players, good"] == 1
    assert wins["strong, 7 players, good"] == 2
    by_players = run_command("report", "reading", "--collection", "all")["by_players"]
    chances = {size: size_results["chance_by_round"]["1"] for size, size_results in by_players.items()}
    assert chances == pytest.approx({"5": 2 / 5, "7": 3 / 7})


def test_imported_games_are_not_credited_to_a_local_agent(tmp_path):
    play_games(seed=1, count=1)
    run_command("export", "--collection", "all", "--out", tmp_path / "games.jsonl")
    Match.objects.all().delete()
    run_command("import", tmp_path / "games.jsonl")
    play_games(seed=2)
    assert get_game_counts("leaderboard", "good") == {"strong, pool 1": 2, "strong (imported), pool 2": 1}
    wins = get_game_counts("evaluation", "wins")
    assert wins["strong, good"] == 2
    assert wins["strong (imported), good"] == 1


@pytest.mark.parametrize(
    ("agents", "title"),
    [({"agents": ["naive", "strong"]}, "Against naive"), ({"agents": ["strong"], "base": "naive"}, "Against the base")],
)
def test_gains_title_names_the_reference(agents, title):
    run_test_experiment("evaluation", side="good", games=1, shifts=0, options={"discussion": "none"}, **agents)
    assert generate_report(REPORTS["evaluation"], Match.objects.all(), {}).get_table("gains").title == title


def test_csv_has_no_empty_or_redundant_column():
    play_games(seed=1)
    text = run_command("report", "evaluation", "--collection", "all", "--format", "csv", text=True)
    expected = ["Agent", "Side", "Games", "Win rate", "Win rate low", "Win rate high", "Win rate games"]
    assert next(csv.reader(text.splitlines()))[:7] == expected


def test_f1_is_explained():
    play_games(seed=1)
    assert "harmonic mean of precision" in run_command("report", "evaluation", "--collection", "all", text=True)


def test_memories_page_replaces_a_player_who_is_not_in_the_tournament(tmp_path, admin_client):
    write_tournament(tmp_path, 1)
    run_command("import", tmp_path, "--collection", "cup")
    collection = Match.objects.get().collections.get()
    response = admin_client.get(f"/reports/{collection.pk}/memories/?tournament=cup&player=Nobody")
    assert "What Alice wrote" in response.text
