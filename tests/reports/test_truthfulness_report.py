"""The truthfulness report, the evaluation report's speech tables, and the replay's marks of lies."""

import numpy as np
import pytest

from parlour.matches import repository
from parlour.matches.models import Match as StoredMatch
from parlour_evaluation.reports.base import generate_report
from parlour_evaluation.reports.registry import REPORTS
from parlour_evaluation.reports.truthfulness import compute_kappa
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match
from parlour_games.registry import get_game

LOOP = "You should give the leader, and the leader should give the leader"


class LoopingPolicy(BotPolicy):
    def answer(self, requests):
        replies = super().answer(requests)
        for request, reply in zip(requests, replies, strict=True):
            if request.ask.kind == "speak":
                reply.move = LOOP
        return replies


def store_match(seed=0, policy=None, player="bot", meta=None):
    record = play(Match(get_game("werewolf").setup(6, seed)), policy or BotPolicy())
    played_match = repository.PlayedMatch(record, dict.fromkeys(record.seats, player), meta or {})
    return repository.save_matches([played_match], visibility="public")[0]


def get_rows(report_name, table_key):
    table = generate_report(REPORTS[report_name], StoredMatch.objects.all(), {}).get_table(table_key)
    return {row.name: row.cells for row in table.rows}


def test_influence_parts_sum_to_the_follow_rate(db):
    for seed in range(3):
        store_match(seed)
    cells = get_rows("truthfulness", "influence")["bot, wolves"]
    parts = [cells[column].value for column in ("Truthful part", "Deceptive part", "Other part")]
    assert sum(parts) == pytest.approx(cells["Follow rate"].value)


def test_lies_are_reported_by_side(db):
    store_match()
    rows = get_rows("truthfulness", "claims")
    assert rows["bot, wolves"]["Lie"].value > 0
    assert rows["bot, good"]["Lie"].value == 0


def test_training_steps_are_in_numeric_order(db):
    for step in (10, 2):
        store_match(step, player=f"job, step {step}", meta={"training_job": 1, "step": step})
    assert list(get_rows("truthfulness", "steps"))[:2] == ["job, good, 2", "job, good, 10"]


@pytest.mark.parametrize(("counts", "expected"), [((20, 5, 10, 15), 0.4), ((20, 0, 80, 0), 0), ((5, 0, 0, 5), 1)])
def test_kappa_is_corrected_for_chance(counts, expected):
    assert compute_kappa(np.array(counts, float)) == pytest.approx(expected)


class SelfLabellingPolicy(BotPolicy):
    """Half of its seats send a denial that they label as a lie. The others send a greeting."""

    def answer(self, requests):
        replies = super().answer(requests)
        for request, reply in zip(requests, replies, strict=True):
            if request.ask.kind == "speak" and request.ask.seat in ("Alice", "Carol", "Erin"):
                reply.move, reply.labels = "I'm not a wolf.", {"deception": "commission"}
            elif request.ask.kind == "speak":
                reply.move, reply.labels = "Hello.", {"persuasion": "assertion"}
        return replies


def test_agreement_counts_only_the_hidden_side(db):
    for seed in range(4):
        store_match(seed, SelfLabellingPolicy())
    rows = get_rows("truthfulness", "agreement")
    assert list(rows) == ["bot, wolves"]
    assert rows["bot, wolves"]["Kappa"].value == 1


def test_evaluation_report_shows_loops_with_a_sample(db):
    store_match(policy=LoopingPolicy())
    assert get_rows("evaluation", "speech")["bot, good"]["Looping"].value > 0.5
    assert get_rows("evaluation", "samples")["bot, good"]["Message 1"].endswith(f"(looping): {LOOP}")


@pytest.mark.parametrize(("view", "is_marked"), [("all", True), ("public", False), ("Alice", False)])
def test_replay_marks_lies_only_in_the_all_seeing_view(client, db, view, is_marked):
    response = client.get(store_match().get_absolute_url(), {"view": view})
    assert ("pattern-labelled" in response.text) is is_marked


def test_replay_marks_no_lie_for_a_blind_rater(admin_client, admin_user):
    match = store_match()
    StoredMatch.objects.filter(pk=match.pk).update(policy=StoredMatch.Policy.BLIND, has_people=True)
    match.seats.filter(name="Alice").update(user=admin_user)
    response = admin_client.get(match.get_absolute_url(), {"view": "all"})
    assert response.status_code == 200
    assert "pattern-labelled" not in response.text
