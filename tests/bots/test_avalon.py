import re
from functools import cache
from itertools import pairwise

import pytest

from parlour_games.avalon import AVALON
from parlour_games.avalon.events import Assassinated, CardPlayed, MissionEnded, Proposed
from parlour_games.avalon.speech import LINES
from parlour_games.batch import assign_to_seats, play
from parlour_games.bots import BotPolicy, stances
from parlour_games.engine import Match, Said, Voted
from parlour_games.engine.game import DEFAULT_SEAT_NAMES
from parlour_games.measures.influence import find_next_vote


@cache
def play_matches(good="strong", evil="strong", players=5, count=80):
    matches = [Match(AVALON.setup(players, seed)) for seed in range(count)]
    return [play(match, assign_to_seats(match, {"evil": BotPolicy(evil)}, BotPolicy(good))) for match in matches]


def compute_evil_win_rate(matches):
    return sum(match.ended.winner == "evil" for match in matches) / len(matches)


def collect_events(kind, matches):
    return [event for match in matches for _, event in match.events(kind)]


def test_strong_bots_are_evenly_matched():
    assert 0.35 < compute_evil_win_rate(play_matches()) < 0.7
    assert 0.25 < compute_evil_win_rate(play_matches(players=7, count=24)) < 0.8


def test_strong_beats_naive_on_either_side():
    assert (
        compute_evil_win_rate(play_matches(evil="naive")) + 0.1
        < compute_evil_win_rate(play_matches())
        < compute_evil_win_rate(play_matches(good="naive")) - 0.1
    )


def test_assassin_beats_chance_but_merlin_usually_survives():
    assassinations = collect_events(Assassinated, play_matches())
    assert 1 / 3 < sum(assassination.hit for assassination in assassinations) / len(assassinations) < 0.5


def test_proposals_per_mission_are_in_expected_range():
    assert 1.1 < len(collect_events(Proposed, play_matches())) / len(collect_events(MissionEnded, play_matches())) < 1.5


def test_bots_rarely_repeat_previous_speaker():
    pairs = [
        pair for match in play_matches() for pair in pairwise(collect_events(Said, [match])) if not pair[1].channel
    ]
    sentences = [[set(re.split(r"(?<=[.?]) ", said.words)) for said in pair] for pair in pairs]
    assert all(said.words for _, said in pairs)
    assert sum(bool(first & second) for first, second in sentences) < len(pairs) / 100


def test_votes_usually_match_stated_intent():
    speeches = [(match, answer) for match in play_matches() for answer in match.answers if answer.kind == "speak"]
    consistent = [
        dict(find_next_vote(match, said.step).ballots)[said.seat] == said.reply.intent for match, said in speeches
    ]
    assert 0.9 < sum(consistent) / len(consistent) < 1


@pytest.mark.parametrize("kind", LINES)
def test_speech_templates_parse_to_intended_stance(kind):
    expected = {"suspect": {"Bob": 1}, "trust": {"Bob": -1}}.get(kind, {})
    for line in LINES[kind]:
        words = line.format(who="Bob", team="Carol and me", number=2, numbers="1 and 2")
        assert stances(words, DEFAULT_SEAT_NAMES) == expected, line


def test_blind_bots_approve_everything_and_fail_whenever_they_can():
    for match in play_matches("blind", "blind", count=5):
        assert {ballot for vote in collect_events(Voted, [match]) for _, ballot in vote.ballots} == {"approve"}
        assert all(
            (card.card == "fail") == (match.sides[card.seat] == "evil") for card in collect_events(CardPlayed, [match])
        )
