import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour_evaluation.stats.csv_output import format_csv
from parlour_evaluation.stats.files import participants as participants_file
from parlour_evaluation.stats.files import ratings as ratings_file
from parlour_evaluation.stats.files.errors import RatingsFileError
from parlour_evaluation.stats.files.participants import STATUSES, format_participants_csv
from parlour_evaluation.stats.files.ratings import format_ratings_csv
from parlour_evaluation.stats.files.reader import open_source
from parlour_evaluation.stats.files.source import Layout, ReadOptions
from parlour_evaluation.stats.participants import MoveCounts, Participant
from parlour_evaluation.stats.ratings import Rating

HEADER = "rater,pair,arm,opponent,overall,reading,influence,human_like,strategy\n"
VALID_CSV = HEADER + "r1,p1,base,wolves,1,2,3,4,5\nr2,p1,rft,wolves,5,4,3,2,1\n"
RATINGS = [Rating("r1", "p1", "base", "wolves", (1, 2, 3, 4, 5)), Rating("r2", "p1", "rft", "wolves", (5, 4, 3, 2, 1))]


def read_ratings(data, **options):
    return ratings_file.read_ratings(open_source(data, ReadOptions(**options)))[0]


def read_participants(data):
    return participants_file.read_participants(open_source(data))[0]


@pytest.mark.parametrize(
    "text",
    [
        VALID_CSV,
        "\ufeff" + VALID_CSV.replace("\n", "\r\n"),
        VALID_CSV.replace("\n", "\r"),
        VALID_CSV.replace("rft,wolves", "rft,Wolves"),
        VALID_CSV.replace("\n", ",NA,NA\n").replace("NA,NA", "won,guess", 1),
        VALID_CSV.replace("\n", ',"fine,\nbut the base was slow"\n'),
        "sep=;\n" + VALID_CSV.replace(",", ";").replace(";4", ";4,0"),
        VALID_CSV.replace(",", "\t"),
        VALID_CSV.replace(",4", ",4.000"),
        VALID_CSV.replace("r2,p1", "r2\xa0,p\uff11"),
        VALID_CSV.replace("r2,p1", "r2\0,\u200bp1").replace("r1", "\ufeffr1\u200e"),
        VALID_CSV.replace(",", " , ").replace("rft", "RFT"),
        "Ratings, March\n\n" + VALID_CSV.replace("human_like", "Human-like") + ",,,,\n\n",
        "".join(f"note,{line},\n" for line in VALID_CSV.splitlines()),
    ],
)
def test_csv_dialects_give_the_same_ratings(text):
    assert read_ratings(text.encode()) == RATINGS


def test_thousands_separator_is_not_read_as_a_decimal_point():
    text = VALID_CSV.replace("r1,p1", '1.0,"1,000"').replace("r2,p1", "1.000,1")
    assert [(rating.rater, rating.pair) for rating in read_ratings(text.encode())] == [("1", "1,000"), ("1.000", "1")]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("r3,p1,base,wolves,6,1,1,1,1", "Row 4: overall is '6'"),
        ("r3,p1,base,wolves,1,2.5,1,1,1", "Row 4: reading is '2.5'"),
        ("r3,p1,base,wolves,1,1,1,1", "Row 4 has fewer cells"),
        ("r3,p1,tuned,wolves,1,1,1,1,1", "Row 4: the arm is 'tuned'"),
        ("r1,p1,base,wolves,1,1,1,1,1", "Row 4: a duplicate of row 2"),
        (",p1,base,wolves,1,1,1,1,1", "Row 4: the rater is empty"),
        ("r3,#REF!,base,wolves,1,1,1,1,1", "Row 4: the pair is '#REF!'"),
        ("NA,p1,base,wolves,1,1,1,1,1", "Row 4: the rater is 'NA'"),
        ("r3,P1,base,wolves,1,1,1,1,1", "Row 4: the pair is 'P1' here and 'p1' in row 2"),
        ("R1,p2,base,wolves,1,1,1,1,1", "Row 4: the rater is 'R1' here and 'r1' in row 2"),
        ("r3,p1,base,foxes,1,1,1,1,1", "Row 4: pair 'p1' has the opponent 'foxes'"),
        ("r3,p1,base,wolves,1,1,1,1,1,1", "Row 4 has more cells"),
    ],
)
def test_invalid_row_error_names_the_row(row, message):
    with pytest.raises(RatingsFileError, match=message):
        read_ratings((VALID_CSV + row).encode())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "No header"),
        (b"%PDF-1.7", "not a table"),
        (HEADER.encode(), "no ratings"),
        (VALID_CSV.replace("arm", "side").encode(), "lacks arm"),
    ],
)
def test_file_in_another_format_is_rejected(data, message):
    with pytest.raises(RatingsFileError, match=message):
        read_ratings(data)


