"""The SVG figures of a study's results."""

from collections.abc import Callable
from textwrap import shorten
from typing import NamedTuple

from parlour.core.charts import Series, render_bar_chart
from parlour_evaluation.stats.formatting import get_arm_titles
from parlour_evaluation.stats.ratings import SCALES, Json

SHORT_TITLES = dict(zip(SCALES.values(), ("Overall", "Reading", "Influence", "Human-like", "Strategy"), strict=True))
AXIS_CHARACTERS = 60
"""The number of label characters that fit along the horizontal axis."""


class Figure(NamedTuple):
    title: str
    note: str
    render: Callable[[Json], str]


def fit_labels(labels: list[str]) -> list[str]:
    """Shorten `labels` so that they do not overlap on the axis. Number them if that makes two equal."""
    width = max(AXIS_CHARACTERS // max(len(labels), 1), 2)
    fitted = [shorten(label, width, placeholder="…") for label in labels]
    fitted = [short if short != "…" else f"{label[: width - 1]}…" for label, short in zip(labels, fitted, strict=True)]
    if len(set(fitted)) < len(fitted):
        return [f"{number}. {label}"[:width] for number, label in enumerate(labels, 1)]
    return fitted


def get_scale_labels(results: Json) -> list[str]:
    return fit_labels([SHORT_TITLES.get(scale["title"], scale["title"]) for scale in results["scales"].values()])


def render_means_chart(results: Json) -> str:
    series = []
    for arm, title in get_arm_titles(results).items():
        summaries = [scale["arms"][arm] for scale in results["scales"].values()]
        low, high = zip(*(summary["adjusted_ci"] or (None, None) for summary in summaries), strict=True)
        series.append(Series(title, [summary["mean"] for summary in summaries], low=low, high=high))
    bounds = [bound for scale in results["scales"].values() for bound in scale["range"]]
    return render_bar_chart("Mean rating of each arm on each scale", get_scale_labels(results), series, include=bounds)


def render_pairs_chart(results: Json) -> str:
    titles, contrasts = get_arm_titles(results), results["contrasts"]
    reference, arm = titles[contrasts[0]["reference"]], titles[contrasts[0]["arm"]]
    names = {"lower": f"{reference} higher", "higher": f"{arm} higher", "tie": "Tied"}
    series = [Series(name, [contrast["paired"][key] for contrast in contrasts]) for key, name in names.items()]
    title = f"Pairs in which {arm} scored lower, higher or the same"
    return render_bar_chart(title, get_scale_labels(results), series, stacked=True)


def render_strengths_chart(results: Json) -> str:
    titles, contrasts = get_arm_titles(results), results["contrasts"]
    low, high = zip(*(contrast["ci"] or (None, None) for contrast in contrasts), strict=True)
    series = Series("Strength", [contrast["delta"] for contrast in contrasts], low=low, high=high)
    labels = fit_labels([titles[contrast["arm"]] for contrast in contrasts])
    axis_label = f"Log-odds against {titles[results['reference']]}"
    return render_bar_chart("Strength of each arm against the reference", labels, [series], axis_label)


def list_figures(results: Json) -> dict[str, Figure]:
    """Return the figures that suit `results`, by file name."""
    if "strengths" in results:
        note = "The whiskers are 95% intervals, allowing for raters and deals. Above zero is better than the reference."
        return {"strengths.svg": Figure("Strengths", note, render_strengths_chart)}
    note = "The whiskers are 95% intervals for each arm's mean."
    if "participants" in results:
        return {"means.svg": Figure("Mean ratings", note, render_means_chart)}
    note += " They allow for raters and games: raters' harshness widens them all, and cancels in the differences above."
    figures = {"means.svg": Figure("Mean ratings", note, render_means_chart)}
    return figures | (
        {"pairs.svg": Figure("Pair by pair", "", render_pairs_chart)} if len(results["arms"]) == 2 else {}
    )
