"""Line and bar charts as SVG, which use the page's theme when inlined and are self-contained as downloads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from django.template.loader import render_to_string

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 250, 46, 12, 10, 42
# Colour-blind-safe palette, readable on light and dark backgrounds.
COLOURS = ("#2f7fc1", "#d9772b", "#2a9d7c", "#b8609e", "#8a8f98", "#b59a1a", "#6f63d2", "#cf4f4f")


@dataclass
class Series:
    """One value per x coordinate or category. None is omitted. `low` and `high` are the interval bounds."""

    name: str
    values: Sequence[float | None]
    xs: Sequence[float] = ()
    low: Sequence[float | None] = ()
    high: Sequence[float | None] = ()
    dashed: bool = False


class Axis:
    """A linear scale from values to the pixel range `start` to `end`, with round ticks that cover all `values`."""

    def __init__(self, values: Sequence[float], start: float, end: float, integer_ticks: bool = False) -> None:
        low, high = min(values, default=0), max(values, default=1)
        min_step = ((high - low) or abs(high) or 1) / 5
        magnitude = 10 ** math.floor(math.log10(min_step))
        step = max(
            next(multiple * magnitude for multiple in (1, 2, 5, 10) if multiple * magnitude >= min_step * 0.999),
            integer_ticks,
        )
        first_tick = math.floor(round(low / step, 6))
        self.tick_values = [
            multiple * step for multiple in range(first_tick, max(math.ceil(round(high / step, 6)), first_tick + 1) + 1)
        ]
        self.start, self.end = start, end

    def __call__(self, value: float) -> float:
        fraction = (value - self.tick_values[0]) / (self.tick_values[-1] - self.tick_values[0])
        return round(self.start + fraction * (self.end - self.start), 1)

    def get_ticks(self) -> list[tuple[float, str]]:
        return [(self(tick), f"{tick:g}") for tick in self.tick_values]


def filter_finite_rows(*columns: Sequence[float | None]) -> list[tuple[Any, ...]]:
    """Zip `columns`, and return the rows in which every value is finite."""
    return [
        row for row in zip(*columns, strict=False) if all(value is not None and math.isfinite(value) for value in row)
    ]


def build_y_axis(series: Sequence[Series], include: Sequence[float]) -> Axis:
    values = [
        value
        for data_series in series
        for column in (data_series.values, data_series.low, data_series.high)
        for (value,) in filter_finite_rows(column)
    ]
    return Axis([*values, *include], HEIGHT - BOTTOM, TOP)


def render_chart(title: str, series: Sequence[Series], y_axis: Axis, **context: Any) -> str:
    legend, legend_x, legend_y = [], LEFT, HEIGHT + 8
    for index, data_series in enumerate(series if len(series) > 1 else ()):
        width = 34 + 7 * len(data_series.name)
        if legend_x > LEFT and legend_x + width > WIDTH:
            legend_x, legend_y = LEFT, legend_y + 20
        legend.append((legend_x, legend_y, data_series.name, COLOURS[index % len(COLOURS)]))
        legend_x += width
    layout = {"width": WIDTH, "height": legend_y + 12 if legend else HEIGHT, "left": LEFT, "right": WIDTH - RIGHT}
    layout |= {"tick_y": HEIGHT - BOTTOM + 17, "label_y": HEIGHT - 8, "middle": (LEFT + WIDTH - RIGHT) // 2}
    # Long labels on the y axis widen the chart to the left.
    layout["spill"] = max(0, 7 + 9 * max(len(label) for _, label in y_axis.get_ticks()) - LEFT)
    return render_to_string(
        "site/chart.svg", {"title": title, "y": y_axis.get_ticks(), "legend": legend, **layout, **context}
    )


def render_line_chart(title: str, series: Sequence[Series], x_label: str = "", include: Sequence[float] = ()) -> str:
    """Return an SVG line chart. `title` is for screen readers. The y axis covers the values in `include`."""
    x_values = [value for data_series in series for value in data_series.xs]
    x_axis = Axis(x_values, LEFT, WIDTH - RIGHT, integer_ticks=all(value == int(value) for value in x_values))
    y_axis = build_y_axis(series, include)
    lines = []
    for index, data_series in enumerate(series):
        points = [(x_axis(x), y_axis(value)) for x, value in filter_finite_rows(data_series.xs, data_series.values)]
        band = filter_finite_rows(data_series.xs, data_series.low, data_series.high)
        outline = [(x_axis(x), y_axis(high)) for x, _, high in band]
        outline += [(x_axis(x), y_axis(low)) for x, low, _ in reversed(band)]
        lines.append(
            {
                "colour": COLOURS[index % len(COLOURS)],
                "dashed": data_series.dashed,
                "path": " ".join(f"{x},{y}" for x, y in points),
                "band": " ".join(f"{x},{y}" for x, y in outline),
                "lone": len(band) == 1,
                "dots": points if len(points) <= 20 and not data_series.dashed else [],
            }
        )
    return render_chart(title, series, y_axis, x=x_axis.get_ticks(), x_label=x_label, lines=lines)


def render_bar_chart(
    title: str,
    categories: Sequence[str],
    series: Sequence[Series],
    x_label: str = "",
    include: Sequence[float] = (),
    stacked: bool = False,
) -> str:
    """Return an SVG bar chart with a zero baseline: grouped with error bars, or `stacked`."""
    heights = [[value or 0 for value in data_series.values] for data_series in series]
    tops = [list(accumulate(column)) for column in zip(*heights, strict=True)]
    y_axis = build_y_axis(series, [0, *include, *(column[-1] for column in tops if stacked)])
    category_width = (WIDTH - LEFT - RIGHT) / max(len(categories), 1)
    bar_width = min(category_width * 0.72 / (1 if stacked else max(len(series), 1)), 56)
    bars = []
    for series_index, data_series in enumerate(series):
        intervals = {
            category_index: (y_axis(low), y_axis(high))
            for category_index, low, high in filter_finite_rows(
                range(len(categories)), data_series.low, data_series.high
            )
        }
        for category_index, value in filter_finite_rows(range(len(categories)), data_series.values):
            left = (
                LEFT
                + category_width * (category_index + 0.5)
                + bar_width * (-0.5 if stacked else series_index - len(series) / 2)
            )
            top = tops[category_index][series_index] if stacked else value
            upper, lower = sorted((y_axis(top), y_axis(top - value)))
            bars.append(
                {
                    "colour": COLOURS[series_index % len(COLOURS)],
                    "box": [round(pixels, 1) for pixels in (left + 1, upper, max(bar_width - 2, 1), lower - upper)],
                    "centre": round(left + bar_width / 2, 1),
                    "interval": intervals.get(category_index),
                    "tip": f"{data_series.name}, {categories[category_index]}: {value:.3g}",
                    "inside": (round((upper + lower) / 2 + 4), f"{value:.3g}")
                    if stacked and lower - upper > 15
                    else None,
                }
            )
    ticks = [
        (round(LEFT + category_width * (category_index + 0.5), 1), name)
        for category_index, name in enumerate(categories)
    ]
    return render_chart(title, series, y_axis, x=ticks, x_label=x_label, bars=bars)
