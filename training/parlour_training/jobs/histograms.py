"""Histograms of a per-round score early and late in training, as in Figure 11 of Zhang et al."""

from collections.abc import Mapping, Sequence

from parlour.core.charts import BOTTOM, COLOURS, HEIGHT, LEFT, RIGHT, TOP, WIDTH, Axis, Series, render_chart
from parlour_games.serial import Json
from parlour_training.evaluation import HISTOGRAM_BINS


def sum_histograms(steps: Sequence[Json], key: str) -> list[int]:
    """Return the bin-wise sum of the histograms of the score `key` over `steps`."""
    counts = [step["spread"][key] for step in steps if key in step.get("spread", ())]
    return [sum(column) for column in zip(*counts, strict=True)]


def render_histogram_chart(title: str, rounds: Mapping[str, str], windows: Mapping[str, Sequence[Json]]) -> str:
    """Return an SVG with two back-to-back histograms per round.

    `rounds` maps score keys to labels. `windows` maps each of two series names to its steps' metrics.
    """
    bin_height = (HEIGHT - BOTTOM - TOP) / (HISTOGRAM_BINS + 1)
    y_axis = Axis((0, 1), HEIGHT - BOTTOM - bin_height / 2, TOP + bin_height / 2)
    column_width = (WIDTH - LEFT - RIGHT) / len(rounds)
    centres = {key: round(LEFT + column_width * (index + 0.5), 1) for index, key in enumerate(rounds)}
    counts = {(key, name): sum_histograms(steps, key) for key in rounds for name, steps in windows.items()}
    max_fraction = max(max(histogram) / sum(histogram) for histogram in counts.values() if histogram)
    bars = []
    for (key, name), histogram in counts.items():
        side = list(windows).index(name)
        for bin_index, count in enumerate(histogram):
            if count:
                width = max(count / sum(histogram) / max_fraction * column_width * 0.45, 1)
                left = centres[key] + (0.5 if side else -0.5 - width)
                score = bin_index / HISTOGRAM_BINS
                box = [round(value, 1) for value in (left, y_axis(score) - bin_height / 2 + 1, width, bin_height - 2)]
                tooltip = f"{name}, {rounds[key]}: {count:,} of {sum(histogram):,} episodes near {score:g}"
                bars.append({"colour": COLOURS[side], "box": box, "tip": tooltip})
    ticks = [(centres[key], label) for key, label in rounds.items()]
    return render_chart(
        title, [Series(name, ()) for name in windows], y_axis, x=ticks, x_label="Share of episodes", bars=bars
    )
