"""Serialization round trips for replies. tests/games/test_conformance.py covers whole matches."""

import json
from dataclasses import dataclass

from hypothesis import given, settings
from hypothesis import strategies as st

from parlour_games.engine import Answer, Belief, Call, Event, Reply, Status
from parlour_games.serial import dump_answer, dump_event, load_answer

WORDS = st.text(max_size=5)
SEATS = st.lists(WORDS, max_size=3).map(tuple)
ODDS = st.dictionaries(WORDS, st.floats(0, 1), max_size=3)
STRING_MAPPINGS = st.none() | st.dictionaries(WORDS, WORDS, min_size=1, max_size=2)
REPLIES = st.builds(
    Reply,
    move=WORDS | SEATS | ODDS,
    status=st.sampled_from(Status),
    belief=st.none() | st.builds(Belief, SEATS, st.none() | ODDS, STRING_MAPPINGS),
    intent=st.none() | WORDS,
    thought=WORDS,
    seconds=st.none() | st.floats(0, 100),
    call=st.none() | st.builds(Call, st.just([{"role": "user"}]), WORDS, reply_ids=st.lists(st.integers(0, 9))),
    forecast=STRING_MAPPINGS,
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(REPLIES)
def test_reply_round_trips(reply):
    answer = Answer(3, "Bob", "vote", reply)
    assert load_answer(json.loads(json.dumps(dump_answer(answer)))) == answer


def test_frozen_event_is_dumped_without_cached_line():
    @dataclass(frozen=True)
    class Knocked(Event):
        seat: str

        def text(self):
            return f"{self.seat} knocks."

    event = Knocked("Bob")
    assert event.line == "[GAME] Bob knocks.\n"
    assert dump_event(event) == {"kind": "Knocked", "data": {"seat": "Bob"}}
