"""Import of other programs' game logs, and import and export of Parlour's own format.

A format is a `Format` or a `PathFormat` in `formats.FORMATS`. Its `read` function validates a game with pydantic and
applies the moves to a `Replay`.
"""

from parlour_games.logs.reading import read_logs
from parlour_games.logs.replay import Replay
from parlour_games.logs.types import (
    Format,
    ImportFailure,
    LoggedGame,
    PathFormat,
    Player,
    SanitizedText,
    compute_source_key,
)

__all__ = [
    "Format",
    "ImportFailure",
    "LoggedGame",
    "PathFormat",
    "Player",
    "Replay",
    "SanitizedText",
    "compute_source_key",
    "read_logs",
]
