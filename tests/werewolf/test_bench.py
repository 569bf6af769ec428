"""The engine benchmark does the work that it claims to time."""

from random import Random

import pytest

from parlour_bench import engine
from parlour_games.engine import Match, Removed, Said
from parlour_games.werewolf import WEREWOLF


def test_benchmark_counts_every_decision_of_full_length_game():
    match = Match(WEREWOLF.setup(9, 0, {"guard": True, "max_days": 4}))
    totals = engine.play_parlour_game(match, Random(0), engine.choose_no_death_move)
    assert match.ended.winner == "draw"
    assert not list(match.events(Removed))
    assert {len(said.words) for _, said in match.events(Said)} == {200}
    assert totals.decisions == len(match.answers)
    assert totals.characters > totals.decisions * len(WEREWOLF.rules_text(9, match.setup.options))


def test_benchmark_reports_ratio_and_memory_growth():
    pytest.importorskip("textarena", reason="TextArena comes with the bench extra")
    report = engine.run(games=2, repetition_count=1, days=2)
    assert report["ratio"] == pytest.approx(report["ours"] / report["peer"], abs=0.01)
    growth = {key: figures["growth"] for key, figures in report["ten_times_as_long"].items()}
    assert growth["decisions"] > 9
    assert growth["bytes"] < growth["prompt_characters"]
