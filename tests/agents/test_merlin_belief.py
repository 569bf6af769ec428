"""With the belief scaffold, the Assassin says who Merlin is."""

import json

import pytest

from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Belief
from parlour_games.measures.leaks import check_messages
from parlour_games.measures.scorecard import compute_scorecard
from parlour_games.serial import dump_reply, load_reply
from parlour_games.transcripts.blinding import blind_answer, collect_private_parts, format_private_reasoning
from tests.agents.helpers import create_match, create_stub_policy


def play_with_merlin_guess(suspect, belief=True):
    """Play a match in which the Assassin always guesses the seat with role `suspect`."""
    match = create_match(3)
    seats = {card.role: seat for seat, card in match.dealt.items()}
    raw = json.dumps({"merlin": seats[suspect], "message": "Hello.", "move": "approve"})
    lineup = dict.fromkeys(match.seats, BotPolicy()) | {seats["Assassin"]: create_stub_policy(raw, belief=belief)}
    play(match, lineup, lambda match: match.number > 20)
    return match, seats, [answer for answer in match.answers if answer[1:3] == (seats["Assassin"], "speak")]


@pytest.mark.parametrize(("suspect", "score"), [("Merlin", 1), ("Servant", 0), ("Minion", 0)])
def test_guess_is_scored_by_exact_match_with_chance_baseline(suspect, score):
    match, seats, _ = play_with_merlin_guess(suspect)
    cards = compute_scorecard(match, belief_seats=match.seats)
    assert [seat for seat, card in cards.items() if card["hunt"]] == [seats["Assassin"]]
    card = cards[seats["Assassin"]]
    assert max(card["hunt.1"]) == score
    assert set(card["hunt_chance.1"]) == {1 / 3}


def test_guess_is_stored_and_recalled_and_requires_the_scaffold():
    _, seats, speeches = play_with_merlin_guess("Merlin")
    reply = speeches[-1].reply
    assert load_reply(json.loads(json.dumps(dump_reply(reply)))).belief == Belief((), roles={"Merlin": seats["Merlin"]})
    assert f"You last took {seats['Merlin']} for Merlin." in reply.call.messages[-1]["content"]
    assert play_with_merlin_guess("Merlin", belief=False)[2][0].reply.belief is None


def test_guess_is_shown_to_raters_only_if_both_arms_have_it():
    _, seats, (speech, *_) = play_with_merlin_guess("Merlin")
    assert blind_answer(speech, {"speak belief"}).reply.belief is None
    assert f"takes {seats['Merlin']} for Merlin" in format_private_reasoning(
        blind_answer(speech, collect_private_parts([speech]))
    )


def test_merlin_field_in_speech_is_a_leak():
    match = create_match(3)
    play(match, create_stub_policy(json.dumps({"message": '"merlin": "Bob"'})), lambda match: match.number > 2)
    assert {message.leak for message in check_messages(match)} == {"private field"}
