"""Attribution of games and seats to players across experiments, imports and stand-ins."""

import pytest

from parlour.matches import repository
from parlour.matches.models import Collection, Match
from parlour_evaluation.reports.base import generate_report
from parlour_evaluation.reports.inclusion import compute_seat_order_baselines
from parlour_evaluation.reports.registry import REPORTS
from parlour_evaluation.reports.score_frame import ScoreFrame
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match as Engine
from parlour_games.engine import Status
from parlour_games.registry import GAMES
from tests.experiments.conftest import endpoint, remote  # noqa: F401
from tests.experiments.helpers import SHORT_GAME_SETTINGS, get_matches_by_trial, get_report_rows, run_test_experiment
from tests.logs.writers import run_command

pytestmark = pytest.mark.django_db
GOOD_SIDE_SETTINGS = {"side": "good", "shifts": 0, "games": 6}


def get_rows_for_all_matches(report, table):
    generated = generate_report(REPORTS[report], Match.objects.all(), {})
    return {
        row.name: row.cells
        for report_table in generated.result.tables
        if report_table.key == table
        for row in report_table.rows
    }


@pytest.mark.parametrize(
    "other_settings", [{"players": [6]}, {"opponents": ["random"]}, {"options": {"discussion": "none"}}]
)
def test_games_with_one_seed_are_paired_only_under_equal_settings(other_settings):
    run_test_experiment("evaluation", agents=["naive"], **GOOD_SIDE_SETTINGS)
    run_test_experiment("evaluation", agents=["strong"], **GOOD_SIDE_SETTINGS, **other_settings)
    assert not get_rows_for_all_matches("evaluation", "gains")
    run_test_experiment("evaluation", agents=["strong"], **GOOD_SIDE_SETTINGS)
    [gain] = get_rows_for_all_matches("evaluation", "gains").values()
    assert gain["Win rate"].count == 6


def test_gain_includes_every_experiment():
    for opponent in ("strong", "random", "random"):
        run_test_experiment("evaluation", agents=["strong"], base="naive", opponents=[opponent], **GOOD_SIDE_SETTINGS)
    gain, reading = (
        get_rows_for_all_matches("evaluation", "gains")["strong vs naive, good"]["F1"],
        get_rows_for_all_matches("evaluation", "reading"),
    )
    assert gain.value == pytest.approx(reading["strong, good"]["F1"].value - reading["naive, good"]["F1"].value)
    assert gain.count == 18
    assert sorted(pk for pk, _ in gain.games) == sorted(Match.objects.values_list("id", flat=True))


def test_an_agent_is_not_credited_with_its_opponents_play():
    experiment = run_test_experiment("evaluation", agents=["random"], games=6, shifts=0)
    [(name, cells)] = get_report_rows(experiment, "effort", "deception").items()
    assert name == "random, evil, 5 players"
    assert cells["Passed early"].count == 6
    memory, reading = get_report_rows(experiment, "conditions", "memory"), get_report_rows(experiment, "reading")
    good = memory["random, good, 5 players, off"]
    assert good["F1"].value == reading["random, good"]["F1"].value
    assert good["Good win"].value == get_report_rows(experiment, "wins")["random, good"]["Win rate"].value


def test_agent_without_intents_has_no_intent_scores(remote):  # noqa: F811
    remote("plain", intent=False)
    remote("aiming")
    experiment = run_test_experiment(
        "evaluation", agents=["plain", "aiming", "random"], side="minion", games=4, game="one-night"
    )
    for table, report in (("goods", "evaluation"), ("influence", "influence")):
        rows = get_report_rows(experiment, table, report)
        assert len(rows) == 3
        assert all(cells["Wolf protection"] for cells in rows.values())
        assert [name for name, cells in rows.items() if cells["Target hit"]] == ["aiming, minion"]
    assert {name: cells.get("Not measured") for name, cells in get_report_rows(experiment, "influence").items()} == {
        "plain, minion": "Intent is off in the agent's settings",
        "aiming, minion": None,
        "random, minion": "It stated no intent to score",
    }


@pytest.mark.parametrize(("own_move_count", "expected_game_count"), [(0, 1), (1, 1), (100, 2)])
def test_game_played_mostly_by_a_stand_in_is_not_ranked(own_move_count, expected_game_count):
    """A stand-in makes Alice's moves after the first `own_move_count`, and always makes her last move."""
    records = [play(Engine(GAMES["avalon"].setup(seed=seed)), BotPolicy()) for seed in range(2)]
    alice_replies = [answer.reply for answer in records[0].answers if answer.seat == "Alice" and answer.kind != "probe"]
    for reply in alice_replies[min(own_move_count, len(alice_replies) - 1) :]:
        reply.status = Status.STAND_IN
    repository.save_matches(
        [repository.PlayedMatch(record, dict.fromkeys(record.seats, "model")) for record in records]
    )
    assert run_command("report", "leaderboard")["games"] == expected_game_count


def test_seat_order_baseline_excludes_unfinished_games():
    run_test_experiment("approval", agents=["strong"], games=4)
    run_command("play", "avalon", "--games", 3)
    finished_count = Match.objects.filter(state=Match.State.FINISHED).count()
    assert {baseline.count for baseline in compute_seat_order_baselines(ScoreFrame(Match.objects.all()))[5]} == {
        finished_count
    }


def test_tournaments_with_the_same_name_are_reported_separately(remote):  # noqa: F811
    remote()
    first, second = (
        run_test_experiment("memory", agents=["model"], memory="on", games=2, tournaments=1, **SHORT_GAME_SETTINGS)
        for _ in range(2)
    )
    name = get_matches_by_trial(first)[0, 0].meta["tournament"]
    for match in get_matches_by_trial(second).values():
        Match.objects.filter(pk=match.pk).update(meta=match.meta | {"tournament": name})
    Collection.objects.create(name="both").matches.set(Match.objects.all())
    tournaments = run_command("report", "reputation", "--collection", "both")["tournaments"]
    assert {name: tournament["games"] for name, tournament in tournaments.items()} == {name: 2, f"{name} (2)": 2}
