"""Streaming JSON and JSON Lines parser, with limits on size and nesting depth."""

import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Any

import ijson
from pydantic_core import from_json

from parlour_games.engine import InvalidInputError

MAX_OBJECT_BYTES = 8 * 2**20
"""The size limit for one game in another program's log. Real games are under 100,000 bytes."""
MAX_LINE_BYTES = 256 * 2**20
"""The size limit for a JSON Lines line. Lines that start with `EXPORT_PREFIX` are exempt, so every export imports."""
EXPORT_PREFIX = b'{"format":"parlour"'
MAX_DEPTH = 200
"""The nesting limit. It equals that of pydantic's parser, which parses JSON Lines."""
MAX_DEPTH_MESSAGE = f"The JSON is nested more than {MAX_DEPTH} deep."
CHUNK_BYTES = 2**16

JsonPath = tuple[str | int, ...]
"""The keys and list indexes that lead to a value."""


@contextmanager
def open_json(path: Path) -> Iterator[BufferedReader]:
    """Open `path` in binary mode, after any UTF-8 byte order mark. Raise `InvalidInputError` for UTF-16."""
    with path.open("rb") as file:
        if file.peek().startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
            raise InvalidInputError("The file is in UTF-16. Save it as UTF-8.")
        if file.peek().startswith(BOM_UTF8):
            file.read(len(BOM_UTF8))
        yield file


def iter_parser_events(file: BufferedReader) -> Iterator[tuple[str, Any]]:
    """Yield ijson events, with ("read", byte count) before each chunk's. Events that precede an error are yielded."""
    events = ijson.sendable_list()
    parser = ijson.basic_parse_coro(events, use_float=True, multiple_values=True)
    while chunk := file.read(CHUNK_BYTES):
        yield "read", len(chunk)
        try:
            parser.send(chunk)
        except (ijson.JSONError, ValueError) as error:
            yield from events
            raise InvalidInputError(f"This is not JSON in UTF-8{describe_parser_error(error)}.") from None
        yield from events
        events.clear()
    try:
        parser.close()
    except ijson.JSONError:
        raise InvalidInputError("The file is cut short: it ends before its JSON does.") from None
    yield from events


def describe_parser_error(error: Exception) -> str:
    """Return a message suffix with the parser's reason and, if it is printable, the text near the error."""
    match = re.search(r"error: ([\w ,']+)[^\n]*\n?(.*)", str(error))
    if match is None:
        return ""
    excerpt = " ".join(match[2].split())
    is_unexpected_token = match[1].startswith(("unallowed token", "invalid object key"))
    reason = "trailing comma" if is_unexpected_token and re.search(r", ?[]}]", excerpt) else match[1].strip()
    return f": {reason}{f', near {excerpt!r}' if excerpt and excerpt.isprintable() else ''}"


def iter_objects(file: BufferedReader, is_selected: Callable[[JsonPath], bool]) -> Iterator[tuple[JsonPath, Any, Any]]:
    """Yield (path, object, partial document) for each object whose path satisfies `is_selected`, once it is parsed.

    Selected objects are not kept in the document. Each complete document is yielded too, with an empty path.
    """
    containers: list[Any] = []
    json_path: list[str | int] = []
    byte_count = 0
    for event, value in iter_parser_events(file):
        if event == "map_key":
            json_path[-1] = value
            continue
        if event == "read":
            byte_count += value
            if byte_count > MAX_OBJECT_BYTES + CHUNK_BYTES:
                raise InvalidInputError(f"One game can take {MAX_OBJECT_BYTES // 2**20} MiB at most.")
            continue
        if event in ("start_map", "start_array"):
            if len(containers) == MAX_DEPTH:
                raise InvalidInputError(MAX_DEPTH_MESSAGE)
            containers.append({} if event == "start_map" else [])
            json_path.append(0)
            continue
        if event in ("end_map", "end_array"):
            value = containers.pop()
            json_path.pop()
        selected = event == "end_map" and is_selected(tuple(json_path))
        if selected or not containers:
            yield tuple(json_path), value, containers[0] if containers else value
            byte_count = 0
        elif isinstance(containers[-1], list):
            containers[-1].append(value)
        else:
            containers[-1][json_path[-1]] = value
        if containers and isinstance(json_path[-1], int):
            json_path[-1] += 1


def is_json_lines(path: Path, file: BufferedReader) -> bool:
    """Return whether to parse `file` line by line, so that a malformed line does not affect the others."""
    head = file.peek().lstrip()
    is_json_document = head.split(b"\n")[0].strip() == b"{" or head.startswith(b"[")
    return head.startswith(EXPORT_PREFIX) or (path.suffix.lower() in (".jsonl", ".ndjson") and not is_json_document)


def iter_lines(file: BufferedReader) -> Iterator[tuple[int, bytes]]:
    """Yield (line number, line) for each non-blank line. Raise `InvalidInputError` if one exceeds `MAX_LINE_BYTES`."""
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
        if len(line) > MAX_LINE_BYTES:
            if not line.startswith((EXPORT_PREFIX, BOM_UTF8 + EXPORT_PREFIX)):
                raise InvalidInputError(f"Line {number}: a line can take {MAX_LINE_BYTES // 2**20} MiB at most.")
            line += b"" if line.endswith(b"\n") else file.readline()
        if not line.isspace():
            yield number, line.removeprefix(BOM_UTF8).rstrip(b"\r\n")


def parse_json(text: bytes) -> Any:
    """Parse one JSON value. Raise `InvalidInputError` if it is malformed, truncated or nested too deeply."""
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        if "EOF" in str(error):
            raise InvalidInputError("It is cut short: it ends before its JSON does.") from None
        if "recursion" in str(error):
            raise InvalidInputError(MAX_DEPTH_MESSAGE) from None
        reason = str(error).replace("line 1 ", "")
        column = int(reason.rpartition(" ")[2])
        excerpt = text[max(column - 20, 0) : column + 20].decode(errors="replace").strip()
        raise InvalidInputError(f"This is not JSON in UTF-8: {reason}, near {excerpt!r}.") from None
