"""Analysis of a rating study on matched deals, as the JSON used by the command, the API and the results page."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Protocol

import numpy as np
lazy from scipy import stats

from parlour_evaluation.stats import clustered, mixed_model, power, resampling
from parlour_evaluation.stats.agreement import compute_krippendorff_alpha
from parlour_evaluation.stats.ratings import (
    ARMS,
    PAPER_PLAN,
    PAPER_SPAN,
    AnalysisPlan,
    BoolArray,
    FloatArray,
    IntArray,
    Json,
    Rating,
    Scale,
    StudyDesign,
    build_score_matrix,
    clip_difference,
)
from parlour_games.engine import InvalidInputError

UNSURE = "unsure"


class HasOpponent(Protocol):
    @property
    def opponent(self) -> str: ...


def select_opponents[T: HasOpponent](rows: Sequence[T], without: Collection[str]) -> tuple[list[T], list[str]]:
    """Return the `rows` whose opponent is not in `without`, and all named opponents.

    Raise InvalidInputError if `without` names an unknown opponent.
    """
    opponents = sorted({row.opponent for row in rows} - {""})
    if unknown_opponents := sorted(set(without) - set(opponents)):
        known = f"The opponents are: {', '.join(opponents[:20])}." if opponents else "No rating names an opponent."
        raise InvalidInputError(f"No rating has the opponent {unknown_opponents[0]!r}. {known}")
    return [row for row in rows if row.opponent not in without], opponents


def analyze_ratings(
    ratings: Sequence[Rating], without: Collection[str] = (), target_power: float = 0.8, plan: AnalysisPlan = PAPER_PLAN
) -> Json:
    """Return all statistics for `ratings`, omitting the opponents in `without`. Undefined statistics are None.

    A skipped answer is omitted from its own scale only. `target_power` determines `pairs_needed`. Raise
    InvalidInputError if `without` names an unknown opponent.
    """
    ratings, opponents = select_opponents(ratings, without)
    ratings.sort(key=lambda rating: rating[:4])
    # The two-arm keys are always rft minus base, so that order is fitted even if rft is the reference.
    arms = list(plan.two_arm_keys.values()) or plan.ordered_arms
    design = StudyDesign.from_ratings(ratings, arms)
    outcomes = {
        name: np.array([rating.won is won for rating in ratings], bool)
        for name, won in (("won", True), ("lost", False))
    }
    scales, contrasts = {}, []
    for scale, values in zip(plan.scales, build_score_matrix(ratings, len(plan.scales)), strict=True):
        is_answered = ~np.isnan(values)
        scale_design, scores = design.select_rows(is_answered), values[is_answered].astype(np.int64)
        scale_outcomes = {name: mask[is_answered] for name, mask in outcomes.items() if mask.any()}
        scales[scale.key] = {
            **describe_scale(scale, int((~is_answered).sum())),
            "arms": {arm: describe_arm(scale_design, scores, index, scale) for index, arm in enumerate(arms)},
            "alpha": compute_krippendorff_alpha(scale_design.game, scores),
        }
        contrasts += [
            {"scale": scale.key, "arm": arm, "reference": arms[0], **contrast}
            for arm, contrast in zip(
                arms[1:], compute_contrasts(scale_design, scores, scale_outcomes, scale, target_power), strict=True
            )
        ]
    add_holm_p_values(contrasts)
    add_holm_p_values([contrast["paired"] for contrast in contrasts])
    for contrast in contrasts:
        summaries = scales[contrast["scale"]]["arms"]
        means = summaries[contrast["arm"]]["mean"], summaries[arms[0]]["mean"]
        contrast["paired"]["delta"] = None if None in means else means[0] - means[1]
        for subgroup in contrast["by_outcome"].values():
            subgroup["ratings"] = dict(zip((arms[0], contrast["arm"]), subgroup["ratings"], strict=True))
        if plan.two_arm_keys:
            scales[contrast["scale"]] |= build_two_arm_keys(summaries, contrast)
    guesses = [(rating.guess, rating.arm) for rating in ratings]
    return {
        "arms": dict(plan.arms),
        "reference": plan.reference,
        "pairs": int(design.is_comparable_pair.sum()),
        "half_rated_pairs": int((~design.is_comparable_pair).sum()),
        "ratings": len(ratings),
        "raters": design.rater_count,
        "skipped": sum(scale["skipped"] for scale in scales.values()),
        "opponents": opponents,
        "without": sorted(without),
        "power": target_power,
        "guesses": summarize_guesses(guesses, design.rater, design.game),
        "scales": scales,
        "contrasts": contrasts if arms[0] == plan.reference else list(map(reverse_contrast, contrasts)),
    }


def describe_scale(scale: Scale, skipped_count: int) -> Json:
    return {"title": scale.title, "range": [scale.low, scale.high], "skipped": skipped_count}


def build_two_arm_keys(summaries: Json, contrast: Json) -> Json:
    """Return the keys that a scale has only in a two-arm result, from its arms' `summaries` and its one `contrast`."""
    other_keys = ("pairs_needed", "by_rater", "by_outcome")
    omitted_keys = ("scale", "arm", "reference", "paired", *other_keys)
    return {
        **dict(zip(ARMS, summaries.values(), strict=True)),
        **contrast["paired"],
        "adjusted": {key: value for key, value in contrast.items() if key not in omitted_keys},
        **{key: contrast[key] for key in other_keys},
    }


