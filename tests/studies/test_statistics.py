import json
from itertools import combinations, permutations, product
from random import Random

import numpy as np
import pytest
from scipy import stats

from parlour_evaluation.stats import mixed_model, power, resampling
from parlour_evaluation.stats.agreement import compute_krippendorff_alpha
from parlour_evaluation.stats.analysis import analyze_ratings
from parlour_evaluation.stats.model_agreement import compute_model_agreement
from parlour_evaluation.stats.ratings import ARMS, Rating, StudyDesign
from parlour_evaluation.stats.simulation import (
    Scenario,
    compute_outcome_rates,
    sample_design,
    sample_scores,
    simulate_trials,
)


def build_rating(rater, pair, arm, score, opponent="wolves", **fields):
    return Rating(rater, str(pair), arm, opponent, (score,) * 5, **fields)


def simulate_study(scenario, effect=0.4, seed=0):
    rng = np.random.default_rng(seed)
    design = sample_design(scenario, rng)
    return design, sample_scores(design, effect, rng)


def convert_to_ratings(design, scores):
    rows = zip(design.rater, design.pair, design.arm, scores, strict=True)
    return [build_rating(f"r{rater}", pair, ARMS[arm], int(score), f"o{pair % 2}") for rater, pair, arm, score in rows]


def test_paper_statistics_on_a_small_table():
    rows = [
        *(build_rating("a", 1, "base", 1), build_rating("b", 1, "base", 2), build_rating("c", 1, "rft", 4)),
        *(build_rating("c", 2, "base", 3), build_rating("a", 2, "rft", 3)),
        *(build_rating("b", 3, "base", 4), build_rating("a", 3, "rft", 3)),
        build_rating("b", 4, "rft", 5),
    ]
    results = analyze_ratings(rows)
    overall = results["scales"]["overall"]
    assert results["pairs"] == 3
    assert results["half_rated_pairs"] == 1
    assert results["ratings"] == 8
    assert overall["base"]["mean"] == 2.5
    assert overall["rft"]["mean"] == 3.75
    assert overall["delta"] == 1.25
    assert overall["base"]["sd"] == pytest.approx((5 / 3) ** 0.5)
    assert overall["higher"] == 1
    assert overall["tie"] == 1
    assert overall["lower"] == 1
    assert overall["p"] == 1.0


@pytest.mark.parametrize("count", [2, 7, 12])
def test_sign_flip_test_is_exact_for_few_pairs(count):
    differences = np.random.default_rng(count).integers(-2, 6, count) / 3
    sums = np.abs(np.array(list(product((1, -1), repeat=count))) @ differences)
    assert resampling.compute_sign_flip_p_value(differences) == pytest.approx(
        np.mean(sums >= abs(differences.sum()) - 1e-9)
    )


def test_sums_that_differ_only_by_rounding_are_ties():
    assert resampling.compute_sign_flip_p_value(np.array([11, -9, 10, -10, 11, -8, -8, -5, 8]) / 5) == 1


def test_sampled_sign_flip_test_matches_scipy():
    thirds = np.random.default_rng(1).integers(-5, 8, 40)
    expected = stats.permutation_test((thirds,), np.sum, permutation_type="samples", n_resamples=20_000, rng=0).pvalue
    assert 0.01 < expected < 0.5
    assert resampling.compute_sign_flip_p_value(thirds / 3) == pytest.approx(expected, abs=0.01)


def test_sign_flip_test_matches_the_sign_test_for_unit_differences():
    differences = np.repeat([1.0, 0.0, -1.0], [85, 20, 65])
    assert resampling.compute_sign_flip_p_value(differences) == pytest.approx(
        stats.binomtest(85, 150).pvalue, abs=0.005
    )


def test_bootstrap_interval_matches_scipy():
    scores = np.random.default_rng(0).integers(1, 6, 89)
    expected = stats.bootstrap((scores,), np.mean, method="percentile", rng=0).confidence_interval
    assert resampling.describe_scores(scores)["ci"] == pytest.approx(list(expected), abs=0.03)


