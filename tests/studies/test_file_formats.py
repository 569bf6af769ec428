"""Files as survey tools, spreadsheets and statistics programs write them must give the clean file's ratings."""

import csv
import io
import json
import zipfile
from pathlib import Path
from random import Random

import openpyxl
import pandas
import pyreadstat
import pytest
from django.core.management import CommandError, call_command

from parlour_evaluation.stats.files.errors import RatingsFileError
from parlour_evaluation.stats.files.preferences import read_judgements
from parlour_evaluation.stats.files.ratings import read_ratings as read_ratings_and_plan
from parlour_evaluation.stats.files.reader import analyze_source, open_source
from parlour_evaluation.stats.files.source import ReadOptions
from parlour_evaluation.stats.preferences import Judgement
from parlour_evaluation.stats.ratings import SCALES, Rating
from tests.studies.test_ratings_file import read_ratings

SHARED_CASES = Path(__file__).parents[3] / "shared" / "cases" / "ratings"
HEADER = ["rater", "pair", "arm", *SCALES, "won"]
rng = Random(0)
ROWS = [
    [("Zoë", "José", "Ann")[(pair + arm) % 3], pair, ("base", "rft")[arm], *rng.choices(range(1, 6), k=5), pair > 2]
    for pair in range(1, 7)
    for arm in range(2)
]
RATINGS = [Rating(row[0], str(row[1]), row[2], "", tuple(row[3:8]), row[8]) for row in ROWS]
LABELS = ["Strongly disagree", "Somewhat disagree", "Neither agree nor disagree", "Somewhat agree", "Strongly agree"]


