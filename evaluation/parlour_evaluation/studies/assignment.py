"""Balanced random assignment of games to raters, under a quota of ratings per game.

A rater is assigned all of their games at consent, so that all arms are equally represented and a full study rejects
them before they do any work. In a comparison, the quota applies to the game on the left. Every change to a quota
happens under the study's row lock.
"""

import secrets
from collections import Counter
from math import ceil

import numpy as np
from django.db import transaction
from django.db.models import Count, QuerySet
from django.utils import timezone
from numpy.typing import NDArray
lazy from scipy import optimize

from parlour_evaluation.studies.models import Assignment, Form, Rater, Study

FORBIDDEN_COST = 1e9
PRIORITY_COST = -1e4
ATTENTION_CHECK_POINTS = range(1, 6)
GameIndexes = list[tuple[int, int]]
"""Games, as (pair index, arm index)."""


def get_active_assignments(study: Study) -> QuerySet[Assignment]:
    """Return the assignments that count towards quotas: not lapsed, and not of an excluded rater."""
    return Assignment.objects.filter(rater__study=study, rater__excluded="", lapsed=False)


def has_capacity(study: Study) -> bool:
    """Return whether any game is below its quota, ignoring expired reservations."""
    unexpired = get_active_assignments(study).exclude(submitted=None, rater__held_until__lt=timezone.now())
    # Counted by game: a reinstated rater can put a game over its quota.
    full_games = (
        unexpired.values("item").annotate(rating_count=Count("id")).filter(rating_count__gte=study.ratings_per_game)
    )
    return full_games.count() < study.get_kept_items().count()


def solve_min_cost_assignment(cost: NDArray, rated_counts: list[int], games_per_arm: int) -> GameIndexes:
    """Return the largest minimum-cost set of games from distinct pairs that balances the rater's arms, or [].

    `cost` has shape (pairs, arms). `rated_counts` holds the rater's submitted ratings per arm, which count towards the
    maximum of `games_per_arm`.
    """
    available_counts = (cost < FORBIDDEN_COST).sum(axis=0)
    for target_count in range(min(games_per_arm, *(available_counts + rated_counts)), max(rated_counts) - 1, -1):
        slot_arms = np.repeat(range(len(rated_counts)), [target_count - count for count in rated_counts])
        slot_indices, pair_indices = optimize.linear_sum_assignment(cost[:, slot_arms].T)
        if len(slot_indices) == len(slot_arms) and (cost[pair_indices, slot_arms[slot_indices]] < FORBIDDEN_COST).all():
            return list(zip(pair_indices.tolist(), slot_arms[slot_indices].tolist(), strict=True))
    return []


def choose_games(
    remaining_quota: NDArray,
    cost_offsets: NDArray,
    rated_counts: list[int],
    games_per_arm: int,
    rng: np.random.Generator,
) -> GameIndexes:
    """Choose one rater's games. `remaining_quota` and `cost_offsets` have shape (pairs, arms).

    Prefer games with the largest `remaining_quota`, then those whose pair has a game with more ratings. Whenever the
    study closes, its ratings are then evenly spread and few pairs are half rated.
    """
    # Each rating of a pair needs a different rater, so a pair that needs every remaining rater has priority.
    remaining_raters = ceil(remaining_quota.sum() / (len(rated_counts) * games_per_arm))
    priority = np.clip(remaining_quota.sum(axis=1, keepdims=True) - remaining_raters + 1, 0, len(rated_counts))
    has_larger_deficit = remaining_quota > remaining_quota.min(axis=1, keepdims=True)
    noise = rng.random(remaining_quota.shape)
    cost = cost_offsets + PRIORITY_COST / 4 * priority - 4 * remaining_quota - 2 * has_larger_deficit + noise
    cost = np.where(remaining_quota > 0, cost, FORBIDDEN_COST)
    chosen = solve_min_cost_assignment(cost, rated_counts, games_per_arm)
    if not chosen and not any(rated_counts):
        # After a dropout, some arm may have no quota left. Assign one game of each other arm, or they stay unrated.
        indexes = zip(*(axis.tolist() for axis in optimize.linear_sum_assignment(cost)), strict=True)
        return [index for index in indexes if cost[index] < FORBIDDEN_COST]
    return chosen


