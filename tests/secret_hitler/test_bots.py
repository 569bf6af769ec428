"""How Secret Hitler's bots interpret claims, make false claims and respond to speech."""

from random import Random

import pytest

from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Ask, Dealt, Match, Said, View, Voted
from parlour_games.secret_hitler import SECRET_HITLER, events
from parlour_games.secret_hitler.rules import BALLOT, build_hand


def create_liberal_bot(level, *observed_events):
    setup = SECRET_HITLER.setup()
    view = View(
        SECRET_HITLER, setup.seats, setup.options, "Grace", [Dealt("Grace", "Liberal", "liberal"), *observed_events]
    )
    return view.get_projection(SECRET_HITLER.bots[level])


def build_session_events(drawn):
    return [
        events.Stood("Alice"),
        events.Nominated("Alice", "Bob"),
        Voted("", (), "elected"),
        events.Enacted("fascist", 1, ("Alice", "Bob")),
        events.ClaimedCards("Alice", "draw", build_hand(3, drawn)),
        events.ClaimedCards("Bob", "hand", build_hand(2, 0)),
    ]


def test_conflicting_claims_increase_suspicion():
    agreed, conflict = (create_liberal_bot("strong", *build_session_events(drawn)).odds() for drawn in (0, 1))
    assert conflict["Alice"] + conflict["Bob"] > 1.15
    assert conflict["Bob"] > agreed["Bob"] + 0.15


@pytest.mark.parametrize("level", ["naive", "strong"])
def test_accusations_change_vote(level):
    observed_events = [*build_session_events(0), events.Stood("Carol"), events.Nominated("Carol", "Dave")]
    accusations = [Said(seat, "Dave is a fascist, and I don't trust Carol.") for seat in ("Erin", "Frank", "Alice")]
    ask = Ask("Grace", "vote", "Elect them?", BALLOT)
    assert [
        create_liberal_bot(level, *observed_events, *said).choose_reply(ask, Random(0)).move
        for said in ([], accusations)
    ] == ["approve", "reject"]


@pytest.mark.parametrize("level", ["naive", "strong"])
def test_only_fascists_lie_about_their_cards(level):
    liars = set()
    for seed in range(8):
        match, held = play(Match(SECRET_HITLER.setup(seed=seed)), BotPolicy(level)), {}
        for event, _, _ in match.log:
            if isinstance(event, events.Saw):
                held[event.how] = sorted(event.cards)
            elif isinstance(event, events.ClaimedCards) and sorted(event.cards) != held[event.how]:
                liars.add(match.sides[event.seat])
    assert liars == {"fascist"}
