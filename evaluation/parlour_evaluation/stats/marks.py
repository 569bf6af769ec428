"""Analysis of marks on single messages: how often each label is used in each arm, and how well raters agree."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from parlour_evaluation.stats import clustered
from parlour_evaluation.stats.ratings import FloatArray, IntArray, Json, encode_labels, renumber_densely
from parlour_games.intervals import compute_t_interval


class Reading(NamedTuple):
    """One rater's marks on one game. A message that was read and not marked counts as an answer too."""

    rater: str
    game: Hashable
    arm: str
    message_count: int
    """The number of the game's messages that could be marked."""
    arm_messages: Set[Hashable]
    """The ids of those that the arm's players sent."""
    marks: Mapping[str, Collection[Hashable]]
    """The ids of the marked messages, by label."""


def analyze_marks(readings: Sequence[Reading], labels: Sequence[str], arms: Sequence[str]) -> Json:
    """Return the counts, rate per arm and agreement for each of `labels`.

    Agreement is over all messages. An arm's rate is the mean share of its own players' messages that a rater marked.
    """
    readings = [reading for reading in readings if reading.message_count]
    raters = encode_labels(reading.rater for reading in readings)
    games = encode_labels(reading.game for reading in readings)
    message_counts = np.array([reading.message_count for reading in readings], dtype=np.int64)
    arm_message_counts = np.array([len(reading.arm_messages) for reading in readings], dtype=np.int64)
    in_arms = {arm: np.array([r.arm == arm and bool(r.arm_messages) for r in readings], dtype=bool) for arm in arms}
    results = {}
    for label in labels:
        marked = [set(reading.marks.get(label, ())) for reading in readings]
        counts = np.array([len(ids & r.arm_messages) for ids, r in zip(marked, readings, strict=True)], dtype=np.int64)
        rates = counts / np.maximum(arm_message_counts, 1)
        results[label] = {
            "marks": sum(map(len, marked)),
            "arms": {
                arm: {"marks": int(counts[mask].sum()), **summarize_rate(rates[mask], raters[mask], games[mask])}
                for arm, mask in in_arms.items()
            },
            **compute_mark_agreement(raters, games, message_counts, marked),
        }
    return results


def summarize_rate(rates: FloatArray, raters: IntArray, games: IntArray) -> Json:
    """Return the mean of `rates`, which are in [0, 1], with an interval clustered by rater and game."""
    rate = float(rates.mean()) if len(rates) else None
    return {"rate": rate, "ci": clustered.compute_rate_interval(rates, raters, games)}


def compute_game_terms(reader_counts: IntArray, sizes: IntArray, marks: FloatArray, squares: FloatArray) -> FloatArray:
    """Return (answers, marks, disagreement) for each game, or zeros for a game with under two readers.

    `marks` and `squares` are sums, over a game's `sizes` messages, of each message's mark count and of its square.
    """
    disagreement = (reader_counts * marks - squares) / np.maximum(reader_counts - 1, 1)
    return np.column_stack([reader_counts * sizes, marks, disagreement]) * (reader_counts > 1)[:, None]


def compute_nominal_alpha(terms: FloatArray) -> FloatArray:
    """Return Krippendorff's alpha for binary answers from summed `compute_game_terms`, or NaN if it is undefined."""
    answers, marks, disagreement = terms.T
    with np.errstate(invalid="ignore", divide="ignore"):
        return 1 - (answers - 1) * disagreement / np.round(marks * (answers - marks))


def compute_mark_agreement(
    raters: IntArray, games: IntArray, message_counts: IntArray, marked: Sequence[Collection[Hashable]]
) -> Json:
    """Return the agreement on one label, over the messages of games with at least two readers.

    Each argument has one entry per reading. `alpha` is the nominal Krippendorff's alpha, and `alpha_ci` its jackknife t
    interval over games and raters. `confirmed` is the probability that another reader also marks a marked message.
    """
    reader_counts = np.bincount(games)
    counts_by_message = Counter(
        (game, message) for game, ids in zip(games.tolist(), marked, strict=True) for message in ids
    )
    own_marks = np.array(list(map(len, marked)), dtype=np.float64)
    own_overlaps = np.array(
        [sum(counts_by_message[game, id] for id in ids) for game, ids in zip(games.tolist(), marked, strict=True)],
        dtype=np.float64,
    )
    marks, squares = np.bincount(games, own_marks), np.bincount(games, own_overlaps)
    sizes = np.zeros_like(reader_counts)
    sizes[games] = message_counts
    game_terms = compute_game_terms(reader_counts, sizes, marks, squares)
    totals = game_terms.sum(axis=0)
    result: Json = {"games": int((reader_counts > 1).sum()), "alpha": None, "alpha_ci": None, "confirmed": None}
    if totals[1]:
        result["confirmed"] = float(1 - totals[2] / totals[1])
    if not np.isfinite(alpha := compute_nominal_alpha(totals)):
        return result
    terms_without_reading = compute_game_terms(
        reader_counts[games] - 1,
        message_counts,
        marks[games] - own_marks,
        squares[games] - 2 * own_overlaps + own_marks,
    )
    is_shared = reader_counts[games] > 1
    reading_terms = (game_terms[games] - terms_without_reading)[is_shared]
    shared_raters = renumber_densely(raters[is_shared])
    rater_terms = np.column_stack([np.bincount(shared_raters, column) for column in reading_terms.T])
    by_game, by_rater, by_reading = (
        clustered.compute_variance_of_replicates(compute_nominal_alpha(totals - terms))
        for terms in (game_terms[reader_counts > 1], rater_terms, reading_terms)
    )
    # With two raters, deleting one leaves no agreement to measure: the interval is then conditional on the raters.
    rater_excess = max(by_rater - by_reading, 0) if np.isfinite(by_rater - by_reading) else 0
    if np.isfinite(variance := by_game + rater_excess) and variance > 0:
        df = variance**2 / (by_game**2 / (result["games"] - 1) + rater_excess**2 / shared_raters.max())
        result["alpha_ci"] = np.clip(compute_t_interval(float(alpha), np.sqrt(variance), df).bounds, -1, 1).tolist()
    return result | {"alpha": float(alpha)}
