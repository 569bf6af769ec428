"""Deception's bots connect markers with cards."""

from functools import cache
from random import Random
from statistics import mean

import pytest

from parlour_games.batch import assign_to_seats, play
from parlour_games.bots import BotPolicy
from parlour_games.deception import DECEPTION, events
from parlour_games.deception.cards import TRAITS
from parlour_games.deception.speech import parse_speech_links
from parlour_games.deception.tiles import CAUSE, TILES
from parlour_games.engine import Ask, Choice, Dealt, Match, Revealed, Said, View

HANDS = (
    events.CardsLaid("Bob", ("Cricket bat", "Weedkiller", "Live rail"), ("Ferry ticket", "Cat hair", "Hard hat")),
    events.CardsLaid("Carol", ("Iron wok", "Cello string", "Rockslide"), ("Gold ingot", "Toy robot", "Straw hat")),
    events.CardsLaid("Dave", ("Koi pond", "Felling axe", "Death cap"), ("Sawdust", "Handcuffs", "Beer mat")),
    events.CardsLaid("Erin", ("Dog lead", "Kettlebell", "Lead paint"), ("Opera mask", "Desk fan", "Locker key")),
)


def create_investigator(level, *observed_events):
    setup = DECEPTION.setup(5, options={"cards_per_kind": 3})
    known = [Dealt("Erin", "Investigator", "investigators"), Revealed("Alice", "Scientist", "investigators"), *HANDS]
    return View(DECEPTION, setup.seats, setup.options, "Erin", [*known, *observed_events]).get_projection(
        DECEPTION.bots[level]
    )


def build_marker_events(tile, choice):
    return events.TileLaid(tile, tuple(TILES[tile])), events.Marked(tile, choice)


def test_markers_identify_cards_and_failed_attempt_excludes_them():
    markers = [
        *build_marker_events(CAUSE, "Something toxic"),
        *build_marker_events("The victim's last hour", "On the move"),
    ]
    markers += [
        *build_marker_events("Under the microscope", "Paper fibres"),
        *build_marker_events("Further out", "Waterfront"),
    ]
    bot = create_investigator("strong", *markers)
    assert bot.compute_belief(Random(0)).suspects == ("Bob",)
    ask = Ask("Erin", "solve", "Which?", Choice(("Cricket bat + Cat hair", "Weedkiller + Ferry ticket")))
    assert bot.choose_reply(ask, Random(0)).move == "Weedkiller + Ferry ticket"
    bot.see(events.Attempted("Dave", "Bob", "Weedkiller", "Ferry ticket", False))
    assert bot.choose_reply(ask, Random(0)).move != "Weedkiller + Ferry ticket"


@pytest.mark.parametrize("level", ["naive", "strong"])
def test_accusation_increases_suspicion(level):
    markers = build_marker_events(CAUSE, "Something toxic")
    before = create_investigator(level, *markers).odds()["Dave"]
    assert create_investigator(level, *markers, Said("Carol", "I think Dave is the murderer.")).odds()["Dave"] > before


def test_scientist_markers_match_solution():
    fits = []
    for seed in range(10):
        match = play(Match(DECEPTION.setup(seed=seed)), BotPolicy(), until=lambda match: match.number > 7)
        ((_, solution),) = match.events(events.Murdered)
        traits = {*TRAITS[solution.means], *TRAITS[solution.clue]}
        fits += [
            not traits.isdisjoint(TILES[marker.tile][marker.choice].split())
            for _, marker in match.events(events.Marked)
        ]
    assert sum(fits) > 0.65 * len(fits)


@pytest.mark.parametrize(
    ("words", "cards"),
    [
        ("Waterfront? no idea. but waterfront fits the ferry ticket", ["Ferry ticket"]),
        ("Why mark “Waterfront”, unless it's the Koi pond?", ["Koi pond"]),
        ("Waterfront doesn’t fit the Ferry ticket.", []),
        ("Waterfront could be the Koi pond or the Ferry ticket.", []),
        ("Waterfront is my Straw hat.", []),
    ],
)
def test_parse_speech_links(words, cards):
    board = create_investigator("strong", *build_marker_events("Further out", "Waterfront")).board
    assert [card for card, _ in parse_speech_links(board, Said("Carol", words))] == cards


def test_repeated_link_counts_once_and_cause_links_are_ignored():
    def compute_odds(*speeches):
        observed_events = [
            *build_marker_events(CAUSE, "Something toxic"),
            *build_marker_events("Further out", "Farmland"),
        ]
        return create_investigator("strong", *observed_events, *(Said("Carol", words) for words in speeches)).odds()

    link = "Farmland goes with the Felling axe."
    assert compute_odds(link)["Dave"] > compute_odds()["Dave"]
    assert compute_odds(link, link) == compute_odds(link)
    assert compute_odds("Something toxic goes with the Felling axe.") == compute_odds()


@cache
def compute_culprit_win_rate(investigators, culprits, players, game_count=100):
    matches = (Match(DECEPTION.setup(players, seed)) for seed in range(game_count))
    sides = {"culprits": BotPolicy(culprits)}
    played = (play(match, assign_to_seats(match, sides, BotPolicy(investigators))) for match in matches)
    return mean(match.ended.winner == "culprits" for match in played)


def test_culprits_win_more_when_they_are_the_stronger_side():
    assert compute_culprit_win_rate("naive", "strong", None, 15) > compute_culprit_win_rate("strong", "naive", None, 15)


@pytest.mark.slow
def test_strong_beats_naive_on_either_side():
    assert compute_culprit_win_rate("strong", "naive", None) < 0.5 < compute_culprit_win_rate("naive", "strong", None)


@pytest.mark.slow
@pytest.mark.parametrize("players", [4, None])
def test_strong_culprits_do_better_than_naive_ones(players):
    assert (
        compute_culprit_win_rate("strong", "strong", players)
        > compute_culprit_win_rate("strong", "naive", players) + 0.05
    )


@pytest.mark.slow
def test_win_rate_is_balanced():
    assert 0.2 <= compute_culprit_win_rate("strong", "strong", None) <= 0.8
