"""Analysis of side-by-side judgements: Bradley-Terry strengths and the left-right bias, with rater-aware intervals.

A tie counts as half a win for each side. The variance is two-way cluster-robust, by rater and by deal, from a one-step
delete-one-cluster jackknife. `parlour study calibrate` measures the coverage.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy import stats
lazy from scipy.sparse.csgraph import connected_components

from parlour_evaluation.stats import power
from parlour_evaluation.stats.analysis import add_holm_p_values, select_opponents
from parlour_evaluation.stats.bradley_terry import BradleyTerryFit, fit_bradley_terry
from parlour_evaluation.stats.ratings import AnalysisPlan, FloatArray, IntArray, Json, encode_labels
from parlour_games.intervals import compute_t_interval

LEFT_WINS_BY_CHOICE = {"left": 1.0, "right": 0.0, "tie": 0.5}
MIN_CLUSTERS_FOR_ZERO_VARIANCE = 4
PREFERENCE_KEY = "preference"
"""The `scale` of a contrast between strengths."""


class Judgement(NamedTuple):
    """One rater's choice between two games of one deal. `left` and `right` are arm keys."""

    rater: str
    pair: str
    left: str
    right: str
    choice: str
    """A key of `LEFT_WINS_BY_CHOICE`, or "" if skipped."""
    opponent: str = ""


class JudgementArrays(NamedTuple):
    """Dense rater and deal indices, arm indices, and the left game's share of the win, for each judgement."""

    rater: IntArray
    pair: IntArray
    left: IntArray
    right: IntArray
    left_wins: FloatArray


class LogOddsEstimate(NamedTuple):
    score: float
    se: float
    df: float

    @property
    def p(self) -> float:
        return float(2 * stats.t.sf(abs(self.score) / self.se, self.df))

    @property
    def ci(self) -> list[float]:
        return list(compute_t_interval(self.score, self.se, self.df).bounds)


def analyze_preferences(
    judgements: Sequence[Judgement], plan: AnalysisPlan, without: Collection[str] = (), target_power: float = 0.8
) -> Json:
    """Return the statistics of `judgements`, omitting the opponents in `without`. Undefined statistics are None.

    Raise InvalidInputError if `without` names an unknown opponent.
    """
    judgements, opponents = select_opponents(judgements, without)
    answered, arms = sorted(judgement for judgement in judgements if judgement.choice), plan.ordered_arms
    data = JudgementArrays(
        encode_labels(judgement.rater for judgement in answered),
        encode_labels((judgement.pair, judgement.opponent) for judgement in answered),
        np.array([arms.index(judgement.left) for judgement in answered], dtype=np.int64),
        np.array([arms.index(judgement.right) for judgement in answered], dtype=np.int64),
        np.array([LEFT_WINS_BY_CHOICE[judgement.choice] for judgement in answered]),
    )
    pair_count = int(data.pair.max(initial=-1)) + 1
    estimates, bias = estimate_strengths(data, len(arms))
    strengths = {arms[0]: {"score": 0.0, "ci": [0.0, 0.0]}}
    contrasts = []
    for index, arm in enumerate(arms[1:], 1):
        summary = summarize_estimate(estimate := estimates.get(index))
        strengths[arm] = {"score": summary["score"], "ci": summary["ci"]}
        required_pairs = None
        if estimate and summary["ci"]:
            sd, alpha = estimate.se * np.sqrt(pair_count), power.get_contrast_alpha(len(arms))
            required_pairs = power.compute_required_pairs(estimate.score, sd, target_power, alpha)
        names = {"scale": PREFERENCE_KEY, "arm": arm, "reference": arms[0]}
        contrasts.append({**names, "delta": summary.pop("score"), **summary, "pairs_needed": required_pairs})
    add_holm_p_values(contrasts)
    choice_counts = Counter(judgement.choice for judgement in answered)
    return {
        "arms": dict(plan.arms),
        "reference": plan.reference,
        "pairs": pair_count,
        "ratings": len(answered),
        "raters": int(data.rater.max(initial=-1)) + 1,
        "skipped": len(judgements) - len(answered),
        "opponents": opponents,
        "without": sorted(without),
        "power": target_power,
        "strengths": strengths,
        "contrasts": contrasts,
        "left_bias": summarize_estimate(bias) | {choice: choice_counts[choice] for choice in LEFT_WINS_BY_CHOICE},
        "head_to_head": count_head_to_head(data, arms),
        "scales": {},
    }


def summarize_estimate(estimate: LogOddsEstimate | None) -> Json:
    if estimate is None or estimate.df < 1:
        return {"score": estimate and estimate.score, "ci": None, "p": None}
    return {"score": estimate.score, "ci": estimate.ci, "p": estimate.p, "se": estimate.se, "df": estimate.df}


