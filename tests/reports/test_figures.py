"""Confidence intervals, Bradley-Terry ratings and table output formats."""

import csv
from math import log10
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from parlour_evaluation.reports.bradley_terry import fit_ratings
from parlour_evaluation.reports.formats import format_as_csv, format_as_latex, format_as_svg, format_as_text
from parlour_evaluation.reports.intervals import compute_confidence_interval
from parlour_evaluation.reports.tables import PERCENT, SCORE, SCORE_DIFFERENCE, ReportTable, Row, Statistic
from parlour_evaluation.stats.analysis import run_rater_t_test
from parlour_evaluation.stats.participants import run_welch_test
from tests.experiments.helpers import get_report_rows, run_test_experiment


def test_independent_games_get_t_and_wilson_intervals():
    values, units = np.random.default_rng(0).random(15), np.arange(15)
    assert compute_confidence_interval(values, units) == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )
    for wins in (0, 4, 15):
        wilson = stats.binomtest(wins, 15).proportion_ci(method="wilson")
        assert compute_confidence_interval((units < wins) * 1.0, units, is_proportion=True) == pytest.approx(
            tuple(wilson), abs=1e-6
        )
    assert compute_confidence_interval(values, units * 0) is None


def test_clustered_intervals_cover_the_true_rate():
    rng, units = np.random.default_rng(0), np.repeat(np.arange(6), 30)
    wins = [(rng.random(180) < rng.uniform(0.1, 0.9, 6)[units]) * 1.0 for _ in range(300)]

    def compute_coverage(units):
        return np.mean(
            [
                low <= 0.5 <= high
                for low, high in (compute_confidence_interval(won, units, is_proportion=True) for won in wins)
            ]
        )

    assert compute_coverage(units) > 0.92
    assert compute_coverage(np.arange(180)) < 0.7


def build_duel(good, evil, good_won):
    return (good, "good", good_won), (evil, "evil", not good_won)


def test_ratings_match_the_odds_and_margins_shrink_with_more_games():
    margins = []
    for games in (100, 1_000_000):
        ratings = fit_ratings({build_duel("a", "b", True): 3 * games, build_duel("a", "b", False): games})
        assert ratings["a", "good"][0] - ratings["b", "evil"][0] == pytest.approx(400 * log10(3), abs=1)
        margins.append(ratings["a", "good"][1])
    assert margins[0] == pytest.approx(100 * margins[1], rel=0.01)


def test_rating_intervals_cover_true_strengths():
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        strengths, results = rng.normal(0, 120, (2, 3)), {}
        for good, evil in np.ndindex(3, 3):
            wins = rng.binomial(40, 1 / (1 + 10 ** ((strengths[1, evil] - strengths[0, good]) / 400)))
            results |= {
                build_duel(str(good), str(evil), True): wins,
                build_duel(str(good), str(evil), False): 40 - wins,
            }
        for (player, side), (rating, margin, _) in fit_ratings(results).items():
            covered.append(abs(rating - 1000 - strengths[int(side == "evil"), int(player)] + strengths.mean()) < margin)
    assert 0.92 < np.mean(covered) < 0.98


def test_disconnected_pools_are_rated_independently():
    connected_results = {build_duel("a", "b", True): 60, build_duel("a", "b", False): 40}
    draw = ("e", "good", False), ("f", "evil", False)
    ratings = fit_ratings(connected_results | {build_duel("c", "d", False): 100_000, draw: 5})
    assert ratings["a", "good"] == pytest.approx((*fit_ratings(connected_results)["a", "good"][:2], 2), abs=0.01)
    assert np.isfinite(ratings["d", "evil"]).all()
    assert ratings["d", "evil"].pool == 1
    assert ("e", "good") not in ratings


UNSAFE_NAME = '=1+1 <b>&"50%"_\\input{x}\x1b[0m\nend'
TABLE = ReportTable(
    "t",
    "A & B",
    ["Agent"],
    [Row([UNSAFE_NAME], {"@Δ": Statistic(-0.25, SCORE_DIFFERENCE, 8, (), (-0.5, 0.0))})],
    plot_columns=["@Δ"],
)


def test_csv_escapes_formulas_and_keeps_numbers():
    header, row = csv.reader(format_as_csv(TABLE).splitlines(keepends=True))
    assert header == ["Agent", "'@Δ", "'@Δ low", "'@Δ high", "'@Δ games"]
    assert row == [f"'{UNSAFE_NAME}", "-0.25", "-0.5", "0.0", "8"]


def test_text_is_escaped_in_latex_svg_and_terminal_output():
    line = r'=1+1 \textless{}b\textgreater{}\&"50\%"\_\textbackslash{}input\{x\} {[}0m end & -0.250'
    assert line in format_as_latex(TABLE)
    assert r"@$\Delta$" in format_as_latex(TABLE)
    assert UNSAFE_NAME.replace("\x1b", " ") in ElementTree.fromstring(format_as_svg(TABLE)).itertext()
    assert format_as_text(TABLE).splitlines()[2].endswith(" [0m end  -0.250 [-0.500 to +0.000]")


def test_intervals_are_clipped_to_the_range_of_the_statistic(db):
    gains = get_report_rows(
        run_test_experiment("evaluation", agents=["strong"], base="naive", games=2, shifts=0), "gains"
    )
    bounds = [bound for cells in gains.values() for cell in cells.values() if cell for bound in cell.interval or ()]
    assert max(map(abs, bounds)) == 1
    assert run_rater_t_test(np.array([-2.0, 3.0]))["ci"] == run_welch_test([1, 5], [1, 5])["ci"] == [-4, 4]
    assert [style.format_value(-1e-9) for style in (SCORE, PERCENT, SCORE_DIFFERENCE)] == ["0.000", "0.0%", "+0.000"]
