"""Report table export as plain text, CSV, LaTeX or SVG."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from parlour_evaluation.reports.plots import render_plot
from parlour_evaluation.reports.tables import COUNT, Cell, ReportResult, ReportTable, Statistic
from parlour_evaluation.stats.csv_output import format_csv
from parlour_evaluation.stats.latex import format_latex_table
from parlour_games.engine import InvalidInputError


def sanitize_line(text: str) -> str:
    """Replace non-printable characters, so that model output cannot emit terminal escapes or newlines."""
    return re.sub(" +", " ", "".join(character if character.isprintable() else " " for character in text))


def format_cell(cell: Cell) -> str:
    if isinstance(cell, Statistic):
        return f"{cell.text} [{cell.range}]" if cell.interval else cell.text
    return "-" if cell is None else sanitize_line(cell)


def build_text_grid(table: ReportTable) -> list[list[str]]:
    body = [list(map(format_cell, [*row.labels, *map(row.cells.get, table.columns)])) for row in table.rows]
    return [list(map(format_cell, [*table.labels, *map(table.format_heading, table.columns)])), *body]


def format_as_text(table: ReportTable) -> str:
    cells = build_text_grid(table)
    if table.has_long_text:
        lines = ["\n".join([row[0], *map("  {}: {}".format, cells[0][1:], row[1:], strict=True)]) for row in cells[1:]]
    else:
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]
    return "\n".join(filter(None, [f"{sanitize_line(table.title)} ({table.key})", *lines, table.note])) + "\n"


def format_as_csv(table: ReportTable) -> str:
    """Return `table` as CSV with unformatted numbers. Each statistic is followed by columns for its interval bounds, if
    any, and for its game count, unless it is itself a count."""
    header: list[str] = [*table.labels]
    body: list[list[object]] = [[*row.labels] for row in table.rows]
    for column in table.columns:
        statistics = table.get_statistics(column)
        values = [
            statistic.value if statistic else row.cells.get(column)
            for row, statistic in zip(table.rows, statistics, strict=True)
        ]
        columns: dict[str, Sequence[object]] = {"": values}
        if any(statistic and statistic.interval for statistic in statistics):
            columns[" low"] = [statistic and statistic.interval and statistic.interval[0] for statistic in statistics]
            columns[" high"] = [statistic and statistic.interval and statistic.interval[1] for statistic in statistics]
        if any(statistic and statistic.number_format is not COUNT for statistic in statistics):
            columns[" games"] = [statistic and statistic.count for statistic in statistics]
        header += [table.format_heading(column) + suffix for suffix in columns]
        for line, cells in zip(body, zip(*columns.values(), strict=True), strict=True):
            line += cells
    return format_csv(header, body)


def format_as_latex(table: ReportTable) -> str:
    has_intervals = any(
        statistic and statistic.interval for column in table.columns for statistic in table.get_statistics(column)
    )
    caption = f"{table.title}. {table.note} {'Brackets hold 95% intervals.' * has_intervals}"
    return format_latex_table(build_text_grid(table), len(table.labels), sanitize_line(caption).strip())


def format_as_svg(table: ReportTable) -> str:
    """Return the plot of `table`. Raises `InvalidInputError` if it has none."""
    if not table.has_plot:
        raise InvalidInputError(f"The table {table.key} has no plot.")
    # XML forbids these characters, even when escaped.
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]", " ", render_plot(table))


def format_report_text(result: ReportResult) -> str:
    if not result.tables:
        return "These games have nothing for this report."
    notes = [f"Brackets hold 95% intervals. {result.note}".strip()]
    if result.provenance:
        notes += map(sanitize_line, [result.provenance.description, *result.provenance.warnings])
    return "\n".join([*map(format_as_text, result.tables), *notes])


class OutputFormat(NamedTuple):
    formatter: Callable[[ReportTable], str]
    extension: str
    media_type: str


FORMATS = {
    "text": OutputFormat(format_as_text, "txt", "text/plain"),
    "csv": OutputFormat(format_as_csv, "csv", "text/csv"),
    "latex": OutputFormat(format_as_latex, "tex", "application/x-tex"),
    "svg": OutputFormat(format_as_svg, "svg", "image/svg+xml"),
}
