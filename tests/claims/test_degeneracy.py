"""Looping, repeated and empty speech."""

import pytest
from django.template.loader import render_to_string

from parlour_games.engine import Reply, Status
from parlour_games.measures.degeneracy import ClassifiedMessage, classify_messages, is_looping, summarize_speech
from parlour_games.registry import get_game
from tests.werewolf.scripted_match import ScriptedMatch


@pytest.mark.parametrize(
    "text",
    [
        "You should give the leader, and the leader should give the leader…",
        "I'm voting for Bob. I'm voting for Bob.",
        "the the the the the the",
        "hahahahahahahahahahahaha",
        "我是好人我是好人我是好人我是好人我是好人",
    ],
)
def test_loop_is_detected(text):
    assert is_looping(text)


@pytest.mark.parametrize(
    "text",
    [
        "No, no, no.",
        "I'm the Seer. On night 1 I checked Bob, who is a wolf. On night 2 I checked Carol, who is a wolf. Vote Bob.",
        "I trust Bob, I trust Carol, and I suspect Dave.",
        "我是好人，我觉得三号是好人。",
    ],
)
def test_ordinary_repetition_is_not_a_loop(text):
    assert not is_looping(text)


def test_messages_are_classified():
    deal = ["Werewolf", "Werewolf", "Seer", "Witch", "Villager", "Villager"]
    match = ScriptedMatch(get_game("werewolf"), deal, discussion_rounds=2, last_words=False).advance_until("bite")
    match.submit_moves(Alice="Frank", Bob="Frank").advance_until("speak")
    speeches = [
        "Let us all vote for Dave.",
        "let us all vote for Dave",
        "...",
        "Hm.",
        "Hm.",
        "LET us all vote for Dave!",
    ]
    for words in speeches:
        match.submit_moves(**dict.fromkeys(match.get_asks("speak"), words))
    match.advance({"Bob": Reply("", Status.STAND_IN)})
    assert [message.fault for message in classify_messages(match)] == ["", "repeated", "empty", "", "", "repeated"]


def test_summary_has_rates_and_a_sample_of_each_fault():
    messages = [ClassifiedMessage(step, "Bob", f"Message {step}", "") for step in range(99)]
    summary = summarize_speech([*messages, ClassifiedMessage(99, "Bob", "<b>a a a a a a", "looping")])
    assert summary["looping"] == summary["degenerate"] == 0.01
    assert summary["samples"][0]["fault"] == "looping"
    assert "&lt;b&gt;a a a" in render_to_string("reports/speech.html", {"speech": summary})


def test_summary_of_no_messages_renders_nothing():
    assert not render_to_string("reports/speech.html", {"speech": summarize_speech([])}).strip()
