"""Linear mixed model for the difference between each arm and the reference, adjusted for rater, pair and game effects.

The model is `score ~ arm + (1 | rater) + (1 | pair) + (1 | pair:arm)`. The last term is the game effect: without it,
several ratings of one game would count as several games. The test uses Satterthwaite's degrees of freedom. It is
implemented here because statsmodels gives only z tests, which are anti-conservative with few pairs, and lmerTest needs
R. Tests compare the fit with lmerTest's output.

Arrays of variances and SDs are ordered rater, pair, game, residual.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
lazy from scipy import optimize, sparse, stats
lazy from scipy.sparse import csr_array

from parlour_evaluation.stats.ratings import PAPER_SPAN, FloatArray, IntArray, StudyDesign, clip_difference
from parlour_games.intervals import compute_t_interval

MAX_REML_GAMES = 2_000
MAX_REML_OPERATIONS = 12_000_000
"""A REML iteration costs O(games * raters^2). Larger studies use moment estimates, which are accurate at that size."""
MIN_RESIDUAL_VARIANCE_RATIO = 1e-4
MIN_RATINGS_FOR_RATER_MEAN = 100
ROUNDING_VARIANCE = 1 / 12
"""Variance of rounding to integer scores. It is a lower bound, since a small sample can fit exactly by chance."""


class ContrastFit(NamedTuple):
    """The estimate of one arm minus the reference, with its standard error. `method` is "reml" or "moments"."""

    delta: float
    se: float
    df: float
    variances: FloatArray
    method: str
    span: int = PAPER_SPAN
    """The scale's highest score minus its lowest, which bounds the interval."""

    @property
    def p(self) -> float:
        return float(2 * stats.t.sf(abs(self.delta) / self.se, self.df))

    @property
    def ci(self) -> list[float]:
        return clip_difference(compute_t_interval(self.delta, self.se, self.df).bounds, self.span)


def fit_mixed_model(design: StudyDesign, scores: IntArray, span: int = PAPER_SPAN) -> dict[int, ContrastFit]:
    """Fit one model to all arms, and return each arm's contrast with arm 0, by arm index.

    The fit is by REML, or by the method of moments above `MAX_REML_GAMES` or `MAX_REML_OPERATIONS`. An arm with under
    two games is omitted. The result is empty if that is arm 0, if arm is confounded with rater, or if scores are
    constant within every arm.
    """
    arms = np.flatnonzero(np.count_nonzero(design.rating_counts, axis=0) > 1)
    if len(arms) < 2 or arms[0] != 0:
        return {}
    if len(arms) < design.arm_count:
        is_kept = np.isin(design.arm, arms)
        design, scores = design.select_rows(is_kept), scores[is_kept]
        design = StudyDesign(design.rater, design.pair, np.searchsorted(arms, design.arm), len(arms))
    if not any(np.ptp(scores[design.arm == arm]) for arm in range(design.arm_count)):
        return {}
    if design.rater_count == design.arm_count == np.count_nonzero(design.sum_by_arm(design.rater)):
        return {}
    game_count = np.count_nonzero(design.rating_counts)
    operation_count = (game_count + design.rater_count) * design.rater_count**2
    use_reml = game_count <= MAX_REML_GAMES and operation_count <= MAX_REML_OPERATIONS
    fits = RemlEstimator(design, scores).fit_model() if use_reml else fit_by_moments(design, scores)
    variances = fits[0].variances.copy()
    if game_count == len(scores):
        # With one rating per game, only the sum of the game and residual variances is identifiable.
        variances[2:] = 0, variances[2:].sum()
    variances[3] = max(variances[3], ROUNDING_VARIANCE)
    inverse_counts = 1 / np.bincount(design.arm)
    minimum_ses = np.sqrt(ROUNDING_VARIANCE * (inverse_counts[0] + inverse_counts[1:]))
    return {
        int(arm): fit._replace(se=max(fit.se, float(minimum_se)), variances=variances, span=span)
        for arm, fit, minimum_se in zip(arms[1:], fits, minimum_ses, strict=True)
    }


def build_indicator_matrix(unit_index: IntArray, unit_count: int) -> csr_array:
    """Return a sparse (units, ratings) matrix with a 1 where the rating belongs to the unit."""
    rating_count = len(unit_index)
    return sparse.csr_array((np.ones(rating_count), (unit_index, np.arange(rating_count))), (unit_count, rating_count))