def write_csv(rows, encoding="utf-8", **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue().encode(encoding)


def write_workbook(**sheets):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def write_zip(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(f"{name}.csv", data)
    return buffer.getvalue()


def convert_scores(convert):
    return [[*row[:3], *map(convert, row[3:8]), row[8]] for row in ROWS]


def rename_scales(template):
    return [*HEADER[:3], *(template.format(key=key, title=title) for key, title in SCALES.items()), "won"]


def build_qualtrics_rows(has_import_row=True):
    ids = ["StartDate", "Status", "ResponseId", *HEADER[:3], *(f"Q2_{number}" for number in range(1, 6)), "won"]
    texts = ["Start Date", "Response Type", "Response ID", *rename_scales("Rate the team,\nplease - {title}")]
    import_ids = [json.dumps({"ImportId": name}, separators=(",", ":")) for name in ids]
    preview = ["2027-01-01 09:00", "Survey Preview", "R_0", "me", 1, "base", *[LABELS[0]] * 5, ""]
    abandoned = ["2027-01-01 09:30", "IP Address", "R_x", *[""] * 9]
    rows = [["2027-01-01 10:00", "IP Address", "R_1", *row] for row in convert_scores(lambda score: LABELS[score - 1])]
    return [ids, texts, *[import_ids] * has_import_row, preview, *rows, abandoned]


def build_long_rows(scale_header="scale", score_header="score", names=SCALES):
    rows = [[*row[:3], row[8], name, row[3 + index]] for index, name in enumerate(names) for row in ROWS]
    return [[*HEADER[:3], "won", scale_header, score_header], *rows]


FILES = {
    "Qualtrics CSV with choice text": lambda: write_csv(build_qualtrics_rows()),
    "Qualtrics TSV": lambda: write_csv(build_qualtrics_rows(), "utf-16", delimiter="\t"),
    "Qualtrics workbook": lambda: write_workbook(Sheet0=build_qualtrics_rows(has_import_row=False)),
    "Qualtrics download": lambda: write_zip(Survey_March=write_csv(build_qualtrics_rows())),
    "Qualtrics without metadata": lambda: write_csv([HEADER, list("abcdefghi"), ['{"ImportId":"Q"}'] * 9, *ROWS]),
    "Google Forms grid": lambda: write_csv([rename_scales("Overall, how did they do? [{title}]"), *ROWS]),
    "SurveyMonkey": lambda: write_csv(
        [[*HEADER[:3], "Rate them", "", "", "", "", "won"], ["", "", "", *SCALES.values(), "Response"], *ROWS]
    ),
    "titles with a range": lambda: write_csv([rename_scales("{title} (1-5)"), *ROWS]),
    "keys with a suffix": lambda: write_csv([rename_scales("{key}_score"), *ROWS]),
    "synonyms": lambda: write_csv([["Participant ID", "deal", "Condition", *HEADER[3:]], *ROWS]),
    "R write.csv": lambda: write_csv(
        [["", *(name.replace(" ", ".").replace("-", ".") for name in rename_scales("{title}"))]]
        + [[str(number), *row] for number, row in enumerate(ROWS, 1)],
        quoting=csv.QUOTE_NONNUMERIC,
    ),
    "R write.table": lambda: write_csv(
        [HEADER, *([str(number), *row] for number, row in enumerate(ROWS, 1))],
        delimiter=" ",
        quoting=csv.QUOTE_NONNUMERIC,
    ),
    "German Excel": lambda: write_csv(
        [HEADER, *([*row[:8], "WAHR" if row[8] else "FALSCH"] for row in convert_scores("{},00".format))],
        "cp1252",
        delimiter=";",
    ),
    "UTF-16 without a mark": lambda: write_csv([HEADER, *ROWS], "utf-16-be", delimiter="\t"),
    "UTF-32": lambda: write_csv([HEADER, *ROWS], "utf-32"),
    "concatenated exports": lambda: write_csv([HEADER, *ROWS[:5], HEADER, *ROWS[5:]]),
    "workbook with other sheets": lambda: write_workbook(
        Notes=[["Collected in March", "by us"]], Data=[["Ratings"], [], *([None, *row] for row in [HEADER, *ROWS])]
    ),
    "long": lambda: write_csv(build_long_rows()),
    "long, from pivot_longer": lambda: write_csv(build_long_rows("name", "value", SCALES.values())),
    **{
        template: lambda template=template: write_csv([HEADER, *convert_scores(template.format)])
        for template in ("{} - Agree", "{}=Gut", "{}. Bien", "({}) Так", "Agree ({})", "{} stars", "{}/5", '="{}"')
    },
}


@pytest.mark.parametrize("name", FILES)
def test_export_gives_the_clean_ratings(name):
    assert read_ratings(FILES[name]()) == RATINGS


def test_spss_file_uses_its_variable_and_value_labels(tmp_path):
    columns = [*HEADER[:3], *(f"q{number}" for number in range(5)), "won"]
    frame = pandas.DataFrame(ROWS, columns=columns).assign(arm=[1, 2] * 6, won=lambda frame: frame.won.astype(int))
    frame.loc[0, "q0"] = 99
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "ratings.sav",
        column_labels=rename_scales("{title}"),
        variable_value_labels={"arm": {1: "base", 2: "rft"}, "q1": dict(enumerate(LABELS, 1))},
        missing_ranges={"q0": [99]},
    )
    first = RATINGS[0]._replace(scores=(None, *RATINGS[0].scores[1:]))
    assert read_ratings(path.read_bytes()) == [first, *RATINGS[1:]]


@pytest.mark.parametrize(("name", "encoding"), [("Александра Иванова", "cp1251"), ("やまだ はなこ", "cp932")])
def test_legacy_encoding_is_detected(name, encoding):
    assert read_ratings(write_csv([HEADER, [name, *ROWS[0][1:]]], encoding))[0].rater == name


@pytest.mark.skipif(not SHARED_CASES.is_dir(), reason="../shared/cases is absent")
def test_shared_cases_give_the_reference_scores():
    for path in SHARED_CASES.iterdir():
        results = analyze_source(open_source(path.read_bytes()))
        assert results["scales"]["overall"]["delta"] == pytest.approx(2 / 3), path.name
        assert results["skipped"] == ("skipped" in path.name), path.name


@pytest.mark.parametrize("marker", ["", " ", "NA", ".", "#NULL!", "-99", "#NV", "Prefer not to say"])
def test_marker_is_a_skipped_answer(marker):
    assert read_ratings(write_csv([HEADER, [*ROWS[0][:3], marker, *ROWS[0][4:]]]))[0].scores == (None, *ROWS[0][4:8])


def test_skipped_answer_is_counted_and_affects_only_its_scale():
    clean = analyze_source(open_source(write_csv([HEADER, *ROWS])))
    results = analyze_source(open_source(write_csv([HEADER, [*ROWS[0][:3], "", *ROWS[0][4:]], *ROWS[1:]])))
    assert results["skipped"] == results["scales"]["overall"]["skipped"] == 1
    assert results["scales"]["overall"]["base"]["n"] == 5
    assert results["scales"]["reading"]["adjusted"]["ci"] == clean["scales"]["reading"]["adjusted"]["ci"]


def test_row_missing_from_a_long_file_is_a_skipped_answer():
    assert read_ratings(write_csv(build_long_rows()[:-1]))[-1].scores == (*RATINGS[-1].scores[:4], None)


def test_columns_can_be_chosen_by_header_or_number():
    data = write_csv([["Prüfer", "Nr", "System A/B", *"abcde", "won"], *ROWS], "cp1252")
    columns = {"rater": "prüfer", "pair": "#2", "arm": "System A/B", **dict(zip(SCALES, "abcde", strict=True))}
    assert read_ratings(data, columns=columns) == RATINGS


def test_long_file_maps_a_scale_to_a_value():
    data = write_csv(build_long_rows(names=["Q1", "Q2", "Q3", "Q4", "Q5"]))
    ratings = read_ratings(data, scales=["overall"], columns={"overall": "Q2"})
    assert [rating.scores for rating in ratings] == [rating.scores[1:2] for rating in RATINGS]


def test_own_scales_get_their_range_from_the_option_or_the_scores():
    data = write_csv([["rater", "pair", "arm", "Trust", "fun"], ["a", 1, "old", 7, 0], ["b", 1, "new", 2, 3]])
    _, plan = read_ratings_and_plan(open_source(data, ReadOptions(scales=["trust", "fun:0-10"], reference="OLD")))
    assert [scale[2:] for scale in plan.scales] == [(1, 7), (0, 10)]
    assert plan.ordered_arms == ["old", "new"]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([[*HEADER, "Overall"], *ROWS], {}, r"ambiguous about overall: .* --column overall=#4"),
        ([["judge", *HEADER[1:], "annotator"], *ROWS], {}, "ambiguous about rater"),
        ([HEADER, *ROWS], {"columns": {"rater": "who"}}, "No column has the header 'who'"),
        ([HEADER, *ROWS], {"columns": {"fun": "overall"}}, "no role 'fun'"),
        ([HEADER, *ROWS], {"columns": {"rater": "pair", "pair": "#2"}}, "two roles"),
        ([HEADER, *ROWS], {"scales": ["overall", "fun"]}, "no scores for fun"),
        ([HEADER, *ROWS], {"scales": ["overall:1-12"]}, "2 to 11 points"),
        ([HEADER, *ROWS], {"reference": "sft"}, "no arm 'sft'"),
        ([HEADER, *ROWS, ["Bo", 1, "rtf", *ROWS[0][3:]]], {}, "Row 14: the arm is 'rtf'"),
        ([HEADER, *(["Bo", 1, f"arm {n}", *ROWS[0][3:]] for n in range(9))], {}, "2 to 8 arms"),
        ([HEADER, *convert_scores(lambda score: "3 or 4")], {}, "Row 2: overall is '3 or 4'"),
        ([HEADER, *convert_scores(lambda score: "3-4")], {}, "Row 2: overall is '3-4'"),
        ([HEADER, *convert_scores(lambda score: "2.5 - Fair")], {}, "Row 2: overall is '2.5 - Fair'"),
        ([HEADER, *convert_scores(lambda score: 7)], {}, "as in overall:0-10"),
        ([HEADER, *convert_scores(lambda score: "Agree" if score > 2 else "Somewhat agree")], {}, "whole number"),
        ([*build_long_rows(), build_long_rows()[1]], {}, "Row 62: a duplicate of row 2"),
    ],
)
def test_ambiguous_or_invalid_file_is_rejected_with_its_cause(rows, options, message):
    with pytest.raises(RatingsFileError, match=message):
        read_ratings(write_csv(rows), **options)


