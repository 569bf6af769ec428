"""Assignment of roles, such as `rater` or a scale's key, to a file's columns by their headers."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from parlour_evaluation.stats.files.cells import normalize_cell
from parlour_evaluation.stats.files.errors import RatingsFileError, format_cell, format_cells
from parlour_evaluation.stats.participants import MoveCounts
from parlour_evaluation.stats.ratings import Scale

Header = Sequence[str]
"""The names of one column: one for each header row."""


class Role(NamedTuple):
    key: str
    synonyms: Sequence[str] = ()
    title: str = ""
    """A scale's title. Unlike a synonym, it also matches inside a longer header."""


SYNONYMS = {
    "rater": "participant, annotator, subject, judge, coder, worker, reviewer, evaluator, prolific pid",
    "pair": "deal",
    "arm": "condition, treatment, model, system, policy, agent, variant",
    "opponent": "opponents, opponent model, opponent type, opponent level, against",
    "won": "win",
    "guess": "",
    "scale": "item, question, measure, metric, dimension, criterion, attribute, variable, name",
    "score": "value, rating, response, answer",
    "left": "left arm, arm left, left model, model left, model a, arm a, system a",
    "right": "right arm, arm right, right model, model right, model b, arm b, system b",
    "choice": "preference, preferred, winner",
}
PARTICIPANT_KEYS = ("followed", *MoveCounts._fields, "status", "moves_made", "moves_missed")
FIXED_ROLES = [
    *(Role(key, synonyms.split(", ") if synonyms else ()) for key, synonyms in SYNONYMS.items()),
    *map(Role, PARTICIPANT_KEYS),
]
SUFFIXES = ("", "id", "name", "code", "number", "score", "rating")
SEGMENT_SEPARATOR = re.compile(r" [-–—] |[\[\]():?]|\. ")
"""Separates the parts of headers such as "Rate this team - Overall value" and "Rate this team [Overall value]"."""


def get_scale_role(scale: Scale) -> Role:
    return Role(scale.key, title=scale.title)


@lru_cache(maxsize=4096)
def normalize_name(name: str) -> str:
    """Return the letters and digits of `name` in lower case, since exporters sanitise the rest differently."""
    # R prefixes the first header with a misread byte order mark.
    name = re.sub(r"^(ï»¿|ï\.\.|X\.U\.FEFF\.)", "", name)
    return "".join(filter(str.isalnum, normalize_cell(name).casefold()))


@lru_cache(maxsize=4096)
def split_name(name: str) -> frozenset[str]:
    return frozenset(map(normalize_name, SEGMENT_SEPARATOR.split(name)))


def build_matchers(role: Role) -> list[Callable[[str], bool]]:
    """Return predicates that test whether a header matches `role`, in descending order of precedence."""
    key, title = normalize_name(role.key), normalize_name(role.title)
    key_names = {key + suffix for suffix in SUFFIXES}
    synonyms = {normalize_name(synonym) + suffix for synonym in role.synonyms for suffix in SUFFIXES[:4]}
    titles = {title} - {""}
    return [
        lambda name: normalize_name(name) == key,
        lambda name: normalize_name(name) in titles or normalize_name(name) in key_names,
        lambda name: normalize_name(name) in synonyms,
        lambda name: not titles.isdisjoint(split_name(name)),
        lambda name: " " in role.title and title in normalize_name(name),
        lambda name: not key_names.isdisjoint(split_name(name)),
    ]


@dataclass
class ColumnMapping:
    """The column index of each role. A role that several columns match equally well is in `candidates` instead."""

    headers: Sequence[Header]
    indices: dict[str, int] = field(default_factory=dict)
    candidates: dict[str, list[int]] = field(default_factory=dict)

    def __contains__(self, role: str) -> bool:
        return role in self.indices or role in self.candidates

    def get_name(self, index: int) -> str:
        return next(filter(None, self.headers[index]), f"#{index + 1}")

    def get_index(self, role: str) -> int | None:
        """Return the column index of `role`, or None if it has none. Raise RatingsFileError if it is ambiguous."""
        if indices := self.candidates.get(role):
            names = ", ".join(f"{format_cell(self.get_name(index))} (#{index + 1})" for index in indices[:10])
            raise RatingsFileError(
                f"The header is ambiguous about {role}: {names}. Choose one, as in --column {role}=#{indices[0] + 1}."
            )
        return self.indices.get(role)


def map_columns(headers: Sequence[Header], roles: Sequence[Role], chosen: Mapping[str, str] = {}) -> ColumnMapping:
    """Assign `roles` to the columns with `headers`. No column gets two roles.

    `chosen` overrides a role's column by its header or as "#NUMBER", or leaves the role unmapped with "". Raise
    RatingsFileError if that column does not exist or is chosen twice.
    """
    mapping = ColumnMapping(headers)
    for key, name in chosen.items():
        if name:
            if (index := find_column(mapping, name)) in mapping.indices.values():
                raise RatingsFileError(f"The column {format_cell(mapping.get_name(index))} is chosen for two roles.")
            mapping.indices[key] = index
    # Qualtrics repeats a question's text in the columns that record the order of its rows.
    usable = {index: names for index, names in enumerate(headers) if "Display Order" not in " ".join(names)}
    for matchers in zip(*map(build_matchers, roles), strict=True):
        assigned_indices = set(mapping.indices.values())
        matches = {
            role.key: [
                index for index, names in usable.items() if index not in assigned_indices and any(map(matcher, names))
            ]
            for role, matcher in zip(roles, matchers, strict=True)
            if role.key not in mapping and role.key not in chosen
        }
        matched_indices = [index for indices in matches.values() for index in indices]
        for key, indices in matches.items():
            if len(indices) == 1 and matched_indices.count(indices[0]) == 1:
                mapping.indices[key] = indices[0]
            elif indices:
                mapping.candidates[key] = indices
    return mapping


def find_column(mapping: ColumnMapping, name: str) -> int:
    """Return the index of the one column with the header `name`, or with the 1-based number in "#NUMBER"."""
    headers = mapping.headers
    if re.fullmatch(r"#[1-9][0-9]{0,5}", name) and int(name[1:]) <= len(headers):
        return int(name[1:]) - 1
    for simplify in (normalize_cell, normalize_name):
        indices = [index for index, names in enumerate(headers) if simplify(name) in filter(None, map(simplify, names))]
        if len(indices) == 1:
            return indices[0]
        if indices:
            raise RatingsFileError(
                f"Several columns have the header {format_cell(name)}. Choose one by number, as in #{indices[0] + 1}."
            )
    names = format_cells(map(mapping.get_name, range(len(headers))))
    raise RatingsFileError(f"No column has the header {format_cell(name)}. The headers are: {names}.")


def count_named_roles(row: Iterable[str], roles: Sequence[Role]) -> int:
    """Return the number of `roles` that distinct cells of `row` match."""
    mapping = map_columns([[cell] for cell in row if cell], roles)
    return len(mapping.indices) + len({indices[0] for indices in mapping.candidates.values()})
