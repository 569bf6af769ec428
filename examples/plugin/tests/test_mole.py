"""Parlour's conformance and leak tests, on Mole."""

from parlour_games.testing import ConformanceTests, LeakTests
from parlour_mole.game import MOLE


class TestMole(ConformanceTests, LeakTests):
    games = (MOLE,)
