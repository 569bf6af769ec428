"""`Source`: a table with roles assigned to its columns, and the parsing that all layouts share."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import StrEnum
from functools import partial
from operator import itemgetter
from typing import NamedTuple

from parlour_evaluation.stats.files import cells
from parlour_evaluation.stats.files.columns import (
    FIXED_ROLES,
    ColumnMapping,
    Role,
    get_scale_role,
    map_columns,
    normalize_name,
)
from parlour_evaluation.stats.files.errors import RatingsFileError, format_cell, format_cells, raise_if_errors
from parlour_evaluation.stats.files.sheets import Row
from parlour_evaluation.stats.files.table import CellParser, Table, load_table
from parlour_evaluation.stats.ratings import ARMS, MAX_ARMS, MAX_SCALE_POINTS, PAPER_SCALES, AnalysisPlan, Scale

MAX_SCALES = 40
REFERENCE_NAMES = ("base", "baseline", "control", "reference", "original", "before")
"""Without `--reference`, the first of these that is an arm is the reference."""
UNKNOWN_RANGE = {"low": -5, "high": MAX_SCALE_POINTS}
"""The scores accepted for a scale whose range is not given. It is narrowed once they are read."""


class Layout(StrEnum):
    WIDE = "wide"
    """One row per rating, with one column per scale."""
    LONG = "long"
    """One row per score, with the columns `scale` and `score`."""
    PREFERENCES = "preferences"
    PARTICIPANTS = "participants"


class ReadOptions(NamedTuple):
    """The user's choices for reading a file. All are optional."""

    columns: Mapping[str, str] = {}
    """A header or "#NUMBER" by role, or "" for a role that has no column."""
    scales: Sequence[str] = ()
    """The scales to analyse, each as "NAME" or "NAME:LOW-HIGH"."""
    reference: str = ""
    sheet: str = ""
    plan: AnalysisPlan | None = None
    """The plan in a study's archive, which fixes the arms and defines the scales."""
    layout: Layout | None = None
    """Overrides the layout that the headers imply."""


def parse_scale_request(text: str, known_scales: Sequence[Scale]) -> Scale:
    """Return the scale for "NAME" or "NAME:LOW-HIGH". A name that is not in `known_scales` gets `UNKNOWN_RANGE`."""
    match = re.fullmatch(r"(.*?) ?[:=] ?(-?[0-9]{1,3}) ?(?:-|–|\.\.) ?(-?[0-9]{1,3})", text := " ".join(text.split()))
    name = match[1] if match else text
    if not normalize_name(name) or normalize_name(name) in ("rater", "pair", "arm", "opponent"):
        raise RatingsFileError(f"{format_cell(text)} cannot name a scale.")
    known = (scale for scale in known_scales if normalize_name(name) in map(normalize_name, (scale.key, scale.title)))
    scale = next(known, Scale(name, name, **UNKNOWN_RANGE))
    if match:
        scale = scale._replace(low=int(match[2]), high=int(match[3]))
        if not 0 < scale.span < MAX_SCALE_POINTS:
            raise RatingsFileError(f"The scale {format_cell(text)} must have 2 to {MAX_SCALE_POINTS} points.")
    return scale


def narrow_range(scale: Scale, scores: Iterable[int | None]) -> Scale:
    """Replace `UNKNOWN_RANGE` with the range of `scores`, widened to include 1 to 5, or to be symmetric if negative."""
    if scale.span < MAX_SCALE_POINTS:
        return scale
    points = {score for score in set(scores) if score is not None} or {1}
    low, high = min(points), max(points)
    if high - low >= MAX_SCALE_POINTS:
        raise RatingsFileError(f"{scale.key} runs from {low} to {high}. A scale has {MAX_SCALE_POINTS} points at most.")
    if low < 0:
        return scale._replace(low=min(low, -high), high=max(high, -low))
    return scale._replace(low=min(low, 1), high=max(high, 5))


