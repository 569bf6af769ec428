"""Log import: find the files, detect each game's format, and replay it."""

import os
import re
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from parlour_games.engine import InvalidInputError, format_list
from parlour_games.logs import multi_round_avalon
from parlour_games.logs.formats import FORMATS
from parlour_games.logs.json_stream import JsonPath, is_json_lines, iter_lines, iter_objects, open_json, parse_json
from parlour_games.logs.reflections import FILE_NAME, ReflectionIndex, is_reflections_file
from parlour_games.logs.types import Format, ImportFailure, LoggedGame, PathFormat

IGNORED_FILE_PATTERN = re.compile(
    r"\..*|__MACOSX|thumbs\.db|desktop\.ini|(licen[cs]e|copying|readme)(\.\w+)?|.*summary.*\.txt", re.I
)
READ_ERRORS = (InvalidInputError, ValidationError, OSError)
MAX_UNRECOGNISED_ENTRIES = 100
"""Reading of a file stops after this many consecutive entries in no known format."""


class RawGame(NamedTuple):
    """An unvalidated entry that should be one game. `label` gives its location in the file, for error messages."""

    label: str
    data: Any
    number: int | None = None
    """The game's number in its tournament, from 1."""
    tournament: str = ""


class MatchedPath(NamedTuple):
    """A file or directory, with the `PathFormat` that matches it and that format's name in `FORMATS`."""

    path: Path
    name: str
    log_format: PathFormat


def read_logs(paths: Iterable[str | Path]) -> Iterator[LoggedGame | ImportFailure]:
    """Yield each game in the files and directories `paths`, and an `ImportFailure` for each bad entry or file."""
    reader = None
    for item in find_files(paths):
        if isinstance(item, ImportFailure):
            yield item
            continue
        if isinstance(item, MatchedPath):
            yield from read_matched_path(item)
            continue
        if reader is None or reader.path != item.parent:
            reader = DirectoryReader(item.parent)
        yield from reader.read_file(item)


def match_path_format(path: Path) -> MatchedPath | None:
    """Return `path` with the first `PathFormat` that matches it, or None. A predicate that raises does not match."""
    if not (os.path.isfile(path) or os.path.isdir(path)):
        return None
    for name, log_format in FORMATS.items():
        with suppress(*READ_ERRORS), FORMATS.attribute_errors(name):
            if isinstance(log_format, PathFormat) and log_format.matches(path):
                return MatchedPath(path, name, log_format)
    return None


def read_matched_path(matched: MatchedPath) -> Iterator[LoggedGame | ImportFailure]:
    try:
        with FORMATS.attribute_errors(matched.name, READ_ERRORS):
            for item in matched.log_format.read(matched.path):
                if not isinstance(item, ImportFailure):
                    item.file = item.file or str(matched.path)
                yield item
    except READ_ERRORS as error:
        yield ImportFailure(str(matched.path), describe_error(error))


def find_files(paths: Iterable[str | Path]) -> Iterator[Path | MatchedPath | ImportFailure]:
    """Yield the files in `paths`. Directories are searched recursively, skipping `IGNORED_FILE_PATTERN`.

    A reflections file is skipped too, unless it is listed in `paths` with no other path from its directory.
    """
    explicit_paths = [Path(path) for path in paths]
    game_directories = {path.parent for path in explicit_paths if not is_reflections_file(path.name)}
    for path in explicit_paths:
        if not os.path.isdir(path):
            if not is_reflections_file(path.name) or path.parent not in game_directories:
                yield match_path_format(path) or path
            continue
        errors: list[OSError] = []
        for directory, subdirectories, file_names in os.walk(path, onerror=errors.append):
            if matched := match_path_format(Path(directory)):
                subdirectories.clear()
                yield matched
                continue
            subdirectories[:] = sorted(name for name in subdirectories if not IGNORED_FILE_PATTERN.fullmatch(name))
            for name in sorted(file_names):
                if not is_reflections_file(name) and not IGNORED_FILE_PATTERN.fullmatch(name):
                    yield match_path_format(Path(directory, name)) or Path(directory, name)
            for link in filter(os.path.islink, (os.path.join(directory, name) for name in subdirectories)):
                yield ImportFailure(link, "Links to folders are not followed. Pass this path explicitly.")
        yield from (ImportFailure(error.filename, describe_error(error)) for error in errors)


def describe_error(error: Exception) -> str:
    if isinstance(error, ValidationError):
        detail = error.errors()[0]
        input_suffix = "" if isinstance(detail["input"], dict | list) else f" It is {reprlib.repr(detail['input'])}."
        location = ".".join(str(part)[:40] for part in detail["loc"]) or "The JSON"
        return f"{location}: {detail['msg']}.{input_suffix}"
    if isinstance(error, OSError):
        return f"It cannot be read: {error.strerror}."
    return str(error)


def is_game_path(json_path: JsonPath) -> bool:
    """Return whether `json_path` is an item of a top-level list or of the document's `games` list."""
    return bool(json_path) and isinstance(json_path[-1], int) and json_path[:-1] in ((), ("games",))


