"""The conformance suite on the built-in games, and the requirements that are optional for a plugin's game."""

import pytest

from parlour_games.bots import BotPolicy
from parlour_games.engine import (
    InvalidInputError,
)
from parlour_games.measures.beliefs import score_beliefs
from parlour_games.measures.influence import score_speeches
from parlour_games.testing import ConformanceTests
from parlour_games.testing.cases import (
    build_setups,
    play_to_end,
)
from parlour_games.testing.conformance import assert_bots_make_legal_moves
from tests.games.cases import AllGames, every_game


class TestConformance(AllGames, ConformanceTests):
    @pytest.mark.slow
    def test_bots_make_legal_moves_with_each_option_at_each_size(self, game, size):
        assert_bots_make_legal_moves(game, build_setups(game, size)[:-1])


@every_game
def test_bot_games_produce_data_for_every_measure(game):
    matches = [play_to_end(game.setup(seed=seed), BotPolicy()) for seed in range(4)]
    assert any(score.brier is not None for match in matches for score in score_beliefs(match))
    assert any(score.intent for match in matches for score in score_speeches(match))
    assert any(game.goods(match, seat) for match in matches for seat in match.seats)


@every_game
def test_game_has_naive_and_strong_bots(game):
    assert {"naive", "strong"} <= set(game.bots)


@every_game
def test_invalid_free_text_option_error_names_the_default(game):
    for option in game.options:
        if isinstance(option.default, str) and not option.choices:
            with pytest.raises(InvalidInputError, match=option.default):
                game.setup(options={option.name: "purple"})
