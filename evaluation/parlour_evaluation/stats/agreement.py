"""Inter-rater reliability: the ordinal Krippendorff's alpha."""

import numpy as np

from parlour_evaluation.stats.ratings import IntArray


def compute_krippendorff_alpha(unit_index: IntArray, scores: IntArray) -> float | None:
    """Return the ordinal Krippendorff's alpha, or None if no unit has two scores or all scores are equal.

    SciPy has no implementation, and the `krippendorff` package is under the GPL. Tests compare this one with
    Krippendorff's worked example and with his pairwise definition.
    """
    points = scores - scores.min(initial=0)
    counts = np.zeros((unit_index.max(initial=0) + 1, points.max(initial=0) + 1))
    np.add.at(counts, (unit_index, points), 1)
    counts = counts[counts.sum(axis=1) > 1]
    totals = counts.sum(axis=0)
    ranks = np.cumsum(totals) - totals / 2
    distance = np.subtract.outer(ranks, ranks) ** 2
    expected = totals @ distance @ totals
    if not expected:
        return None
    observed = (((counts @ distance) * counts).sum(axis=1) / (counts.sum(axis=1) - 1)).sum()
    return float(1 - (totals.sum() - 1) * observed / expected)
