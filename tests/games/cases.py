"""The games that the suites run on: the built-in ones, and the example plugin's."""

import pytest

from parlour_games.registry import BUILTIN_GAMES
from tests.plugins.example import MOLE

TESTED_GAMES = [*BUILTIN_GAMES, MOLE]

every_game = pytest.mark.parametrize("game", TESTED_GAMES, ids=lambda game: game.name)


class AllGames:
    """Runs a suite on `TESTED_GAMES`. Sizes other than the smallest, default and largest are slow tests."""

    games = TESTED_GAMES

    def get_size_marks(self, game, size):
        return [] if size in (min(game.sizes), game.default_size, max(game.sizes)) else [pytest.mark.slow]
