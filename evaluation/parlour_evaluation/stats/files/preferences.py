"""Import and export of side-by-side judgements."""

from collections.abc import Iterable, Iterator

from parlour_evaluation.stats.csv_output import format_csv
from parlour_evaluation.stats.files import cells
from parlour_evaluation.stats.files.columns import normalize_name
from parlour_evaluation.stats.files.errors import RatingsFileError, format_cell, raise_if_errors
from parlour_evaluation.stats.files.source import Source, check_duplicates, check_spellings
from parlour_evaluation.stats.preferences import Judgement
from parlour_evaluation.stats.ratings import AnalysisPlan

CHOICE_SYNONYMS = {
    "left": "leftgame leftisbetter",
    "right": "rightgame rightisbetter",
    "tie": "tied draw equal same both neither nopreference nodifference aboutthesame tiebothbad",
}
"""Simplified spellings of each choice."""


def read_judgements(source: Source) -> tuple[list[Judgement], AnalysisPlan]:
    """Return the judgements in `source` and their plan. Raise RatingsFileError for no, invalid or duplicate rows."""
    _, _, left_index, right_index, choice_index = source.require_columns("rater", "pair", "left", "right", "choice")
    rows = source.select_answered_rows(["rater", "pair", "left", "right"], [choice_index])
    if not rows:
        raise RatingsFileError("The file has a header but no ratings.")
    arms = source.find_arms(["left", "right"], rows)
    # A choice can also be the header of the chosen side's column, or the chosen arm's name.
    sides = {
        normalize_name(source.mapping.get_name(i)): side for i, side in ((left_index, "left"), (right_index, "right"))
    }
    sides |= {name: choice for choice, names in CHOICE_SYNONYMS.items() for name in names.split()}
    arms_by_name = {arm.casefold(): arm for arm in arms}

    def parse_choice(cell: str) -> tuple[str, str]:
        """Return (choice, "") or ("", arm), or two empty strings if it was skipped."""
        if cell.lower() in CHOICE_SYNONYMS:
            return cell.lower(), ""
        if cell.casefold() in arms_by_name:
            return "", arms_by_name[cell.casefold()]
        if normalize_name(cell) not in sides and not cells.is_skipped(cell):
            raise RatingsFileError(f"the choice is {format_cell(cell)}; it must be left, right, tie or empty.")
        return sides.get(normalize_name(cell), ""), ""

    parsers = [
        source.bind_name_parser("rater"),
        source.bind_name_parser("pair"),
        source.bind_arm_parser("left", arms),
        source.bind_arm_parser("right", arms),
        source.bind_parser("choice", parse_choice),
        source.bind_opponent_parser(),
    ]
    judgements: dict[int, Judgement] = {}

    def iterate_errors() -> Iterator[str]:
        for row_number, values in source.table.parse_rows(parsers, rows).items():
            rater, pair, left, right, (choice, chosen_arm), opponent = values
            if left == right:
                yield f"Row {row_number}: both sides are {format_cell(left)}. A comparison needs two arms."
            elif chosen_arm not in ("", left, right):
                yield f"Row {row_number}: the choice is {format_cell(chosen_arm)}, which is on neither side."
            choice = {left: "left", right: "right"}.get(chosen_arm, choice)
            judgements[row_number] = Judgement(rater, pair, left, right, choice, opponent)

    raise_if_errors(iterate_errors())
    check_spellings("rater", {row_number: judgement.rater for row_number, judgement in judgements.items()})
    check_spellings("pair", {row_number: judgement.pair for row_number, judgement in judgements.items()})
    check_duplicates(
        {row_number: judgement._replace(choice="") for row_number, judgement in judgements.items()},
        lambda key: f"{format_cell(key.rater)} already compared these games of pair {format_cell(key.pair)}.",
    )
    return list(judgements.values()), source.build_plan(arms, ())


def format_judgements_csv(judgements: Iterable[Judgement]) -> str:
    return format_csv(Judgement._fields, judgements)
