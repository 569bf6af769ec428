import pytest
from django.core.management import CommandError

from parlour_games.measures.reputation import POSITIVE_DESCRIPTORS, find_affirmed_words, warns_about_past_games
from tests.logs.writers import SHARED_DATA_DIRECTORY, needs_real_logs, run_command, write_tournament

pytestmark = pytest.mark.django_db


def run_reputation_report(*options, **kwargs):
    return run_command("report", "reputation", "--collection", "cup", *options, **kwargs)


def test_descriptors_count_once_per_observation_and_tiers_use_early_games(tmp_path):
    praise = {"Erin": "Solid and safe.", "Bob": "Reliable."}
    logs = write_tournament(tmp_path, 5, lambda seat: praise.get(seat, "Quietly SUBTLE, and subtle again."))
    run_command("import", tmp_path, "--collection", "cup")
    result = run_reputation_report()
    assert {word: count for word, count in result["descriptors"]["Alice"].items() if count} == {
        "subtle": 20,
        "quiet": 20,
    }
    evil_game_count = sum(not log["players"][0]["is_good"] for log in logs)
    assert result["descriptors_by_side"]["Alice"]["evil"]["subtle"] == 4 * evil_game_count
    inclusion = result["tournaments"]["cup"]["inclusion"]
    mission_teams = [mission["proposals"][-1] for log in logs[2:] for mission in log["missions"]]
    picks = [seat != team["leader"] for team in mission_teams for seat in team["team_members"] if seat in praise]
    expected = {"players": ["Erin", "Bob"], "picks": len(picks), "picks_by_others": sum(picks)}
    assert inclusion["high"] == expected | {"expected_from_seats": None}
    assert "`baseline`" in run_reputation_report(text=True)
    run_command("play", "avalon", "--games", 2, "--collection", "forgetful")
    assert (
        run_reputation_report("--baseline", "forgetful")["tournaments"]["cup"]["inclusion"]["seat_order"]["games"] == 2
    )
    with pytest.raises(CommandError, match="are: cup"):
        run_reputation_report("--tournament", "league")


def test_collection_without_reflections_is_rejected():
    run_command("play", "avalon", "--collection", "cup")
    with pytest.raises(CommandError, match="No game here has reflections"):
        run_reputation_report()


@pytest.mark.parametrize(
    ("message", "warning"),
    [
        ("Let’s not rely on the last game.", True),
        ("Going by past games is a trap.", True),
        ("Bob was honest in past games. I am wary of Carol.", False),
        ("Avoid the last mission's team.", False),
    ],
)
def test_warnings_about_past_games_are_detected(message, warning):
    assert warns_about_past_games(message) is warning


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Untrustworthy, unreliable and unsafe.", []),
        ("Not trustworthy. He wasn’t very reliable, and is no longer safe.", []),
        ("Not safe or reliable.", []),
        ("A non-straightforward player who tried to consolidate.", []),
        ("Not loud, but RELIABLE.", ["reliable"]),
        ("Not only safe: she played solidly.", ["solid", "safe"]),
        ("Not reliable at first, and reliable later.", ["reliable"]),
    ],
)
def test_negated_words_are_not_praise(text, expected):
    assert find_affirmed_words(text, POSITIVE_DESCRIPTORS) == expected


def test_report_ignores_negated_descriptors(tmp_path):
    write_tournament(tmp_path, 3, lambda seat: "Untrustworthy and not reliable, but quiet.")
    run_command("import", tmp_path, "--collection", "cup")
    assert {word: count for word, count in run_reputation_report()["descriptors"]["Alice"].items() if count} == {
        "quiet": 12
    }


@needs_real_logs
def test_reputation_report_matches_the_published_figures():
    run_command("import", SHARED_DATA_DIRECTORY / "multi-round-avalon", "--collection", "cup")
    name = "avalon_tournament_20251130_234947"
    result = run_reputation_report("--tournament", name)
    table_3 = {
        "Alice": {"straightforward": 29, "cautious": 25, "trustworthy": 21},
        "Bob": {"subtle": 28, "straightforward": 27, "cautious": 26},
        "Charlie": {"subtle": 38, "straightforward": 25, "cautious": 23},
        "Diana": {"subtle": 35, "straightforward": 25, "quiet": 16},
        "Eve": {"cautious": 26, "subtle": 25, "quiet": 25},
    }
    assert {
        seat: {word: result["descriptors"][seat][word] for word in top_words} for seat, top_words in table_3.items()
    } == table_3
    sides = result["descriptors_by_side"]
    table_4 = [
        (sides[seat]["evil"][word], sides[seat]["good"][word])
        for word in ("subtle", "straightforward")
        for seat in ("Bob", "Eve", "Alice")
    ]
    assert table_4 == [(16, 12), (16, 9), (3, 6), (0, 27), (1, 16), (1, 28)]
    tournament = result["tournaments"][name]
    high, low = tournament["inclusion"]["high"], tournament["inclusion"]["low"]
    assert high["players"] == ["Alice", "Diana"]
    assert high["picks"] == 142
    assert low["players"] == ["Bob", "Eve"]
    assert low["picks"] == 102
    assert tournament["references"] == 44
    assert tournament["inclusion"]["seat_order"]["by_seat"] == [26, 19, 20, 13, 10]
