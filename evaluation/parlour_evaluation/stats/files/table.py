"""Detection of a file's delimiter, worksheet and header rows, and validation of the shape of its data rows."""

import csv
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import islice, pairwise, zip_longest
from operator import itemgetter
from typing import Any, NamedTuple

from parlour_evaluation.stats.files.cells import normalize_cell
from parlour_evaluation.stats.files.columns import Header, Role, count_named_roles, normalize_name
from parlour_evaluation.stats.files.errors import RatingsFileError, format_cell, format_cells, raise_if_errors
from parlour_evaluation.stats.files.sheets import MAX_CELLS, Row, Sheet, load_sheets

HEADER_SEARCH_ROWS = 30
MAX_COLUMNS = 2_000
MAX_ROWS = 1_100_000
MAX_ONE_CELL_ROWS = 1_000
MAX_SHEETS = 50
QUALTRICS_TEST_STATUSES = {
    "1",
    "2",
    "8",
    "9",
    "12",
    "17",
    "surveypreview",
    "surveytest",
    "spam",
    "offlinesurveypreview",
}
"""The `Status` codes and labels of responses that no participant gave."""

CellParser = Callable[[str], Any]


class HeaderCandidate(NamedTuple):
    role_count: int
    sheet: Sheet
    leading_rows: list[Row]
    row_index: int


