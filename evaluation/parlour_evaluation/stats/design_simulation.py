"""Monte Carlo calibration of the analyses beyond two arms: contrasts, preferences, marks and model agreement.

Each simulator yields one mapping per trial, whose means are the rates that `parlour study calibrate` prints.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations
from math import hypot
from typing import NamedTuple

import numpy as np
import scipy

from parlour_evaluation.stats import marks, mixed_model, model_agreement, preferences, resampling, simulation
from parlour_evaluation.stats.bradley_terry import fit_bradley_terry
from parlour_evaluation.stats.ratings import FloatArray, IntArray, Json, StudyDesign, renumber_densely

Outcomes = Iterator[dict[str, float]]

STRENGTH, LEFT_BIAS, TIE_THRESHOLD = 0.8, 0.3, 0.4
RATER_BIAS_SD, RATER_ARM_EFFECT_SD, GAME_STRENGTH_SD = 0.3, 0.4, 0.6
"""Latent log-odds. Each rater has a random position bias and a random effect per arm."""
MESSAGE_COUNT, MARK_THRESHOLD = 30, 2.0
MARK_MESSAGE_SD, MARK_GAME_SD, MARK_RATER_SD = 1.0, 0.3, 0.3
"""Probit model of a mark, with a residual SD of 1."""
MODEL_NOISE_SD = 0.6


class DesignScenario(NamedTuple):
    arms: int
    raters: int
    pairs: int
    ratings_per_game: int
    points: int = 5


CONTRAST_SCENARIOS = (
    DesignScenario(3, 3, 12, 1),
    DesignScenario(3, 12, 40, 2),
    DesignScenario(4, 12, 40, 1, points=2),
    DesignScenario(4, 12, 40, 1, points=11),
    DesignScenario(8, 16, 30, 1),
    DesignScenario(8, 400, 100, 3),
)
PREFERENCE_SCENARIOS = (
    DesignScenario(2, 2, 74, 1),
    DesignScenario(2, 4, 40, 1),
    DesignScenario(2, 20, 74, 2),
    DesignScenario(3, 6, 74, 1),
    DesignScenario(3, 30, 40, 3),
    DesignScenario(8, 50, 100, 2),
)
AGREEMENT_SCENARIOS = (DesignScenario(2, 10, 20, 2), DesignScenario(2, 30, 74, 3))


def sample_design(scenario: DesignScenario, rng: np.random.Generator) -> StudyDesign:
    """Sample a design in which the raters of each deal are distinct and chosen at random."""
    per_deal = scenario.arms * scenario.ratings_per_game
    raters = rng.random((scenario.pairs, scenario.raters)).argsort(axis=1)[:, :per_deal].ravel()
    pair, arm = np.divmod(np.arange(len(raters)) // scenario.ratings_per_game, scenario.arms)
    return StudyDesign(renumber_densely(raters), pair, arm, scenario.arms)


def is_covered(interval: Sequence[float] | None, value: float) -> bool:
    return interval is not None and interval[0] <= value <= interval[1]


def simulate_contrasts(scenario: DesignScenario, trial_count: int, seed: int = 0) -> Outcomes:
    """Only the last arm has an effect. `rejects` is whether Holm's method rejects for any other arm."""
    rng = np.random.default_rng([seed, *scenario])
    means = [simulation.compute_true_mean(effect, scenario.points) for effect in (0, simulation.EFFECT_SIZE)]
    true_deltas = [0] * (scenario.arms - 2) + [means[1] - means[0]]
    for _ in range(trial_count):
        design = sample_design(scenario, rng)
        scores = simulation.sample_scores(design, simulation.EFFECT_SIZE, rng, scenario.points)
        fits = list(mixed_model.fit_mixed_model(design, scores, scenario.points - 1).values())
        *null_p_values, effect_p = resampling.apply_holm_correction([fit.p for fit in fits])
        yield {
            "rejects": min(null_p_values) < 0.05,
            "covers": float(np.mean([is_covered(fit.ci, delta) for fit, delta in zip(fits, true_deltas, strict=True)])),
            "power": effect_p < 0.05,
        }


def compute_true_strengths(strengths: FloatArray) -> FloatArray:
    """Return the population values of the strengths against arm 0, then of the bias, after averaging over effects."""
    left, right = np.array(list(permutations(range(len(strengths)), 2))).T
    sd = np.sqrt(RATER_BIAS_SD**2 + 2 * RATER_ARM_EFFECT_SD**2 + 2 * GAME_STRENGTH_SD**2)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    logits = (strengths[left] - strengths[right] + LEFT_BIAS)[:, None] + sd * nodes
    win_rates = scipy.special.expit(logits + TIE_THRESHOLD) + scipy.special.expit(logits - TIE_THRESHOLD)
    shares = win_rates @ weights / (2 * weights.sum())
    fit = fit_bradley_terry(left, right, 1e6 * shares, np.full(len(left), 1e6), len(strengths), fit_bias=True)
    return np.append(fit.coefficients[1:-1] - fit.coefficients[0], fit.coefficients[-1])