def test_workbook_with_two_sheets_of_ratings_needs_a_choice():
    data = write_workbook(Pilot=[HEADER, *ROWS[:2]], Main=[HEADER, *ROWS])
    with pytest.raises(RatingsFileError, match="'Pilot', 'Main'"):
        read_ratings(data)
    assert read_ratings(data, sheet="main") == RATINGS


def test_workbook_with_a_distant_cell_is_rejected_before_it_is_loaded():
    workbook = openpyxl.load_workbook(io.BytesIO(write_workbook(Data=[HEADER, *ROWS])))
    workbook["Data"]["CV300000"] = 1
    workbook.save(buffer := io.BytesIO())
    with pytest.raises(RatingsFileError, match="stray cells"):
        read_ratings(buffer.getvalue())


def test_truncated_workbook_is_rejected():
    with pytest.raises(RatingsFileError, match="damaged"):
        read_ratings(write_workbook(Data=[HEADER, *ROWS])[:-200])


def test_choice_can_name_a_side_a_header_or_an_arm():
    choices = ["Left", "model_b", "sft", "tie (bothbad)", ""]
    rows = [
        ["judge", "pair", "model_a", "model_b", "winner"],
        *([n, 1, "sft", "base", c] for n, c in enumerate(choices)),
    ]
    judgements, plan = read_judgements(open_source(write_csv(rows)))
    assert judgements[0] == Judgement("0", "1", "sft", "base", "left")
    assert [judgement.choice for judgement in judgements] == ["left", "right", "left", "tie", ""]
    assert plan.reference == "base"


@pytest.mark.parametrize(
    ("row", "message"),
    [("b,1,base,base,left", "both sides"), ("b,1,base,rft,up", "choice is 'up'"), ("a,1,base,rft,tie", "duplicate")],
)
def test_invalid_comparison_is_rejected(row, message):
    with pytest.raises(RatingsFileError, match=f"Row 3: .*{message}"):
        read_judgements(open_source(f"rater,pair,left,right,choice\na,1,base,rft,left\n{row}".encode()))


def test_command_reports_the_mapping_and_skipped_answers(tmp_path, capsys):
    rows = [["who", *HEADER[1:]], [*ROWS[0][:3], "", *ROWS[0][4:]], *ROWS[1:]]
    (path := tmp_path / "ratings.csv").write_bytes(write_csv(rows))
    with pytest.raises(CommandError, match="--column rater=HEADER"):
        call_command("study", "analyze", str(path))
    call_command("study", "analyze", str(path), "--column=rater=who", "--scales=overall,reading", "--reference=rft")
    output, notes = capsys.readouterr()
    assert "Read rater from 'who'." in notes
    assert "1 answer was skipped (Overall value: 1)" in output
    assert "How many points base scores above rft" in output
