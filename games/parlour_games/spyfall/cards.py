"""Spyfall's sides and roles, and the locations loaded from locations.toml."""

import tomllib
from importlib.resources import files
from typing import Any, NamedTuple

from parlour_games.engine import Options, Role

LOCALS, SPY_SIDE = "locals", "spy"

LOCAL = Role("Local", LOCALS, "You know the location. Show that you do, without giving it away, and find the spy.")
SPY = Role("Spy", SPY_SIDE, "You alone do not know the location. Blend in, and work out where you are.")


class Location(NamedTuple):
    name: str
    jobs: tuple[str, ...]
    traits: tuple[str, ...]
    things: tuple[str, ...]


def load_toml_resource(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text(encoding="utf-8"))


LOCATIONS = {
    name: Location(name, tuple(card["jobs"]), tuple(card["traits"].split()), tuple(card["things"]))
    for name, card in load_toml_resource("locations.toml").items()
}


def get_roles(player_count: int, options: Options) -> tuple[Role, ...]:
    return (*[LOCAL] * (player_count - 1), SPY)
