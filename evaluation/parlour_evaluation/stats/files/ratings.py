"""Import and export of ratings of games on matched deals, in a wide or a long layout."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from parlour_evaluation.stats.csv_output import format_csv
from parlour_evaluation.stats.files import cells
from parlour_evaluation.stats.files.columns import get_scale_role, map_columns
from parlour_evaluation.stats.files.errors import RatingsFileError, format_cell, format_cells, raise_if_errors
from parlour_evaluation.stats.files.sheets import Row
from parlour_evaluation.stats.files.source import Layout, Source, check_duplicates, check_spellings, narrow_range
from parlour_evaluation.stats.files.table import CellParser
from parlour_evaluation.stats.ratings import PAPER_SCALES, AnalysisPlan, Rating, Scale

IDENTIFYING_ROLES = ("rater", "pair", "arm")


def read_ratings(source: Source) -> tuple[list[Rating], AnalysisPlan]:
    """Return the ratings in `source` and their plan. Raise RatingsFileError for no, invalid or inconsistent rows."""
    source.require_columns(*IDENTIFYING_ROLES)
    ratings, arms, scales = (read_long_rows if source.layout == Layout.LONG else read_wide_rows)(source)
    if not ratings:
        raise RatingsFileError("The file has a header but no ratings.")
    check_spellings("rater", {row_number: rating.rater for row_number, rating in ratings.items()})
    check_spellings("pair", {row_number: rating.pair for row_number, rating in ratings.items()})
    check_duplicates({row_number: rating[:4] for row_number, rating in ratings.items()}, describe_duplicate)
    raise_if_errors(find_opponent_mismatches(ratings))
    scales = [narrow_range(scale, (r.scores[index] for r in ratings.values())) for index, scale in enumerate(scales)]
    return list(ratings.values()), source.build_plan(arms, scales)


def describe_duplicate(key: Sequence[Any]) -> str:
    rater, pair, arm, *_ = key
    return f"{format_cell(rater)} already rated the {arm} game of pair {format_cell(pair)}."


def bind_rating_parsers(source: Source, arms: Sequence[str]) -> list[tuple[int | None, CellParser]]:
    """Return the parsers of rater, pair, arm, opponent, won and guess."""
    return [
        source.bind_name_parser("rater"),
        source.bind_name_parser("pair"),
        source.bind_arm_parser("arm", arms),
        source.bind_opponent_parser(),
        source.bind_parser("won", cells.parse_outcome),
        source.bind_parser("guess", partial(cells.parse_guess, arms)),
    ]


def read_wide_rows(source: Source) -> tuple[dict[int, Rating], list[str], list[Scale]]:
    table, scales = source.table, source.select_scales(source.mapping)
    rows = source.select_answered_rows(IDENTIFYING_ROLES, scales)
    source.check_row_lengths(scales)
    arms = source.find_arms(["arm"], rows)
    parsers = bind_rating_parsers(source, arms)
    parsers += [(index, source.build_score_parser(scale, table.list_values(index))) for index, scale in scales.items()]
    ratings = {
        row_number: Rating(values[0], values[1], values[2], values[3], values[6:], values[4], values[5])
        for row_number, values in table.parse_rows(parsers, rows).items()
    }
    return ratings, arms, list(scales.values())


def read_long_rows(source: Source) -> tuple[dict[int, Rating], list[str], list[Scale]]:
    """Merge the rows of each rating, under its first row number. A scale that has no row counts as skipped."""
    table, (scale_index, score_index) = source.table, source.require_columns("scale", "score")
    rows = source.select_answered_rows([*IDENTIFYING_ROLES, "scale"], [score_index])
    scales, rows_by_scale = group_rows_by_scale(source, scale_index, rows)
    rows = {row_number: row for scale_rows in rows_by_scale for row_number, row in scale_rows.items()}
    arms = source.find_arms(["arm"], rows)
    parsers = bind_rating_parsers(source, arms)
    merged: dict[tuple[str, ...], list[Any]] = {}
    for position, (scale, scale_rows) in enumerate(zip(scales, rows_by_scale, strict=True)):
        parse_score = source.build_score_parser(scale, table.list_values(score_index, scale_rows))
        parsed_rows = table.parse_rows([*parsers, (score_index, parse_score)], scale_rows)
        check_duplicates({row_number: values[:4] for row_number, values in parsed_rows.items()}, describe_duplicate)
        for row_number, values in parsed_rows.items():
            entry = merged.setdefault(values[:4], [row_number, *values[4:6], *[None] * len(scales)])
            entry[3 + position] = values[6]
            for offset, role in ((1, "won"), (2, "guess")) if (entry[1], entry[2]) != values[4:6] else ():
                if entry[offset] in (None, ""):
                    entry[offset] = values[3 + offset]
                elif values[3 + offset] not in (None, "", entry[offset]):
                    raise RatingsFileError(f"Row {row_number}: {role} differs from row {entry[0]}, of the same rating.")
    ratings = {
        row_number: Rating(key[0], key[1], key[2], key[3], tuple(scores), won, guess)
        for key, (row_number, won, guess, *scores) in merged.items()
    }
    return dict(sorted(ratings.items())), arms, scales


def group_rows_by_scale(source: Source, index: int, rows: dict[int, Row]) -> tuple[list[Scale], list[dict[int, Row]]]:
    """Return the scales that column `index` names, and the rows of each. Rows of other scales are noted and omitted."""
    parse_scale_name = source.bind_name_parser("scale")[1]
    names_by_row = source.table.parse_rows([(index, lambda cell: parse_scale_name(cell).casefold())], rows)
    rows_by_name: dict[str, dict[int, Row]] = {}
    for row_number, (name,) in names_by_row.items():
        rows_by_name.setdefault(name, {})[row_number] = rows[row_number]
    if not (names := list(rows_by_name)):
        raise RatingsFileError("The file has a header but no ratings.")
    if len(names) > 1000:
        raise RatingsFileError(f"The column {format_cell(source.mapping.get_name(index))} names over 1,000 scales.")
    chosen = {
        scale.key: source.options.columns[scale.key] for scale in source.scales if scale.key in source.options.columns
    }
    scales = source.select_scales(
        map_columns([[name] for name in names], [*map(get_scale_role, source.scales)], chosen)
    )
    if other_names := [name for position, name in enumerate(names) if position not in scales]:
        source.table.notes.append(f"Left out the rows of {format_cells(other_names)}. Add any to --scales.")
    return list(scales.values()), [rows_by_name[names[position]] for position in scales]


def find_opponent_mismatches(ratings: dict[int, Rating]) -> Iterator[str]:
    """Yield an error for each row whose opponent differs from that of the first row with its pair name.

    A mismatch is more likely a wrong cell than a missing rating. The check is skipped if some name has two arms under
    each of two opponents, since the file then reuses pair names per opponent.
    """
    arm_counts = Counter(game[:2] for game in {rating.game for rating in ratings.values()})
    pair_names = [pair for (pair, _), arm_count in arm_counts.items() if arm_count > 1]
    if len(pair_names) > len(set(pair_names)):
        return
    first_occurrences: dict[str, tuple[int, str]] = {}
    for row_number, rating in ratings.items():
        first_row, opponent = first_occurrences.setdefault(rating.pair, (row_number, rating.opponent))
        if opponent != rating.opponent:
            yield (
                f"Row {row_number}: pair {format_cell(rating.pair)} has the opponent {format_cell(rating.opponent)} "
                f"here and {format_cell(opponent)} in row {first_row}. All games of a pair have the same one."
            )


def format_ratings_csv(ratings: Iterable[Rating], scales: Sequence[Scale] = PAPER_SCALES) -> str:
    header = (*IDENTIFYING_ROLES, "opponent", *(scale.key for scale in scales), "won", "guess")
    rows = (
        (*rating[:4], *rating.scores, None if rating.won is None else int(rating.won), rating.guess)
        for rating in ratings
    )
    return format_csv(header, rows)
