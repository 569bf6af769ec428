"""The actions of `parlour study` that analyse ratings, export them for training, or calibrate the analysis."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import wrap
from typing import Any

from django.core.management import CommandError, CommandParser
from tqdm import tqdm

from parlour.core.argument_types import parse_positive_int
from parlour.core.auto_migration import apply_pending_migrations
from parlour_evaluation.stats import design_simulation, formatting, simulation, tables
from parlour_evaluation.stats.files.reader import analyze_source, describe_mapping, open_source
from parlour_evaluation.stats.files.sheets import MAX_BYTES
from parlour_evaluation.stats.files.source import ReadOptions
from parlour_evaluation.stats.ratings import Json
from parlour_evaluation.studies.models import Study
from parlour_evaluation.studies.result_data import StudyData
from parlour_evaluation.studies.results import analyze_study_data
from parlour_evaluation.studies.study_lookup import find_study
from parlour_evaluation.studies.training_export import (
    SPLIT_FILES,
    export_judge,
    find_model_rater,
    format_preference_files,
)
from parlour_games.atomic_write import write_atomically
from parlour_games.engine import InvalidInputError

SIMULATIONS: dict[str, tuple[Callable[[Any, int], Iterator[Mapping[str, float]]], Sequence[Any]]] = {
    "designs": (simulation.simulate_trials, simulation.SCENARIOS),
    **design_simulation.SIMULATIONS,
}


def parse_column_argument(text: str) -> tuple[str, str]:
    role, separator, header = text.partition("=")
    if not separator:
        raise ValueError(text)
    return role.strip(), header.strip()


def add_arguments(parser: CommandParser) -> None:
    group = parser.add_argument_group("analyze")
    group.add_argument("--without", action="append", default=[], metavar="OPPONENT", help="Exclude this opponent.")
    group.add_argument("--power", type=float, default=0.8, help="Target power for the sample size (default 0.8).")
    group.add_argument("--reference", default="", metavar="ARM", help="The arm that the others are compared with.")
    group.add_argument(
        "--scales", action="append", default=[], metavar="A,B", help="The scales, each as NAME or NAME:LOW-HIGH."
    )
    group.add_argument(
        "--column",
        type=parse_column_argument,
        action="append",
        default=[],
        metavar="ROLE=HEADER",
        help="A file's column for rater, pair, arm, a scale or another role, by header or as #NUMBER.",
    )
    group.add_argument("--sheet", default="", help="The workbook's sheet, if several hold ratings.")
    group = parser.add_argument_group("preferences and judge")
    group.add_argument("--out", type=Path, help="The directory for preferences, or the file for a judge.")
    group.add_argument("--scale", default="", help="The scale that orders the games (default: the first).")
    group.add_argument("--rater", default="", metavar="AGENT", help="The model rater, if the study has several.")
    group = parser.add_argument_group("calibrate")
    group.add_argument("--trials", type=parse_positive_int, default=1000, help="Simulated studies for each design.")
    group.add_argument("--only", choices=list(SIMULATIONS), action="append", help="Run only these simulations.")


def load_study(source: str | None) -> Study:
    """Return the study with the number or name `source`. Raise InvalidInputError unless exactly one matches."""
    if not source:
        raise InvalidInputError("Give a study's number or name.")
    apply_pending_migrations()
    return find_study(source)


def run_analysis(options: dict[str, Any]) -> Json:
    """Analyse the file or closed study `options["source"]`. Raise CommandError if it or an option is invalid."""
    source, without, target_power = options["source"], options["without"], options["power"]
    if not source:
        raise CommandError("Give a ratings file, an archive, or a study's number or name.")
    if not 0 < target_power < 1:
        raise CommandError("The power must be between 0 and 1, such as 0.8.")
    scales = [name for text in options["scales"] for name in text.split(",") if name.strip()]
    read_options = ReadOptions(dict(options["column"]), scales, options["reference"], options["sheet"])
    try:
        if Path(source).is_file():
            return analyze_file(Path(source), read_options, without, target_power)
        data = StudyData(load_study(source))
        if any(read_options):
            raise InvalidInputError(
                "a study's plan is fixed at launch, so --reference, --scales, --column and --sheet are only for files. "
                "To explore another plan, analyse the study's archive."
            )
        return analyze_study_data(data, without, target_power)
    except (ValueError, OSError) as error:
        raise CommandError(f"{source}: {error}") from error


def analyze_file(path: Path, options: ReadOptions, without: Sequence[str] = (), target_power: float = 0.8) -> Json:
    """Analyse a ratings file or an archive, and say on stderr how it was read. Raise InvalidInputError if invalid."""
    with path.open("rb") as file:
        source = open_source(file.read(MAX_BYTES + 1), options)
    results = analyze_source(source, without, target_power)
    for note in filter(None, [describe_mapping(source), *source.table.notes]):
        print(note, file=sys.stderr)
    return results


def format_aligned_table(rows: list[list[str]], label_count: int = 1) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < label_count else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    )


def describe_sample(results: Json) -> str:
    if "participants" in results:
        return f"{sum(results['participants'].values()):,} participants."
    if "strengths" in results:
        return f"{results['ratings']:,} comparisons by {results['raters']:,} raters, of {results['pairs']:,} deals."
    return (
        f"{results['ratings']:,} ratings by {results['raters']:,} raters. {results['pairs']:,} pairs have two or more "
        f"rated games; {results['half_rated_pairs']:,} with one are left out of the paired tests."
    )


def format_analysis(results: Json) -> str:
    notes = [describe_sample(results), formatting.describe_skipped_answers(results)]
    result_tables = tables.build_main_tables(results)
    if "participants" in results:
        notes += [formatting.describe_substituted_moves(results)]
    for index, model in enumerate(results.get("model_raters", ())):
        notes += [model["warning"]]
        result_tables += [
            table._replace(title=f"{table.title} (model-labelled)") for table in tables.build_model_tables(model, index)
        ]
    sections = [
        "\n".join([table.title, *wrap(table.note, 110), format_aligned_table(table.to_text_rows(), table.label_count)])
        for table in result_tables
    ]
    text = "\n\n".join(["\n".join(filter(None, notes)), *sections])
    return "".join(character for character in text if character.isprintable() or character == "\n")


def require_output_path(options: dict[str, Any]) -> Path:
    if not options["out"]:
        raise CommandError("Give the destination with --out.")
    return options["out"]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    try:
        with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
            file.writelines(lines)
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from error


def export_preferences(options: dict[str, Any]) -> Json:
    """Write a closed study's chosen and rejected games to the directory `options["out"]`, and return their counts."""
    directory = require_output_path(options)
    files = format_preference_files(StudyData(load_study(options["source"])), options["scale"])
    for name, lines in files.items():
        write_lines(directory / name, lines)
    # A split that an earlier export left here would be loaded together with the new one.
    for name in set(SPLIT_FILES.values()) - files.keys():
        (directory / name).unlink(missing_ok=True)
    counts = {Path(name).stem: len(files.get(name, ())) for name in SPLIT_FILES.values()}
    return {"exported": sum(counts.values()), **counts, "out": str(directory)}