def reverse_contrast(contrast: Json) -> Json:
    """Return `contrast`, and each estimate nested in it, with the arm and the reference exchanged."""
    result: Json = {
        key: reverse_contrast(value) if isinstance(value, dict) else value for key, value in contrast.items()
    }
    if "delta" in result:
        result["delta"] = result["delta"] and -result["delta"]
        if result.get("ci"):
            result["ci"] = [-bound for bound in reversed(result["ci"])]
        for first, second in (("arm", "reference"), ("higher", "lower")):
            if first in result:
                result[first], result[second] = result[second], result[first]
    return result


def describe_arm(design: StudyDesign, scores: IntArray, arm: int, scale: Scale) -> Json:
    """Return one arm's descriptive statistics, plus `adjusted_ci`, which is clustered by rater and game."""
    in_arm = design.arm == arm
    interval = clustered.compute_mean_interval(scores[in_arm], design.rater[in_arm], design.game[in_arm], scale)
    return resampling.describe_scores(scores[in_arm]) | {"adjusted_ci": interval}


def compute_contrasts(
    design: StudyDesign, scores: IntArray, outcomes: dict[str, BoolArray], scale: Scale, target_power: float
) -> list[Json]:
    """Return each arm's contrast with arm 0 on one scale: the mixed-model estimate, and the secondary analyses."""
    is_paired = design.is_comparable_pair[design.pair]
    paired_design = design.select_rows(is_paired)
    # A subgroup keeps pairs with one rated game, since a pair's games can end differently.
    subgroups = {name: design.select_rows(mask) for name, mask in outcomes.items()}
    subgroup_estimates = {
        name: estimate_contrasts(subgroup, scores[outcomes[name]], scale.span) for name, subgroup in subgroups.items()
    }
    return [
        {
            **estimate,
            "pairs_needed": count_required_pairs(paired_design, estimate, target_power),
            "paired": run_paired_test(design.compute_arm_differences(design.pair, scores, arm)),
            "by_rater": run_rater_t_test(design.compute_arm_differences(design.rater, scores, arm), scale.span),
            "by_outcome": {
                name: {
                    "ratings": [int((subgroup.arm == index).sum()) for index in (0, arm)],
                    **subgroup_estimates[name][arm],
                }
                for name, subgroup in subgroups.items()
            },
        }
        for arm, estimate in estimate_contrasts(paired_design, scores[is_paired], scale.span).items()
    ]


