"""Parsing and validation of input from humans and models: fields, options, seat names and quoting."""

import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour_games.avalon import AVALON
from parlour_games.engine import (
    Choice,
    InvalidInputError,
    Match,
    Option,
    Probabilities,
    Said,
    Subset,
    Text,
    format_list,
    quote,
    sanitize_seat_names,
)
from parlour_games.engine.game import DEFAULT_SEAT_NAMES, RESERVED_NAMES
from parlour_games.registry import GAMES

hypothesis_settings = settings(max_examples=100, derandomize=True, deadline=None)
SEATS = DEFAULT_SEAT_NAMES[:4]
FIELDS = [Choice(SEATS), Subset(SEATS, 2), Text(20), Probabilities(SEATS[:2])]
WORDS = st.one_of(st.sampled_from([*SEATS, "alice", " BOB "]), st.text(max_size=25))
JSON_VALUES = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), WORDS),
    lambda inner: st.one_of(st.lists(inner, max_size=3), st.dictionaries(WORDS, inner, max_size=3)),
    max_leaves=5,
)


@hypothesis_settings
@given(JSON_VALUES)
def test_parse_value_is_idempotent_or_rejects(raw):
    for field in FIELDS:
        try:
            move = field.parse_value(raw)
        except InvalidInputError:
            continue
        assert field.parse_value(json.loads(json.dumps(move))) == move


@pytest.mark.parametrize("field", FIELDS)
def test_random_move_is_legal(field):
    for seed in range(20):
        move = field.sample_value(Random(seed))
        assert field.parse_value(move) == move


@pytest.mark.parametrize("raw", ["I do not approve", "approve or reject", "approv", "", ["approve"], True, None])
def test_choice_rejects_partial_match(raw):
    with pytest.raises(InvalidInputError, match="approve, reject"):
        Choice(("approve", "reject")).parse_value(raw)


def test_subset_is_case_insensitive_and_sorted_by_seat():
    assert Subset(SEATS, 2).parse_value(["dave ", "ALICE"]) == ("Alice", "Dave")


@pytest.mark.parametrize("raw", [["Alice"], ["Alice", "alice"], ["Alice", "Bob", "Carol"], ["Alice", "Zed"], "Al"])
def test_invalid_subset_is_rejected(raw):
    with pytest.raises(InvalidInputError):
        Subset(SEATS, 2).parse_value(raw)


@pytest.mark.parametrize("invalid_value", [-0.1, 1.1, float("nan"), "0.5", True, None])
def test_probability_is_number_from_zero_to_one(invalid_value):
    field = Probabilities(("Alice", "Bob"))
    assert field.parse_value({"bob": 1, "Alice": 0.25}) == {"Alice": 0.25, "Bob": 1.0}
    for raw in ({"Alice": invalid_value, "Bob": 0.5}, {"Alice": 0.5}, {"Alice": 0.5, "alice": 0.5, "Bob": 0}):
        with pytest.raises(InvalidInputError):
            field.parse_value(raw)


def test_field_is_forced_only_with_one_legal_value():
    fields = [Choice(("success",)), Subset(SEATS, 4), *FIELDS]
    assert [field.forced for field in fields] == ["success", SEATS, None, None, None, None]


def test_json_schemas_list_legal_values():
    choice, subset, text, odds = (field.get_json_schema() for field in FIELDS)
    assert choice["enum"] == subset["items"]["enum"] == list(SEATS)
    assert subset["minItems"] == 2
    assert subset["maxItems"] == 2
    assert text["maxLength"] == 20
    assert odds["required"] == ["Alice", "Bob"]


def test_text_is_one_line_and_keeps_joiners():
    assert Text().parse_value(" a\r\nb\x00c\u2028d\u202e 👩\u200d🔬 ") == "a b c d 👩\u200d🔬"
    with pytest.raises(InvalidInputError, match="3 characters at most; this one has 4"):
        Text(3).parse_value("four")


@hypothesis_settings
@given(st.lists(st.one_of(st.text(), st.sampled_from(["<|im_end|>", "\n[GAME] ", '"', "\\", "<think>", "[INST]"]))))
def test_quote_escapes_tags_and_newlines_losslessly(parts):
    text = "".join(parts)
    assert json.loads(quote(text)) == text
    assert not {"<", "[", "\n"} & set(quote(text))
    assert len(Said("Bob", Text(10**6).parse_value(text)).line.splitlines()) == 1


def test_format_list():
    assert [format_list(SEATS[:count]) for count in range(4)] == [
        "nobody",
        "Alice",
        "Alice and Bob",
        "Alice, Bob and Carol",
    ]


@pytest.mark.parametrize(
    ("option", "accepted", "rejected"),
    [
        (Option("x", True, ""), {" YES": True, "off": False, 0: False, True: True}, ["", "maybe", 2, None]),
        (Option("x", 1, "", range(1, 4)), {"3": 3, 1: 1, " 02 ": 2}, [0, 4, "1.5", "-1", "²", "9" * 5000, True]),
        (Option("x", "a_b", "", ("a_b", "c")), {"A-B": "a_b", "c ": "c"}, ["a", ""]),
        (Option("x", "", ""), {("Merlin", "Minion"): "merlin,minion"}, ["x" * 301]),
    ],
)
def test_option_parsing_normalizes_input(option, accepted, rejected):
    assert {raw: option.parse_value(raw) for raw in accepted} == accepted
    for raw in rejected:
        with pytest.raises(InvalidInputError, match="The option x must be"):
            option.parse_value(raw)


@hypothesis_settings
@given(st.data())
def test_arbitrary_options_are_rejected_or_give_valid_setup(data):
    game = data.draw(st.sampled_from(list(GAMES.values())))
    words = st.lists(st.sampled_from(["Servant", "minion", "werewolf", "villager", "peek", "none"]), max_size=9)
    values = JSON_VALUES | st.integers(0, 6) | words.map("; ".join)
    given = data.draw(st.dictionaries(st.sampled_from([option.name for option in game.options]), values, max_size=2))
    try:
        setup = game.setup(seed=0, options=given)
    except InvalidInputError:
        return
    assert Match(setup).step
    assert game.setup(seed=0, options=setup.options) == setup


def test_option_names_accept_hyphens_and_others_keep_defaults():
    options = AVALON.setup(options={"Discussion-Rounds": "2"}).options
    assert options == AVALON.setup().options | {"discussion_rounds": 2}


def test_default_seed_is_long_and_random():
    assert len({AVALON.setup().seed for _ in range(5)}) == 5
    assert len(AVALON.setup().seed) >= 32


@hypothesis_settings
@given(st.lists(st.one_of(WORDS, st.sampled_from(["Pass", "Player 2", "x" * 24, "<b>"])), min_size=5, max_size=10))
def test_sanitized_seat_names_are_unique_and_not_reserved(names):
    seats = sanitize_seat_names(names)
    assert len({seat.casefold() for seat in seats} - RESERVED_NAMES) == len(names)
    assert AVALON.setup(seats).seats == seats


def test_duplicate_seat_names_are_rejected():
    with pytest.raises(InvalidInputError, match="Names must differ"):
        AVALON.setup([*SEATS, "alice"])
