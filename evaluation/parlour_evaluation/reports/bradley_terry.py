"""Bradley-Terry ratings on the Elo scale for (player, side) pairs. The fit does not depend on the order of games."""

from collections.abc import Mapping
from math import log
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse.csgraph import connected_components

from parlour_evaluation.reports.intervals import Z_95
from parlour_evaluation.stats.bradley_terry import fit_bradley_terry

Entrant = tuple[str, str]
"""(player, side)."""
Teams = tuple[tuple[str, str, bool], ...]
"""The distinct (player, side, won) tuples of one game."""

ELO_MEAN, ELO_SCALE = 1000, 400 / log(10)


class EloRating(NamedTuple):
    value: float
    margin: float
    """Half-width of the 95% confidence interval."""
    pool: int
    """Connected component of the comparison graph, numbered from 1 by descending game count."""


def fit_ratings(results: Mapping[Teams, int]) -> dict[Entrant, EloRating]:
    """Return each entrant's rating, given the count of each game result. Entrants with only draws are omitted.

    Each game has a total weight of 1, divided among its (winner, loser) pairs from different sides. As a prior, each
    entrant has one draw against an average player, which keeps the rating of an unbeaten entrant finite.
    """
    entrants = sorted({(player, side) for teams in results for player, side, _ in teams})
    index_by_entrant = {entrant: index for index, entrant in enumerate(entrants)}
    wins = np.zeros((len(entrants),) * 2)
    for teams, count in results.items():
        pairs = [(a[:2], b[:2]) for a in teams for b in teams if a[2] and not b[2] and a[1] != b[1]]
        for winner, loser in pairs:
            wins[index_by_entrant[winner], index_by_entrant[loser]] += count / len(pairs)
    if not wins.any():
        return {}
    winners, losers = np.nonzero(wins)
    fit = fit_bradley_terry(winners, losers, wins[winners, losers], wins[winners, losers], len(entrants))
    covariance = np.linalg.inv(fit.information)
    # Only differences within a pool are identifiable. Centre each pool on its mean weighted by game count, which a new
    # entrant barely changes.
    pair_counts = wins + wins.T
    game_counts, pools = pair_counts.sum(axis=1), connected_components(pair_counts > 0)[1]
    weights = (pools[:, None] == pools) * game_counts
    contrasts = np.eye(len(game_counts)) - weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    margins = Z_95 * ELO_SCALE * np.sqrt(((contrasts @ covariance) * contrasts).sum(axis=1).clip(0))
    values = ELO_MEAN + ELO_SCALE * contrasts @ fit.coefficients
    pool_ranks = np.argsort(np.argsort(-np.bincount(pools, game_counts), kind="stable")) + 1
    return {
        entrant: EloRating(float(values[index]), float(margins[index]), int(pool_ranks[pools[index]]))
        for entrant, index in index_by_entrant.items()
        if game_counts[index]
    }
