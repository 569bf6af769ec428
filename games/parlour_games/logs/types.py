"""Data types for log import and export, and the keys that deduplicate imported games."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import blake2b
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from parlour_games.engine import Record

SPEECH_KINDS = ("speak", "confer", "last_words")
SanitizedText = Annotated[str, AfterValidator(lambda text: text.replace("\0", ""))]
"""Free text from a log, with NUL characters removed because Postgres cannot store them."""


class Player(NamedTuple):
    """Who played a seat."""

    kind: str
    """One of person, model and bot."""
    name: str


@dataclass
class LoggedGame:
    """One game, as the engine replayed it."""

    record: Record
    key: str
    """The deduplication key, which is the same for a game in any file."""
    players: dict[str, Player]
    played_at: datetime | None
    credit: str
    extras: dict[str, Any] = field(default_factory=dict)
    """JSON metadata that is not part of the record, such as reflections."""
    visibility: str = "staff"
    ever_public: bool = True
    file: str = ""
    provenance: dict[str, Any] | None = None
    """What a Parlour export recorded, which may be empty. None for a log that this process replayed."""


class ImportFailure(NamedTuple):
    file: str
    reason: str


class Format(NamedTuple):
    """A format in which each game is a JSON object: a whole file, a line of a file or an item of a list."""

    name: str
    keys: frozenset[str]
    """The keys that identify a JSON object as a game in this format."""
    read: Callable[[dict[str, Any]], LoggedGame]
    """Parse one game. Raise `InvalidInputError` or pydantic's `ValidationError` if it is invalid."""


class PathFormat(NamedTuple):
    """A format that reads whole files or directories: CSV, plain text, or a game that spans several files."""

    name: str
    matches: Callable[[Path], bool]
    """Return whether a file or directory is in this format. It is called for every path, so it must be cheap."""
    read: Callable[[Path], Iterable[LoggedGame | ImportFailure]]
    """Yield the games at a matching path, and an `ImportFailure` for each invalid one. A matching directory is not
    searched further. Raise as `Format.read` does if the rest of the path is unreadable."""


def compute_digest(*values: object) -> str:
    return blake2b(json.dumps(values, sort_keys=True, default=str).encode(), digest_size=16).hexdigest()


def compute_source_key(source: str, source_id: object, record: Record, *extra_moves: tuple[str, str]) -> str:
    """Return a game's deduplication key. `source_id` is its id or start time in the log.

    Two games can start in the same second, so the deal and the moves are hashed too. Speech is not, because an editor
    may have changed its quotation marks.
    """
    roles = [card.role for card in record.dealt.values()]
    moves = [(seat, reply.move) for _, seat, kind, reply in record.answers if kind not in SPEECH_KINDS]
    return f"{source}:{compute_digest(source_id, record.seats, roles, [*moves, *extra_moves])}"
