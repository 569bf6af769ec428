"""Contrasts, Bradley-Terry strengths, marks and model agreement, against references and by simulation."""

import json
from itertools import permutations
from math import log
from random import Random

import numpy as np
import pytest
from scipy import stats

from parlour_evaluation.stats import design_simulation, mixed_model, power, resampling, simulation, tables
from parlour_evaluation.stats.agreement import compute_krippendorff_alpha
from parlour_evaluation.stats.analysis import analyze_ratings
from parlour_evaluation.stats.design_simulation import DesignScenario
from parlour_evaluation.stats.marks import Reading, analyze_marks
from parlour_evaluation.stats.model_agreement import compute_choice_agreement, compute_model_agreement
from parlour_evaluation.stats.preferences import Judgement, analyze_preferences, estimate_strengths
from parlour_evaluation.stats.ratings import PAPER_PLAN, AnalysisPlan, Rating, Scale, StudyDesign

SCALES = [Scale("skill", "Skill"), Scale("fun", "Fun", 0, 10)]


def build_plan(*arms, scales=SCALES):
    return AnalysisPlan(dict(zip(arms, arms, strict=True)), scales, arms[0])


def simulate_study(scenario, seed=0):
    rng = np.random.default_rng(seed)
    design = design_simulation.sample_design(scenario, rng)
    return design, simulation.sample_scores(design, 0.5, rng)


def simulate_ratings(arms):
    design, scores = simulate_study(DesignScenario(len(arms), 8, 20, 1))
    rows = zip(design.rater.tolist(), design.pair.tolist(), design.arm, scores.tolist(), strict=True)
    return [Rating(f"r{r}", str(p), arms[a], "", (s, 2 * s - p % 2), p % 3 == 0) for r, p, a, s in rows]


def test_one_rater_gives_the_randomised_block_anova():
    pair, arm = np.divmod(np.arange(60), 3)
    rng = np.random.default_rng(0)
    scores = rng.integers(1, 4, 20)[pair] + rng.integers(0, 3, 60) + (arm == 2)
    table = scores.reshape(20, 3)
    residuals = table - table.mean(axis=0) - table.mean(axis=1, keepdims=True) + table.mean()
    expected_se = np.sqrt((residuals**2).sum() / 38 * 2 / 20)
    fit = mixed_model.fit_mixed_model(StudyDesign(np.zeros(60, int), pair, arm, 3), scores)[2]
    assert fit[:3] == pytest.approx((table[:, 2].mean() - table[:, 0].mean(), expected_se, 38), rel=0.005)


@pytest.mark.parametrize("fit_model", [mixed_model.fit_by_moments, mixed_model.fit_mixed_model])
def test_contrasts_equal_dense_generalised_least_squares_on_incomplete_data(fit_model):
    design, scores = simulate_study(DesignScenario(4, 9, 25, 2))
    is_kept = np.random.default_rng(1).random(len(scores)) < 0.7
    design, scores = design.select_rows(is_kept), scores[is_kept]
    fits = fit_model(design, scores)
    fits = list(fits.values()) if isinstance(fits, dict) else fits
    units = (design.rater, design.pair, design.game, np.arange(len(scores)))
    precision = np.linalg.inv(sum(v * np.equal.outer(u, u) for v, u in zip(fits[0].variances, units, strict=True)))
    columns = np.column_stack([np.ones(len(scores)), np.eye(4)[design.arm, 1:]])
    covariance = np.linalg.inv(columns.T @ precision @ columns)
    assert [fit.delta for fit in fits] == pytest.approx((covariance @ columns.T @ precision @ scores)[1:], abs=1e-6)
    assert [fit.se for fit in fits] == pytest.approx(np.sqrt(covariance.diagonal()[1:]), abs=1e-6)


def test_holm_family_is_every_contrast_of_every_scale():
    arms = ["base", "sft", "rft"]
    contrasts = analyze_ratings(simulate_ratings(arms), plan=build_plan(*arms))["contrasts"]
    assert [(row["scale"], row["arm"]) for row in contrasts] == [(s.key, arm) for s in SCALES for arm in arms[1:]]
    assert [row["p_holm"] for row in contrasts] == resampling.apply_holm_correction([row["p"] for row in contrasts])


