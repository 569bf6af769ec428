"""SVG line plots and dot plots of report tables."""

from django.template.loader import render_to_string

from parlour.core.charts import COLOURS, Axis, Series, render_line_chart
from parlour_evaluation.reports.tables import ReportTable, Statistic

WIDTH, MARGIN, LABEL_HEIGHT, POINT_SPACING = 440, 22, 26, 13
MAX_ROWS = 30


def render_plot(table: ReportTable) -> str:
    return render_line_plot(table) if table.x_axis_label else render_dot_plot(table)


def get_interval_bounds(statistic: Statistic) -> tuple[float, float]:
    low, high = statistic.interval or (statistic.value, statistic.value)
    return low, high


def render_line_plot(table: ReportTable) -> str:
    """Draw one line per row, for at most `len(COLOURS)` rows. Up to half of the colours are reserved for baselines."""
    baseline_rows = [row for row in table.rows if row.is_baseline][: len(COLOURS) // 2]
    series = []
    for row in [row for row in table.rows if not row.is_baseline][: len(COLOURS) - len(baseline_rows)] + baseline_rows:
        points = {int(column): cell for column in table.columns if isinstance(cell := row.cells.get(column), Statistic)}
        low, high = ((), ()) if row.is_baseline else zip(*map(get_interval_bounds, points.values()), strict=True)
        series.append(
            Series(row.name, [cell.value for cell in points.values()], list(points), low, high, row.is_baseline)
        )
    is_proportion = any(
        statistic and statistic.number_format.is_proportion for statistic in table.get_statistics(table.columns[0])
    )
    return render_line_chart(table.title, series, table.x_axis_label, (0, 1) if is_proportion else (0,))


def render_dot_plot(table: ReportTable) -> str:
    """Draw points with intervals. Each row's label is above its points, which allows long labels and many rows."""
    rows = [row for row in table.rows[:MAX_ROWS] if any(row.cells.get(column) for column in table.plot_columns)]
    statistics = [
        statistic for column in table.plot_columns for statistic in table.get_statistics(column)[:MAX_ROWS] if statistic
    ]
    is_difference = any(statistic.number_format.is_difference for statistic in statistics)
    is_proportion = any(statistic.number_format.is_proportion for statistic in statistics)
    required_values = [0, 1] if is_proportion else [0] if is_difference else []
    x_axis = Axis(
        [*required_values, *(bound for statistic in statistics for bound in get_interval_bounds(statistic))],
        MARGIN,
        WIDTH - MARGIN,
    )
    names, marks, y = [], [], 0
    for row in rows:
        y += LABEL_HEIGHT
        names.append((y - 8, row.name))
        for index, column in enumerate(table.plot_columns):
            if isinstance(statistic := row.cells.get(column), Statistic):
                tooltip = f"{row.name}, {column}: {statistic.text}"
                low, high = map(x_axis, get_interval_bounds(statistic))
                marks.append((y + 3, x_axis(statistic.value), low, high, COLOURS[index % len(COLOURS)], tooltip))
                y += POINT_SPACING
    legend, legend_x, legend_y = [], MARGIN, y + 42
    for index, column in enumerate(table.plot_columns):
        if legend_x > MARGIN and legend_x + 14 + 7 * len(column) > WIDTH:
            legend_x, legend_y = MARGIN, legend_y + 20
        legend.append((legend_x, legend_y, column, COLOURS[index % len(COLOURS)]))
        legend_x += 34 + 7 * len(column)
    context = {"title": table.title, "width": WIDTH, "height": legend_y + 12, "bottom": y + 4}
    context |= {"left": MARGIN, "right": WIDTH - MARGIN}
    elements = {
        "ticks": x_axis.get_ticks(),
        "zero": x_axis(0) if is_difference else None,
        "names": names,
        "marks": marks,
        "legend": legend,
    }
    return render_to_string("reports/points.svg", context | elements)