def detect_layout(mapping: ColumnMapping, scales: Sequence[Scale], chosen: Mapping[str, str]) -> Layout:
    """Return the layout that the roles in `mapping` imply. `chosen` is the user's header by role."""
    keys = {scale.key for scale in scales}
    header_names = {normalize_name(name) for header in mapping.headers for name in header}
    has_scale_columns = any(key in mapping for key in keys) or any(
        name.startswith("#") or normalize_name(name) in header_names
        for key, name in chosen.items()
        if name and key in keys
    )
    if "left" in mapping and "right" in mapping and ("choice" in mapping or not has_scale_columns):
        return Layout.PREFERENCES
    is_long = keys.isdisjoint(("scale", "score")) and "scale" in mapping and "score" in mapping
    if is_long and (chosen.get("scale") or not has_scale_columns):
        return Layout.LONG
    return Layout.PARTICIPANTS if "followed" in mapping and "pair" not in mapping else Layout.WIDE


@dataclass
class Source:
    """A file's table, the roles of its columns and its layout. Creating one reads no data row."""

    table: Table
    mapping: ColumnMapping
    layout: Layout
    scales: list[Scale]
    """The scales to look for: those in `options`, or else all known ones."""
    options: ReadOptions

    @classmethod
    def from_bytes(cls, data: bytes, options: ReadOptions) -> Source:
        """Raise RatingsFileError if `data` has no table, or `options` names an unknown role or column."""
        known_scales = options.plan.scales if options.plan else PAPER_SCALES
        requested = {(scale := parse_scale_request(text, known_scales)).key: scale for text in options.scales}
        scales = list(requested.values() or known_scales)
        if len(scales) > MAX_SCALES:
            raise RatingsFileError(f"At most {MAX_SCALES} scales can be analysed together.")
        scale_names = {normalize_name(scale.key) for scale in scales}
        roles = [*(r for r in FIXED_ROLES if normalize_name(r.key) not in scale_names), *map(get_scale_role, scales)]
        keys = {normalize_name(role.key): role.key for role in roles}
        if unknown_roles := [role for role in options.columns if normalize_name(role) not in keys]:
            raise RatingsFileError(
                f"There is no role {format_cell(unknown_roles[0])}. Choose from: rater, pair, arm, opponent, won, "
                "guess, scale, score, left, right, choice, or a scale's name (list your own in --scales)."
            )
        chosen = {keys[normalize_name(role)]: header for role, header in options.columns.items()}
        chosen_roles = [Role(header) for header in chosen.values() if normalize_name(header) not in ("", *keys)]
        table = load_table(data, roles + chosen_roles, options.sheet)
        fixed_choices = {key: header for key, header in chosen.items() if normalize_name(key) not in scale_names}
        mapping = map_columns(table.headers, roles, fixed_choices)
        layout = options.layout or detect_layout(mapping, scales, chosen)
        # In a long file, a scale's choice names a value of the `scale` column rather than a header.
        if layout in (Layout.WIDE, Layout.PARTICIPANTS):
            mapping = map_columns(table.headers, roles, chosen)
        return cls(table, mapping, layout, scales, options._replace(columns=chosen))

    def require_columns(self, *roles: str) -> list[int]:
        """Return the column index of each of `roles`. Raise RatingsFileError if one is missing or ambiguous."""
        indices = [self.mapping.get_index(role) for role in roles]
        if missing_roles := [role for role, index in zip(roles, indices, strict=True) if index is None]:
            raise RatingsFileError(
                f"Row {self.table.last_header_row_number}: the header lacks {', '.join(missing_roles)}. Name the "
                f"column, as in --column {missing_roles[0]}=HEADER. {self.describe_unused_headers()}"
            )
        return [index for index in indices if index is not None]

    def describe_unused_headers(self) -> str:
        indices = (index for index in range(len(self.table.headers)) if index not in self.mapping.indices.values())
        return f"The other headers are: {format_cells(map(self.mapping.get_name, indices)) or 'none'}."

    def select_scales(self, mapping: ColumnMapping) -> dict[int, Scale]:
        """Return the scales in `mapping`, by index. Raise RatingsFileError if it lacks all, or a requested one."""
        indices = {scale: mapping.get_index(scale.key) for scale in self.scales}
        missing_keys = [scale.key for scale, index in indices.items() if index is None]
        if missing_keys and (self.options.scales or len(missing_keys) == len(indices)):
            names = format_cells(map(mapping.get_name, range(len(mapping.headers))))
            raise RatingsFileError(
                f"The file has no scores for {', '.join(missing_keys)}. List its scales in --scales, or name one as in "
                f"--column {missing_keys[0]}=NAME. It has: {names}."
            )
        if missing_keys:
            self.table.notes.append(f"The file has no scores for {', '.join(missing_keys)}.")
        return {index: scale for scale, index in indices.items() if index is not None}

    def check_row_lengths(self, score_indices: Collection[int]) -> None:
        """Raise RatingsFileError for a row that ends among the columns `score_indices`: any score could be missing."""
        raise_if_errors(
            f"Row {row_number} has fewer cells than the header. Leave an empty cell for each skipped answer."
            for row_number, length in self.table.short_row_lengths.items()
            if min(score_indices) < length <= max(score_indices) and row_number in self.table.rows
        )

    def build_score_parser(self, scale: Scale, values: Iterable[str]) -> CellParser:
        """Return the parser of `scale`'s scores. `values` are its distinct cells, which may be labels."""
        has_range = scale.span < MAX_SCALE_POINTS
        label_points, point_count = cells.find_label_points(values, scale.span + 1 if has_range else None)
        if label_points:
            low = scale.low if has_range else 1
            label_points = {label: index + low - scale.low for label, index in label_points.items()}
            self.table.notes.append(f"Read the labels of {scale.key} as the points {low} to {low + point_count - 1}.")
        return partial(cells.parse_score, scale, label_points)

    def bind_parser(self, role: str, parse_cell: CellParser) -> tuple[int | None, CellParser]:
        """Return an entry for `Table.parse_rows` that applies `parse_cell` to the value labels of `role`'s column."""
        if (index := self.mapping.get_index(role)) is None:
            return None, parse_cell
        return index, lambda cell: parse_cell(self.table.get_label(index, cell))

    def bind_name_parser(self, role: str) -> tuple[int | None, CellParser]:
        return self.bind_parser(role, partial(cells.parse_name, role))

    def bind_opponent_parser(self) -> tuple[int | None, CellParser]:
        index = self.mapping.get_index("opponent")
        names = [] if index is None else [self.table.get_label(index, cell) for cell in self.table.list_values(index)]
        spellings = {name.casefold(): name for name in reversed(names)}
        return self.bind_parser("opponent", lambda cell: spellings.get(cell.casefold(), cell))

    def select_answered_rows(self, identifying_roles: Sequence[str], answer_indices: Iterable[int]) -> dict[int, Row]:
        """Return the rows, without those that have no answer and lack an identifier, such as abandoned responses."""
        identifiers, answers = self.require_columns(*identifying_roles), list(answer_indices)

        def find_blank_cells(indices: list[int]) -> dict[int, set[str]]:
            return {index: set(filter(is_blank, set(map(itemgetter(index), rows)))) for index in indices}

        rows = self.table.rows.values()
        if not any((blank_cells := find_blank_cells(identifiers)).values()):
            return self.table.rows
        blank_cells |= find_blank_cells(answers)
        kept = {
            row_number: row
            for row_number, row in self.table.rows.items()
            if not all(row[index] in blank_cells[index] for index in answers)
            or not any(row[index] in blank_cells[index] for index in identifiers)
        }
        if dropped_count := len(self.table.rows) - len(kept):
            self.table.notes.append(f"Left out {dropped_count:,} incomplete row(s) with no answer.")
        return kept

    def find_arms(self, roles: Sequence[str], rows: dict[int, Row]) -> list[str]:
        """Return the arm names in the columns of `roles`, reference first. Spellings that differ in case are merged.

        Raise RatingsFileError if there are too few or too many, one looks like a typing error, or the reference is
        not among them.
        """
        arms = list(self.options.plan.ordered_arms) if self.options.plan else self._collect_arms(roles, rows)
        arms_by_name = {arm.casefold(): arm for arm in arms}
        if reference := cells.normalize_cell(self.options.reference):
            if reference.casefold() not in arms_by_name:
                raise RatingsFileError(f"There is no arm {format_cell(reference)}. The arms are: {format_cells(arms)}.")
        elif self.options.plan:
            reference = arms[0]
        elif not (reference := next((name for name in REFERENCE_NAMES if name in arms_by_name), "")):
            reference = arms[0]
            self.table.notes.append(f"The reference is {format_cell(reference)}. Choose another with --reference.")
        return sorted(arms, key=lambda arm: arm.casefold() != reference.casefold())

    def _collect_arms(self, roles: Sequence[str], rows: dict[int, Row]) -> list[str]:
        counts: Counter[str] = Counter()
        spellings = dict(zip(ARMS, ARMS, strict=True))
        for index in self.require_columns(*roles):
            for cell, count in Counter(row[index] for row in rows.values()).items():
                name = self.table.get_label(index, cells.normalize_cell(cell))
                if not cells.is_missing(name) and not cells.FORMULA_ERROR_PATTERN.fullmatch(name):
                    counts[spellings.setdefault(name.casefold(), name)] += count
        if counts.keys() <= set(ARMS):
            return list(ARMS)
        if not 1 < len(counts) <= MAX_ARMS:
            raise RatingsFileError(
                f"The file must have 2 to {MAX_ARMS} arms. It has {len(counts):,}: {format_cells(counts)}."
            )
        if suspects := find_mistyped_arms(counts):
            others = format_cells(arm for arm in counts if arm not in suspects)

            def reject_suspect(cell: str) -> None:
                if spellings.get(cell.casefold()) in suspects:
                    raise RatingsFileError(
                        f"the arm is {format_cell(cell)}, which is too rare for an arm of its own. "
                        f"The others are: {others}."
                    )

            self.table.parse_rows([self.bind_parser(role, reject_suspect) for role in roles], rows)
        return sorted(counts, key=get_natural_sort_key)

    def bind_arm_parser(self, role: str, arms: Sequence[str]) -> tuple[int | None, CellParser]:
        arms_by_name = {cells.normalize_cell(arm).casefold(): arm for arm in arms}

        def parse_arm(cell: str) -> str:
            if cell.casefold() not in arms_by_name:
                raise RatingsFileError(f"the arm is {format_cell(cell)}; it must be one of: {', '.join(arms)}.")
            return arms_by_name[cell.casefold()]

        return self.bind_parser(role, parse_arm)

    def build_plan(self, arms: Sequence[str], scales: Sequence[Scale]) -> AnalysisPlan:
        labels = self.options.plan.arms if self.options.plan else dict(zip(arms, arms, strict=True))
        return AnalysisPlan(labels, scales, arms[0])


