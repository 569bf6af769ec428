"""Rating records, scales and arms, and the index arrays that the analysis uses."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ARMS = ("base", "rft")
"""The arms of Zhang et al. They are also the JSON keys of any two-arm result: the reference, then the other arm."""
SCALES = {
    "overall": "Overall value",
    "reading": "Social reading",
    "influence": "Social influence and coordination",
    "human_like": "Human-like play",
    "strategy": "Strategic correctness",
}
SCALE_POINTS = range(1, 6)
MAX_ARMS = 8
MAX_SCALE_POINTS = 11

Json = dict[str, Any]
BoolArray = NDArray[np.bool_]
IntArray = NDArray[np.int64]
FloatArray = NDArray[np.float64]


class Scale(NamedTuple):
    """A rating scale whose scores are the integers from `low` to `high`."""

    key: str
    title: str
    low: int = SCALE_POINTS[0]
    high: int = SCALE_POINTS[-1]

    @property
    def span(self) -> int:
        return self.high - self.low


PAPER_SCALES = tuple(Scale(key, title) for key, title in SCALES.items())
PAPER_SPAN = PAPER_SCALES[0].span


class AnalysisPlan(NamedTuple):
    """The arms (label by key) and scales to analyse, and the key of the arm that all contrasts are against."""

    arms: Mapping[str, str] = dict(zip(ARMS, ARMS, strict=True))
    scales: Sequence[Scale] = PAPER_SCALES
    reference: str = ARMS[0]

    @property
    def ordered_arms(self) -> list[str]:
        """The arm keys in index order: the reference first."""
        return [self.reference, *(arm for arm in self.arms if arm != self.reference)]

    @property
    def two_arm_keys(self) -> dict[str, str]:
        """The arm that each of `ARMS` stands for in the two-arm JSON, or {} if there are more arms."""
        if len(self.arms) != 2:
            return {}
        return dict(zip(ARMS, ARMS if set(self.arms) == set(ARMS) else self.ordered_arms, strict=True))


PAPER_PLAN = AnalysisPlan()


def clip_difference(bounds: Iterable[float], span: float) -> list[float]:
    """Clip `bounds` to ±`span`, the range of a difference, which a small sample's t interval can exceed."""
    return [float(np.clip(bound, -span, span)) for bound in bounds]


class Rating(NamedTuple):
    """One rater's scores for one game, in the plan's scale order. `pair` and `opponent` together identify a deal."""

    rater: str
    pair: str
    arm: str
    opponent: str
    scores: tuple[int | None, ...]
    """None for a skipped answer."""
    won: bool | None = None
    guess: str = ""
    """The rater's guess of the arm, "unsure", or "" if skipped."""

    @property
    def game(self) -> tuple[str, str, str]:
        return self.pair, self.opponent, self.arm


def encode_labels(labels: Iterable[Hashable]) -> IntArray:
    """Map `labels` to indices from 0, in order of first appearance."""
    indices: dict[Hashable, int] = {}
    return np.array([indices.setdefault(label, len(indices)) for label in labels], dtype=np.int64)


def renumber_densely(values: IntArray) -> IntArray:
    """Map the non-negative indices `values` to indices from 0 without gaps, preserving their order."""
    return (np.cumsum(np.bincount(values) > 0) - 1)[values]


@dataclass(frozen=True)
class StudyDesign:
    """The rater, pair and arm index of each rating. Rater and pair indices have no gaps. Arm 0 is the reference.

    A pair is all the games of one deal, one per arm.
    """

    rater: IntArray
    pair: IntArray
    arm: IntArray
    arm_count: int = 2

    @classmethod
    def from_ratings(cls, ratings: Sequence[Rating], arms: Sequence[str] = ARMS) -> StudyDesign:
        arm_indices = np.array([arms.index(rating.arm) for rating in ratings], dtype=np.int64)
        raters = encode_labels(rating.rater for rating in ratings)
        pairs = encode_labels((rating.pair, rating.opponent) for rating in ratings)
        return cls(raters, pairs, arm_indices, len(arms))

    def select_rows(self, mask: BoolArray) -> StudyDesign:
        raters, pairs = renumber_densely(self.rater[mask]), renumber_densely(self.pair[mask])
        return StudyDesign(raters, pairs, self.arm[mask], self.arm_count)

    @cached_property
    def cell(self) -> IntArray:
        """Each rating's index in a flattened (pairs, arms) array."""
        return self.arm_count * self.pair + self.arm

    @cached_property
    def game(self) -> IntArray:
        return renumber_densely(self.cell)

    @cached_property
    def rating_counts(self) -> FloatArray:
        """The number of ratings of each game, as a (pairs, arms) array."""
        return self.sum_by_arm(self.pair)

    @property
    def is_comparable_pair(self) -> BoolArray:
        """Whether each pair has rated games in at least two arms."""
        return np.count_nonzero(self.rating_counts, axis=1) > 1

    @property
    def rater_count(self) -> int:
        return int(self.rater.max(initial=-1)) + 1

    @property
    def pair_count(self) -> int:
        return int(self.pair.max(initial=-1)) + 1

    def sum_by_arm(self, unit_index: IntArray, values: IntArray | None = None) -> FloatArray:
        """Return a (units, arms) array of the sums of `values`, or of rating counts if `values` is None."""
        size = self.arm_count * (int(unit_index.max(initial=-1)) + 1)
        sums = np.bincount(self.arm_count * unit_index + self.arm, values, size)
        return sums.reshape(-1, self.arm_count).astype(np.float64)

    def compute_arm_differences(self, unit_index: IntArray, scores: IntArray, arm: int = 1) -> FloatArray:
        """Return the mean of `arm` minus that of arm 0, for each unit (pair or rater) with both. A tie is exactly 0."""
        sums, counts = self.sum_by_arm(unit_index, scores)[:, [0, arm]], self.sum_by_arm(unit_index)[:, [0, arm]]
        sums, counts = sums[counts.all(axis=1)], counts[counts.all(axis=1)]
        return (sums[:, 1] * counts[:, 0] - sums[:, 0] * counts[:, 1]) / counts.prod(axis=1)


def build_score_matrix(ratings: Sequence[Rating], scale_count: int) -> FloatArray:
    """Return the scores as a (scales, ratings) array, with NaN for a skipped answer."""
    return np.array([rating.scores for rating in ratings], dtype=np.float64).reshape(len(ratings), scale_count).T
