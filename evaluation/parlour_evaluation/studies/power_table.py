"""The power table of a study's plan."""

from typing import Any

from parlour_evaluation.stats import power
from parlour_evaluation.studies.models import Study

PLANNING_EFFECT_SIZES = (0.25, 0.5, 0.75, 1.0)
"""In quarters of the first scale's range, which are points on a five-point scale; or side by side, in log-odds."""


def compute_power_table(study: Study, pair_count: int) -> list[dict[str, Any]]:
    """Return one contrast's power with `pair_count` pairs, and the pairs needed, for each planning effect size."""
    arm_count = len(study.arm_names)
    alpha, sd = power.get_contrast_alpha(arm_count), power.compute_difference_sd(study.ratings_per_game)
    if study.is_comparison:
        # A deal has `arm_count * ratings_per_game` judgements, spread over all pairs of arms.
        sd = power.compute_preference_sd(2 * study.ratings_per_game / (arm_count - 1), arm_count)
    unit = (len(study.scales[0].points) - 1) / 4 if study.scales else 1
    return [
        {
            "delta": round(delta * unit, 2),
            "power": power.compute_power(pair_count, delta, sd, alpha),
            "pairs_needed": power.compute_required_pairs(delta, sd, alpha=alpha),
        }
        for delta in PLANNING_EFFECT_SIZES
    ]
