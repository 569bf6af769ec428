"""Power analysis and sample size for a study on matched deals.

Rater and pair effects cancel in a balanced design, so only the game and residual variances apply.
"""

from bisect import bisect_left
from math import sqrt

lazy from scipy import special, stats

PLANNING_GAME_SD = 0.6
PLANNING_RESIDUAL_SD = 0.8
"""Defaults for planning. They combine to an SD of 1, about that in Table 3 of Zhang et al."""
PLANNING_GAME_LOG_ODDS_SD = 0.6
"""For planning a side-by-side study: the SD of a game's own strength, around that of its arm."""
MAX_SEARCHED_PAIRS = 1_000_000


def get_contrast_alpha(arm_count: int) -> float:
    """Return the significance level for planning one contrast: 0.05, divided among the contrasts of one scale."""
    return 0.05 / (arm_count - 1)


def compute_preference_sd(judgements_per_comparison: float, arm_count: int = 2) -> float:
    """Return one deal's SD for a difference in strength, in log-odds.

    `judgements_per_comparison` is the number of judgements for each deal and each two arms. A judgement near even odds
    has a variance of 4, and indirect comparisons through the other arms multiply it by 2 / `arm_count`.
    """
    game_variance = 2 * PLANNING_GAME_LOG_ODDS_SD**2
    # Variation between games shrinks the marginal log-odds (Zeger, Liang and Albert's approximation).
    attenuation = 1 / (1 + 0.346 * game_variance)
    return sqrt(attenuation * game_variance + 8 / (arm_count * judgements_per_comparison))


def compute_difference_sd(
    ratings_per_game: float, game_sd: float = PLANNING_GAME_SD, residual_sd: float = PLANNING_RESIDUAL_SD
) -> float:
    """Return the SD of the difference between the mean scores of a pair's two games."""
    return sqrt(2 * (game_sd**2 + residual_sd**2 / ratings_per_game))


def compute_power(pair_count: int, delta: float, sd: float, alpha: float = 0.05) -> float:
    """Return the power of a two-sided paired t test, for differences with mean `delta` and SD `sd`."""
    if pair_count < 2:
        return 0.0
    df = pair_count - 1
    critical_value, noncentrality = -special.stdtrit(df, alpha / 2), delta / sd * sqrt(pair_count)
    return float(stats.nct.sf(critical_value, df, [noncentrality, -noncentrality]).sum())


def compute_required_pairs(delta: float, sd: float, target_power: float = 0.8, alpha: float = 0.05) -> int | None:
    """Return the smallest pair count with `target_power`, or None if it is not below `MAX_SEARCHED_PAIRS`."""
    required_pairs = bisect_left(
        range(MAX_SEARCHED_PAIRS),
        True,
        key=lambda pair_count: compute_power(pair_count, delta, sd, alpha) >= target_power,
    )
    return required_pairs if required_pairs < MAX_SEARCHED_PAIRS else None
