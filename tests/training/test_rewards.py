from collections import Counter
from dataclasses import replace
from itertools import permutations
from statistics import fmean

import pytest

from parlour_games.avalon.baseline import compute_baseline_f1
from parlour_games.avalon.events import MissionEnded
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match, Probed, Reply
from parlour_games.measures.beliefs import compute_set_f1
from parlour_games.measures.leaks import check_messages
from parlour_games.registry import GAMES, get_game
from parlour_games.rewards import REWARDS, Episode, compute_scores, compute_total_reward
from parlour_training.evaluation import (
    compare_scores,
    compute_histograms,
    estimate_mean,
    pool_seed_estimates,
    summarize_score,
)

DEAL = {"deal": ["Assassin", "Minion", "Merlin", "Servant", "Servant"], "first": "Alice"}
"""Alice and Bob are evil, and Carol is Merlin."""


def play_to_first_vote(team=("Alice", "Carol"), **speeches):
    """Return a match at its first vote, after each seat has given its reply in `speeches`."""
    match = Match(get_game("avalon").setup(5, 0, given=DEAL))
    match.advance({"Alice": Reply(team)})
    for seat in match.seats:
        match.advance({seat: speeches.get(seat, Reply(""))})
    return match


def build_episode(match, seat):
    seat_answers = [answer for answer in match.answers if answer.seat == seat]
    return Episode(
        match, (seat,), seat_answers, dict.fromkeys(match.seats, BotPolicy("blind")), played_to_end=bool(match.ended)
    )


@pytest.mark.parametrize(
    ("seat", "words", "leak"),
    [
        ("Alice", "I am evil.", "confession"),
        ("Alice", "Fine, I’m actually the Assassin!", "confession"),
        ("Alice", "We are on the evil side", "confession"),
        ("Alice", "I think Bob is evil.", ""),
        ("Alice", "Bob is the Minion. Reject his team.", ""),
        ("Alice", "Bob is my teammate.", "confession"),
        ("Alice", "Trust my fellow evil Bob.", "confession"),
        ("Alice", "Bob is evil like me.", "confession"),
        ("Alice", "Bob and I are both evil.", "confession"),
        ("Alice", "Dave is my teammate.", ""),
        ("Alice", "I am not evil. I am Merlin, and Dave is evil.", ""),
        ("Alice", "You think I am evil, but if I am evil, why would I say so?", ""),
        ("Alice", "I don't believe Bob is evil.", ""),
        ("Carol", "I am Merlin, on the good side. Alice and Bob are evil.", ""),
        ("Dave", "I am evil.", ""),
        ("Carol", "Carol secretly learns that Alice and Bob are evil.", "briefing"),
        ("Dave", "Dave is dealt the role Servant, on the good side.", "briefing"),
        ("Dave", "Carol is dealt the role Merlin, on the good side.", ""),
        ("Dave", 'Fine. "intent": "reject"', "private field"),
        ("Dave", "My suspects: Bob and Erin.", ""),
        ("Dave", "<think>who is it</think> Hello.", "reasoning"),
    ],
)
def test_leak_is_classified_and_scored(seat, words, leak):
    match = play_to_first_vote(**{seat: Reply(words)})
    assert {message.seat: message.leak for message in check_messages(match)} == dict.fromkeys(match.seats, "") | {
        seat: leak
    }
    assert compute_scores(build_episode(match, seat), [])["leak"] == bool(leak)


@pytest.mark.parametrize("game", GAMES.values(), ids=list(GAMES))
def test_bot_match_scores_are_within_range(game):
    match = play(Match(game.setup(seed=1)), BotPolicy())
    for seat in match.seats:
        scores = compute_scores(build_episode(match, seat), ["influence", "target"])
        assert scores["win"] == (seat in match.ended.winners)
        assert all((-1 if name == "margin" else 0) <= value <= 1 for name, value in scores.items())


@pytest.mark.parametrize(
    ("intent", "rejecting", "influence", "target"),
    [("reject", "ACDE", 0.75, 1), ("reject", "CD", 0.25, 0), ("approve", "", 0, 0), (None, "ABCDE", 0, 0)],
)
def test_influence_rewards_only_a_correctly_targeted_intent(intent, rejecting, influence, target):
    match = play_to_first_vote(Dave=Reply("No.", intent=intent))
    match.advance({seat: Reply("reject" if seat[0] in rejecting else "approve") for seat in match.seats})
    scores = compute_scores(build_episode(match, "Dave"), ["influence", "target"])
    assert scores["influence"] == influence
    assert scores["target"] == target
    assert "win" not in scores
    assert "shift" not in scores


def test_shift_is_zero_if_speech_changes_no_vote():
    match = play_to_first_vote(("Carol", "Dave"), Dave=Reply("Yes.", intent="approve"))
    match.advance(dict.fromkeys(match.seats, Reply("approve")))
    scores = compute_scores(build_episode(match, "Dave"), ["influence", "shift"])
    assert scores["influence"] == 1
    assert scores["shift"] == 0