def build_fixed_columns(design: StudyDesign, scores: IntArray) -> FloatArray:
    """Return the intercept, a centred indicator for each arm but the reference, and the centred score, as columns."""
    indicators = (design.arm[:, None] == np.arange(1, design.arm_count)) - 1 / design.arm_count
    return np.column_stack([np.ones(len(scores)), indicators, scores - scores.mean()])


def compute_shrinkage(design: StudyDesign, pair_ratio: float, game_ratio: float) -> tuple[FloatArray, FloatArray]:
    """Return the factors that eliminate the nested effects in closed form: one per (pair, arm), and one per pair.

    The ratios are the pair and game variances divided by the residual variance.
    """
    game_shrinkage = 1 / (1 + game_ratio * design.rating_counts)
    return game_shrinkage, 1 / (1 + pair_ratio * (game_shrinkage * design.rating_counts).sum(axis=1))


class RemlEstimator:
    """REML fit of the mixed model.

    Games are nested in pairs, so both effects are eliminated in closed form. This leaves one small Cholesky
    factorisation, whose columns are the raters, intercept, arms and score.
    """

    def __init__(self, design: StudyDesign, scores: IntArray) -> None:
        rater_columns = build_indicator_matrix(design.rater, design.rater_count).T
        columns = sparse.hstack([rater_columns, sparse.csr_array(build_fixed_columns(design, scores))]).tocsr()
        self.design = design
        self.cross_products = (columns.T @ columns).toarray()
        # Only rated games have a row: a subgroup of a study with many arms leaves most (pair, arm) cells empty.
        self.rated_cells = np.flatnonzero(design.rating_counts)
        self.first_game_of_pair = np.searchsorted(self.rated_cells, design.arm_count * np.arange(design.pair_count))
        self.game_sums = (build_indicator_matrix(design.game, len(self.rated_cells)) @ columns).toarray()
        self.residual_df = len(scores) - design.arm_count
        self.contrast_columns = slice(-design.arm_count, -1)

    def compute_cholesky_factor(self, sd_ratios: FloatArray) -> tuple[FloatArray, float]:
        """Return the lower Cholesky factor and the REML log-determinant.

        `sd_ratios` holds the rater, pair and game SDs divided by the residual SD.
        """
        rater_ratio, pair_ratio, game_ratio = sd_ratios**2
        game_shrinkage, pair_shrinkage = compute_shrinkage(self.design, pair_ratio, game_ratio)
        shrunk_sums = game_shrinkage.ravel()[self.rated_cells, None] * self.game_sums
        pair_sums = np.add.reduceat(shrunk_sums, self.first_game_of_pair)
        schur_complement = (
            self.cross_products
            - game_ratio * (shrunk_sums.T @ self.game_sums)
            - (pair_sums.T * pair_ratio * pair_shrinkage) @ pair_sums
        )
        is_rater = np.arange(len(schur_complement)) < self.design.rater_count
        column_scale = np.where(is_rater, np.sqrt(rater_ratio), 1.0)
        lower = np.linalg.cholesky(schur_complement * np.outer(column_scale, column_scale) + np.diag(is_rater))
        log_determinant = 2 * np.log(lower.diagonal()[:-1]).sum()
        return lower, log_determinant - np.log(game_shrinkage).sum() - np.log(pair_shrinkage).sum()

    def compute_profiled_deviance(self, variance_ratios: FloatArray) -> float:
        lower, log_determinant = self.compute_cholesky_factor(np.sqrt(variance_ratios))
        return log_determinant + self.residual_df * np.log(lower[-1, -1] ** 2)

    def compute_deviance_and_variances(self, sds: FloatArray) -> FloatArray:
        """Return the REML deviance, then the variance of each contrast, at the four standard deviations `sds`."""
        lower, log_determinant = self.compute_cholesky_factor(sds[:3] / sds[3])
        deviance = log_determinant + self.residual_df * np.log(sds[3] ** 2) + (lower[-1, -1] / sds[3]) ** 2
        inverse_factor = np.linalg.inv(lower[self.contrast_columns, self.contrast_columns])
        return np.append(deviance, sds[3] ** 2 * (inverse_factor**2).sum(axis=0))

    def fit_model(self) -> list[ContrastFit]:
        bounds = [(0, 1 / MIN_RESIDUAL_VARIANCE_RATIO)] * 3
        optimum = optimize.minimize(
            self.compute_profiled_deviance, np.full(3, 0.5), method="L-BFGS-B", bounds=bounds, tol=1e-10
        )
        lower, _ = self.compute_cholesky_factor(np.sqrt(optimum.x))
        sds = np.append(np.sqrt(optimum.x), 1) * lower[-1, -1] / np.sqrt(self.residual_df)
        contrasts = self.contrast_columns
        deltas = np.linalg.solve(lower[contrasts, contrasts].T, lower[-1, contrasts])
        ses = np.sqrt(self.compute_deviance_and_variances(sds)[1:])
        estimates = np.column_stack([deltas, ses, self.compute_satterthwaite_dfs(sds)]).tolist()
        return [ContrastFit(delta, se, df, sds**2, "reml") for delta, se, df in estimates]

    def compute_satterthwaite_dfs(self, sds: FloatArray) -> FloatArray:
        """Return Satterthwaite's degrees of freedom for each contrast, using finite differences at `sds`."""
        evaluate = self.compute_deviance_and_variances
        step_sizes = 1e-3 * np.maximum(sds, sds[3])
        offsets = np.diag(step_sizes)
        differences = np.array([evaluate(sds + offset)[1:] - evaluate(sds - offset)[1:] for offset in offsets])
        gradients = differences.T / (2 * step_sizes)
        hessian = np.zeros((4, 4))
        for i, j in combinations_with_replacement(range(4), 2):
            corners = [
                sign_i * sign_j * evaluate(sds + sign_i * offsets[i] + sign_j * offsets[j])[0]
                for sign_i in (1, -1)
                for sign_j in (1, -1)
            ]
            hessian[i, j] = hessian[j, i] = sum(corners) / (4 * step_sizes[i] * step_sizes[j])
        # With one rating per game, game and residual variance are confounded. That null direction is irrelevant.
        eigenvalues, eigenvectors = np.linalg.eigh(hessian)
        is_identifiable = eigenvalues > 1e-3
        projections = gradients @ eigenvectors[:, is_identifiable]
        half_sampling_variances = (projections**2 / eigenvalues[is_identifiable]).sum(axis=1)
        # Without this cap, a variance estimated as zero would count as known, and df could exceed the game count.
        design = self.design
        is_complete = design.rating_counts.all()
        max_df = count_within_pair_df(design) if is_complete else len(self.rated_cells) - design.arm_count
        return np.clip(evaluate(sds)[1:] ** 2 / np.maximum(half_sampling_variances, 1e-300), 1, max_df)