def export_judge_file(options: dict[str, Any]) -> Json:
    """Write a closed study's model rater to the file `options["out"]`, for the `judge` reward."""
    path = require_output_path(options)
    judge = export_judge(find_model_rater(load_study(options["source"]), options["rater"]))
    write_lines(path, [json.dumps(judge, indent=1)])
    return {"rater": judge["rater"], "scales": list(judge["rubric"]["scales"]), "out": str(path)}


def run_calibration(options: dict[str, Any]) -> Json:
    trial_count = options["trials"]
    results: Json = {"trials": trial_count}
    for name in options["only"] or SIMULATIONS:
        simulate, scenarios = SIMULATIONS[name]
        results[name] = [
            scenario._asdict()
            | simulation.compute_outcome_rates(
                tqdm(simulate(scenario, trial_count), f"{name}, {scenario.raters} raters", trial_count, False, delay=1)
            )
            for scenario in scenarios
        ]
    return results


def format_calibration(results: Json) -> str:
    def format_rows(rows: list[Json]) -> str:
        cells = [[f"{value:.1%}" if isinstance(value, float) else str(value) for value in row.values()] for row in rows]
        return format_aligned_table([list(rows[0]), *cells], 0)

    return "\n\n".join(f"{name}\n{format_rows(results[name])}" for name in SIMULATIONS if name in results)


ACTIONS: dict[str, tuple[Callable[[dict[str, Any]], Json], Callable[[Json], str]]] = {
    "analyze": (run_analysis, format_analysis),
    "preferences": (
        export_preferences,
        "Wrote {train:,} training and {test:,} held-out preferences to {out}.".format_map,
    ),
    "judge": (export_judge_file, "Wrote {rater} as a judge to {out}.".format_map),
    "calibrate": (run_calibration, format_calibration),
}
"""Each action's function, and the formatter of its result."""