@pytest.mark.parametrize("arms", [["base", "rft"], ["old", "new"], ["a", "b", "c"]])
def test_changing_the_reference_reverses_the_contrast(arms):
    ratings, plan = simulate_ratings(arms), build_plan(*arms)
    forward = analyze_ratings(ratings, plan=plan)["contrasts"][0]
    backward = analyze_ratings(ratings, plan=plan._replace(reference=arms[1]))["contrasts"][0]
    assert (backward["arm"], backward["reference"]) == (arms[0], arms[1])
    assert backward["ci"] == pytest.approx([-forward["ci"][1], -forward["ci"][0]], abs=1e-3)
    assert backward["paired"]["higher"] == forward["paired"]["lower"]
    assert backward["by_outcome"]["won"]["delta"] == pytest.approx(-forward["by_outcome"]["won"]["delta"], abs=1e-3)


def test_two_arm_keys_repeat_the_contrast():
    results = analyze_ratings(simulate_ratings(["old", "new"]), plan=build_plan("old", "new"))
    assert results["scales"]["skill"]["base"] == results["scales"]["skill"]["arms"]["old"]
    assert results["scales"]["skill"]["adjusted"].items() < results["contrasts"][0].items()


def test_arm_without_ratings_does_not_affect_the_others():
    ratings = simulate_ratings(["a", "c"])
    missing, present, *_ = analyze_ratings(ratings, plan=build_plan("a", "b", "c"))["contrasts"]
    assert missing["delta"] is None
    assert present["ci"] == analyze_ratings(ratings, plan=build_plan("a", "c"))["contrasts"][0]["ci"]


def test_small_samples_give_strict_json_and_tables():
    rng, plan = Random(0), build_plan("a", "b", "c")
    cells = [(rater, pair, arm) for rater in "xy" for pair in "123" for arm in "abc"]
    for _ in range(25):
        chosen = rng.sample(cells, rng.randint(0, 9))
        ratings = [Rating(*cell, "", (rng.choice([None, 1, 2]), 3), rng.random() < 0.5) for cell in chosen]
        choices = ["left", "right", "tie", ""]
        judgements = [Judgement(*cell, rng.choice("abc".replace(cell[2], "")), rng.choice(choices)) for cell in chosen]
        readings = [
            Reading(r, (p, a), a, 3, {0}, {"lie": rng.sample(range(3), rng.randint(0, 3))}) for r, p, a in chosen
        ]
        marks = {"marks": analyze_marks(readings, ["lie"], "abc")}
        for results in (analyze_ratings(ratings, plan=plan) | marks, analyze_preferences(judgements, plan)):
            json.dumps(results, allow_nan=False)
            for table in (*tables.build_main_tables(results), tables.build_publication_table(results)):
                assert {len(row) for row in table.to_text_rows()} == {len(table.header)}


def build_judgements(counts):
    """`counts` has the number of judgements for each (left, right, choice). Each gets a new rater and deal."""
    rows = [key for key, count in counts.items() for _ in range(count)]
    return [Judgement(f"r{index}", f"p{index}", *row) for index, row in enumerate(rows)]


def test_strength_and_bias_are_the_half_difference_and_half_sum_of_the_log_odds():
    counts = {("rft", "base", "left"): 900, ("rft", "base", "right"): 100}
    counts |= {("base", "rft", "left"): 400, ("base", "rft", "right"): 400, ("base", "rft", "tie"): 200}
    results = analyze_preferences(build_judgements(counts), PAPER_PLAN)
    assert results["strengths"]["base"] == {"score": 0, "ci": [0, 0]}
    assert results["strengths"]["rft"]["score"] == pytest.approx(log(9) / 2, abs=0.005)
    assert results["left_bias"]["score"] == pytest.approx(log(9) / 2, abs=0.005)
    assert results["contrasts"][0]["se"] == pytest.approx(np.sqrt(1 / 90 + 0.8 / 250) / 2, rel=0.02)
    assert results["head_to_head"] == [{"arm": "rft", "against": "base", "won": 1300, "tied": 200, "lost": 500}]


def test_unbeaten_arm_has_a_finite_strength_and_a_wide_interval():
    counts = {("rft", "base", "left"): 20, ("base", "rft", "right"): 20}
    low, high = analyze_preferences(build_judgements(counts), PAPER_PLAN)["strengths"]["rft"]["ci"]
    assert 0 < low < 3
    assert 6 < high < 10


def test_unidentifiable_strength_and_bias_are_none():
    counts = {("a", "b", "left"): 5, ("a", "b", "right"): 9, ("c", "d", "left"): 5}
    results = analyze_preferences(build_judgements(counts), build_plan(*"abcd"))
    assert results["strengths"]["b"]["score"] > 0
    assert results["strengths"]["c"] == {"score": None, "ci": None}
    assert results["left_bias"]["score"] is None


