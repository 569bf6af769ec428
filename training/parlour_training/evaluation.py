"""Held-out evaluation statistics: mean scores, confidence intervals and paired gains over the base model."""

from collections import Counter
from collections.abc import Sequence
from math import hypot
from statistics import fmean, stdev

from parlour_games.intervals import compute_t_interval
from parlour_games.rewards import REWARDS
from parlour_games.serial import Json

Scores = dict[str, float]
PER_ROUND_SCORES = {"round.": "Reading F1", "followed.": "Follow rate"}
"""The titles of the scores that are also logged per round, by key prefix."""
HISTOGRAM_BINS = 10


def compute_mean_scores(episodes: Sequence[Scores]) -> Scores:
    """Return each score's mean over the episodes that have it."""
    names = dict.fromkeys(name for scores in episodes for name in scores)
    return {name: fmean(scores[name] for scores in episodes if name in scores) for name in names}


def compute_histograms(episodes: Sequence[Scores]) -> dict[str, list[int]]:
    """Return a histogram of each per-round score: episode counts in bins centred on 0, 0.1, ..., 1."""
    round_scores = [
        (name, value)
        for scores in episodes
        for name, value in scores.items()
        if name.startswith(tuple(PER_ROUND_SCORES))
    ]
    counts = Counter((name, int(value * HISTOGRAM_BINS + 0.5)) for name, value in round_scores)
    return {name: [counts[name, bin_index] for bin_index in range(HISTOGRAM_BINS + 1)] for name, _ in counts}


def estimate_mean(values: Sequence[float]) -> Json:
    """Return the mean of independent `values`, its 95% t interval ("ci") and the sample size ("deals")."""
    count = len(values)
    if count < 2:
        return {"mean": values[0] if values else None, "ci": None, "deals": count}
    interval = compute_t_interval(fmean(values), stdev(values) / count**0.5, count - 1)
    return {"mean": interval.mean, "ci": list(interval.bounds), "deals": count}


def get_interval_margin(estimate: Json) -> float:
    """Return the interval's half-width, measured on the side that was not clipped."""
    return max(abs(bound - estimate["mean"]) for bound in estimate["ci"])


def pool_seed_estimates(runs: Sequence[Json]) -> Json:
    """Return the mean of several runs' estimates, with its interval.

    The runs share their held-out deals, so the deals' sampling error does not average out: its margin is added in
    quadrature to the margin across seeds.
    """
    estimate = estimate_mean([run["mean"] for run in runs])
    margin = hypot(get_interval_margin(estimate), fmean(map(get_interval_margin, runs)))
    return estimate | {"ci": [estimate["mean"] - margin, estimate["mean"] + margin]}


def summarize_score(episodes: Sequence[Scores], name: str) -> Json:
    """Return `estimate_mean` of the score `name`, with the interval clipped to [0, 1] if it is a proportion."""
    values = [scores[name] for scores in episodes if name in scores]
    estimate = estimate_mean(values)
    if not is_proportion(name, episodes):
        return estimate
    if estimate["ci"] and set(values) in ({0}, {1}):
        # The t interval has no width here, so use the Clopper-Pearson bound.
        margin = 1 - 0.025 ** (1 / len(values))
        estimate["ci"] = [estimate["mean"] - margin, estimate["mean"] + margin]
    return clip_interval(estimate, 0.0)


def estimate_paired_gain(base: Sequence[Scores], trained: Sequence[Scores], name: str) -> Json:
    """Return `estimate_mean` of the per-deal differences `trained` minus `base` in the score `name`."""
    pairs = zip(base, trained, strict=True)
    estimate = estimate_mean(
        [after[name] - before[name] for before, after in pairs if name in before and name in after]
    )
    return clip_interval(estimate, -1.0) if is_proportion(name, [*base, *trained]) else estimate


def is_proportion(name: str, episodes: Sequence[Scores]) -> bool:
    """Return whether the score `name` is not signed and all its values are in [0, 1]."""
    is_signed = name == "reward" or (name in REWARDS and REWARDS[name].signed)
    return not is_signed and all(0 <= scores.get(name, 0) <= 1 for scores in episodes)


def clip_interval(estimate: Json, lower_bound: float) -> Json:
    """Clip the interval to [`lower_bound`, 1]: 0 for a proportion, -1 for a difference of proportions."""
    return estimate | {"ci": estimate["ci"] and [max(estimate["ci"][0], lower_bound), min(estimate["ci"][1], 1.0)]}


def compare_scores(base: Sequence[Scores], trained: Sequence[Scores]) -> dict[str, Json]:
    """Return each score's "before" and "after" estimates and its paired "gain"."""
    return {
        name: {
            "before": summarize_score(base, name),
            "after": summarize_score(trained, name),
            "gain": estimate_paired_gain(base, trained, name),
        }
        for name in compute_mean_scores([*base, *trained])
    }