def count_head_to_head(data: JudgementArrays, arms: Sequence[str]) -> list[Json]:
    """Return the wins, ties and losses of each arm against each earlier arm that it met."""
    later, earlier = np.maximum(data.left, data.right), np.minimum(data.left, data.right)
    counts = np.zeros((len(arms), len(arms), 3), dtype=np.int64)
    later_wins = np.where(data.left == later, data.left_wins, 1 - data.left_wins)
    np.add.at(counts, (earlier, later, (2 - 2 * later_wins).astype(np.int64)), 1)
    return [
        {"arm": arms[j], "against": arms[i], **dict(zip(("won", "tied", "lost"), counts[i, j].tolist(), strict=True))}
        for i, j in np.argwhere(counts.any(axis=2)).tolist()
    ]


def estimate_strengths(
    data: JudgementArrays, arm_count: int
) -> tuple[dict[int, LogOddsEstimate], LogOddsEstimate | None]:
    """Return each arm's strength minus that of arm 0, by arm index, and the advantage of the left position.

    An arm that no chain of comparisons links to arm 0 is omitted. The advantage is None if position is confounded with
    arm, as when one arm is always on the left.
    """
    if not len(data.left):
        return {}, None
    orders, order_index = np.unique(arm_count * data.left + data.right, return_inverse=True)
    left, right = np.divmod(orders, arm_count)
    differences = np.eye(arm_count)[left] - np.eye(arm_count)[right]
    with_bias = np.column_stack([differences, np.ones(len(orders))])
    fit_bias = bool(np.linalg.matrix_rank(with_bias) > np.linalg.matrix_rank(differences))
    wins, counts = np.bincount(order_index, data.left_wins), np.bincount(order_index).astype(np.float64)
    fit = fit_bradley_terry(left, right, wins, counts, arm_count, fit_bias)
    contrasts = np.eye(len(fit.coefficients))[1:]
    contrasts[: arm_count - 1, 0] = -1
    variances, dfs = compute_clustered_variances(
        data, fit, with_bias[:, : arm_count + fit_bias], order_index, contrasts
    )
    rows = np.column_stack([contrasts @ fit.coefficients, np.sqrt(variances), dfs]).tolist()
    estimates = [LogOddsEstimate(*row) for row in rows]
    components = connected_components(differences.T @ differences != 0)[1]
    strengths = {arm: estimates[arm - 1] for arm in range(1, arm_count) if components[arm] == components[0]}
    return strengths, estimates[-1] if fit_bias else None


def compute_clustered_variances(
    data: JudgementArrays, fit: BradleyTerryFit, features: FloatArray, order_index: IntArray, contrasts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the variance and degrees of freedom of each row of `contrasts`.

    `features` has a row for each (left, right) order of arms, and `order_index` gives each judgement's row. With one
    rater, the result is conditional on that rater.
    """
    covariance = np.linalg.inv(fit.information)
    order_weights = fit.probabilities * (1 - fit.probabilities)
    order_information = np.einsum("o,oi,oj->oij", order_weights, features, features)
    residuals = data.left_wins - fit.probabilities[order_index]

    def compute_jackknife_variances(clusters: IntArray) -> FloatArray:
        cluster_count, cells = int(clusters.max()) + 1, clusters * len(features) + order_index
        residual_sums, counts = (
            np.bincount(cells, weights, cluster_count * len(features)).reshape(cluster_count, -1)
            for weights in (residuals, None)
        )
        gradients, removed = residual_sums @ features, np.tensordot(counts, order_information, 1)
        shifts = np.linalg.solve(fit.information - removed, gradients[:, :, None])[:, :, 0] @ contrasts.T
        return (cluster_count - 1) / cluster_count * (shifts**2).sum(axis=0)

    influences = features @ covariance
    leverages = order_weights * (influences * features).sum(axis=1)
    squared_residuals = np.bincount(order_index, residuals**2) / (1 - leverages) ** 2
    independent = (len(residuals) - 1) / len(residuals) * squared_residuals @ (influences @ contrasts.T) ** 2
    # An unbeaten arm has residuals near zero, so the model's own variance is a lower bound. Ties reduce it.
    untied_share = (np.count_nonzero(data.left_wins != 0.5) + 1) / (len(residuals) + 1)
    variances = np.maximum(independent, untied_share * ((contrasts @ covariance) * contrasts).sum(axis=1))
    inverse_dfs = np.zeros(len(contrasts))
    clusterings = [data.pair, *[data.rater] * bool(data.rater.any())]
    cluster_variances = [compute_jackknife_variances(clusters) for clusters in clusterings]
    variances += sum(np.maximum(variance - independent, 0) for variance in cluster_variances)
    if not data.pair.any():
        return variances, np.zeros(len(contrasts))
    for clusters, variance in zip(clusterings, cluster_variances, strict=True):
        # A component that is estimated as zero adds no uncertainty, unless the estimate rests on very few clusters.
        is_uncertain = (variance > independent) | (clusters.max() < MIN_CLUSTERS_FOR_ZERO_VARIANCE - 1)
        inverse_dfs += is_uncertain * (np.maximum(variance, independent) / variances) ** 2 / clusters.max()
    return variances, np.clip(1 / np.maximum(inverse_dfs, 1e-12), 1, data.pair.max())
