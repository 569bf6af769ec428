"""The game engine: rules are generators that emit events and yield steps, and a match is a setup plus its answers."""

from parlour_games.engine.board import Board
from parlour_games.engine.events import (
    EVERYONE,
    NOBODY,
    OMNISCIENT,
    PUBLIC,
    Audience,
    Dealt,
    Ended,
    Event,
    Learned,
    LogEntry,
    Phase,
    Probed,
    Removed,
    Revealed,
    Said,
    Voted,
    format_list,
    quote,
)
from parlour_games.engine.fields import Choice, Field, Move, Probabilities, Subset, Text
from parlour_games.engine.game import Game, Option, Options, Role, Setup, sanitize_seat_names
from parlour_games.engine.match import Match, Policy, Request
from parlour_games.engine.record import Answer, Belief, Call, Record, Reply, Status
from parlour_games.engine.steps import Ask, Play, Privacy, Step
from parlour_games.engine.table import Table
from parlour_games.engine.view import Projection, View
from parlour_games.errors import InvalidInputError

__all__ = [
    "EVERYONE",
    "NOBODY",
    "OMNISCIENT",
    "PUBLIC",
    "Answer",
    "Ask",
    "Audience",
    "Belief",
    "Board",
    "Call",
    "Choice",
    "Dealt",
    "Ended",
    "Event",
    "Field",
    "Game",
    "InvalidInputError",
    "Learned",
    "LogEntry",
    "Match",
    "Move",
    "Option",
    "Options",
    "Phase",
    "Play",
    "Policy",
    "Privacy",
    "Probabilities",
    "Probed",
    "Projection",
    "Record",
    "Removed",
    "Reply",
    "Request",
    "Revealed",
    "Role",
    "Said",
    "Setup",
    "Status",
    "Step",
    "Subset",
    "Table",
    "Text",
    "View",
    "Voted",
    "format_list",
    "quote",
    "sanitize_seat_names",
]  # fmt: skip
