"""Strong bots beat naive ones on either side, and win rates between strong bots are balanced."""

from functools import cache
from statistics import mean

import pytest

from parlour_games.batch import assign_to_seats, play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match
from parlour_games.secret_hitler import SECRET_HITLER


@cache
def compute_liberal_win_rate(liberal_level, fascist_level):
    matches = (Match(SECRET_HITLER.setup(seed=seed)) for seed in range(100))
    played = (
        play(match, assign_to_seats(match, {SECRET_HITLER.hidden: BotPolicy(fascist_level)}, BotPolicy(liberal_level)))
        for match in matches
    )
    return mean(match.ended.winner != SECRET_HITLER.hidden for match in played)


@pytest.mark.slow
def test_strong_beats_naive_on_either_side():
    baseline = compute_liberal_win_rate("naive", "naive")
    assert compute_liberal_win_rate("strong", "naive") > max(baseline + 0.05, 0.5)
    assert compute_liberal_win_rate("naive", "strong") < min(baseline - 0.05, 0.5)


@pytest.mark.slow
def test_win_rate_is_balanced():
    assert 0.2 <= compute_liberal_win_rate("strong", "strong") <= 0.8
