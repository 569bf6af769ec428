"""The extractor and the measures on people's messages from Avalon-NLU. No pattern is tuned on them."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest

from parlour_games.claims import extract_own_claims
from parlour_games.measures.degeneracy import is_looping
from tests.claims.labelled_messages import format_label, get_default_vocabulary

DIRECTORY = Path(__file__).parents[3] / "shared/data/avalon-nlu"
SAMPLE_SIZE = 120
# Model-labelled, before the extractor first ran on them. The numbers are indexes in the sample, and seat numbers.
ACCUSATIONS = (
    "2:25 4:16 15:6 18:3 23:25 31:5 36:1356 38:3 41:5 45:1 47:1 49:2345 51:5 52:2 57:1 58:3 77:56 78:134 80:16 88:45 "
    "94:5 102:16 103:1 104:345 112:5 114:6 116:5"
)
DEFENCES = "4:45 25:26 42:34 43:4 65:4 69:5 76:2 86:4 98:3"
INDEXES_BY_LABEL = {
    "side good": (8, 11, 19, 20, 25, 27, 35, 42, 44, 65, 71, 79, 95, 104, 108),
    "role Percival": (106,),
    "pledge reject": (9, 10, 18, 84, 110, 113),
    "pledge approve": (117,),
}


@pytest.fixture(scope="module")
def messages():
    if not DIRECTORY.is_dir():
        pytest.skip("The Avalon-NLU games are not beside this checkout.")
    games = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(DIRECTORY.glob("game-*.json"))[:13]]
    rows = [row for game in games for row in game["messages"].values()]
    return [(row["player"], row["msg"]) for row in rows if row["player"] != "system"]


def list_expected_labels():
    stances = {
        (int(entry.split(":")[0]), f"{kind} player-{number}")
        for kind, entries in (("accusation", ACCUSATIONS), ("defence", DEFENCES))
        for entry in entries.split()
        for number in entry.split(":")[1]
    }
    return stances | {(index, label) for label, indexes in INDEXES_BY_LABEL.items() for index in indexes}


def test_precision_and_recall(messages):
    """`pytest -s` prints the figures in docs/figures.md."""
    if len(messages) != 1572:
        pytest.skip("The labels are for the 1,572 messages of the first 13 games.")
    vocabulary = get_default_vocabulary("avalon", tuple(f"player-{number}" for number in range(1, 7)))
    extracted = {
        (index, format_label(claim))
        for index, (speaker, text) in enumerate(Random(0).sample(messages, SAMPLE_SIZE))
        for claim in extract_own_claims(text, speaker, vocabulary)
    }
    expected = list_expected_labels()
    for name, labels in (("correct", extracted & expected), ("extracted", extracted), ("expected", expected)):
        print(name, len(labels), dict(Counter(label.split()[0] for _, label in labels)))
    assert len(extracted & expected) / len(extracted) > 0.6
    assert len(extracted & expected) / len(expected) > 0.4


def test_people_rarely_loop(messages):
    assert sum(is_looping(text) for _, text in messages) / len(messages) < 0.01
