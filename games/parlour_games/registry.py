"""The game registry: the built-in games, and the entry points of the group `parlour.games`."""

import re

from parlour_games.avalon import AVALON
from parlour_games.deception import DECEPTION
from parlour_games.engine import Game
from parlour_games.one_night import ONE_NIGHT
from parlour_games.plugins import Registry
from parlour_games.secret_hitler import SECRET_HITLER
from parlour_games.spyfall import SPYFALL
from parlour_games.werewolf import WEREWOLF

BUILTIN_GAMES = [AVALON, WEREWOLF, ONE_NIGHT, SECRET_HITLER, SPYFALL, DECEPTION]


def validate_game(name: str, game: object) -> None:
    if not isinstance(game, Game):
        raise TypeError(f"Expected a parlour_games.engine.Game, got {type(game).__name__}")
    if game.name != name:
        raise ValueError(f"Game.name is {game.name!r}, and must equal the entry point's name")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise ValueError("Game.name must consist of lowercase letters, digits and hyphens")
    if game.hidden not in game.sides:
        raise ValueError(f"Game.hidden is {game.hidden!r}, and must be one of Game.sides")
    game.parse_options(game.default_size, {})


GAMES = Registry[Game]("game", "parlour.games", {game.name: game for game in BUILTIN_GAMES}, validate_game)


def get_game(name: str) -> Game:
    """Return the game called `name`, ignoring case and separator style.

    Raise `PluginError`, an `InvalidInputError`, if it is unknown or its plugin is broken.
    """
    return GAMES.require(name.strip().lower().replace("_", "-").replace(" ", "-"))