@dataclass
class Table:
    """A file's headers and data rows. `notes` collects the parser's warnings about omissions and assumptions."""

    sheet: Sheet
    headers: list[Header]
    header_rows: list[Row]
    last_header_row_number: int
    notes: list[str] = field(default_factory=list)
    short_row_lengths: dict[int, int] = field(default_factory=dict)
    """The cell count of each row that had to be padded, by row number. It is filled when `rows` is first read."""

    @cached_property
    def rows(self) -> dict[int, Row]:
        """The non-empty data rows by 1-based row number, padded to the header's width.

        Raises RatingsFileError if one is malformed or there are too many.
        """
        rows, row_number = {}, self.last_header_row_number
        numbered_rows = islice(enumerate(self.sheet.iterate_rows(), 1), row_number, None)
        first_header_cells = {row[0] for row in self.header_rows}
        max_rows = min(MAX_ROWS, MAX_CELLS // len(self.headers))
        multiline_texts, one_cell_count = {}, 0
        try:
            for row_number, row in numbered_rows:
                if row_number > max_rows:
                    raise RatingsFileError(
                        f"A file with {len(self.headers)} columns can have {max_rows:,} rows at most."
                    )
                # Concatenated exports repeat their header rows.
                if (text := "".join(row)).strip() and not (row[0] in first_header_cells and row in self.header_rows):
                    rows[row_number] = row
                    if len(row) == 1 and (one_cell_count := one_cell_count + 1) > MAX_ONE_CELL_ROWS:
                        raise RatingsFileError(f"Row {row_number} and many before it lack the header's delimiter.")
                    if self.sheet.delimiter and ("\n" in text or "\r" in text):
                        multiline_texts[row_number] = text
        except csv.Error as error:
            raise RatingsFileError(
                f"Row {row_number + 1} cannot be read ({error}). Look for a quote that is never closed."
            ) from None
        rows = self._fit_rows_to_header(rows)
        self._check_quotes(rows, multiline_texts)
        return self._drop_test_responses(rows)

    def _fit_rows_to_header(self, rows: dict[int, Row]) -> dict[int, Row]:
        width = len(self.headers)
        if has_row_names(list(rows.values()), width):
            return {row_number: row[1:] for row_number, row in rows.items()}
        for row_number, row in rows.items():
            if len(row) < width:
                self.short_row_lengths[row_number] = len(row)
                rows[row_number] = [*row, *[""] * (width - len(row))]
            elif len(row) > width and "".join(row[width:]).strip():
                raise RatingsFileError(
                    f"Row {row_number} has more cells than the header. "
                    f"Quote any text that holds {self.sheet.delimiter!r}."
                )
        return rows

    def _check_quotes(self, rows: dict[int, Row], multiline_texts: dict[int, str]) -> None:
        """Raise RatingsFileError if a line inside a quoted cell has values that occur in the same columns elsewhere."""

        @cache
        def get_column_values(index: int) -> set[str]:
            return {row[index].strip() for row in rows.values()} - {""}

        for row_number, text in multiline_texts.items():
            for line in text.splitlines()[1:]:
                cells = [cell.strip(' "') for cell in line.split(self.sheet.delimiter)][: len(self.headers)]
                if len(cells) > 3 and sum(cell in get_column_values(index) for index, cell in enumerate(cells)) > 1:
                    raise RatingsFileError(
                        f"Row {row_number} has a quote that is not closed, and takes in the rows below it."
                    )

    def _drop_test_responses(self, rows: dict[int, Row]) -> dict[int, Row]:
        names = [normalize_name(header[0]) for header in self.headers]
        if not {"responseid", "status"} <= {*names} or not {"startdate", "progress", "finished"} & {*names}:
            return rows
        index = names.index("status")
        kept = {
            number: row for number, row in rows.items() if normalize_name(row[index]) not in QUALTRICS_TEST_STATUSES
        }
        if dropped_count := len(rows) - len(kept):
            self.notes.append(f"Left out {dropped_count:,} row(s) that Qualtrics marks as a preview, a test or spam.")
        return kept

    def list_values(self, index: int, rows: dict[int, Row] | None = None) -> list[str]:
        """Return the normalised cells of column `index` in `rows` (by default all), each distinct raw cell once."""
        raw_cells = dict.fromkeys(map(itemgetter(index), (self.rows if rows is None else rows).values()))
        return list(map(normalize_cell, raw_cells))

    def get_label(self, index: int, cell: str) -> str:
        """Return the SPSS value label of `cell` in column `index`, or `cell` if it has none."""
        return self.sheet.value_labels.get(index, {}).get(cell, cell)

    def parse_rows(
        self, parsers: Sequence[tuple[int | None, CellParser]], rows: dict[int, Row]
    ) -> dict[int, tuple[Any, ...]]:
        """Return, by row number, the result of each (column index, parser). An index of None gives an empty cell.

        Each distinct cell is parsed once. Raise one RatingsFileError that lists the rows with an invalid cell.
        """
        columns, errors_by_column = [], []
        for index, parse_cell in parsers:
            cells = [""] * len(rows) if index is None else [row[index] for row in rows.values()]
            values, errors = {}, {}
            for cell in set(cells):
                try:
                    values[cell] = parse_cell(normalize_cell(cell))
                except RatingsFileError as error:
                    errors[cell] = str(error)
            columns.append(list(map(values.get, cells)))
            if errors:
                errors_by_column.append(map(errors.get, cells))
        raise_if_errors(
            f"Row {row_number}: {next(filter(None, messages))}"
            for row_number, messages in zip(rows, zip(*errors_by_column, strict=True), strict=False)
            if any(messages)
        )
        return dict(zip(rows, zip(*columns, strict=True), strict=True))


def has_row_names(rows: Sequence[Row], width: int) -> bool:
    """Return whether `rows` start with the increasing row numbers that R's `write.table` gives no header."""
    return (
        len(rows) > 1
        and all(len(row) == width + 1 and row[0].isdecimal() and len(row[0]) < 10 for row in rows)
        and all(int(first[0]) < int(second[0]) for first, second in pairwise(rows))
        and any(row[-1] for row in rows)
    )


def find_header_row(sheet: Sheet, roles: Sequence[Role]) -> HeaderCandidate:
    """Return the leading row of `sheet` that names the most `roles`, or that has the most words if none names two."""
    leading_rows: list[Row] = []
    with suppress(csv.Error):  # A wrong delimiter can turn the whole file into one quoted cell.
        leading_rows.extend(islice(sheet.iterate_rows(), HEADER_SEARCH_ROWS + 2))
    candidates = []
    for index, row in enumerate(leading_rows[:HEADER_SEARCH_ROWS]):
        words = [cell for cell in row[:MAX_COLUMNS] if not cell.isdecimal()]
        # Values can be role names too, such as the arm "model" and the scale "overall" in a long file.
        role_count, min_role_count = count_named_roles(words, roles), 2 if len(words) == len(row) else 3
        candidates.append(HeaderCandidate(role_count * (role_count >= min_role_count), sheet, leading_rows, index))
    return max(candidates, key=rank_candidate, default=HeaderCandidate(0, sheet, [[]], 0))


def rank_candidate(candidate: HeaderCandidate) -> tuple[int, int]:
    """Return the counts of named roles and of non-numeric cells."""
    return candidate.role_count, sum(bool(c) and not c.isdecimal() for c in candidate.leading_rows[candidate.row_index])


def is_import_id_row(row: Row) -> bool:
    """Return whether `row` is the last header row of a Qualtrics export."""
    return any(cell.startswith("{") and '"ImportId"' in cell for cell in row)


def is_further_header_row(row: Row, neighbour: Row, roles: Sequence[Role]) -> bool:
    """Return whether `row`, which is adjacent to the header row `neighbour`, also holds names rather than data."""
    if "Open-Ended Response" in row:
        return True
    names = [(normalize_name(cell), normalize_name(other)) for cell, other in zip(row, neighbour, strict=False)]
    if sum(name == other for name, other in names if name) > 1:
        return True
    scale_roles = [role for role in roles if role.title]
    return not any(name.isdecimal() for name, _ in names) and count_named_roles(row, scale_roles) > 1


def is_question_row(row: Row, subquestion_row: Row) -> bool:
    """Return whether `row` holds headers that `subquestion_row`, below it, leaves blank or gives only in words."""
    filled = [index for index, cell in enumerate(row) if cell.strip()]
    return len(filled) > 2 and (
        len(filled) >= len(subquestion_row)
        or any(
            index < len(subquestion_row) and subquestion_row[index] in ("", "Open-Ended Response") for index in filled
        )
    )


def select_sheets(sheets: list[Sheet], sheet_name: str) -> list[Sheet]:
    if len(sheets) > MAX_SHEETS:
        raise RatingsFileError(f"A workbook can have {MAX_SHEETS} visible sheets at most.")
    if not sheet_name:
        return sheets
    if selected := [sheet for sheet in sheets if sheet.name.casefold() == sheet_name.casefold()]:
        return selected
    names = format_cells(sheet.name for sheet in sheets if sheet.name)
    raise RatingsFileError(f"There is no sheet {format_cell(sheet_name)}. The file has: {names or 'no sheets'}.")


def load_table(data: bytes, roles: Sequence[Role], sheet_name: str = "") -> Table:
    """Return the table in `data` whose header names the most `roles`, from the sheet `sheet_name` if given.

    Raise RatingsFileError if there is none, or if several worksheets match equally well.
    """
    sheets = select_sheets(load_sheets(data), sheet_name)
    candidates = [find_header_row(sheet, roles) for sheet in sheets if sheet.delimiter != " "]
    if not any(candidate.role_count for candidate in candidates):
        # Splitting at spaces also finds words inside headers, so it is the last resort.
        spaced = [find_header_row(sheet, roles) for sheet in sheets if sheet.delimiter == " "]
        candidates += [candidate for candidate in spaced if candidate.role_count]
    best = max(candidates, key=rank_candidate, default=None)
    if best is None or rank_candidate(best)[1] < 2:
        raise RatingsFileError("No header was found. The first rows must name the columns, such as rater, pair, arm.")
    tied_names = [c.sheet.name for c in candidates if c.sheet.name and c.role_count == best.role_count > 0]
    if len(tied_names) > 1:
        raise RatingsFileError(f"Several sheets hold ratings: {format_cells(tied_names)}. Choose one with --sheet.")
    rows, first = best.leading_rows, best.row_index
    last = next((i for i in range(first + 1, min(first + 3, len(rows))) if is_import_id_row(rows[i])), first)
    if first and is_question_row(rows[first - 1], rows[first]):
        first -= 1
    while last + 1 < len(rows) and last - first < 2 and is_further_header_row(rows[last + 1], rows[last], roles):
        last += 1
    header_rows = rows[first : last + 1]
    name_rows = [row for row in header_rows if not is_import_id_row(row)]
    headers: list[Header] = [
        [" ".join(name.split()) for name in names]
        for names in zip_longest(*name_rows, best.sheet.variable_labels, fillvalue="")
    ]
    if not 0 < len(headers) <= MAX_COLUMNS:
        raise RatingsFileError(f"The header has {len(headers):,} columns. It can have {MAX_COLUMNS:,} at most.")
    notes = [f"Read the sheet {format_cell(best.sheet.name)}."] * (bool(best.sheet.name) and len(sheets) > 1)
    return Table(best.sheet, headers, header_rows, last + 1, notes)
