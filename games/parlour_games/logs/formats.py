"""The log format registry: the built-in formats, and the entry points of the group `parlour.log_formats`."""

from parlour_games.logs import (
    avalon_nlu,
    avalongame_online,
    export,
    fanlang_werewolf,
    multi_round_avalon,
    secrethitler_io,
)
from parlour_games.logs.types import Format, PathFormat
from parlour_games.plugins import Registry

BUILTIN_FORMATS: list[Format | PathFormat] = [
    export.FORMAT,
    multi_round_avalon.FORMAT,
    avalongame_online.FORMAT,
    avalon_nlu.FORMAT,
    fanlang_werewolf.FORMAT,
    secrethitler_io.FORMAT,
]


def validate_format(name: str, log_format: object) -> None:
    if not isinstance(log_format, Format | PathFormat):
        raise TypeError(f"Expected a parlour_games.logs.Format or PathFormat, got {type(log_format).__name__}")
    if isinstance(log_format, Format) and not (isinstance(log_format.keys, frozenset | set) and log_format.keys):
        raise ValueError("Format.keys must be a non-empty frozenset")


FORMATS = Registry[Format | PathFormat](
    "log format",
    "parlour.log_formats",
    {log_format.name: log_format for log_format in BUILTIN_FORMATS},
    validate_format,
)