def test_pair_id_ignores_a_trailing_decimal_zero():
    assert {rating.pair for rating in read_ratings(VALID_CSV.replace("p1", "7.0", 1).replace("p1", "7").encode())} == {
        "7"
    }


def test_unclosed_quote_in_a_comment_is_rejected():
    text = VALID_CSV.replace("strategy", "strategy,comment").replace("4,5\n", '4,5,"so so\n')
    with pytest.raises(RatingsFileError, match="Row 2 has a quote"):
        read_ratings(text.encode())


def test_pair_ids_may_repeat_across_opponents():
    assert len(read_ratings((VALID_CSV + VALID_CSV.removeprefix(HEADER).replace("wolves", "foxes")).encode())) == 4


HYPOTHESIS_SETTINGS = settings(derandomize=True, max_examples=100, deadline=None)
names = st.text("aé,;\"'\\", min_size=1, max_size=4)
arms, guesses = st.sampled_from(["base", "rft"]), st.sampled_from(["", "base", "rft", "unsure"])
scores, outcomes = st.tuples(*[st.integers(1, 5)] * 5), st.none() | st.booleans()
ratings = st.builds(Rating, names, names, arms, st.just("wolves"), scores, outcomes, guesses)
moves = st.none() | st.builds(MoveCounts, *[st.integers(0, 999)] * 6)
statuses, turn_counts = st.sampled_from(STATUSES), st.integers(0, 999)
follow_rates = st.none() | st.floats(0, 1)
participants = st.builds(
    Participant,
    names,
    arms,
    st.none() | scores,
    outcomes,
    follow_rates,
    guesses,
    moves,
    statuses,
    turn_counts,
    turn_counts,
)


@HYPOTHESIS_SETTINGS
@given(st.lists(ratings, min_size=1, max_size=5, unique_by=lambda rating: rating[:3]))
def test_ratings_round_trip_through_csv(rows):
    assert read_ratings(format_ratings_csv(rows).encode()) == rows


@HYPOTHESIS_SETTINGS
@given(st.lists(participants, max_size=5, unique_by=lambda participant: participant.rater))
def test_participants_round_trip_through_csv(rows):
    data = format_participants_csv(rows).encode()
    assert open_source(data).layout == Layout.PARTICIPANTS
    assert read_participants(data) == rows


def test_participants_are_read_without_move_counts_and_with_decimal_commas():
    text = "rater;arm;overall;reading;influence;human_like;strategy;won;followed;guess\nR1;rft;1;2;3;4;5;1;0,25;rft\n"
    assert read_participants(text.encode()) == [Participant("R1", "rft", (1, 2, 3, 4, 5), True, 0.25, "rft")]
    with pytest.raises(RatingsFileError, match="Row 2: followed is '#DIV/0!'"):
        read_participants(text.replace("0,25", "#DIV/0!").encode())


@HYPOTHESIS_SETTINGS
@given(st.data(), st.binary(max_size=6) | st.text(',;"\r\n\0 .²1e-', max_size=6).map(str.encode))
def test_corrupt_file_is_read_or_raises_ratings_file_error(data, noise):
    participants_csv = format_participants_csv(
        [Participant("r", "rft", (1,) * 5, True, 0.5, "", MoveCounts(*range(6)))]
    )
    read_file, text = data.draw(st.sampled_from([(read_ratings, VALID_CSV), (read_participants, participants_csv)]))
    start, deleted_length = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 5))
    try:
        rows = read_file(text.encode()[:start] + noise + text.encode()[start + deleted_length :])
    except RatingsFileError as error:
        assert re.match("Row [0-9]|No header|The file|The header", str(error))
    else:
        assert {score for row in rows for score in row.scores or ()} <= {1, 2, 3, 4, 5, None}


@HYPOTHESIS_SETTINGS
@given(st.text("=+-@\t\r\n ,;\"'a1", max_size=6))
def test_text_cell_is_escaped_against_formula_injection(text):
    _, [cell, number] = csv.reader(io.StringIO(format_csv(["text", "number"], [[text, -1]]), newline=""))
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert cell.endswith(text)
    assert number == "-1"