def test_raters_with_opposite_tastes_widen_the_interval():
    counts = {("rft", "base", "left"): 90, ("rft", "base", "right"): 60}
    independent = build_judgements(counts)
    clustered = [judgement._replace(rater=f"r{index // 30}") for index, judgement in enumerate(independent)]
    assert analyze_preferences(independent, PAPER_PLAN)["contrasts"][0]["p"] < 0.05
    assert analyze_preferences(clustered, PAPER_PLAN)["contrasts"][0]["p"] > 0.5


def test_mark_agreement_is_krippendorffs_alpha_over_messages():
    rng = np.random.default_rng(0)
    is_marked = rng.random((6, 3, 8)) < rng.random((6, 1, 8))
    cells = [(game, rater) for game in range(6) for rater in range(1 + game % 3)]
    readings = [Reading(str(r), g, "a", 8, {0, 1}, {"lie": np.flatnonzero(is_marked[g, r]).tolist()}) for g, r in cells]
    units = np.concatenate([8 * game + np.arange(8) for game, _ in cells])
    values = np.concatenate([is_marked[cell] for cell in cells]).astype(int)
    summary = analyze_marks(readings, ["lie"], ["a"])["lie"]
    assert summary["alpha"] == pytest.approx(compute_krippendorff_alpha(units, values))
    assert summary["arms"]["a"]["rate"] == pytest.approx(np.mean([is_marked[cell][:2] for cell in cells]))


def test_agreement_is_spearmans_rho_over_pairs_of_answers():
    rng = np.random.default_rng(0)
    scores = np.clip(rng.integers(1, 6, (12, 1)) + rng.integers(-1, 2, (12, 4)), 1, 5)
    ratings = [[Rating(str(r), str(p), "base", "", (int(scores[p, r]),)) for p in range(12)] for r in range(4)]
    human_ratings, pairs = [rating for row in ratings[1:] for rating in row], set(map(str, range(10)))
    agreement = compute_model_agreement(human_ratings, ratings[0], SCALES[:1], pairs)["scales"]["skill"]
    first, second = np.concatenate([scores[:10, list(raters)] for raters in permutations((1, 2, 3), 2)]).T
    expected = stats.spearmanr(np.repeat(scores[:10, 0], 3), scores[:10, 1:].ravel()).statistic
    assert agreement["with_people"]["value"] == pytest.approx(expected)
    assert agreement["between_people"]["value"] == pytest.approx(stats.spearmanr(first, second).statistic)


def test_choice_agreement_ignores_the_order_of_the_games():
    rows = [("x", "1", "a", "b", "left"), ("y", "1", "b", "a", "right"), ("x", "2", "b", "a", "left")]
    model_scores = {("1", "a"): 5, ("1", "b"): 2, ("2", "a"): 3, ("2", "b"): 3}
    agreement = compute_choice_agreement([Judgement(*row) for row in rows], model_scores)
    assert agreement["with_people"]["value"] == pytest.approx(2 / 3)
    assert agreement["between_people"]["value"] == 1


@pytest.mark.parametrize(
    ("simulate", "scenario", "trial_count"),
    [
        (design_simulation.simulate_contrasts, DesignScenario(4, 300, 60, 2), 100),
        (design_simulation.simulate_preferences, DesignScenario(3, 30, 40, 3), 100),
        (design_simulation.simulate_marks, DesignScenario(2, 10, 20, 2), 150),
        (design_simulation.simulate_model_agreement, DesignScenario(2, 10, 30, 2), 150),
    ],
)
def test_intervals_are_calibrated(simulate, scenario, trial_count):
    rates = simulation.compute_outcome_rates(simulate(scenario, trial_count))
    for name in [name for name in rates if name.endswith("covers")]:
        assert 0.89 <= rates[name] < 1, name
    assert rates.get("rejects", 0) <= 0.11


def test_planned_preference_sd_matches_the_simulated_one(monkeypatch):
    for name in ("RATER_BIAS_SD", "RATER_ARM_EFFECT_SD", "TIE_THRESHOLD", "LEFT_BIAS"):
        monkeypatch.setattr(design_simulation, name, 0)
    rng, scenario = np.random.default_rng(0), DesignScenario(3, 100, 3000, 2)
    fits, _ = estimate_strengths(design_simulation.sample_judgements(scenario, np.zeros(3), rng), 3)
    assert fits[1].se * np.sqrt(3000) == pytest.approx(power.compute_preference_sd(2, 3), rel=0.15)
