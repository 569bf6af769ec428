"""Training curves, warnings and multi-seed comparisons, computed from the stored step metrics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from parlour.core.charts import Series, render_bar_chart, render_line_chart
from parlour_games import rewards
from parlour_games.serial import Json
from parlour_training.evaluation import (
    PER_ROUND_SCORES,
    clip_interval,
    is_proportion,
    pool_seed_estimates,
    summarize_score,
)
from parlour_training.jobs.histograms import render_histogram_chart
from parlour_training.jobs.models import TrainingJob

MAX_CHART_POINTS = 100
COMPARISON_WINDOW_STEPS = 20
"""The number of first and last steps that are compared, as in the paper."""
WARNING_WINDOW_STEPS = 10
IMITATION_COVERAGE_TITLE = "Imitation: decisions that could be taught"
SPEECH_CHARTS = {
    "Speech": ("degenerate", "true_facts", "kept_pledges"),
    "Influence, by pattern-labelled truthfulness": ("truthful_influence", "deceptive_influence"),
}
DIAGNOSTICS = {
    "reply_tokens": "Reply length, in tokens",
    "kl": "KL from the reference, per choice",
    "entropy": "Entropy, per choice",
    "flat_groups": "Groups with no variance",
}


class Chart(NamedTuple):
    title: str
    svg: str


class MetricHistory:
    """One job's metrics by step number, with the `early` and `late` windows of its GRPO steps."""

    def __init__(self, job: TrainingJob) -> None:
        self.job = job
        rows = dict(job.steps.filter(number__lte=job.done).values_list("number", "metrics"))
        self.rows: list[Json] = list(rows.values())
        self.speech = {number: row["speech"] for number, row in rows.items() if row.get("speech", {}).get("messages")}
        """The summaries of the model's held-out messages."""
        self.held_out = {number: row["held_out"] for number, row in rows.items() if "held_out" in row}
        self.warm_start_steps: dict[int, Json] = {
            number: row for number, row in rows.items() if "imitation_loss" in row
        }
        self.steps: dict[int, Json] = {number: row for number, row in rows.items() if "reward" in row}
        """The metrics of the GRPO steps only."""
        self.window = min(COMPARISON_WINDOW_STEPS, len(self.steps) // 2)
        step_metrics = list(self.steps.values())
        self.early, self.late = step_metrics[: self.window], step_metrics[len(step_metrics) - self.window :]

    def build_series(self, key: str, name: str) -> Series:
        """Return the metric `key` by step, averaged in bins to at most `MAX_CHART_POINTS` points."""
        points = [(number, row[key]) for number, row in (self.warm_start_steps | self.steps).items() if key in row]
        bin_size = max(-(-len(points) // MAX_CHART_POINTS), 1)
        bins = [points[offset : offset + bin_size] for offset in range(0, len(points), bin_size)]
        means = [fmean(value for _, value in bin_points) for bin_points in bins]
        return Series(name, means, [bin_points[-1][0] for bin_points in bins])

    def build_held_out_series(self, name: str) -> Series:
        means, low, high = split_estimates(self.held_out.values())
        return Series(name, means, list(self.held_out), low, high)

    def build_series_group(self, title: str, prefix: str) -> tuple[str, list[Series]]:
        """Return a title and one series per key with `prefix`. A single series has no legend, so the title names it."""
        series = [
            self.build_series(key, format_metric_label(key))
            for key in find_keys_with_prefix(self.steps.values(), prefix)
        ]
        return f"{title}: {series[0].name.lower()}" if len(series) == 1 else title, series

    def list_speech_summaries(self) -> list[tuple[int, Json]]:
        """Return the first and the latest of `speech`, with their step numbers."""
        return [(number, self.speech[number]) for number in sorted({*list(self.speech)[:1], *list(self.speech)[-1:]})]

    def compute_reward_gain(self) -> dict[str, float]:
        """Return the mean reward of the `early` and `late` windows and their difference, or {} if they are empty."""
        if not self.window:
            return {}
        early, late = fmean(get_metric_values(self.early, "reward")), fmean(get_metric_values(self.late, "reward"))
        return {"early": early, "late": late, "gain": late - early}

    def list_warnings(self) -> list[str]:
        """Return warnings for zero-variance groups, entropy collapse and sampler log-probability mismatch."""
        rows = list(self.steps.values())
        initial, recent = rows[:WARNING_WINDOW_STEPS], rows[-WARNING_WINDOW_STEPS:]
        if len(rows) < 3:
            return []
        warnings = []
        if (constant_fraction := fmean(get_metric_values(recent, "flat_groups"))) > 0.5:
            warnings.append(
                f"In {constant_fraction:.0%} of the latest groups every episode had the same reward, and such a group "
                "teaches nothing. Try larger groups, a denser reward or an entropy bonus."
            )
        if (entropy := fmean(get_metric_values(recent, "entropy"))) < 0.1 * max(get_metric_values(initial, "entropy")):
            warnings.append(
                f"Entropy has collapsed to {entropy:.3f}: the model has almost stopped exploring. "
                "Try a lower learning rate or an entropy bonus."
            )
        if (gap := fmean(get_metric_values(recent, "sampler_gap"))) > 0.1:
            warnings.append(
                f"The sampler's log-probabilities are {gap:.2f} from the trainer's, so its weights lag or differ."
            )
        return warnings

    def build_charts(self) -> list[Chart]:
        recipe = self.job.recipe
        reward_series = [
            self.build_series(name, rewards.get_reward_title(name)) for name in recipe.reward if len(recipe.reward) > 1
        ]
        chance = {
            number: estimate["chance"] for number, estimate in self.held_out.items() if estimate["chance"] is not None
        }
        chance_series = (
            [Series("Chance", [fmean(chance.values())] * 2, [0, self.job.total], dashed=True)] if chance else []
        )
        prefixes_by_title = {f"{score} by round": prefix for prefix, score in PER_ROUND_SCORES.items()}
        prefixes_by_title["Intermediate goods"] = "goods."
        prefixes_by_title[f"{rewards.get_reward_title(recipe.metric)} in self-play, by side"] = "side."
        lines = {
            "Reward": [self.build_series("reward", "Total"), *reward_series],
            f"{rewards.get_reward_title(recipe.metric)}, held out": [
                self.build_held_out_series("Model, with 95% interval"),
                *chance_series,
            ],
            # In self-play the mean over sides is constant, and the chart by side replaces it.
            "Win rate": [] if recipe.task.self_play else [self.build_series("win", "Win rate")],
            **{
                title: [self.build_series(key, rewards.get_reward_title(key)) for key in keys]
                for title, keys in SPEECH_CHARTS.items()
            },
            "Imitation: loss per decision": [self.build_series("imitation_loss", "Loss")],
            IMITATION_COVERAGE_TITLE: [self.build_series("taught", "Share")],
            **dict(self.build_series_group(title, prefix) for title, prefix in prefixes_by_title.items()),
            **{title: [self.build_series(key, title)] for key, title in DIAGNOSTICS.items()},
        }
        return [*render_line_charts(lines), *iter_early_late_charts([self])]


def format_metric_label(key: str) -> str:
    family, _, name = key.partition(".")
    return f"Round {name}" if f"{family}." in PER_ROUND_SCORES else name.replace("_", " ").capitalize()


def find_keys_with_prefix(rows: Iterable[Json], prefix: str) -> list[str]:
    return sorted({key for row in rows for key in row if key.startswith(prefix)}, key=lambda key: (len(key), key))


def get_metric_values(rows: Iterable[Json], key: str) -> list[float]:
    return [row[key] for row in rows if key in row]


def split_estimates(estimates: Iterable[Json]) -> list[list[float | None]]:
    """Return three lists: the means, the lower bounds and the upper bounds."""
    rows = [[estimate["mean"], *(estimate["ci"] or (None, None))] for estimate in estimates]
    return [[row[column] for row in rows] for column in range(3)]


def render_line_charts(lines: Mapping[str, Sequence[Series]]) -> list[Chart]:
    """Render each chart that has data. Empty series are kept, so that colours are consistent across charts."""
    nonempty = {title: series for title, series in lines.items() if any(line.values for line in series)}
    y_ranges = dict.fromkeys((IMITATION_COVERAGE_TITLE, DIAGNOSTICS["flat_groups"]), (0, 1))
    return [
        Chart(title, render_line_chart(title, series, "Step", y_ranges.get(title, ())))
        for title, series in nonempty.items()
    ]


def iter_early_late_charts(histories: Sequence[MetricHistory]) -> Iterator[Chart]:
    """Yield charts of each per-round score in the first and last steps: means, then histograms."""
    windows = {
        "First steps": [row for history in histories for row in history.early],
        "Last steps": [row for history in histories for row in history.late],
    }
    rows = [row for steps in windows.values() for row in steps]
    for prefix, score in PER_ROUND_SCORES.items():
        if rounds := find_keys_with_prefix(rows, prefix):
            columns = {
                name: split_estimates(summarize_score(steps, key) for key in rounds) for name, steps in windows.items()
            }
            series = [Series(name, means, low=low, high=high) for name, (means, low, high) in columns.items()]
            title = f"{score}, early and late"
            yield Chart(title, render_bar_chart(title, list(map(format_metric_label, rounds)), series))
        if rounds := find_keys_with_prefix([row.get("spread", {}) for row in rows], prefix):
            title = f"{score} of episodes, early and late"
            yield Chart(
                title, render_histogram_chart(title, {key: format_metric_label(key) for key in rounds}, windows)
            )


def group_by_recipe(histories: Sequence[MetricHistory]) -> list[list[MetricHistory]]:
    """Group the runs that differ only in their seeds. Only such runs may be pooled."""
    recipes = [history.job.recipe.dump_public_settings() for history in histories]
    groups: dict[int, list[MetricHistory]] = {}
    for history, recipe in zip(histories, recipes, strict=True):
        groups.setdefault(recipes.index(recipe), []).append(history)
    return list(groups.values())


def build_comparison_charts(histories: Sequence[MetricHistory]) -> list[Chart]:
    held_out = {
        f"{rewards.get_reward_title(metric)}, held out": [
            history.build_held_out_series(str(history.job))
            if history.job.recipe.metric == metric
            else Series(str(history.job), ())
            for history in histories
        ]
        for metric in dict.fromkeys(history.job.recipe.metric for history in histories)
    }
    titles = {"reward": "Reward", "win": "Win rate"} | DIAGNOSTICS
    lines = {
        title: [history.build_series(key, str(history.job)) for history in histories] for key, title in titles.items()
    }
    early_late_charts = [
        chart._replace(title=f"{chart.title}: {', '.join(str(history.job) for history in group)}")
        for group in group_by_recipe(histories)
        for chart in iter_early_late_charts(group)
    ]
    return [*render_line_charts(held_out | lines), *early_late_charts]


def pool_seed_results(histories: Sequence[MetricHistory], key: str = "gain") -> Json | None:
    """Pool the result `key` over the finished runs. Return None unless at least two seeds share one recipe."""
    finished = [history for history in histories if hasattr(history.job, "checkpoint")]
    results = {history.job.seed: history.job.checkpoint.result for history in finished}
    scored = [result for result in results.values() if result.get(f"{key}_ci")]
    if len(group_by_recipe(finished)) != 1 or len(scored) < 2:
        return None
    return pool_results(scored, key)


def pool_results(scored: Sequence[Json], key: str) -> Json:
    """Pool the estimate `key` of two or more checkpoints' results, each of which must have its interval."""
    estimate = pool_seed_estimates([{"mean": result[key], "ci": result[f"{key}_ci"]} for result in scored])
    metric = scored[0]["metric"]
    is_bounded = is_proportion(
        metric, [{metric: result[phase] or 0} for result in scored for phase in ("before", "after")]
    )
    return clip_interval(estimate, -1.0 if key.endswith("gain") else 0.0) if is_bounded else estimate