def find_games(path: Path) -> Iterator[RawGame]:
    if path.exists() and not path.is_file():
        raise InvalidInputError("This is not a plain file.")
    with open_json(path) as file:
        if not file.peek().strip():
            raise InvalidInputError("The file is empty.")
        if is_json_lines(path, file):
            yield from (RawGame(f"Line {number}. ", line) for number, line in iter_lines(file))
            return
        game_number, tournament = 0, ""
        for json_path, value, document in iter_objects(file, is_game_path):
            if json_path:
                game_number = int(json_path[-1]) + 1
                tournament = tournament if game_number > 1 else get_tournament_name(path, document, value)
                yield RawGame(f"Game {game_number}. ", value, game_number, tournament)
            elif not game_number:
                name_match = re.fullmatch(r"game_(\d{1,6})", path.stem.lower())
                yield RawGame("", value, int(name_match[1]) if name_match else None)
            else:
                game_number = 0
                yield from (RawGame("", item) for item in (value["games"] if isinstance(value, dict) else value))


def get_tournament_name(path: Path, document: Any, first_game: dict[str, Any]) -> str:
    """Return the document's `session_id`, or "" if the file is not a tournament.

    `all_games.json`, or a copy such as `all_games (1).json`, is a tournament even with no `session_id`. Its name is
    then derived from the time in the id of `first_game`, as the source derives its ids.
    """
    name = document.get("session_id") if isinstance(document, dict) else None
    if name is None and path.name.lower().startswith("all_games"):
        name = str(first_game.get("game_id", "")).replace("avalon_", "avalon_tournament_")
    return name.replace("\0", "") if isinstance(name, str) else ""


class UnknownFormatError(InvalidInputError):
    """The JSON value is not a game in any of `FORMATS`."""


def read_game(data: Any) -> LoggedGame:
    """Parse `data` with the first of `FORMATS` whose keys it has. Raise `UnknownFormatError` if there is none."""
    if isinstance(data, dict):
        for name, log_format in FORMATS.items():
            if isinstance(log_format, Format) and log_format.keys <= data.keys():
                with FORMATS.attribute_errors(name, READ_ERRORS):
                    return log_format.read(data)
        if "player_memories" in data:
            raise UnknownFormatError(
                f"This file holds reflections, not games. {FILE_NAME} is imported with the games in its directory."
            )
    names = format_list((log_format.name for log_format in FORMATS.values()), "or")
    message = f"This is JSON, but no game in a format that Parlour reads: {names}."
    raise UnknownFormatError(" ".join([message, *FORMATS.list_errors()]))


class DirectoryReader:
    """Reads the files of one directory, whose games may share a reflections file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reflection_index: ReflectionIndex | None = None

    @cached_property
    def reflections_path(self) -> Path | None:
        return min(
            (path for path in self.path.glob("*") if is_reflections_file(path.name) and path.is_file()), default=None
        )

    def read_file(self, path: Path) -> Iterator[LoggedGame | ImportFailure]:
        unrecognised_count = game_count = 0
        try:
            for raw_game in find_games(path):
                data = None
                try:
                    data = parse_json(raw_game.data) if isinstance(raw_game.data, bytes) else raw_game.data
                    logged = read_game(data)
                except READ_ERRORS as error:
                    yield ImportFailure(str(path), raw_game.label + describe_error(error))
                    is_unrecognised = data is None or isinstance(error, UnknownFormatError)
                    unrecognised_count = unrecognised_count + 1 if is_unrecognised else 0
                    if unrecognised_count == MAX_UNRECOGNISED_ENTRIES:
                        raise InvalidInputError(
                            f"{unrecognised_count} consecutive entries are not games, so the rest is not read."
                        ) from None
                    continue
                if raw_game.number is not None and multi_round_avalon.FORMAT.keys <= data.keys():
                    yield from self.add_tournament(logged, raw_game, [player["name"] for player in data["players"]])
                unrecognised_count, game_count, logged.file = 0, game_count + 1, str(path)
                yield logged
        except READ_ERRORS as error:
            suffix = f" Games kept from before that: {game_count}." if game_count else ""
            yield ImportFailure(str(path), describe_error(error) + suffix)

    def add_tournament(self, logged: LoggedGame, raw_game: RawGame, names: list[str]) -> Iterator[ImportFailure]:
        """Add the tournament name, game number and reflections to `logged.extras`.

        An invalid reflections file yields one `ImportFailure`, and its games are imported without reflections.
        """
        tournament, record = raw_game.tournament, logged.record
        try:
            if self.reflections_path:
                self.reflection_index = self.reflection_index or ReflectionIndex(self.reflections_path)
                roles = {seat: card.role for seat, card in record.dealt.items()}
                seats = dict(zip(names, record.seats, strict=True))
                if reflections := self.reflection_index.get_reflections(raw_game.number or 0, seats, roles):
                    tournament, logged.extras["reflections"] = self.reflection_index.tournament, reflections
        except READ_ERRORS as error:
            yield ImportFailure(str(self.reflections_path), describe_error(error))
            self.reflections_path = None
        if tournament:
            logged.extras |= {"tournament": tournament, "game_number": raw_game.number}