def is_blank(raw_cell: str) -> bool:
    return cells.is_skipped(cells.normalize_cell(raw_cell))


def get_natural_sort_key(name: str) -> list[str]:
    """Return a key that orders "step-50" before "step-100"."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"([0-9]+)", name.casefold())]


def find_mistyped_arms(counts: Mapping[str, int]) -> set[str]:
    """Return the arms that occur once among three or more, or that resemble an arm five times as frequent."""

    def is_similar(first: str, second: str) -> bool:
        first, second = normalize_name(first)[:100], normalize_name(second)[:100]
        has_same_digits = re.findall(r"[0-9]+", first) == re.findall(r"[0-9]+", second)
        return has_same_digits and (sorted(first) == sorted(second) or SequenceMatcher(a=first, b=second).ratio() > 0.7)

    return {
        arm
        for arm, count in counts.items()
        if arm not in ARMS and len(counts) > 2
        if count == 1 or any(5 * count <= counts[other] and is_similar(arm, other) for other in counts)
    }


def check_spellings(role: str, names: Mapping[int, str]) -> None:
    """Raise RatingsFileError for `names` (by row number) that differ only in case or leading zeros."""

    def simplify(name: str) -> str:
        return name.casefold().lstrip("0")

    def iterate_errors() -> Iterator[str]:
        first_occurrences: dict[str, tuple[int, str]] = {}
        for row_number, text in names.items():
            first_row, spelling = first_occurrences.setdefault(simplify(text), (row_number, text))
            if spelling != text:
                yield (
                    f"Row {row_number}: the {role} is {format_cell(text)} here and {format_cell(spelling)} in row "
                    f"{first_row}. Spell them alike if they are the same, and rename one if not."
                )

    distinct_names = set(names.values())
    if len(set(map(simplify, distinct_names))) < len(distinct_names):
        raise_if_errors(iterate_errors())


def check_duplicates[K: Hashable](keys: Mapping[int, K], describe: Callable[[K], str]) -> None:
    """Raise RatingsFileError for each row whose key equals that of an earlier row. `describe` explains a key."""
    first_rows: dict[K, int] = {}
    raise_if_errors(
        f"Row {row_number}: a duplicate of row {first_row}; {describe(key)}"
        for row_number, key in keys.items()
        if (first_row := first_rows.setdefault(key, row_number)) != row_number
    )
