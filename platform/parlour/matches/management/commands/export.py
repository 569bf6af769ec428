"""`parlour export`: write a collection as match records, as chat messages or as Parquet tables."""

import gzip
import json
import os
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from tqdm import tqdm

from parlour.agents.models import Agent
from parlour.core.base_command import ParlourCommand, ResultError
from parlour.matches import repository
from parlour.matches.import_export import export_matches
from parlour_games.atomic_write import write_atomically
from parlour_games.engine import InvalidInputError
from parlour_games.engine.game import split_list_option
from parlour_games.exports.chat import ChatSelection, build_chat_rows
from parlour_games.exports.rows import ROW_ITERATORS
from parlour_games.logs import LoggedGame
from parlour_games.logs.export import dump_line
lazy from parlour_games.exports.parquet import write_tables

FORMAT_OPTIONS = {"parlour": (), "chat": ("agent", "decisions", "played_by", "winners"), "parquet": ("table",)}
"""The options that apply to only one format."""
MAX_LISTED_FAILURES = 20


class Command(ParlourCommand):
    help = "Write a collection's ended matches, with roles and reasoning, as records, chat messages or tables."
    result_keys = ("exported",)

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--collection", required=True, metavar="NAME")
        output_help = (
            "A file, such as games.jsonl. For Parquet, a directory for all tables, or a .parquet file for one."
        )
        parser.add_argument("--out", required=True, type=Path, metavar="PATH", help=output_help)
        format_help = "parlour: for `parlour import`. chat: for supervised training. parquet: for analysis."
        parser.add_argument("--format", choices=FORMAT_OPTIONS, type=str.lower, help=format_help)
        group = parser.add_argument_group("chat")
        group.add_argument("--agent", metavar="NAME", help="Write every prompt with this agent's templates.")
        decisions_help = "Only these kinds of decision, such as speak,vote."
        group.add_argument("--decisions", type=split_list_option, action="extend", metavar="KINDS", help=decisions_help)
        group.add_argument("--played-by", choices=("person", "model", "bot"), type=str.lower, action="append")
        group.add_argument("--winners", action="store_true", help="Only the decisions of the winning side.")
        table_help = "Only this table. Default for a .parquet file: the table that it is named after, or else games."
        parser.add_argument_group("parquet").add_argument("--table", choices=ROW_ITERATORS, help=table_help)

    def run(self, **options: Any) -> dict[str, Any]:
        format_name = options["format"] or ("parquet" if has_parquet_suffix(options["out"]) else "parlour")
        for other_format, names in FORMAT_OPTIONS.items():
            for name in names:
                if options[name] and other_format != format_name:
                    raise CommandError(f"--{name.replace('_', '-')} needs --format {other_format}.")
        matches = repository.get_collection(options["collection"]).matches.all()
        total = matches.count()
        games = tqdm(export_matches(matches), total=total, unit="game", delay=1)
        self.game_count, output_path = 0, Path(os.path.realpath(options["out"]))
        write_output = {"parlour": self.write_records, "chat": self.write_chat, "parquet": self.write_parquet}
        try:
            output_path.parent.stat()  # Raise if the directory is missing, instead of creating it.
            details = write_output[format_name](self.count_games(games), output_path, options)
        except OSError as error:
            raise CommandError(f"{options['out']} cannot be written: {error.strerror or error}.") from error
        failure_count = details.get("failed", 0)
        result = {"exported": self.game_count - failure_count, "in_progress": max(total - self.game_count, 0)} | details
        if failure_count:
            raise ResultError(f"Games that do not replay: {failure_count}. All others are exported.", result)
        return result

    def count_games(self, games: Iterable[LoggedGame]) -> Iterator[LoggedGame]:
        for logged_game in games:
            self.game_count += 1
            yield logged_game

    def write_records(self, games: Iterable[LoggedGame], output_path: Path, options: dict[str, Any]) -> dict[str, Any]:
        write_lines(map(dump_line, games), output_path)
        if output_path.suffix.lower() not in (".jsonl", ".ndjson"):
            self.stderr.write(f"{output_path.name} holds JSON Lines, one match a line. --format parquet gives tables.")
        return {}

    def write_chat(self, games: Iterable[LoggedGame], output_path: Path, options: dict[str, Any]) -> dict[str, Any]:
        spec = Agent.objects.get_by_name(options["agent"]).settings if options["agent"] else None
        decision_kinds = {kind.lower() for kind in options["decisions"] or ()}
        selection = ChatSelection(decision_kinds, options["played_by"] or (), options["winners"])
        details: dict[str, Any] = {"lines": 0, "failed": 0, "failures": []}

        def iterate_lines() -> Iterator[str]:
            seen_kinds: set[str] = set()
            for logged_game in games:
                seen_kinds.update(answer.kind for answer in logged_game.record.answers)
                try:
                    rows = build_chat_rows(logged_game, spec, selection)
                except InvalidInputError as error:
                    details["failed"] += 1
                    if details["failed"] <= MAX_LISTED_FAILURES:
                        details["failures"].append({"game_id": logged_game.key, "reason": str(error)})
                    continue
                details["lines"] += len(rows)
                yield from (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            if seen_kinds and (unseen_kinds := sorted(decision_kinds - seen_kinds)):
                raise CommandError(
                    f"--decisions: these games have no decision {unseen_kinds[0]!r}. "
                    f"They have: {', '.join(sorted(seen_kinds))}."
                )

        write_lines(iterate_lines(), output_path, compress=output_path.suffix.lower() == ".gz")
        return details

    def write_parquet(self, games: Iterable[LoggedGame], output_path: Path, options: dict[str, Any]) -> dict[str, Any]:
        if not find_spec("pyarrow"):
            raise CommandError("Parquet needs pyarrow. Install Parlour's parquet extra, or: pip install pyarrow.")
        if has_parquet_suffix(options["out"]):
            table_name = options["table"] or (output_path.stem if output_path.stem in ROW_ITERATORS else "games")
            output_paths = {table_name: output_path}
        elif output_path.exists() and not output_path.is_dir():
            raise CommandError(f"--out must name a directory or a .parquet file, and {options['out']} is neither.")
        else:
            table_names = [options["table"]] if options["table"] else ROW_ITERATORS
            output_paths = {name: output_path / f"{name}.parquet" for name in table_names}
        for path in output_paths.values():
            check_plain_file(path)
        return {"rows": write_tables(games, output_paths)}

    def format_result(self, result: dict[str, Any]) -> str:
        sentences = [f"Exported: {result['exported']}."]
        if "lines" in result:
            sentences.append(f"Decisions: {result['lines']:,}.")
        if "rows" in result:
            sentences.append(f"Rows: {', '.join(f'{name} {count:,}' for name, count in result['rows'].items())}.")
        if result["in_progress"]:
            sentences.append(f"Left out, as in progress or still anonymous: {result['in_progress']}.")
        failure_lines = [f"Left out {item['game_id']}: {item['reason']}" for item in result.get("failures", ())]
        return "\n".join([*failure_lines, " ".join(sentences)])


def has_parquet_suffix(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def check_plain_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise CommandError(f"--out must name a plain file, and {path} is not one.")


def write_lines(lines: Iterable[str], output_path: Path, *, compress: bool = False) -> None:
    """Write `lines` atomically as UTF-8, with gzip if `compress` is true. A lone surrogate becomes "?"."""
    check_plain_file(output_path)
    with (
        write_atomically(output_path) as temporary_path,
        (gzip.open if compress else open)(
            temporary_path, "wt", encoding="utf-8", errors="replace", newline="\n"
        ) as file,
    ):
        file.writelines(lines)
