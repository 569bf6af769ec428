"""Monte Carlo simulation of studies with a known effect, to measure type I error, coverage and power."""

from collections.abc import Iterable, Iterator, Mapping
from math import hypot
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import scipy

from parlour_evaluation.stats import clustered, mixed_model, resampling
from parlour_evaluation.stats.ratings import SCALE_POINTS, FloatArray, IntArray, StudyDesign

RATER_SD, PAIR_SD, GAME_SD, RESIDUAL_SD = 0.6, 0.4, 0.4, 0.6
LATENT_MEAN = 2.6
EFFECT_SIZE = 0.4
GUESS_MEAN, GUESS_RATER_SD, GUESS_GAME_SD = 0.4, 0.6, 0.4
"""Probit model of a correct guess of the arm, with a residual SD of 1."""
GUESS_RATE = NormalDist().cdf(GUESS_MEAN / hypot(1, GUESS_RATER_SD, GUESS_GAME_SD))


class Scenario(NamedTuple):
    raters: int
    pairs: int
    ratings_per_game: int
    is_unbalanced: bool = False
    """If True, half of the raters see mostly one arm, as can happen in externally collected ratings."""


SCENARIOS = (
    Scenario(2, 10, 1),
    Scenario(2, 74, 1),
    Scenario(4, 30, 2),
    Scenario(10, 74, 1),
    Scenario(10, 74, 3),
    Scenario(50, 74, 2),
    Scenario(10, 74, 1, is_unbalanced=True),
    Scenario(400, 400, 3),
)


def sample_design(scenario: Scenario, rng: np.random.Generator) -> StudyDesign:
    """Sample a design. Consecutive pairs swap arms, which balances each rater unless `is_unbalanced`."""
    ratings_per_game = scenario.ratings_per_game
    raters = []
    for _ in range(scenario.pairs // 2):
        sampled_raters = rng.choice(scenario.raters, 2 * ratings_per_game, replace=False)
        is_unbalanced = scenario.is_unbalanced and rng.random() < 0.7
        raters += [np.sort(sampled_raters)] * 2 if is_unbalanced else [sampled_raters, sampled_raters[::-1]]
    pair, arm = np.divmod(np.arange(2 * ratings_per_game * len(raters)) // ratings_per_game, 2)
    return StudyDesign(np.concatenate(raters), pair, arm).select_rows(np.full(len(pair), True))


def get_cut_points(point_count: int) -> FloatArray:
    """Return the latent values between adjacent scores. Five points are 1 apart, as rounding gives."""
    width = len(SCALE_POINTS) / point_count
    return SCALE_POINTS[0] - 0.5 + width * np.arange(1, point_count)


def sample_scores(design: StudyDesign, effect: float, rng: np.random.Generator, point_count: int = 5) -> IntArray:
    """Sample latent scores with normal random effects and `effect` for the last arm, then cut them into points."""
    latent = LATENT_MEAN + effect * (design.arm == design.arm_count - 1) + rng.normal(0, RESIDUAL_SD, len(design.arm))
    for unit_index, sd in ((design.rater, RATER_SD), (design.pair, PAIR_SD), (design.game, GAME_SD)):
        latent += rng.normal(0, sd, unit_index.max() + 1)[unit_index]
    return 1 + np.searchsorted(get_cut_points(point_count), latent)


def draw_guesses(design: StudyDesign, rng: np.random.Generator) -> IntArray:
    """Return 1 for each rating whose guess of the arm is correct."""
    latent = rng.normal(GUESS_MEAN, 1, len(design.arm))
    for unit_index, sd in ((design.rater, GUESS_RATER_SD), (design.game, GUESS_GAME_SD)):
        latent += rng.normal(0, sd, unit_index.max() + 1)[unit_index]
    return (latent > 0).astype(np.int64)


def check_intervals(design: StudyDesign, scores: IntArray, guesses: IntArray) -> dict[str, bool]:
    """Return whether the intervals of the base arm's mean and of the guess rate contain their true values."""
    is_base = design.arm == 0
    mean_interval = clustered.compute_mean_interval(scores[is_base], design.rater[is_base], design.game[is_base])
    rate_interval = clustered.compute_rate_interval(guesses, design.rater, design.game)
    return {
        "mean_covers": mean_interval is not None and mean_interval[0] <= compute_true_mean(0) <= mean_interval[1],
        "guess_covers": rate_interval is not None and rate_interval[0] <= GUESS_RATE <= rate_interval[1],
    }


def compute_true_mean(effect: float, point_count: int = 5) -> float:
    """Return the population mean of the score, with `effect` added to the latent mean."""
    sd = np.linalg.norm([RATER_SD, PAIR_SD, GAME_SD, RESIDUAL_SD])
    return float(1 + scipy.stats.norm.sf(get_cut_points(point_count), LATENT_MEAN + effect, sd).sum())


def simulate_trials(scenario: Scenario, trial_count: int, seed: int = 0) -> Iterator[dict[str, bool]]:
    """Yield the outcomes of each trial, which simulates one study with no effect and one with `EFFECT_SIZE`."""
    rng = np.random.default_rng([seed, *scenario])
    [guess_rng] = rng.spawn(1)
    base_mean = compute_true_mean(0)
    true_difference = compute_true_mean(EFFECT_SIZE) - base_mean
    for _ in range(trial_count):
        design = sample_design(scenario, rng)
        null_scores, effect_scores = sample_scores(design, 0, rng), sample_scores(design, EFFECT_SIZE, rng)
        null_fit = mixed_model.fit_mixed_model(design, null_scores).get(1)
        effect_fit = mixed_model.fit_mixed_model(design, effect_scores).get(1)
        null_p, effect_p = (
            resampling.compute_sign_flip_p_value(design.compute_arm_differences(design.pair, scores)) or 1
            for scores in (null_scores, effect_scores)
        )
        low, high = resampling.describe_scores(effect_scores[design.arm == 0])["ci"]
        yield {
            "adjusted_rejects": null_fit is not None and null_fit.p < 0.05,
            "adjusted_covers": effect_fit is not None and effect_fit.ci[0] <= true_difference <= effect_fit.ci[1],
            "adjusted_power": effect_fit is not None and effect_fit.p < 0.05,
            "paper_rejects": null_p < 0.05,
            "paper_covers": low <= base_mean <= high,
            "paper_power": effect_p < 0.05,
            **check_intervals(design, effect_scores, draw_guesses(design, guess_rng)),
        }


def compute_outcome_rates(outcomes: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Return, for each key of `outcomes`, its mean over the trials: the fraction in which it is True."""
    trials = list(outcomes)
    return {key: float(sum(trial[key] for trial in trials)) / len(trials) for key in trials[0]}