def test_holm_correction_on_a_known_example():
    assert resampling.apply_holm_correction([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize("seed", range(5))
def test_holm_is_the_closed_bonferroni_test(seed):
    p_values = (np.random.default_rng(seed).integers(0, 30, 5) / 100).tolist()
    families = [family for size in range(1, 6) for family in combinations(range(5), size)]
    expected = [
        max(len(family) * min(p_values[i] for i in family) for family in families if index in family)
        for index in range(5)
    ]
    assert resampling.apply_holm_correction(p_values) == pytest.approx(np.minimum(expected, 1))


@pytest.mark.parametrize("seed", range(5))
def test_alpha_matches_its_pairwise_definition(seed):
    rng = np.random.default_rng(seed)
    unit, scores = rng.integers(0, 12, 30), rng.integers(1, 6, 30)
    units = [unit_scores for number in range(12) if len(unit_scores := scores[unit == number].tolist()) > 1]
    pooled = [score for unit_scores in units for score in unit_scores]

    def compute_distance(a, b):
        between = sum(min(a, b) <= score <= max(a, b) for score in pooled)
        return (between - (pooled.count(a) + pooled.count(b)) / 2) ** 2

    def compute_disagreement(unit_scores):
        return sum(compute_distance(a, b) for a, b in permutations(unit_scores, 2)) / (len(unit_scores) - 1)

    assert compute_krippendorff_alpha(unit, scores) == pytest.approx(
        1 - sum(map(compute_disagreement, units)) / compute_disagreement(pooled)
    )


def test_alpha_gives_krippendorffs_published_value():
    """The worked example of "Computing Krippendorff's Alpha-Reliability" (2011)."""
    units = ["111", "2232", "3333", "3333", "2222", "1234", "4444", "1121", "2222", "555", "11", "3"]
    unit, scores = np.array(
        [(number, int(score)) for number, unit_scores in enumerate(units) for score in unit_scores]
    ).T
    assert compute_krippendorff_alpha(unit, scores) == pytest.approx(0.815, abs=0.0005)
    assert compute_krippendorff_alpha(np.arange(4), np.array([1, 2, 3, 4])) is None


def test_mixed_model_equals_the_paired_t_test_for_one_rater():
    pair, arm = np.divmod(np.arange(40), 2)
    rng = np.random.default_rng(0)
    scores = rng.integers(1, 4, 20)[pair] + rng.integers(0, 2, 40) + arm
    fit = mixed_model.fit_mixed_model(StudyDesign(np.zeros(40, int), pair, arm), scores)[1]
    t_test = stats.ttest_rel(scores[arm == 1], scores[arm == 0])
    assert (fit.df, fit.p) == pytest.approx((19, t_test.pvalue), rel=0.01)
    assert fit.ci == pytest.approx(list(t_test.confidence_interval()), abs=0.001)


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        (Scenario(4, 30, 2), (0.45000, 0.15886, 27.92541)),
        (Scenario(10, 74, 3, is_unbalanced=True), (0.50288, 0.08895, 92.70834)),
    ],
)
def test_mixed_model_matches_lmertest(scenario, expected):
    """Estimate, SE and degrees of freedom from lmerTest 3.2.1, for `y ~ arm + (1|rater) + (1|pair) + (1|game)`."""
    delta, se, df = expected
    assert mixed_model.fit_mixed_model(*simulate_study(scenario))[1][:3] == pytest.approx(
        (delta, se, min(df, scenario.pairs - 1)), rel=1e-3
    )


def test_adjusted_effect_removes_the_bias_of_a_lenient_rater():
    rng, rows = Random(0), []
    for pair in range(60):
        raters = ("harsh", "kind") if pair % 5 else ("kind", "harsh")
        rows += [
            build_rating(rater, pair, a, rng.randint(1, 3) + 2 * (rater == "kind"))
            for rater, a in zip(raters, ARMS, strict=True)
        ]
    overall = analyze_ratings(rows)["scales"]["overall"]
    assert overall["delta"] > 1
    assert overall["p"] < 0.001
    assert overall["adjusted"]["ci"][0] < 0 < overall["adjusted"]["ci"][1] < 0.7


def test_exact_fit_of_four_ratings_is_not_significant():
    rows = [
        build_rating("a", 1, "base", 3),
        build_rating("b", 1, "rft", 4),
        build_rating("b", 2, "base", 4),
        build_rating("a", 2, "rft", 5),
    ]
    adjusted = analyze_ratings(rows)["scales"]["overall"]["adjusted"]
    assert adjusted["delta"] == pytest.approx(1)
    assert adjusted["p"] > 0.1