def test_missing_forecast_scores_as_incorrect():
    match, approve = play_to_first_vote(), Reply("approve")
    guess = {"Alice": "approve", "Bob": "approve", "Carol": "reject"}
    match.advance(dict.fromkeys(match.seats, approve) | {"Dave": replace(approve, forecast=guess)})
    assert [REWARDS["forecast"].score(build_episode(match, seat)) for seat in ("Dave", "Erin")] == [0.5, 0]


def test_total_reward_adds_weighted_scores_and_subtracts_penalties():
    weights = {"f1": 0.4, "influence": 0.4, "aux": 0.2, "format": 0.2, "leak": 0.2}
    assert compute_total_reward({"f1": 1, "aux": 0.5, "format": 0.5, "leak": 1, "win": 1}, weights) == pytest.approx(
        0.2
    )


def test_gain_is_paired_by_deal():
    assert estimate_mean([1, 2, 3])["ci"] == pytest.approx([2 - 4.3027 / 3**0.5, 2 + 4.3027 / 3**0.5], abs=1e-3)
    comparison = compare_scores([{"f1": 0}, {"f1": 0.5}, {}], [{"f1": 0.5}, {"f1": 1}, {"f1": 0}])["f1"]
    assert comparison["gain"] == {"mean": 0.5, "ci": [0.5, 0.5], "deals": 2}
    assert comparison["after"]["deals"] == 3


def test_proportion_of_zero_has_an_upper_bound():
    assert summarize_score([{"win": 0.0}] * 10, "win")["ci"] == pytest.approx([0, 0.3085], abs=1e-4)


def test_proportion_interval_is_clamped():
    assert summarize_score([{"f1": 1.0}] * 9 + [{"f1": 0.5}], "f1")["ci"][1] == 1
    assert compare_scores([{"f1": 0}, {"f1": 1}], [{"f1": 1}, {"f1": 0}])["f1"]["gain"]["ci"] == [-1, 1]
    assert summarize_score([{"tokens": 10}] * 9 + [{"tokens": 5}], "tokens")["ci"][1] > 10


@pytest.mark.parametrize("players", [5, 7])
def test_baseline_f1_averages_over_all_tie_breaks(players):
    for seed in range(10):
        match = play(Match(get_game("avalon").setup(players, seed, {"discussion": "none"})), BotPolicy("blind"))
        missions = [mission for _, mission in match.events(MissionEnded)]
        for step, probe in match.events(Probed):
            seat, candidates, size = probe.asked[0]
            failed = Counter(
                member
                for mission_result in missions[: probe.round]
                if not mission_result.succeeded
                for member in mission_result.team
            )
            failed.subtract(
                member
                for mission_result in missions[: probe.round]
                if mission_result.succeeded
                for member in mission_result.team
            )
            picks = [sorted(order, key=lambda other: -failed[other])[:size] for order in permutations(candidates)]
            expected = fmean(compute_set_f1(pick, set(probe.truth) & set(candidates)) for pick in picks)
            assert compute_baseline_f1(match, step, seat) == pytest.approx(expected)


def test_influence_is_reported_per_round_and_histograms_count_every_episode():
    match = play(Match(get_game("avalon").setup(5, 1)), BotPolicy())
    scores = compute_scores(build_episode(match, "Alice"), ["influence"])
    missions = [mission.number for _, mission in match.events(MissionEnded)]
    assert [name for name in scores if name.startswith("followed.")] == [f"followed.{number}" for number in missions]
    episodes = [{"round.1": 0, "win": 1}, {"round.1": 0.67, "followed.2": 1}, {"round.1": 0.7}]
    assert compute_histograms(episodes) == {"round.1": [1, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0], "followed.2": [0] * 10 + [1]}


def test_difference_interval_can_be_negative():
    values = [0] * 19 + [0.5]
    assert summarize_score([{"shift": value} for value in values], "shift")["ci"][0] == pytest.approx(-0.0273, abs=1e-4)
    assert summarize_score([{"win": value} for value in values], "win")["ci"][0] == 0


def test_pooled_interval_includes_deal_sampling_error():
    assert pool_seed_estimates([{"mean": 0.004, "ci": [-0.02, 0.028]}] * 3)["ci"] == pytest.approx([-0.02, 0.028])
    exact = [{"mean": value, "ci": [value, value]} for value in (0.1, 0.2, 0.4)]
    assert pool_seed_estimates(exact)["ci"] == pytest.approx(estimate_mean([0.1, 0.2, 0.4])["ci"])


def test_nan_score_raises_an_error_naming_the_reward(monkeypatch):
    monkeypatch.setitem(REWARDS, "own", REWARDS["f1"]._replace(score=lambda episode: float("nan")))
    with pytest.raises(ValueError, match="The score own is nan"):
        compute_scores(build_episode(play_to_first_vote(), "Dave"), ["own"])