def estimate_contrasts(design: StudyDesign, scores: IntArray, span: int) -> dict[int, Json]:
    """Return the mixed model's contrasts as JSON, by arm index.

    Without a fit, `ci` and `p` are None, as is `delta` unless it needs no adjustment.
    """
    fits, estimates = mixed_model.fit_mixed_model(design, scores, span), {}
    for arm in range(1, design.arm_count):
        if fit := fits.get(arm):
            sds = dict(zip(("rater", "pair", "game", "residual"), np.sqrt(fit.variances).tolist(), strict=True))
            details = {"se": fit.se, "df": fit.df, "sd": sds, "method": fit.method}
            estimates[arm] = {"delta": fit.delta, "ci": fit.ci, "p": fit.p, **details}
            continue
        # If scores are constant within each arm, there is no rater effect to adjust for.
        distinct_scores = [np.unique(scores[design.arm == index]) for index in (0, arm)]
        is_constant = all(len(values) == 1 for values in distinct_scores)
        is_exact = is_constant and design.sum_by_arm(design.rater)[:, [0, arm]].all(axis=1).any()
        delta = float(distinct_scores[1][0] - distinct_scores[0][0]) if is_exact else None
        estimates[arm] = {"delta": delta, "ci": None, "p": None}
    return estimates


def count_required_pairs(design: StudyDesign, estimate: Json, target_power: float) -> int | None:
    """Return the pair count needed to detect `estimate` with `target_power`, or None if it has no fit."""
    if "sd" not in estimate:
        return None
    ratings_per_game = len(design.arm) / np.count_nonzero(design.rating_counts)
    sd = power.compute_difference_sd(ratings_per_game, estimate["sd"]["game"], estimate["sd"]["residual"])
    return power.compute_required_pairs(estimate["delta"], sd, target_power, power.get_contrast_alpha(design.arm_count))


def run_paired_test(differences: FloatArray) -> Json:
    """Return the sign counts and the sign-flip test of Zhang et al. for the per-pair arm `differences`."""
    return {
        "higher": int((differences > 0).sum()),
        "tie": int((differences == 0).sum()),
        "lower": int((differences < 0).sum()),
        "p": resampling.compute_sign_flip_p_value(differences),
    }


def run_rater_t_test(differences: FloatArray, span: int = PAPER_SPAN) -> Json:
    """Run a one-sample t test on per-rater arm `differences`, which allows the arm effect to vary by rater."""
    test = stats.ttest_1samp(differences, 0) if len(differences) > 1 and np.ptp(differences) > 1e-9 else None
    return {
        "raters": len(differences),
        "higher": int((differences > 0).sum()),
        "lower": int((differences < 0).sum()),
        "delta": float(differences.mean()) if len(differences) else None,
        "ci": clip_difference(test.confidence_interval(), span) if test else None,
        "p": float(test.pvalue) if test else None,
    }


def add_holm_p_values(tests: list[Json]) -> None:
    """Correct for multiple comparisons: set `p_holm` in `tests`. The family size includes tests with no `p`."""
    p_values = [1.0 if test["p"] is None else test["p"] for test in tests]
    for test, p_holm in zip(tests, resampling.apply_holm_correction(p_values), strict=True):
        test["p_holm"] = None if test["p"] is None else p_holm


def summarize_guesses(guesses: Sequence[tuple[str, str]], raters: IntArray, games: IntArray) -> Json | None:
    """Return the accuracy of the guesses that name an arm. `guesses` has one (guess, arm) per rating.

    An empty guess counts as skipped. Return None if all are empty, as in a file without a `guess` column.
    """
    counts = Counter(guess for guess, _ in guesses)
    if counts[""] == len(guesses):
        return None
    names_arm = np.array([guess not in ("", UNSURE) for guess, _ in guesses])
    is_correct = np.array([guess == arm for guess, arm in guesses], dtype=np.int64)[names_arm]
    return {
        "unsure": counts[UNSURE],
        "skipped": counts[""],
        "named": len(is_correct),
        "right": int(is_correct.sum()),
        "rate": float(is_correct.mean()) if len(is_correct) else None,
        "ci": clustered.compute_rate_interval(is_correct, raters[names_arm], games[names_arm]),
    }
