"""The error for an invalid ratings file, and helpers that build its message."""

import reprlib
from collections.abc import Iterable
from itertools import islice

from parlour_games.engine import InvalidInputError

MAX_REPORTED_ERRORS = 20


class RatingsFileError(InvalidInputError):
    """The file is invalid. The message gives 1-based row numbers, as a spreadsheet shows them."""


def raise_if_errors(errors: Iterable[str]) -> None:
    """Raise RatingsFileError with the first `MAX_REPORTED_ERRORS` errors, so that a large invalid file fails fast."""
    if messages := list(islice(errors, MAX_REPORTED_ERRORS + 1)):
        raise RatingsFileError(
            "\n".join(messages[:MAX_REPORTED_ERRORS] + ["... and more."] * (len(messages) > MAX_REPORTED_ERRORS))
        )


def format_cell(cell: str) -> str:
    return reprlib.repr(cell) if cell else "empty"


def format_cells(cells: Iterable[str]) -> str:
    """Return the first `MAX_REPORTED_ERRORS` of `cells`, quoted and separated by commas."""
    first_cells = list(islice(cells, MAX_REPORTED_ERRORS + 1))
    suffix = ", ..." * (len(first_cells) > MAX_REPORTED_ERRORS)
    return ", ".join(map(format_cell, first_cells[:MAX_REPORTED_ERRORS])) + suffix