def count_within_pair_df(design: StudyDesign) -> int:
    """Return the degrees of freedom of the pair-by-arm interaction: (pairs - 1) * (arms - 1) if all games are rated."""
    game_count = int(np.count_nonzero(design.rating_counts))
    return max(game_count - design.pair_count - design.arm_count + 1, design.pair_count - 1)


class MomentEstimator:
    """Method-of-moments estimates of the four variances.

    The expected squared difference of two ratings depends on the variance components that they do not share. It is
    equated with the observed one within raters, within pairs, within games and overall.
    """

    def __init__(self, design: StudyDesign) -> None:
        def count_ordered_pairs(sizes: IntArray) -> float:
            return float(sizes @ (sizes - 1))

        self.design = design
        unit_indices = (design.rater, design.pair, design.game, np.zeros_like(design.rater))
        unit_sizes = [np.bincount(unit_index) for unit_index in unit_indices]
        rater, pair, game, total = map(count_ordered_pairs, unit_sizes)
        rater_pair, rater_game = (
            count_ordered_pairs(np.unique_counts(design.rater * len(unit_index) + unit_index).counts)
            for unit_index in (design.pair, design.game)
        )
        # For the ordered pairs of ratings within each kind of unit: how many share a rater, a pair and a game.
        shared_counts = [(rater, rater_pair, rater_game), (rater_pair, pair, game), (rater_game, game, game)]
        shared_counts.append((rater, pair, game))
        self.groupings, expected = [], []
        for grouping, shared in zip(
            zip(unit_indices, unit_sizes, (rater, pair, game, total), strict=True), shared_counts, strict=True
        ):
            if pair_count := grouping[2]:
                expected.append([1 - count / pair_count for count in shared] + [1])
                self.groupings.append(grouping)
        self.expected = np.array(expected)

    def estimate_variances(self, adjusted_scores: FloatArray) -> FloatArray:
        """Return the four variances. `adjusted_scores` has the arm effects subtracted."""
        raters = self.design.rater
        residuals, rating_counts = adjusted_scores - adjusted_scores.mean(), np.bincount(raters)
        # Subtract the effects of raters with many ratings: they are precise, and would add noise to smaller variances.
        rater_effects = np.where(
            rating_counts >= MIN_RATINGS_FOR_RATER_MEAN, np.bincount(raters, residuals) / rating_counts, 0
        )
        residuals -= rater_effects[raters]
        observed = [
            (sizes * np.bincount(unit_index, residuals**2) - np.bincount(unit_index, residuals) ** 2).sum() / pair_count
            for unit_index, sizes, pair_count in self.groupings
        ]
        lower_bounds = np.array([0, 0, 0, 0.01 * residuals.var()])
        variances = optimize.nnls(self.expected, observed - self.expected @ lower_bounds)[0] + lower_bounds
        variances[0] += rater_effects @ rater_effects / max(self.design.rater_count - 1, 1)
        return variances


