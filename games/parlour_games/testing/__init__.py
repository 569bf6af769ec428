"""The conformance and leak tests, for a plugin's own test suite. This package needs pytest, and no Django.

class TestMyGame(ConformanceTests, LeakTests):
    games = (MY_GAME,)
"""

import pytest

pytest.register_assert_rewrite(f"{__name__}.conformance", f"{__name__}.leaks", f"{__name__}.noninterference")

from parlour_games.testing.conformance import ConformanceTests  # noqa: E402
from parlour_games.testing.leaks import LeakTests  # noqa: E402

__all__ = ["ConformanceTests", "LeakTests"]
