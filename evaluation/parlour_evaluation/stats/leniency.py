"""Each rater's leniency, for comparing two games that different people rated."""

import numpy as np

from parlour_evaluation.stats.ratings import FloatArray, IntArray


def estimate_leniencies(raters: IntArray, arms: IntArray, scores: IntArray) -> FloatArray:
    """Return each rater's mean deviation from the arms' means, shrunk by its reliability (empirical Bayes).

    `raters` and `arms` hold a dense index for each of `scores`. All leniencies are 0 if they are not identifiable.
    """
    counts = np.bincount(raters)
    if not 1 < len(counts) < len(scores):
        return np.zeros(len(counts))
    residuals = scores - (np.bincount(arms, scores) / np.bincount(arms))[arms]
    means = np.bincount(raters, residuals) / counts
    error_variances = ((residuals - means[raters]) ** 2).sum() / (len(scores) - len(counts)) / counts
    rater_variance = means.var(ddof=1) - error_variances.mean()
    return means * rater_variance / (rater_variance + error_variances) if rater_variance > 0 else np.zeros(len(counts))