class GlsEstimator:
    """Generalised least squares at given variances, in time linear in the rating count.

    The pair and game effects are eliminated in closed form, and the rater effects by conjugate gradients.
    """

    def __init__(self, design: StudyDesign, scores: IntArray) -> None:
        columns = build_fixed_columns(design, scores)
        raters = build_indicator_matrix(design.rater, design.rater_count)
        cells = build_indicator_matrix(design.cell, design.rating_counts.size)
        self.design = design
        self.cross_products = columns.T @ columns
        self.rater_sums, self.cell_sums = raters @ columns, cells @ columns
        self.cells_by_rater, self.raters_by_cell = raters @ cells.T, cells @ raters.T
        self.rater_counts = np.bincount(design.rater)

    def fit_contrasts(self, variances: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each contrast's estimate, its variance, and the fraction of that variance that is due to raters."""
        rater_ratio, pair_ratio, game_ratio = variances[:3] / variances[3]
        game_shrinkage, pair_shrinkage = compute_shrinkage(self.design, pair_ratio, game_ratio)

        def predict_nested_effects(cell_sums: FloatArray) -> FloatArray:
            shrunk_sums = game_shrinkage * cell_sums.reshape(game_shrinkage.shape)
            pair_effects = pair_ratio * pair_shrinkage * np.einsum("pa->p", shrunk_sums)
            return (game_ratio * shrunk_sums + game_shrinkage * pair_effects[:, None]).ravel()

        def multiply_rater_system(vector: FloatArray) -> FloatArray:
            nested_part = self.cells_by_rater @ predict_nested_effects(self.raters_by_cell @ vector)
            return vector + rater_ratio * (self.rater_counts * vector - nested_part)

        nested_effects = np.column_stack([predict_nested_effects(column) for column in self.cell_sums.T])
        rater_products = self.rater_sums - self.cells_by_rater @ nested_effects
        system = sparse.linalg.LinearOperator((self.design.rater_count,) * 2, multiply_rater_system, dtype=float)
        preconditioner = sparse.diags_array(1 / (1 + rater_ratio * self.rater_counts))
        solutions = np.column_stack(
            [sparse.linalg.cg(system, column, rtol=1e-8, M=preconditioner)[0] for column in rater_products.T[:-1]]
        )
        products = (self.cross_products - self.cell_sums.T @ nested_effects)[:-1]
        products -= rater_ratio * solutions.T @ rater_products
        covariance = np.linalg.inv(products[:, :-1])
        rater_fractions = rater_ratio * ((solutions @ covariance) ** 2).sum(axis=0) / covariance.diagonal()
        return (covariance @ products[:, -1])[1:], variances[3] * covariance.diagonal()[1:], rater_fractions[1:]


def fit_by_moments(design: StudyDesign, scores: IntArray) -> list[ContrastFit]:
    """Fit with moment estimates of the variances and generalised least squares.

    It takes two iterations: if raters saw mostly one arm, the initial raw differences include part of their effects.
    """
    moments, gls = MomentEstimator(design), GlsEstimator(design, scores)
    arm_effects = np.bincount(design.arm, scores) / np.bincount(design.arm)
    for _ in range(2):
        variances = moments.estimate_variances(scores - arm_effects[design.arm])
        deltas, contrast_variances, rater_fractions = gls.fit_contrasts(variances)
        arm_effects = np.append(0, deltas)
    max_df = count_within_pair_df(design)
    dfs = 1 / (rater_fractions**2 / max(design.rater_count - design.arm_count, 1) + (1 - rater_fractions) ** 2 / max_df)
    estimates = np.column_stack([deltas, np.sqrt(contrast_variances), np.minimum(dfs, max_df)]).tolist()
    return [ContrastFit(delta, se, df, variances, "moments") for delta, se, df in estimates]
