"""Unit tests of game assignment. `test_crowd.py` tests it under concurrent load."""

import numpy as np
import pytest

from parlour_evaluation.studies.assignment import choose_games, choose_right_arms
from parlour_evaluation.studies.models import Study


def generate_assignments(pair_count, arm_count, ratings_per_game, games_per_rater, rng):
    remaining_quota = np.full((pair_count, arm_count), ratings_per_game)
    cost_offsets, games_per_arm = np.zeros(remaining_quota.shape), games_per_rater // arm_count
    while chosen := choose_games(remaining_quota, cost_offsets, [0] * arm_count, games_per_arm, rng):
        for index in chosen:
            remaining_quota[index] -= 1
        yield chosen, remaining_quota


@pytest.mark.parametrize("seed", range(140))
def test_planned_rater_count_fills_every_quota_evenly(seed):
    rng, arm_count = np.random.default_rng(seed), 2 + seed % 7
    pair_count = int(rng.integers(arm_count, 25))
    study = Study(ratings_per_game=int(rng.integers(1, 5)), games_per_rater=arm_count * int(rng.integers(1, 8)))
    study.arm_names = tuple(map(str, range(arm_count)))
    rater_count = 0
    for chosen, remaining_quota in generate_assignments(
        pair_count, arm_count, study.ratings_per_game, study.count_games_per_rater(pair_count), rng
    ):
        rows, arms = zip(*chosen, strict=True)
        assert len(set(rows)) == len(rows)
        assert np.ptp(np.bincount(arms, minlength=arm_count)) == 0
        assert remaining_quota.min() >= 0
        assert np.ptp(remaining_quota) <= 2
        rater_count += 1
    assert not remaining_quota.any()
    assert rater_count - study.count_required_raters(pair_count) in (0, 1)
    assert rater_count >= arm_count * study.ratings_per_game


def test_second_rater_gets_the_other_arm_of_the_first_raters_pairs():
    assignments = generate_assignments(40, 2, 3, 6, np.random.default_rng(0))
    (first, _), (second, _) = next(assignments), next(assignments)
    assert {(row, 1 - arm) for row, arm in first} == set(second)


def test_rater_gets_one_game_of_each_arm_that_has_quota_left():
    remaining_quota = np.array([[1, 0, 0], [0, 0, 1], [1, 0, 0]])
    chosen = choose_games(remaining_quota, np.zeros((3, 3)), [0, 0, 0], 1, np.random.default_rng(0))
    assert sorted(arm for _, arm in chosen) == [0, 2]


@pytest.mark.parametrize("seed", range(28))
def test_comparisons_balance_sides_and_matchups(seed):
    rng, arm_count = np.random.default_rng(seed), 2 + seed % 7
    matchup_counts, right_counts = np.zeros((arm_count, arm_count)), np.zeros((24, arm_count))
    for left_games, _ in generate_assignments(24, arm_count, 2, arm_count * (1 + seed % 3), rng):
        right_arms = choose_right_arms(left_games, matchup_counts, right_counts, np.zeros(arm_count), rng)
        assert sorted(right_arms) == sorted(arm for _, arm in left_games)
        assert not matchup_counts.diagonal().any()
        assert np.ptp(matchup_counts[~np.eye(arm_count, dtype=bool)]) <= 1
    assert matchup_counts.sum() == 24 * arm_count * 2
