"""The Bradley-Terry fit that the leaderboard and side-by-side studies share.

choix has no term for the left-right bias, and gives no information matrix.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import optimize, special

from parlour_evaluation.stats.ratings import FloatArray, IntArray


class BradleyTerryFit(NamedTuple):
    coefficients: FloatArray
    """In log-odds: each player's strength, then the first position's advantage if it was fitted."""
    information: FloatArray
    """The Hessian of the negative log posterior."""
    probabilities: FloatArray
    """The fitted probability that the first player wins each comparison."""


def fit_bradley_terry(
    first: IntArray, second: IntArray, wins: FloatArray, counts: FloatArray, player_count: int, fit_bias: bool = False
) -> BradleyTerryFit:
    """Fit `logit P(first wins) = strength[first] - strength[second] + bias` by maximum a posteriori.

    Comparison `i` is between the players `first[i]` and `second[i]`, who met `counts[i]` times. The first won `wins[i]`
    times, with a draw as half a win. As a prior, each coefficient has one draw against zero, which keeps the strength
    of an unbeaten player finite.
    """
    size = player_count + fit_bias
    # Each comparison's logit is a signed sum of two or three coefficients.
    terms = np.column_stack([first, second, np.full(len(first), player_count)])[:, : 2 + fit_bias]
    signs = np.array([1, -1, 1])[: 2 + fit_bias]
    term_pairs = (terms[:, :, None] * size + terms[:, None, :]).ravel()
    all_wins, all_counts = np.append(wins, np.full(size, 0.5)), np.append(counts, np.ones(size))

    def compute_logits(coefficients: FloatArray) -> FloatArray:
        """Return the logits of the comparisons, then those of the prior's draws."""
        return np.append(coefficients[terms] @ signs, coefficients)

    def compute_loss_and_gradient(coefficients: FloatArray) -> tuple[float, FloatArray]:
        logits = compute_logits(coefficients)
        loss = all_wins @ np.logaddexp(0, -logits) + (all_counts - all_wins) @ np.logaddexp(0, logits)
        errors = all_counts * special.expit(logits) - all_wins
        return loss, np.bincount(terms.ravel(), np.outer(errors[:-size], signs).ravel(), size) + errors[-size:]

    def compute_information(coefficients: FloatArray) -> FloatArray:
        logits = compute_logits(coefficients)
        weights = all_counts * special.expit(logits) * special.expit(-logits)
        entries = np.outer(weights[:-size], np.outer(signs, signs)).ravel()
        return np.bincount(term_pairs, entries, size**2).reshape(size, size) + np.diag(weights[-size:])

    coefficients = optimize.minimize(
        compute_loss_and_gradient, np.zeros(size), method="dogleg", jac=True, hess=compute_information, tol=1e-6
    ).x
    probabilities = special.expit(compute_logits(coefficients)[:-size])
    return BradleyTerryFit(coefficients, compute_information(coefficients), probabilities)
