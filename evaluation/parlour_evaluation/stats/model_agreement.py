"""Agreement between a model rater and people, beside the agreement of people with each other.

Both are the same statistic, over pairs of answers to one task, so that they can be compared. Intervals come from the
delete-one-deal jackknife, and are conditional on the study's raters.
"""

from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np
lazy from scipy import stats

from parlour_evaluation.stats.clustered import compute_variance_of_replicates
from parlour_evaluation.stats.preferences import LEFT_WINS_BY_CHOICE, Judgement
from parlour_evaluation.stats.ratings import (
    PAPER_SCALES,
    FloatArray,
    IntArray,
    Json,
    Rating,
    Scale,
    build_score_matrix,
    encode_labels,
    renumber_densely,
)
from parlour_games.intervals import compute_t_interval

MIN_DEALS_FOR_INTERVAL = 3


def compute_model_agreement(
    human_ratings: Sequence[Rating],
    model_ratings: Sequence[Rating],
    scales: Sequence[Scale] = PAPER_SCALES,
    pairs: Collection[str] | None = None,
) -> Json:
    """Return the agreement on each of `scales`, over the games that both rated, in `pairs` only if given.

    `spearman` and `bias` (model minus human) compare the model with each game's mean human score. `with_people` is
    Spearman's rho between the model and one person, and `between_people` that between two people.
    """
    model_by_game = {rating.game: rating for rating in model_ratings if pairs is None or rating.pair in pairs}
    shared = sorted((rating for rating in human_ratings if rating.game in model_by_game), key=lambda rating: rating[:4])
    games, deals = encode_labels(r.game for r in shared), encode_labels((r.pair, r.opponent) for r in shared)
    human_matrix = build_score_matrix(shared, len(scales))
    model_matrix = build_score_matrix([model_by_game[rating.game] for rating in shared], len(scales))
    results = {}
    for scale, human_scores, model_scores in zip(scales, human_matrix, model_matrix, strict=True):
        mask = np.isfinite(human_scores + model_scores)
        human_points, model_points = (
            scores[mask].astype(np.int64) - scale.low for scores in (human_scores, model_scores)
        )
        tasks = renumber_densely(games[mask])
        results[scale.key] = {
            **compare_game_means(tasks, human_points, model_points),
            **compare_answers(deals[mask], tasks, human_points, model_points, scale.span + 1, compute_table_spearman),
        }
    return {"games": len(set(games.tolist())), "deals": len(set(deals.tolist())), "scales": results}


def compute_choice_agreement(
    judgements: Sequence[Judgement], model_scores: Mapping[tuple[str, str], float], pairs: Collection[str] | None = None
) -> Json:
    """Return how often the model's choice equals a person's, and how often two people's choices are equal.

    `model_scores` has the model's score by (pair, arm). It chooses the game with the higher score, or a tie.
    """
    shared = [
        judgement
        for judgement in sorted(judgements)
        if judgement.choice
        and (pairs is None or judgement.pair in pairs)
        and all((judgement.pair, arm) in model_scores for arm in (judgement.left, judgement.right))
    ]
    # Code each choice as 0, 1 or 2 for the alphabetically first arm, so that both orders of one task are comparable.
    signs = np.array([1 if j.left < j.right else -1 for j in shared], dtype=np.int64)
    human_signs = np.array([2 * LEFT_WINS_BY_CHOICE[j.choice] - 1 for j in shared], dtype=np.int64)
    model_signs = np.sign([model_scores[j.pair, j.left] - model_scores[j.pair, j.right] for j in shared])
    deals = encode_labels(j.pair for j in shared)
    tasks = encode_labels((j.pair, frozenset((j.left, j.right))) for j in shared)
    human_points, model_points = signs * human_signs + 1, signs * model_signs.astype(np.int64) + 1
    agreement = compare_answers(deals, tasks, human_points, model_points, 3, compute_table_match_rate, lower_bound=0)
    return {"judgements": len(shared), "deals": len(set(deals.tolist())), **agreement}


def compare_game_means(games: IntArray, human_points: IntArray, model_points: IntArray) -> Json:
    human_means, model_means = (
        np.bincount(games, points) / np.bincount(games) for points in (human_points, model_points)
    )
    is_rankable = len(human_means) > 2 and np.ptp(human_means) and np.ptp(model_means)
    rho = float(stats.spearmanr(human_means, model_means).statistic) if is_rankable else None
    return {"spearman": rho, "bias": float(np.mean(model_means - human_means)) if len(human_means) else None}


def compare_answers(
    deals: IntArray,
    tasks: IntArray,
    human_points: IntArray,
    model_points: IntArray,
    point_count: int,
    compute_statistic: Callable[[FloatArray], FloatArray],
    lower_bound: float = -1,
) -> Json:
    """Apply `compute_statistic` to the contingency tables of model against person, and of person against person.

    The arrays have one entry per human answer, and points are indices below `point_count`. Each human answer has a
    total weight of 1 in either table.
    """
    shape = (int(deals.max(initial=-1)) + 1, point_count, point_count)
    model_tables, human_tables = np.zeros(shape), np.zeros(shape)
    np.add.at(model_tables, (deals, human_points, model_points), 1)
    own_answers = np.eye(point_count)[human_points]
    task_counts = np.zeros((tasks.max(initial=-1) + 1, point_count))
    np.add.at(task_counts, tasks, own_answers)
    other_answers = task_counts[tasks] - own_answers
    np.add.at(human_tables, (deals, human_points), other_answers / np.maximum(other_answers.sum(1, keepdims=True), 1))

    def summarize_tables(tables: FloatArray) -> Json:
        tables = tables[tables.any(axis=(1, 2))]
        total = tables.sum(axis=0)
        if not np.isfinite(value := float(compute_statistic(total))):
            return {"value": None, "ci": None}
        variance = compute_variance_of_replicates(compute_statistic(total - tables))
        if len(tables) < MIN_DEALS_FOR_INTERVAL or not variance > 1e-20:
            return {"value": value, "ci": None}
        bounds = compute_t_interval(value, np.sqrt(variance), len(tables) - 1).bounds
        return {"value": value, "ci": np.clip(bounds, lower_bound, 1).tolist()}

    return {"with_people": summarize_tables(model_tables), "between_people": summarize_tables(human_tables)}


def compute_table_spearman(tables: FloatArray) -> FloatArray:
    """Return Spearman's rho for each contingency table in the last two axes, or NaN if a margin is constant."""
    margins = np.stack([tables.sum(axis=-1), tables.sum(axis=-2)]).round(9)
    ranks = margins.cumsum(axis=-1) - margins / 2 - margins.sum(axis=-1, keepdims=True) / 2
    covariance = np.einsum("...i,...ij,...j->...", ranks[0], tables, ranks[1])
    with np.errstate(invalid="ignore", divide="ignore"):
        return covariance / np.sqrt((margins * ranks**2).sum(axis=-1).prod(axis=0))


def compute_table_match_rate(tables: FloatArray) -> FloatArray:
    """Return the share on the diagonal of each contingency table in the last two axes, or NaN if it is empty."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.trace(tables, axis1=-2, axis2=-1) / tables.sum(axis=(-2, -1))
