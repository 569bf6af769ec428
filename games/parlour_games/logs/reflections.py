"""Importer for the reflections that players in a multi-round-avalon tournament wrote after each game."""

import sqlite3
import weakref
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from parlour_games.engine import InvalidInputError
from parlour_games.logs.json_stream import JsonPath, iter_objects, open_json
from parlour_games.logs.multi_round_avalon import ROLES
from parlour_games.logs.types import SanitizedText

FILE_NAME = "player_memories.json"


def is_reflections_file(name: str) -> bool:
    return name.lower() == FILE_NAME


def is_reflection_path(json_path: JsonPath) -> bool:
    return len(json_path) == 4 and json_path[2] == "reflections"


class Reflection(BaseModel):
    game_number: int = Field(ge=0, lt=10**9)
    player_name: str
    role_played: str
    self_assessment: SanitizedText
    player_observations: dict[SanitizedText, SanitizedText]
    thinking_time: float | None = Field(None, allow_inf_nan=False)


class Header(BaseModel):
    session_id: SanitizedText
    player_memories: dict[str, Any]


class ReflectionIndex:
    """Indexes a reflections file by game number in a temporary SQLite database, since the file is ordered by player."""

    def __init__(self, path: Path) -> None:
        self.connection = sqlite3.connect("")
        weakref.finalize(self, self.connection.close)
        self.connection.executescript(
            "CREATE TABLE reflections (game, json); CREATE INDEX by_game ON reflections (game)"
        )
        self.tournament = ""
        with open_json(path) as file:
            for json_path, value, _ in iter_objects(file, is_reflection_path):
                if json_path:
                    reflection = Reflection.model_validate(value)
                    self.connection.execute(
                        "INSERT INTO reflections VALUES (?, ?)", (reflection.game_number, reflection.model_dump_json())
                    )
                else:
                    self.tournament = Header.model_validate(value).session_id

    def get_reflections(self, game_number: int, seats: dict[str, str], roles: dict[str, str]) -> dict[str, Any]:
        """Return a game's reflections by seat. `seats` maps the log's names to seats, and `roles` seats to roles.

        Raise `InvalidInputError` if a reflection's player or role does not match them.
        """
        reflections = {}
        for (row,) in self.connection.execute("SELECT json FROM reflections WHERE game = ?", (game_number,)):
            reflection = Reflection.model_validate_json(row)
            seat, role = seats.get(reflection.player_name), ROLES.get(reflection.role_played)
            if seat is None or role is None or roles[seat] != role.name:
                raise InvalidInputError(
                    f"Its reflections on game {game_number} are about another deal: a player or role differs."
                )
            reflections[seat] = {
                "self_assessment": reflection.self_assessment,
                "observations": {seats.get(name, name): text for name, text in reflection.player_observations.items()},
                "seconds": reflection.thinking_time,
            }
        return reflections