def test_adjusted_effect_is_none_when_rater_and_arm_are_confounded():
    rows = [build_rating(arm, pair, arm, 1 + pair % 3 + (arm == "rft")) for pair in range(10) for arm in ARMS]
    assert analyze_ratings(rows)["scales"]["overall"]["adjusted"] == {
        "delta": None,
        "ci": None,
        "p": None,
        "p_holm": None,
    }


@pytest.mark.parametrize("scenario", [Scenario(60, 400, 3), Scenario(2, 600, 1, is_unbalanced=True)])
@pytest.mark.parametrize("seed", range(3))
def test_moments_and_reml_agree_on_a_larger_study(scenario, seed):
    design, scores = simulate_study(scenario, seed=seed)
    reml_fit, moments_fit = (
        mixed_model.RemlEstimator(design, scores).fit_model()[0],
        mixed_model.fit_by_moments(design, scores)[0],
    )
    assert moments_fit.delta == pytest.approx(reml_fit.delta, abs=0.005)
    assert moments_fit.se == pytest.approx(reml_fit.se, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "count"), [(Scenario(2, 20, 1), 120), (Scenario(300, 100, 3), 300)])
def test_adjusted_effect_is_calibrated(scenario, count):
    rates = compute_outcome_rates(simulate_trials(scenario, count))
    assert 0.01 <= rates["adjusted_rejects"] <= 0.10
    assert 0.90 <= rates["adjusted_covers"] <= 0.99


def test_results_do_not_depend_on_row_order():
    rows = convert_to_ratings(*simulate_study(Scenario(6, 30, 2)))
    assert analyze_ratings(rows) == analyze_ratings(Random(0).sample(rows, len(rows)))


def test_opponent_can_be_excluded():
    rows = convert_to_ratings(*simulate_study(Scenario(4, 20, 1)))
    assert (
        analyze_ratings(rows, without=["o1"])["scales"]
        == analyze_ratings([row for row in rows if row.opponent == "o0"])["scales"]
    )


def test_effect_is_reported_by_game_outcome():
    rng = Random(0)
    games = [(pair, arm, rng.random() < (0.8 if arm == "rft" else 0.2)) for pair in range(100) for arm in ARMS]
    rows = [build_rating("r", pair, arm, rng.randint(1, 2) + 3 * won, won=won) for pair, arm, won in games]
    overall = analyze_ratings(rows)["scales"]["overall"]
    assert overall["adjusted"]["delta"] > 1.5
    assert all(abs(overall["by_outcome"][outcome]["delta"]) < 0.3 for outcome in ("won", "lost"))


def test_results_of_small_tables_serialise_to_strict_json():
    rng = Random(0)
    for _ in range(40):
        cells = list(product("abc"[: rng.randint(1, 3)], range(rng.randint(1, 4)), ARMS))
        max_score = rng.choice((1, 2, 5))
        chosen = rng.sample(cells, rng.randint(0, len(cells)))
        results = analyze_ratings(
            [build_rating(*cell, rng.randint(1, max_score), won=rng.random() < 0.5) for cell in chosen]
        )
        assert json.loads(json.dumps(results, allow_nan=False))["ratings"] == len(chosen)


def test_half_an_sd_needs_34_pairs():
    assert power.compute_required_pairs(0.5, 1.0) == 34
    assert power.compute_required_pairs(0.0, 1.0) is None


def test_unsure_guesses_are_counted_separately():
    rows = [
        build_rating("a", pair, "rft", 3, guess=guess) for pair, guess in enumerate(["rft", "rft", "base", "unsure"])
    ]
    assert analyze_ratings(rows)["guesses"].items() >= {"named": 3, "right": 2, "unsure": 1}.items()


def test_model_agreement_uses_games_rated_by_both():
    human_ratings = [build_rating("a", pair, "base", pair) for pair in (1, 2, 3, 5)]
    agreement = compute_model_agreement(
        human_ratings, [build_rating("model", pair, "base", pair + 1) for pair in (4, 3, 2, 1)]
    )
    assert agreement["games"] == 3
    assert agreement["scales"]["overall"]["spearman"] == pytest.approx(1)
    assert agreement["scales"]["overall"]["bias"] == 1
