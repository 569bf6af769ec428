"""95% confidence intervals for means over clustered games: cluster-robust Student's t, and Wilson."""

from math import sqrt

import numpy as np

from parlour_evaluation.stats.ratings import FloatArray, IntArray
from parlour_games.intervals import compute_t_interval

Interval = tuple[float, float]
Z_95 = 1.959964
VARIANCE_EPSILON = 1e-18


def compute_confidence_interval(
    values: FloatArray, cluster_ids: IntArray, *, is_proportion: bool = False
) -> Interval | None:
    """Return a 95% interval for the mean of `values`, where games with equal `cluster_ids` are not independent.

    Uses Student's t with a cluster-robust standard error, and returns None with fewer than two clusters or zero
    variance. If `is_proportion` and all values are 0 or 1, uses Wilson's interval at the effective sample size, which
    also handles zero variance.
    """
    cluster_indices = np.unique(cluster_ids, return_inverse=True)[1]
    game_count, cluster_count, mean = len(values), int(cluster_indices.max()) + 1, float(values.mean())
    if cluster_count < 2:
        return None
    squared_residuals = float((np.bincount(cluster_indices, values - mean) ** 2).sum())
    variance = cluster_count / (cluster_count - 1) * squared_residuals / game_count**2
    if is_proportion and ((values == 0) | (values == 1)).all():
        if cluster_count == game_count or variance < VARIANCE_EPSILON:
            return compute_wilson_interval(mean, cluster_count, Z_95)
        t_critical = compute_t_interval(0, 1, cluster_count - 1).half_width
        return compute_wilson_interval(mean, min(game_count, mean * (1 - mean) / variance), t_critical)
    if variance < VARIANCE_EPSILON:
        return None
    low, high = compute_t_interval(mean, sqrt(variance), cluster_count - 1).bounds
    return (max(low, 0.0), min(high, 1.0)) if is_proportion else (low, high)


def compute_wilson_interval(proportion: float, sample_size: float, z: float) -> Interval:
    """Return the Wilson score interval. SciPy's needs integer counts, but an effective sample size is fractional."""
    centre = proportion + z * z / (2 * sample_size)
    margin = z * sqrt(proportion * (1 - proportion) / sample_size + (z / (2 * sample_size)) ** 2)
    scale = 1 + z * z / sample_size
    return min(max((centre - margin) / scale, 0.0), proportion), max(min((centre + margin) / scale, 1.0), proportion)
