"""A job's time by stage, throughput and memory, computed from the stored step metrics."""

from collections.abc import Collection
from typing import NamedTuple

from parlour_games.serial import Json


class StageTime(NamedTuple):
    title: str
    duration: str
    fraction: float
    tokens_per_second: float | None


class Performance(NamedTuple):
    stages: list[StageTime]
    duration: str
    peak_memory_gb: float | None


def format_duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def summarize_performance(rows: Collection[Json]) -> Performance | None:
    """Return the totals of the step metrics `rows`, or None if they have no timings."""
    supervised_rows, grpo_rows = ([row for row in rows if key in row] for key in ("data_seconds", "rollout_seconds"))
    definitions = [
        ("Supervised: making the targets", supervised_rows, "data_seconds", ""),
        ("Supervised: updates", supervised_rows, "update_seconds", "computed_tokens"),
        ("GRPO: rollouts and rewards", grpo_rows, "rollout_seconds", "sampled_tokens"),
        ("GRPO: updates", grpo_rows, "update_seconds", "computed_tokens"),
        ("Evaluation and snapshots", rows, "evaluation_seconds", ""),
    ]
    totals = [
        (title, seconds, sum(row.get(tokens_key, 0) for row in stage_rows))
        for title, stage_rows, seconds_key, tokens_key in definitions
        if (seconds := sum(row.get(seconds_key, 0) for row in stage_rows))
    ]
    if not (total_seconds := sum(seconds for _, seconds, _ in totals)):
        return None
    stages = [
        StageTime(title, format_duration(seconds), seconds / total_seconds, tokens / seconds or None)
        for title, seconds, tokens in totals
    ]
    peak_memory_gb = max((row["peak_memory_gb"] for row in rows if "peak_memory_gb" in row), default=None)
    return Performance(stages, format_duration(total_seconds), peak_memory_gb)
