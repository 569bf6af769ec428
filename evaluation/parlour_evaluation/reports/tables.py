"""Report result types: tables, rows, number formats, and statistics that reference their source games."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.utils.text import slugify

from parlour_evaluation.reports.intervals import Interval
from parlour_evaluation.reports.provenance import ReportProvenance

Json = dict[str, Any]
F1_NOTE = (
    "F1 scores a guess at who is on the hidden side, from 0 (nobody right) to 1 (exactly right). It is the harmonic "
    "mean of precision (the share of those named who are on it) and recall (the share of it that was named)."
)


class NumberFormat(NamedTuple):
    """The display format of a statistic."""

    pattern: str
    is_proportion: bool = False
    """The value is in [0, 1]."""
    scale: int = 1

    @property
    def is_difference(self) -> bool:
        return "+" in self.pattern

    def format_value(self, value: float) -> str:
        return self.pattern.format(value * self.scale)


PERCENT = NumberFormat("{:z.1%}", is_proportion=True)
SCORE = NumberFormat("{:z.3f}", is_proportion=True)
SCORE_DIFFERENCE = NumberFormat("{:+z.3f}")
PERCENTAGE_POINTS = NumberFormat("{:+z.1f} pp", scale=100)
AMOUNT = NumberFormat("{:z,.1f}")
RATE = NumberFormat("{:z,.2f}")
COUNT = NumberFormat("{:,.0f}")
RATING = NumberFormat("{:z.0f}")


@dataclass
class Statistic:
    value: float
    number_format: NumberFormat
    count: int
    """The number of source games."""
    games: Iterable[tuple[int, float | None]]
    """(match id, that game's value) for each source game."""
    interval: Interval | None = None
    fraction: bool = False
    """Also display the value as a fraction of `count`, such as `3/10`."""

    @property
    def text(self) -> str:
        formatted = self.number_format.format_value(self.value)
        return f"{round(self.value * self.count)}/{self.count} ({formatted})" if self.fraction else formatted

    @property
    def range(self) -> str:
        if not self.interval:
            return ""
        return " to ".join(self.number_format.format_value(bound).removesuffix(" pp") for bound in self.interval)

    def to_json(self) -> Json:
        hits = {"hits": round(self.value * self.count)} if self.fraction else {}
        return {"value": self.value, "ci": self.interval and list(self.interval), "games": self.count, **hits}


Cell = Statistic | str | None


class Row(NamedTuple):
    labels: Sequence[str]
    cells: dict[str, Cell]
    """Keyed by column name."""
    is_baseline: bool = False
    """The row is a reference for comparison, such as chance level."""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, self.labels))


@dataclass
class ReportTable:
    key: str
    title: str
    labels: Sequence[str]
    """The headings of the row label columns."""
    rows: list[Row]
    note: str = ""
    plot_columns: Sequence[str] = ()
    """Columns to draw as points with their intervals."""
    x_axis_label: str = ""
    """If set, the columns are whole numbers on an axis of this name, and each row is drawn as a line."""
    has_long_text: bool = False
    """The cells contain long text, so pages render each row as a card."""
    columns: list[str] = field(init=False)

    def __post_init__(self) -> None:
        """Drop empty rows and columns."""
        non_empty_columns = {name for row in self.rows for name, cell in row.cells.items() if cell is not None}
        self.rows = [row for row in self.rows if any(cell is not None for cell in row.cells.values())]
        self.columns = [
            name
            for name in dict.fromkeys(column for row in self.rows for column in row.cells)
            if name in non_empty_columns
        ]
        self.plot_columns = [name for name in self.plot_columns if name in non_empty_columns]
        if self.x_axis_label:
            self.columns.sort(key=int)

    @property
    def has_plot(self) -> bool:
        return bool(self.plot_columns or self.x_axis_label)

    def format_heading(self, column: str) -> str:
        return f"{self.x_axis_label} {column}" if self.x_axis_label else column

    def get_statistics(self, column: str) -> list[Statistic | None]:
        return [cell if isinstance(cell := row.cells.get(column), Statistic) else None for row in self.rows]

    def to_json(self) -> Json:
        def serialize_cell(cell: Cell) -> Any:
            return cell.to_json() if isinstance(cell, Statistic) else cell

        rows = [
            {slugify(heading).replace("-", "_"): label for heading, label in zip(self.labels, row.labels, strict=True)}
            | {"cells": {column: serialize_cell(row.cells.get(column)) for column in self.columns}}
            for row in self.rows
        ]
        return {"title": self.title, "note": self.note, "rows": rows}


@dataclass
class ReportResult:
    tables: list[ReportTable]
    data: Json = field(default_factory=dict)
    """Top-level JSON keys in addition to `tables`."""
    choices: dict[str, list[str]] = field(default_factory=dict)
    """The valid values of each option for the selected games."""
    note: str = ""
    provenance: ReportProvenance | None = None
    """Set by `generate_report`."""

    def __post_init__(self) -> None:
        self.tables = [table for table in self.tables if table.rows]
        if any("F1" in text for table in self.tables for text in (table.title, table.note, *table.columns)):
            self.note = f"{self.note} {F1_NOTE}".strip()
