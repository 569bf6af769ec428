"""Cluster-robust 95% confidence intervals for observations that share raters and games.

The variance is two-way cluster-robust, from the delete-one-cluster jackknife. `parlour study calibrate` measures the
coverage of both intervals.
"""

import numpy as np
lazy from scipy import stats

from parlour_evaluation.stats.mixed_model import ROUNDING_VARIANCE
from parlour_evaluation.stats.ratings import PAPER_SCALES, FloatArray, IntArray, Scale, renumber_densely
from parlour_games.intervals import compute_t_interval


def compute_variance_of_replicates(replicates: FloatArray) -> float:
    """Return the jackknife variance of a statistic from its delete-one `replicates`, or NaN if any is not finite."""
    return float((len(replicates) - 1) * replicates.var()) if np.isfinite(replicates).all() else np.nan


def compute_jackknife_variance(values: IntArray | FloatArray, clusters: IntArray) -> float:
    """Return the delete-one-cluster jackknife variance of the mean. `clusters` holds dense indices."""
    cluster_sizes = np.bincount(clusters)
    mean_shifts = np.bincount(clusters, values - values.mean()) / (len(values) - cluster_sizes)
    return float((len(cluster_sizes) - 1) / len(cluster_sizes) * mean_shifts @ mean_shifts)


def compute_variance(values: IntArray | FloatArray, raters: IntArray, games: IntArray) -> tuple[float, int] | None:
    """Return the variance of the mean and its degrees of freedom, or None with under two raters or two games."""
    raters, games = renumber_densely(raters), renumber_densely(games)
    df = int(min(raters.max(initial=0), games.max(initial=0)))
    if df < 1:
        return None
    by_rater, by_game, independent = (
        compute_jackknife_variance(values, clusters) for clusters in (raters, games, np.arange(len(values)))
    )
    # A variance component that is estimated as negative counts as zero.
    return independent + max(by_rater - independent, 0) + max(by_game - independent, 0), df


def compute_mean_interval(
    scores: IntArray, raters: IntArray, games: IntArray, scale: Scale = PAPER_SCALES[0]
) -> list[float] | None:
    """Return a t interval for the mean score, clipped to `scale`."""
    if (estimate := compute_variance(scores, raters, games)) is None:
        return None
    variance, df = estimate
    standard_error = np.sqrt(max(variance, ROUNDING_VARIANCE / len(scores)))
    bounds = compute_t_interval(scores.mean(), standard_error, df).bounds
    return np.clip(bounds, scale.low, scale.high).tolist()


def compute_rate_interval(successes: IntArray | FloatArray, raters: IntArray, games: IntArray) -> list[float] | None:
    """Return the Clopper-Pearson interval at the effective sample size (Korn and Graubard's method).

    `successes` are in [0, 1]. The effective size is at least that of perfectly correlated clusters, so independent
    binary observations get the exact binomial interval.
    """
    if (estimate := compute_variance(successes, raters, games)) is None:
        return None
    (variance, df), count, rate = estimate, len(successes), successes.mean()
    effective_size = min(count**2 / (np.bincount(clusters) ** 2).sum() for clusters in (raters, games))
    if variance > 1e-20:
        correction = (stats.t.ppf(0.975, count - 1) / stats.t.ppf(0.975, df)) ** 2
        effective_size = max(effective_size, correction * rate * (1 - rate) / variance)
    success_count, failure_count = rate * effective_size, (1 - rate) * effective_size
    return [
        float(stats.beta.ppf(0.025, success_count, failure_count + 1)) if success_count else 0.0,
        float(stats.beta.ppf(0.975, success_count + 1, failure_count)) if failure_count else 1.0,
    ]
