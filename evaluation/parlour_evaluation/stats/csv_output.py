"""CSV output with protection against spreadsheet formula injection."""

import csv
import io
import re
from collections.abc import Iterable, Sequence


def escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]|[\t\r]", cell) else cell


def format_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return CSV text, with an apostrophe before each text cell that a spreadsheet could evaluate as a formula."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    for row in (header, *rows):
        writer.writerow(map(escape_formula, row))
    return buffer.getvalue()