def sample_judgements(
    scenario: DesignScenario, strengths: FloatArray, rng: np.random.Generator
) -> preferences.JudgementArrays:
    """Sample judgements in which each game is on the left `ratings_per_game` times, against a random other arm."""
    design = sample_design(scenario, rng)
    rater, pair, left = design.rater, design.pair, design.arm
    right = (left + rng.integers(1, scenario.arms, len(left))) % scenario.arms
    arm_effects = rng.normal(0, RATER_ARM_EFFECT_SD, (design.rater_count, scenario.arms))
    games = strengths + rng.normal(0, GAME_STRENGTH_SD, (scenario.pairs, scenario.arms))
    latent = games[pair, left] - games[pair, right] + arm_effects[rater, left] - arm_effects[rater, right]
    latent += rng.normal(LEFT_BIAS, RATER_BIAS_SD, design.rater_count)[rater] + rng.logistic(size=len(left))
    left_wins = np.searchsorted([-TIE_THRESHOLD, TIE_THRESHOLD], latent) / 2
    return preferences.JudgementArrays(rater, pair, left, right, left_wins)


def simulate_preferences(scenario: DesignScenario, trial_count: int, seed: int = 0) -> Outcomes:
    """Each trial has one study with equal arms, for `rejects`, and one in which the last arm is stronger."""
    rng = np.random.default_rng([seed, *scenario])
    strengths = STRENGTH * np.eye(scenario.arms)[-1]
    *true_strengths, true_bias = compute_true_strengths(strengths)
    for _ in range(trial_count):
        null_fits, _ = preferences.estimate_strengths(sample_judgements(scenario, 0 * strengths, rng), scenario.arms)
        fits, bias = preferences.estimate_strengths(sample_judgements(scenario, strengths, rng), scenario.arms)
        yield {
            "rejects": min(resampling.apply_holm_correction([fit.p for fit in null_fits.values()])) < 0.05,
            "covers": float(np.mean([is_covered(fit.ci, true_strengths[arm - 1]) for arm, fit in fits.items()])),
            "power": resampling.apply_holm_correction([fit.p for fit in fits.values()])[-1] < 0.05,
            "bias_covers": is_covered(bias.ci if bias else None, true_bias),
        }


def simulate_marks(scenario: DesignScenario, trial_count: int, seed: int = 0) -> Outcomes:
    rng = np.random.default_rng([seed, *scenario])
    shared_sd, own_sd = hypot(MARK_MESSAGE_SD, MARK_GAME_SD), hypot(MARK_RATER_SD, 1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    probabilities = scipy.stats.norm.sf(MARK_THRESHOLD, shared_sd * nodes, own_sd)
    true_rate, both_rate = (np.average(probabilities**exponent, weights=weights) for exponent in (1, 2))
    true_alpha = (both_rate - true_rate**2) / (true_rate * (1 - true_rate))
    for _ in range(trial_count):
        design, game_count = sample_design(scenario, rng), scenario.arms * scenario.pairs
        game_means = rng.normal(0, MARK_GAME_SD, (game_count, 1))
        messages = rng.normal(game_means, MARK_MESSAGE_SD, (game_count, MESSAGE_COUNT))[design.game]
        latent = rng.normal(messages + rng.normal(0, MARK_RATER_SD, (design.rater_count, 1))[design.rater])
        is_marked, in_arm = latent > MARK_THRESHOLD, design.arm == 0
        marked = [np.flatnonzero(row).tolist() for row in is_marked]
        agreement = marks.compute_mark_agreement(design.rater, design.game, np.full(len(marked), MESSAGE_COUNT), marked)
        rate = marks.summarize_rate(is_marked.mean(axis=1)[in_arm], design.rater[in_arm], design.game[in_arm])
        yield {
            "alpha_covers": is_covered(agreement["alpha_ci"], true_alpha),
            "rate_covers": is_covered(rate["ci"], true_rate),
        }


def sample_agreement(scenario: DesignScenario, rater_effects: FloatArray, rng: np.random.Generator) -> Json:
    """Return the agreement in a sampled study whose model rater scores latent game quality plus noise."""
    design = sample_design(scenario, rng)

    def cut_into_points(latent: FloatArray) -> IntArray:
        return np.searchsorted(simulation.get_cut_points(scenario.points), latent)

    pair_means = rng.normal(simulation.LATENT_MEAN, simulation.PAIR_SD, scenario.pairs)
    quality = rng.normal(np.repeat(pair_means, scenario.arms), simulation.GAME_SD)
    human = cut_into_points(rng.normal(quality[design.game] + rater_effects[design.rater], simulation.RESIDUAL_SD))
    model = cut_into_points(rng.normal(quality, MODEL_NOISE_SD))[design.game]
    compute_statistic = model_agreement.compute_table_spearman
    return model_agreement.compare_answers(design.pair, design.game, human, model, scenario.points, compute_statistic)


def simulate_model_agreement(scenario: DesignScenario, trial_count: int, seed: int = 0) -> Outcomes:
    """The raters are the same in all trials. The true values come from one study of 50,000 deals."""
    rng = np.random.default_rng([seed, *scenario])
    rater_effects = rng.normal(0, simulation.RATER_SD, scenario.raters)
    population = sample_agreement(scenario._replace(pairs=50_000), rater_effects, rng)
    for _ in range(trial_count):
        yield {
            f"{name}_covers": is_covered(estimate["ci"], population[name]["value"])
            for name, estimate in sample_agreement(scenario, rater_effects, rng).items()
        }


SIMULATIONS = {
    "contrasts": (simulate_contrasts, CONTRAST_SCENARIOS),
    "preferences": (simulate_preferences, PREFERENCE_SCENARIOS),
    "marks": (simulate_marks, AGREEMENT_SCENARIOS),
    "model_agreement": (simulate_model_agreement, AGREEMENT_SCENARIOS),
}
"""Each simulator and its scenarios, by the JSON key of its results."""
