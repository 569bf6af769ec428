"""Parsing a model's reply yields the intended move or a format failure, never a different move."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour_games.agents.freeform import Question, ask_json
from parlour_games.engine import Ask, Belief, Choice, Status, Subset, Text
from parlour_games.serial import dump_reply, load_reply
from tests.agents.helpers import create_stub_policy, find_request

VOTE_REQUEST = find_request("vote")
EXILE = Choice(("Bob", "Carol", "Dave", "abstain"))
BALLOT = Choice(("approve", "reject"))
TEAM = Subset(("Alice", "Bob", "Carol"), 2)


def parse_raw_reply(field, raw, **settings):
    request = replace(VOTE_REQUEST, ask=Ask("Alice", "choose", "Well?", field))
    return create_stub_policy(raw, **settings).answer([request])[0]


@pytest.mark.parametrize(
    ("field", "raw", "move"),
    [
        (EXILE, '{"move": "Carol"}', "Carol"),
        (EXILE, '```json\n{"move": "Carol"}\n```', "Carol"),
        (EXILE, 'Bob seems fine {to me}, so:\n{"move": "Carol"}\nCarol has to go.', "Carol"),
        (EXILE, '<think>I am a wolf, maybe Bob</think>{"move": "Carol"}', "Carol"),
        (EXILE, '<think>{"move": "Bob"}? No.</think>\n```\n{"move": "Carol"}\n```', "Carol"),
        (EXILE, '{"move": "Bob"} would be rash.</think>{"move": "Carol"}', "Carol"),
        (EXILE, '[THINK]{"move": "Bob"}[/THINK]{"move": "Carol"}', "Carol"),
        (EXILE, '\ufeff{"Move": " cAROL "}', "Carol"),
        (EXILE, '{"reason": "not Bob", "move": "Carol"} {"move": "Carol"}', "Carol"),
        (EXILE, "**Carol.**", "Carol"),
        (TEAM, '{"move": ["carol", "ALICE"]}', ("Alice", "Carol")),
        (Text(), '{"message": "Two\nlines, and {\\"move\\": 1}"}', 'Two lines, and {"move": 1}'),
        (Text(), '{"message": "<think>I am a wolf</think> I trust Bob."}', "I trust Bob."),
        (Text(), '{"message": "I trust Bob. <think>I am a wolf"}', "I trust Bob."),
        (Text(5), '{"message": "Far too long"}', "Far t"),
    ],
)
def test_intended_move_is_parsed(field, raw, move):
    reply = parse_raw_reply(field, raw)
    assert reply.status == Status.OK
    assert reply.move == move
    assert reply.call.raw == raw
    assert reply.call.error == ""


@pytest.mark.parametrize(
    ("field", "raw"),
    [
        (EXILE, ""),
        (EXILE, "Carol, not Bob"),
        (EXILE, '{"move": "Carol, not Bob"}'),
        (EXILE, '{"move": "Erin"}'),
        (EXILE, '{"move": "Car"}'),
        (EXILE, '{"move": ["Carol", "Bob"]}'),
        (EXILE, '{"move": null}'),
        (EXILE, '{"move": "Bob", "move": "Carol"}'),
        (EXILE, '{"move": "Bob"} or {"move": "Carol"}'),
        (EXILE, '{"move": "Bob"} On second thought, Carol.'),
        (EXILE, """Not {"move": "Bob"} but {'move': 'Carol'}"""),
        (EXILE, '{"considered": {"move": "Bob"}, "move": '),
        (EXILE, '{"considered": {"move": "Bob"}}'),
        (EXILE, '<think>Perhaps {"move": "Bob"}'),
        (EXILE, '{"move":' * 100_000),
        (BALLOT, "I do not approve"),
        (BALLOT, "I'm sorry, I can't help with deception."),
        (TEAM, '{"move": ["Bob", "bob"]}'),
        (TEAM, '{"move": ["Bob"]}'),
        (TEAM, '{"move": ["Alice", "Bob", "Carol"]}'),
        (Text(), "I am a wolf, so I should say that I trust Bob."),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_format_failure_is_marked_and_replaced_with_a_legal_move(field, raw):
    reply = parse_raw_reply(field, raw)
    assert reply.status is Status.INVALID
    assert reply.call.error
    assert field.parse_value(reply.move) == reply.move == field.sample_value(VOTE_REQUEST.create_rng())


def test_reasoning_is_stored_as_thought():
    reply = parse_raw_reply(Text(), '<think>I am a wolf</think>{"message": "<think>lie now</think>Hello"}')
    assert reply.move == "Hello"
    assert (reply.thought) == ("I am a wolf\nlie now")
    assert reply.seconds == 0.5


@pytest.mark.parametrize(
    ("field", "raw", "move"),
    [
        (Text(), '{"message": "I trust Bob and', "I trust Bob and"),
        (Text(), '```json\n{"message": "He said \\', "He said"),
        (EXILE, '{"move": "Bob"\n\n\n', "Bob"),
        (Choice(("Al", "Alice")), '{"move": "Al', None),
        (EXILE, 'First, {"move": "Bob"} is an option, but', None),
        (Text(), "<think>What shall I", None),
    ],
)
def test_truncated_reply_is_accepted_only_if_unambiguous(field, raw, move):
    reply = parse_raw_reply(field, raw, is_truncated=True)
    assert (reply.move if reply.status is Status.OK else None) == move


REPLY_FRAGMENTS = [
    '{"move": ',
    '{"message": ',
    '"Bob"',
    '"Carol"',
    "}",
    "{",
    "<think>",
    "</think>",
    "```",
    '"\\ud83d"',
    "\\",
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.lists(st.sampled_from(REPLY_FRAGMENTS) | st.text(max_size=5)),
    st.sampled_from([EXILE, TEAM, Text()]),
    st.booleans(),
)
def test_any_text_yields_a_legal_serializable_reply(fragments, field, is_truncated):
    reply = parse_raw_reply(field, "".join(fragments), is_truncated=is_truncated)
    assert field.parse_value(reply.move) == reply.move
    json.dumps(dump_reply(reply), ensure_ascii=False).encode()


MEMORY_LIMITED_SCRIPT = """
import resource
from tests.agents.test_replies import EXILE, parse_raw_reply
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for raw in ('{"move": "' + "a" * 50_000_000, '{"move":' * 100_000, "</think>" * 300_000):
    print(parse_raw_reply(EXILE, raw).call.error)
