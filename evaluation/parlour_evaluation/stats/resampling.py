"""Bootstrap interval, sign-flip permutation test and Holm correction, as in Zhang et al. (section 5.3.3).

These ignore rater effects. SciPy's `bootstrap` and `permutation_test` take O(resamples * ratings) time, hundreds of
times longer on a large study. Scores have few distinct values, so the same distributions are sampled here from value
counts, and neither the time nor the result depends on row order. Tests compare both with SciPy's.
"""

from typing import Any

import numpy as np
lazy from scipy import stats

from parlour_evaluation.stats.ratings import FloatArray, IntArray

BOOTSTRAP_RESAMPLES = 10_000
SIGN_FLIP_RESAMPLES = 50_000
ROUNDING_DIGITS = 9
"""Equal sums of thirds or fifths can differ by floating-point error, and must still count as ties."""


def describe_scores(scores: IntArray) -> dict[str, Any]:
    """Return the mean, sample SD and 95% percentile bootstrap interval. Each is None if `scores` is too short."""
    if len(scores) < 2:
        return {"n": len(scores), "mean": float(scores[0]) if len(scores) else None, "sd": None, "ci": None}
    values, counts = np.unique(scores, return_counts=True)
    resampled_counts = np.random.default_rng(0).multinomial(len(scores), counts / len(scores), BOOTSTRAP_RESAMPLES)
    means = resampled_counts @ values / len(scores)
    interval = np.quantile(means, [0.025, 0.975]).tolist()
    return {"n": len(scores), "mean": float(scores.mean()), "sd": float(scores.std(ddof=1)), "ci": interval}


def sum_differences(differences: FloatArray, axis: int) -> FloatArray:
    return differences.sum(axis).round(ROUNDING_DIGITS)


def compute_sign_flip_p_value(differences: FloatArray) -> float | None:
    """Return the two-sided p-value of a paired sign-flip test, or None if `differences` is empty.

    The test is exact if there are at most `SIGN_FLIP_RESAMPLES` sign patterns, and Monte Carlo otherwise.
    """
    if not len(differences):
        return None
    nonzero = np.sort(differences[differences != 0])
    if len(nonzero) < 2:
        return 1.0
    if len(nonzero) <= np.log2(SIGN_FLIP_RESAMPLES):
        return float(
            stats.permutation_test((nonzero,), sum_differences, permutation_type="samples", n_resamples=np.inf).pvalue
        )
    bit_generator = np.random.PCG64(0)
    totals = np.full(SIGN_FLIP_RESAMPLES, -np.abs(nonzero).sum())
    for magnitude, count in zip(*np.unique(np.abs(nonzero), return_counts=True), strict=True):
        # Each bit of a random word is the sign of one pair.
        positive_counts = np.zeros(SIGN_FLIP_RESAMPLES, dtype=np.uint32)
        for remaining in range(count, 0, -64):
            sign_bits = bit_generator.random_raw(SIGN_FLIP_RESAMPLES) >> np.uint64(max(64 - remaining, 0))
            positive_counts += np.bitwise_count(sign_bits)
        totals += 2 * magnitude * positive_counts
    extreme_count = np.sum(np.abs(totals) >= abs(nonzero.sum()) - 10**-ROUNDING_DIGITS)
    return float((1 + extreme_count) / (1 + SIGN_FLIP_RESAMPLES))


def apply_holm_correction(p_values: list[float]) -> list[float]:
    """Return Holm-adjusted `p_values`. SciPy has no implementation, and statsmodels would add pandas."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1.0).tolist()
