"""Belief, influence and validity measures, checked against hand-computed values."""

from itertools import combinations
from statistics import fmean

import pytest

from parlour_games.avalon import AVALON
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import (
    EVERYONE,
    NOBODY,
    Answer,
    Belief,
    Dealt,
    LogEntry,
    Match,
    Probed,
    Record,
    Reply,
    Status,
    Voted,
)
from parlour_games.measures.beliefs import compute_set_f1, score_beliefs
from parlour_games.measures.influence import (
    compute_follow_rate,
    compute_follow_shift,
    compute_target_outcome,
    score_speeches,
)
from parlour_games.measures.validity import count_valid_replies
from parlour_games.werewolf import WEREWOLF

SETUP = WEREWOLF.setup(6)
WOLVES = ("Erin", "Frank")


def build_record(events, answers):
    """Erin and Frank are the wolves. `events` are (event, audience, step)."""
    sides = {seat: WEREWOLF.hidden if seat in WOLVES else WEREWOLF.sides[0] for seat in SETUP.seats}
    deal = [LogEntry(Dealt(seat, "", side), (seat,), -1) for seat, side in sides.items()]
    return Record(SETUP, deal + [LogEntry(*event) for event in events], answers)


def score_probe_replies(*replies, with_odds=()):
    probe = Probed(1, (("Alice", SETUP.seats[1:], 2),), WOLVES)
    return score_beliefs(
        build_record([(probe, NOBODY, 3)], [Answer(3, "Alice", "probe", reply) for reply in replies]), with_odds
    )


def test_scores_of_partly_correct_belief():
    odds = {"Bob": 0.5, "Carol": 0.0, "Dave": 0.0, "Erin": 1.0, "Frank": 0.5}
    (score,) = score_probe_replies(Reply(("Bob", "Erin"), belief=Belief(("Bob", "Erin"), odds)))
    assert score.round == 1
    assert score.seat == "Alice"
    assert score.f1 == 0.5
    assert score.accuracy == 0.6
    assert score.brier == 0.1


def test_chance_is_mean_over_every_possible_answer():
    scores = [score_probe_replies(Reply(named))[0] for named in combinations(SETUP.seats[1:], 2)]
    assert fmean(score.f1 for score in scores) == pytest.approx(scores[0].chance) == pytest.approx(0.4)
    assert scores[0].brier is None


def test_invalid_belief_scores_worst_even_if_its_substitute_is_right():
    (score,) = score_probe_replies(Reply(WOLVES, Status.INVALID), with_odds=["Alice"])
    assert score.f1 == 0
    assert score.accuracy == 0
    assert score.brier == 1


def test_missing_odds_are_penalized_only_when_requested():
    assert score_probe_replies(Reply(WOLVES, Status.INVALID))[0].brier is None
    assert score_probe_replies(Reply(WOLVES), with_odds=["Alice"])[0].brier == 1


def test_humans_and_stand_ins_are_not_scored():
    assert score_probe_replies() == score_probe_replies(Reply(WOLVES, Status.STAND_IN)) == []


def test_set_f1():
    assert [compute_set_f1(named, "ab") for named in ("ab", "a", "abcd", "cd", "")] == [1, 2 / 3, 2 / 3, 0, 0]


BALLOTS = {"Alice": "Erin", "Bob": "Erin", "Carol": "Erin", "Dave": "Bob", "Erin": "Bob", "Frank": "Dave"}


def build_speech_record(seat, intent, step=0):
    secret = Voted("Attack", (("Erin", "Carol"), ("Frank", "Carol")), "Carol")
    speech = Answer(step, seat, "speak", Reply("", intent=intent))
    return build_record(
        [(secret, WOLVES, 1), (Voted("Exile", tuple(BALLOTS.items()), "Erin"), EVERYONE, 2)], [speech]
    ), speech


@pytest.mark.parametrize(
    ("seat", "intent", "rate", "outcome"),
    [
        ("Alice", "Erin", 2 / 5, 1),
        ("Dave", "Erin", 3 / 5, 1),
        ("Dave", "Bob", 0, 0),  # An innocent player.
        ("Alice", "Frank", 0, 0),
        ("Alice", None, 0, 0),
        ("Frank", "Bob", 1 / 4, 0),  # Only the innocent voters count.
        ("Frank", "Erin", 0, 0),  # A teammate.
        ("Frank", "abstain", 0, 0),
    ],
)
def test_follow_rate_counts_other_voters_for_valid_target(seat, intent, rate, outcome):
    assert compute_follow_rate(*build_speech_record(seat, intent)) == rate
    assert compute_target_outcome(*build_speech_record(seat, intent)) == outcome


def test_speech_after_last_vote_is_not_scored():
    match, speech = build_speech_record("Alice", "Erin", step=3)
    assert compute_follow_rate(match, speech) is None
    assert score_speeches(match) == []


def compute_follow_shifts(level, seed):
    match = play(Match(AVALON.setup(seed=seed)), BotPolicy(level))
    log, lineup = list(match.log), dict.fromkeys(match.seats, BotPolicy(level))
    shifts = {compute_follow_shift(match, answer, lineup) for answer in match.answers if answer.kind == "speak"}
    assert match.log == log
    return shifts


def test_follow_shift_is_zero_for_bots_that_ignore_speech():
    assert compute_follow_shifts("blind", 0) == {0}
    assert any(max(compute_follow_shifts("naive", seed)) > 0 for seed in range(10))


def test_validity_counts_neither_forced_moves_nor_stand_ins():
    statuses = {"Alice": [*Status, Status.OK], "Bob": [Status.INVALID]}
    match = build_record(
        [],
        [
            Answer(0, seat, "vote", Reply("", status))
            for seat, seat_statuses in statuses.items()
            for status in seat_statuses
        ],
    )
    assert count_valid_replies(match) == (2, 4)
    assert count_valid_replies(match, ["Alice"]) == (2, 3)
    assert count_valid_replies(match, []) == (0, 0)