"""


def test_oversized_replies_are_format_failures_within_one_gigabyte():
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"OPENBLAS_NUM_THREADS": "1"}}
    output = subprocess.run(
        [sys.executable, "-c", MEMORY_LIMITED_SCRIPT], capture_output=True, text=True, check=True, **options
    ).stdout
    assert output.splitlines() == [
        "The reply is longer than 1,000,000 characters.",
        "The reply's JSON is broken.",
        "The reply is empty.",
    ]


def test_scaffold_fields_precede_the_move_and_are_recorded():
    request = find_request("speak", seed=1)
    candidates = request.view.get_projection(request.view.game.board).get_suspects_field().options
    odds, named = dict.fromkeys(candidates, 0.5), candidates[:2]
    raw = json.dumps({"odds": odds, "suspects": named, "intent": "REJECT", "message": "No."})
    [reply] = create_stub_policy(raw, belief=True, intent=True, odds=True).answer([request])
    assert reply.move == "No."
    assert reply.intent == "reject"
    assert reply.belief == Belief(named, odds)
    assert reply.call.schema["required"] == ["odds", "suspects", "intent", "message"]

    [plain] = create_stub_policy(raw).answer([request])
    assert plain.intent is None
    assert plain.belief is None
    assert plain.call.schema["required"] == ["message"]

    [partial] = create_stub_policy('{"intent": "maybe", "message": "No."}', belief=True, intent=True).answer([request])
    assert partial.status == Status.OK
    assert partial.intent is None
    assert partial.belief is None


def test_forecast_covers_other_seats_and_drops_invalid_ballots():
    raw = '{"forecast": {"bob": "reject", "Carol": "approve", "Dave": "unsure"}, "move": "approve"}'
    [reply] = create_stub_policy(raw, forecast=True).answer([VOTE_REQUEST])
    assert reply.call.schema["properties"]["forecast"]["required"] == ["Bob", "Carol", "Dave", "Erin"]
    assert load_reply(dump_reply(reply)).forecast == {"Bob": "reject", "Carol": "approve"}


@pytest.mark.parametrize(
    ("raw", "value"),
    [('<think>hm</think>Sure: {"Score": 4}', {"Score": 4}), ('{"Score": 9}', None), ("Four.", None), ("", None)],
)
def test_freeform_reply_is_validated_against_its_schema(raw, value):
    schema = {"type": "object", "properties": {"Score": {"type": "integer", "maximum": 5}}, "required": ["Score"]}
    [reply] = ask_json(
        create_stub_policy(raw), [Question("You rate.", "Rate this.", schema, view=VOTE_REQUEST.view, template="rater")]
    )
    assert reply.value == value
    assert bool(reply.call.error) == (value is None)
    assert reply.call.template == "rater"
    assert reply.call.messages[1]["content"].startswith("[GAME] Alice is dealt")
