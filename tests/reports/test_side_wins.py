"""In Spyfall one player can have most points, but a whole side wins."""

import re

import pytest

from parlour.live.rendering import render_for_audience
from parlour.matches import repository
from parlour.matches.access import Audience
from parlour.matches.models import Match, Seat
from parlour_evaluation.reports import evaluation, leaderboard
from parlour_evaluation.reports.base import generate_report
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match as Engine
from parlour_games.registry import GAMES
from tests.logs.writers import run_command
from tests.studies.raters import create_draft_study

pytestmark = pytest.mark.django_db


def test_win_rates_count_side_wins(admin_client):
    win_count = run_command("play", "spyfall", "--games", 8, "--seed", 1)["winners"]["locals"]
    assert Seat.objects.filter(side="locals", won=True).count() < 4 * win_count
    wins = generate_report(evaluation.REPORT, Match.objects.all(), {}).get_table("wins")
    ranking = generate_report(leaderboard.REPORT, Match.objects.all(), {}).get_table("locals")
    assert [table.rows[0].cells["Win rate"].value for table in (wins, ranking)] == [win_count / 8] * 2
    assert admin_client.get("/agents/strong/").context["results"].get(side="locals")["wins"] == 4 * win_count


def test_study_item_counts_a_side_win():
    items = list(create_draft_study(game="spyfall", side="locals").get_kept_items())
    assert any(item.won for item in items)
    assert all(item.won == (item.match.winner == "locals") for item in items)


def test_result_heading_distinguishes_player_and_side_wins():
    outcomes = set()
    for seed in range(8):
        played = play(Engine(GAMES["spyfall"].setup(seed=seed)), BotPolicy("strong"))
        [match] = repository.save_matches([repository.PlayedMatch(played, {})])
        for seat in match.seats.all():
            turn = render_for_audience(match, Audience(seat.name, is_player=True, sees_identities=True)).parts["turn"]
            outcomes.add((re.search(r"<h2>\s*(.*?)\s*</h2>", turn, re.S)[1], seat.side == match.winner, seat.won))
    assert outcomes == {("You win", True, True), ("Your side wins", True, False), ("You lose", False, False)}
