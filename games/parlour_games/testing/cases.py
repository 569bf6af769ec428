"""The table sizes, options and played matches that the test suites run on."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import pytest

from parlour_games.batch import play
from parlour_games.engine import Game, InvalidInputError, Match
from parlour_games.testing.noninterference import RandomSpeechPolicy

MAX_STEPS = 20_000


class GameTests:
    """The base class of the suites. A test runs once per `game`, and once per table size if it takes a `size`."""

    games: Sequence[Game]

    def get_size_marks(self, game, size):
        """Return the pytest marks of the tests at this table size. Override it to skip or label some sizes."""
        return []

    def pytest_generate_tests(self, metafunc):
        if "size" in metafunc.fixturenames:
            cases = [
                pytest.param(game, size, id=f"{game.name}-{size}", marks=self.get_size_marks(game, size))
                for game in self.games
                for size in game.sizes
            ]
            metafunc.parametrize(("game", "size"), cases)
        elif "game" in metafunc.fixturenames:
            metafunc.parametrize("game", self.games, ids=lambda game: game.name)


def list_non_default_values(option):
    """Return the non-default values of `option`. For a range, return its first two and the default's neighbours."""
    if isinstance(option.default, bool):
        return [not option.default]
    values = option.choices
    if isinstance(values, range):
        values = sorted({*values[:2], option.default - 1, option.default + 1}.intersection(values))
    return [value for value in values if value != option.default]


def build_setups(game, size):
    """Return the valid setups for `size`: the defaults, each non-default option value, and all changes combined."""
    changes = [{option.name: value} for option in game.options for value in list_non_default_values(option)]
    combined_options = {name: value for change in changes for name, value in change.items()}
    if size == game.default_size:
        changes += [{option.name: option.choices[-1]} for option in game.options if isinstance(option.choices, range)]
    setups = [game.setup(size, seed=f"{game.name}/{size}")]
    for index, options in enumerate([*changes, combined_options]):
        with suppress(InvalidInputError):
            setups.append(game.setup(size, seed=f"{game.name}/{size}/{index}", options=options))
    return setups


def play_to_end(setup, players=None):
    match = play(Match(setup), players or RandomSpeechPolicy(), until=lambda match: match.number > MAX_STEPS)
    assert match.step is None, f"The game does not end: {setup}"
    return match


@cache
def get_played_matches(game, size):
    """Return one randomly played match per setup. The result is cached, so callers must not mutate it."""
    return [play_to_end(setup) for setup in build_setups(game, size)]