def choose_right_arms(
    left_games: GameIndexes,
    matchup_counts: NDArray,
    right_counts: NDArray,
    rater_right_counts: NDArray,
    rng: np.random.Generator,
) -> list[int]:
    """Return the arm to show on the right of each of `left_games`, and add the choices to the three arrays of counts.

    In order of priority, it balances the rater's right arms (`rater_right_counts`, by arm), the study's comparisons
    (`matchup_counts`, by left and right arm), and the right games (`right_counts`, by pair and arm).
    """
    arm_count, right_arms = len(matchup_counts), dict[int, int]()
    while len(right_arms) < len(left_games):
        # A round has at most one game per left arm. A full round is a derangement, so it has each arm once per side.
        game_by_arm = {arm: index for index, (_, arm) in enumerate(left_games) if index not in right_arms}
        rows, left_arms = np.array([left_games[index] for index in game_by_arm.values()]).T
        cost = rng.random((len(rows), arm_count)) / arm_count + right_counts[rows]
        for counts in (matchup_counts[left_arms], rater_right_counts):
            cost = cost + counts * (arm_count * np.ptp(cost) + 1)
        cost[np.arange(len(rows)), left_arms] = np.inf
        chosen_arms = optimize.linear_sum_assignment(cost)[1]
        matchup_counts[left_arms, chosen_arms] += 1
        right_counts[rows, chosen_arms] += 1
        rater_right_counts[chosen_arms] += 1
        right_arms.update(zip(game_by_arm.values(), chosen_arms.tolist(), strict=True))
    return [right_arms[index] for index in range(len(left_games))]


def choose_right_items(rater: Rater, item_ids: NDArray, left_games: GameIndexes, rng: np.random.Generator) -> list[int]:
    """Return the id of the item to compare with each of `left_games`. `item_ids` has shape (pairs, arms)."""
    indexes = {item_id: index for index, item_id in np.ndenumerate(item_ids)}
    arm_count = item_ids.shape[1]
    matchup_counts, right_counts = np.zeros((arm_count, arm_count)), np.zeros(item_ids.shape)
    rater_right_counts = np.zeros(arm_count)
    comparisons = get_active_assignments(rater.study).values_list("rater", "item", "right_item")
    for rater_id, left_id, right_id in comparisons:
        (row, left_arm), (_, right_arm) = indexes[left_id], indexes[right_id]
        matchup_counts[left_arm, right_arm] += 1
        right_counts[row, right_arm] += 1
        rater_right_counts[right_arm] += rater_id == rater.pk
    right_arms = choose_right_arms(left_games, matchup_counts, right_counts, rater_right_counts, rng)
    return [item_ids[row, arm] for (row, _), arm in zip(left_games, right_arms, strict=True)]


def assign_games(rater: Rater) -> bool:
    """Assign the rater's remaining games, preferring those with a draft. Return False if none is available."""
    study, arm_count = rater.study, len(rater.study.arm_names)
    id_rows = study.get_kept_items().order_by("pair", "arm").values_list("pair", "id")
    pair_ids, item_ids = np.array(id_rows).reshape(-1, arm_count, 2).transpose(2, 0, 1)
    assigned_counts = Counter(get_active_assignments(study).values_list("item", flat=True))
    used_quota = np.array([[assigned_counts[item_id] for item_id in row] for row in item_ids.tolist()])
    remaining_quota = (study.ratings_per_game - used_quota).clip(0)
    cost_offsets, rated_counts, draft_ids = np.zeros(remaining_quota.shape), [0] * arm_count, {}
    for previous in rater.assignments.all():
        row, arm = np.argwhere(item_ids == previous.item_id)[0]
        cost_offsets[row] = 2 * FORBIDDEN_COST
        if previous.submitted:
            rated_counts[arm] += 1
        else:
            cost_offsets[row, arm], draft_ids[int(row), int(arm)] = PRIORITY_COST, previous.pk
    rng = np.random.default_rng()
    games_per_arm = study.count_games_per_rater(len(item_ids)) // arm_count
    chosen = choose_games(remaining_quota, cost_offsets, rated_counts, games_per_arm, rng)
    rater.assignments.filter(pk__in=[draft_ids[index] for index in chosen if index in draft_ids]).update(lapsed=False)
    new_games = [index for index in chosen if index not in draft_ids]
    rng.shuffle(new_games)
    right_ids = choose_right_items(rater, item_ids, new_games, rng) if study.is_comparison else [None] * len(new_games)
    Assignment.objects.bulk_create(
        Assignment(rater=rater, pair_id=pair_ids[index], item_id=item_ids[index], right_item_id=right_id)
        for index, right_id in zip(new_games, right_ids, strict=True)
    )
    return bool(chosen)


@transaction.atomic
def open_next_game(rater: Rater) -> Assignment | None:
    """Open and return the rater's first pending assignment. Attention checks are evenly spaced over their games."""
    study = rater.study
    study.lock_and_check_state()
    assignment = rater.pending_assignments.first()
    if assignment and assignment.opened is None:
        game_count = rater.assignments.filter(lapsed=False).count()
        check_count = min(study.attention_checks, game_count // 2)
        game_number = game_count - rater.pending_assignments.count() + 1
        open_form(assignment, game_number in {n * game_count // check_count for n in range(1, check_count + 1)})
    return assignment


def open_form(form: Form, with_check: bool) -> None:
    """Start the form's timer and, if `with_check`, draw the score that its attention check asks for."""
    form.opened, form.check_asked = timezone.now(), secrets.choice(ATTENTION_CHECK_POINTS) if with_check else None
    form.save(update_fields=["opened", "check_asked"])
