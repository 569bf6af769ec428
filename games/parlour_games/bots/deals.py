"""The space of deals (sets of seats that could be the hidden side), and posteriors over it as NumPy arrays."""

from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]


@cache
def build_membership_matrix(player_count: int, hidden_count: int) -> Vector:
    """Return a read-only matrix with a row per deal and a column per seat: 1 where the seat is hidden."""
    groups = combinations(range(player_count), hidden_count)
    matrix = np.array([[index in group for index in range(player_count)] for group in groups], dtype=float)
    matrix.setflags(write=False)
    return matrix


@cache
def build_accusation_matrix(player_count: int, hidden_count: int) -> Vector:
    """Return each accusation's weight, with a row per deal and a column per (speaker, target) pair."""
    members = build_membership_matrix(player_count, hidden_count)
    return ((1 - members)[:, :, None] * (members - members.mean())[:, None, :]).reshape(len(members), -1)


@lru_cache(maxsize=4096)
def build_exclusion_mask(seats: tuple[str, ...], hidden_count: int, known: tuple[tuple[str, bool], ...]) -> Vector:
    """Return a log-mask: -inf for each deal that contradicts `known` and 0 otherwise, or all 0 if every deal does."""
    columns = [seats.index(seat) for seat, _ in known]
    members = build_membership_matrix(len(seats), hidden_count)
    possible = (members[:, columns] == [is_hidden for _, is_hidden in known]).all(axis=1)
    return np.where(possible | ~possible.any(), 0, -np.inf)


class DealSpace:
    """Every way to choose `hidden_count` of `seats`. Its vectors have one entry per deal."""

    def __init__(self, seats: tuple[str, ...], hidden_count: int) -> None:
        self.seats = seats
        self.hidden_count = hidden_count
        self.members = build_membership_matrix(len(seats), hidden_count)
        """One row per deal and one column per seat: 1 where that seat is on the hidden side."""
        self.index = {seat: index for index, seat in enumerate(seats)}

    def __len__(self) -> int:
        return len(self.members)

    def get_hidden_indicator(self, seat: str) -> Vector:
        """Return 1 for each deal in which `seat` is on the hidden side, and 0 for the others."""
        return self.members[:, self.index[seat]]

    def count_hidden(self, seats: Iterable[str]) -> Vector:
        """Return how many of `seats` are on the hidden side in each deal."""
        return self.members[:, [self.index[seat] for seat in seats]].sum(axis=1)

    def compute_stance_log_odds(self, stance_matrix: Vector) -> Vector:
        """Return each deal's log-odds from `stance_matrix`. A stance counts only where its speaker is not hidden."""
        return build_accusation_matrix(len(self.seats), self.hidden_count) @ stance_matrix.ravel()

    def compute_posterior(self, log_weights: Vector, known: Mapping[str, bool]) -> Vector:
        """Return the softmax of `log_weights` over the deals consistent with `known` (whether each seat is hidden)."""
        scores = log_weights + build_exclusion_mask(self.seats, self.hidden_count, tuple(known.items()))
        weights = np.exp(scores - scores.max())
        return weights / weights.sum()

    def odds(self, posterior: Vector) -> dict[str, float]:
        """Return each seat's marginal probability of being hidden, rounded so that seeded games match on every CPU."""
        return dict(zip(self.seats, (posterior @ self.members).round(6).tolist(), strict=True))
