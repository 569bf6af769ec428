"""The PettingZoo adapter, under PettingZoo's own tests."""

import pytest

pytest.importorskip("pettingzoo")
from pettingzoo.test import api_test, seed_test

from parlour_games.adapters.pettingzoo import PettingZooEnv
from parlour_games.environment import Environment
from tests.games.cases import every_game

# These recommend numeric spaces and numbered agent names.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pettingzoo.test.api_test")


@every_game
def test_passes_api_test(game):
    api_test(PettingZooEnv(Environment(game)), num_cycles=1000)


@every_game
def test_passes_seed_test(game):
    seed_test(lambda: PettingZooEnv(Environment(game, seats=[1, 2], opponents="random")), num_cycles=50)


def test_only_winners_are_rewarded():
    env, rewards = PettingZooEnv(Environment("avalon")), {}
    env.reset(seed=1)
    for agent in env.agent_iter():
        _, rewards[agent], terminated, _, _ = env.last()
        env.step(None if terminated else env.environment.sample_replies("random")[agent])
    match = env.environment.match
    assert rewards == {seat: float(seat in match.side_winners) for seat in match.seats}
