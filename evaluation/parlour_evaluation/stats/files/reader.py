"""Analysis of a ratings file in any supported format and layout, or of a study's archive."""

from collections.abc import Collection
from pathlib import PurePosixPath

from pydantic import TypeAdapter, ValidationError

from parlour_evaluation.stats.analysis import analyze_ratings
from parlour_evaluation.stats.files.errors import RatingsFileError
from parlour_evaluation.stats.files.participants import read_participants
from parlour_evaluation.stats.files.preferences import read_judgements
from parlour_evaluation.stats.files.ratings import read_ratings
from parlour_evaluation.stats.files.sheets import MAX_BYTES, ZIP_SIGNATURE, check_size, open_zip
from parlour_evaluation.stats.files.source import Layout, ReadOptions, Source
from parlour_evaluation.stats.participants import analyze_participants
from parlour_evaluation.stats.preferences import analyze_preferences
from parlour_evaluation.stats.ratings import MAX_ARMS, MAX_SCALE_POINTS, AnalysisPlan, Json

ARCHIVE_DATA_FILES = ("ratings.csv", "preferences.csv", "participants.csv")
ARCHIVE_PLAN_FILE = "analysis-plan.json"
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".sav")
WORKBOOK_MEMBERS = ("[Content_Types].xml", "mimetype")
ROLES_BY_LAYOUT = {
    Layout.WIDE: ("rater", "pair", "arm", "opponent", "won", "guess"),
    Layout.LONG: ("rater", "pair", "arm", "opponent", "scale", "score", "won", "guess"),
    Layout.PREFERENCES: ("rater", "pair", "left", "right", "choice", "opponent"),
    Layout.PARTICIPANTS: ("rater", "arm", "won", "followed", "guess", "status"),
}
"""The roles that each layout uses, besides one per scale in the wide and participants layouts."""


def open_source(data: bytes, options: ReadOptions = ReadOptions()) -> Source:  # noqa: B008
    """Return the table in `data`, with roles assigned to its columns. Raise RatingsFileError if that fails.

    A ZIP file is unpacked first if it is a study's archive or holds one table, as a Qualtrics download does.
    """
    check_size(data)
    if data.startswith(ZIP_SIGNATURE):
        with open_zip(data) as archive:
            if not set(WORKBOOK_MEMBERS) & set(names := archive.namelist()):
                path = find_table_member(names)
                data = archive.open(str(path)).read(MAX_BYTES + 1)
                if (plan_name := str(path.with_name(ARCHIVE_PLAN_FILE))) in names:
                    options = options._replace(plan=parse_plan(archive.open(plan_name).read(1_000_000)))
    return Source.from_bytes(data, options)


def find_table_member(names: Collection[str]) -> PurePosixPath:
    """Return the data file of a study's archive, which is in a subdirectory if it was re-zipped, or the only table."""
    paths = [path for name in names if str(path := PurePosixPath(name)) == name]
    paths = [path for path in paths if not {"model-labelled", "__MACOSX"} & set(path.parts)]
    tables = [path for path in paths if path.name in ARCHIVE_DATA_FILES]
    tables = tables or [path for path in paths if path.suffix.lower() in TABLE_SUFFIXES]
    if len(tables) != 1:
        raise RatingsFileError("This ZIP file is not one study's archive, and does not hold exactly one table.")
    return tables[0]


def format_plan(plan: AnalysisPlan) -> Json:
    return plan._asdict() | {"scales": [scale._asdict() for scale in plan.scales]}


def parse_plan(data: bytes) -> AnalysisPlan:
    """Return the plan that `format_plan` wrote as JSON. Raise RatingsFileError if it is invalid."""
    try:
        plan = TypeAdapter(AnalysisPlan).validate_json(data)
    except ValidationError:
        plan = AnalysisPlan(arms={})
    has_valid_arms = 1 < len(plan.arms) <= MAX_ARMS and plan.reference in plan.arms
    if not has_valid_arms or not all(0 < scale.span < MAX_SCALE_POINTS for scale in plan.scales):
        raise RatingsFileError(f"The archive's {ARCHIVE_PLAN_FILE} is damaged. Download the archive again.")
    return plan


def list_roles(source: Source) -> list[str]:
    """Return the roles that the layout of `source` assigns to columns."""
    has_scale_columns = source.layout in (Layout.WIDE, Layout.PARTICIPANTS)
    scale_keys = [scale.key for scale in source.scales] * has_scale_columns
    return list(dict.fromkeys([*ROLES_BY_LAYOUT[source.layout], *scale_keys]))


def analyze_source(source: Source, without: Collection[str] = (), target_power: float = 0.8) -> Json:
    """Return the analysis that suits the layout of `source`. Parser warnings go to `source.table.notes`.

    Raise InvalidInputError if the file is invalid, or `without` names an unknown opponent.
    """
    if source.layout == Layout.PARTICIPANTS:
        participants, plan = read_participants(source)
        return analyze_participants(participants, without, plan)
    if source.layout == Layout.PREFERENCES:
        return analyze_preferences(*read_judgements(source), without, target_power)
    ratings, plan = read_ratings(source)
    return analyze_ratings(ratings, without, target_power, plan)


def describe_mapping(source: Source) -> str:
    """Return a sentence that names each column whose header is not its role, or "" if there is none."""
    mapping = source.mapping
    headers = {role: mapping.get_name(mapping.indices[role]) for role in list_roles(source) if role in mapping.indices}
    renamed = [f"{role} from {header[:80]!r}" for role, header in headers.items() if role != header]
    return f"Read {', '.join(renamed)}." if renamed else ""
