"""Design files: export, and loading by the form, the API and the command."""

import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import CommandError, call_command

from parlour_evaluation.studies.design_file import create_study_from_design, export_design, read_design
from parlour_evaluation.studies.models import Study
from parlour_games.engine import InvalidInputError
from tests.studies.raters import create_draft_study
from tests.studies.test_designs import MARK_LABELS, QUESTIONNAIRES, QUESTIONS
from tests.studies.test_researcher_workflow import play_collection, run_json_command

ARMS = [{"name": "base", "agent": "random"}, {"name": "sft", "agent": "naive"}, {"agent": "strong"}]
DESIGN = {"name": "Café", "game": "avalon", "arms": ARMS, "opponents": ["naive"], "size": 3}
SCALE = QUESTIONS[0]
TOML_DESIGN = """\
name = "Café"
game = "avalon"
arms = [{ name = "base", agent = "random" }, { name = "sft", agent = "naive" }, { agent = "strong" }]
opponents = ["naive"]
size = 3
"""


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"questions": QUESTIONS, "mark_labels": MARK_LABELS, "language": "es", **QUESTIONNAIRES},
        {"kind": "compare", "preference_prompt": "Which is funnier?", "players": 7, "games_per_rater": 9},
        {"kind": "play", "arm_role": "opponents", "side": "evil", "options": {"discussion": "none"}},
    ],
)
def test_exported_design_creates_the_same_study_by_every_route(admin_client, tmp_path, fields):
    study = create_study_from_design(DESIGN | fields)
    content = admin_client.get(f"/studies/{study.pk}/design.json").content
    design = json.loads(content)
    assert design == admin_client.get(f"/api/v1/studies/{study.pk}/design/").json()
    assert design == run_json_command("study", "export", str(study.pk))
    assert study.seed.encode() not in content
    admin_client.post("/studies/new/?source=file", {"design": SimpleUploadedFile("design.json", content)})
    admin_client.post("/api/v1/studies/", design, content_type="application/json")
    (path := tmp_path / "design.json").write_bytes(content)
    run_json_command("study", "create", path, "--queue")
    assert [export_design(copy) for copy in Study.objects.all()] == [design] * 4


def test_design_of_collections_is_exported_and_loaded(db):
    study = create_draft_study(base_games=play_collection("a", "naive", 2), rft_games=play_collection("b", "strong", 2))
    design = export_design(study)
    assert design["arms"] == [{"name": "base", "collection": "a"}, {"name": "rft", "collection": "b"}]
    assert export_design(create_study_from_design(design)) == design


def test_api_keeps_the_two_arm_keys(admin_client):
    study = admin_client.get(f"/api/v1/studies/{create_draft_study(kind='play').pk}/").json()
    assert [study[key] for key in ("base", "rft", "base_games", "rft_games")] == ["naive", "strong", None, None]


def test_command_plays_the_games_and_launches(db, tmp_path):
    (path := tmp_path / "design.toml").write_text(TOML_DESIGN, "utf-8")
    summary = run_json_command("study", "create", path, "--launch", "--name", "Other")
    assert summary["name"] == "Other"
    assert summary["state"] == "open"
    assert summary["pairs"] == 3
    assert list(summary["arms"]) == ["base", "sft", "strong"]
    call_command("study", "export", "other", stdout=(stdout := io.StringIO()))
    assert json.loads(stdout.getvalue())["games_per_rater"] == 6


def test_command_names_a_missing_or_invalid_file(db, tmp_path):
    with pytest.raises(CommandError, match=r"missing\.json cannot be read"):
        run_json_command("study", "create", tmp_path / "missing.json")
    (path := tmp_path / "design.json").write_text(json.dumps(DESIGN | {"armz": []}))
    with pytest.raises(CommandError, match=r"design\.json: armz: Unknown key"):
        run_json_command("study", "create", path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text", [TOML_DESIGN, "\n" + json.dumps(DESIGN, indent=1, ensure_ascii=False)], ids=["toml", "json"]
)
def test_file_is_read_in_each_unicode_encoding(text, encoding):
    assert read_design(io.BytesIO(text.replace("\n", "\r\n").encode(encoding))) == DESIGN


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b'{"size": 1, "size": 2}', "'size' occurs twice"),
        (b'{"size": 1,}', "not valid JSON: .*line 1"),
        (b"size: 1", "not valid TOML: .*line 1"),
        (b'name = "Caf\xe9"', "Save it as UTF-8"),
        (b'{"a":' + b"[" * 900_000, "not valid JSON"),
        (b" " * 1_000_001, "1,000,000 bytes at most"),
    ],
    ids=range(6),
)
def test_unreadable_file_is_refused_with_its_cause(content, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        read_design(io.BytesIO(content))


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"colour": "red"}, "colour: Unknown key"),
        ({"format": 2}, "reads only format 1"),
        ({"arms": [*ARMS[:2], {"agent": "strong", "seed": 1}]}, r"arms\[2\].seed: Unknown key"),
        ({"arms": [*ARMS[:2], {"agent": "nobody"}]}, r"arms\[2\].agent: There is no agent called 'nobody'"),
        ({"arms": [*ARMS[:2], {"name": "x"}]}, r"arms\[2\]: Give either"),
        ({"arms": ARMS[:1]}, "from 2 to 8 arms"),
        ({"arms": ARMS * 3}, "no more than 8"),
        ({"arms": [*ARMS, {"name": "again", "agent": "naive"}]}, "occurs twice"),
        ({"arms": [*ARMS[:2], {"name": "SFT", "agent": "strong"}]}, "names must differ"),
        ({"arms": [*ARMS[:2], {"name": "tie", "agent": "strong"}]}, "cannot be named"),
        ({"arms": [*ARMS[:2], {"name": "../x", "agent": "strong"}]}, "cannot be named"),
        ({"size": 2}, "from 3 to 2,000"),
        ({"games_per_rater": 4}, "multiple of 3"),
        ({"language": "xx"}, "no translation"),
        ({"arm_role": "opponents"}, "only to live play"),
        ({"preference_prompt": "Which?"}, "only to a side-by-side"),
        ({"questions": []}, "at least one must be a scale"),
        ({"questions": "overall"}, "questions: Input should be a valid list"),
        ({"questions": [SCALE | {"points": 5}]}, r"questions\[0\].points: unknown key"),
        ({"questions": [SCALE | {"anchors": ["a"] * 12}]}, "at most 11"),
        ({"questions": [SCALE | {"anchors": ["a"]}]}, "from 2 to 11"),
        ({"questions": [SCALE | {"name": "rater"}]}, "reserved"),
        ({"questions": [SCALE | {"title": "a\0"}]}, "NUL"),
        ({"questions": [SCALE | {"required": False}]}, "must be required"),
        ({"questions": [SCALE, SCALE]}, "occurs twice"),
        ({"pre_questionnaire": [QUESTIONS[1] | {"options": ["a", "A"]}]}, r"pre_questionnaire\[0\]: the option 'a'"),
        ({"mark_labels": list("abcdefghi")}, "at most 8"),
        ({"mark_labels": "lie"}, "valid list"),
    ],
)
def test_invalid_design_is_refused_by_the_loader_and_the_api(admin_client, changes, expected_message):
    with pytest.raises(InvalidInputError, match=expected_message):
        create_study_from_design(DESIGN | changes)
    assert admin_client.post("/api/v1/studies/", DESIGN | changes, content_type="application/json").status_code == 400
    assert not Study.objects.exists()
