import csv
import io
import json
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from django.core.management import CommandError, call_command

from parlour.agents.models import Agent
from parlour.matches import repository
from parlour.matches.models import Collection, Match
from parlour_evaluation.game_filters import list_exclusion_reasons
from parlour_evaluation.studies.creation import create_study
from parlour_evaluation.studies.demo import create_demo_study
from parlour_evaluation.studies.lifecycle import launch_study
from parlour_evaluation.studies.models import Assignment, Study
from parlour_evaluation.studies.pair_filters import count_dropped_games
from parlour_games import batch, engine
from parlour_games.avalon import AVALON
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Status
from tests.site.helpers import collapse_whitespace
from tests.studies.raters import RaterClient, create_draft_study, create_open_study
from tests.studies.test_ratings_file import VALID_CSV


def run_json_command(*args):
    stdout = io.StringIO()
    call_command(*args, "--json", stdout=stdout)
    return json.loads(stdout.getvalue())


def play_collection(name, agent, games, *extra_args):
    run_json_command(
        "play", "avalon", "--seed=7", f"--games={games}", f"--agent=good={agent}", f"--collection={name}", *extra_args
    )
    return Collection.objects.get(name=name)


def get_wording_data(client, study):
    """Return the POST data of the wording page as it is displayed."""
    form = client.get(f"/studies/{study.pk}/wording/").context["form"]
    forms = [form, *(part for formset in form.formsets.values() for part in (formset.management_form, *formset))]
    values = {field.html_name: field.value() for part in forms for field in part}
    return {name: value for name, value in values.items() if value is not None and value is not False}


def compute_score_by_arm(item):
    return 1 + item.pair.number % 3 + (1 + item.pair.number % 2) * (item.arm == "rft")


@pytest.fixture
def closed_study(db):
    opponents = [Agent.objects.get_by_name("naive"), Agent.objects.get_by_name("random")]
    study = create_open_study(size=6, games_per_rater=6, opponents=opponents)
    RaterClient(study, "?PROLIFIC_PID=5f1a2b").pass_comprehension_check().submit_all_ratings(
        compute_score_by_arm, comment="=SUM(A1) I am 5f1a2b", guess="rft"
    )
    RaterClient(study).pass_comprehension_check().submit_all_ratings(compute_score_by_arm)
    study.close()
    return study


def test_form_creates_pairs_with_the_same_deal_and_opponent(admin_client):
    form = admin_client.get("/studies/new/?rft=strong").context["form"]
    payload = {field.name: field.value() for field in form if field.value() is not None}
    admin_client.post("/studies/new/", payload | {"name": "A", "side": "good", "base": "naive", "size": 3})
    study = Study.objects.get()
    assert "not ready" in admin_client.post(f"/studies/{study.pk}/launch/", follow=True).text
    study.pairing.claim_and_run()
    for pair in study.pairs.all():
        base, rft = (item.match for item in pair.items.order_by("arm"))
        assert base.setup == rft.setup
        assert base.visibility == "staff"
        assert {(seat.side, seat.label) for seat in base.seats.all()} == {("good", "naive"), ("evil", "strong")}
    assert "3 of 3 pairs kept" in admin_client.get(study.get_absolute_url()).text


def test_base_agent_is_inferred_from_a_checkpoint(db):
    config = {"kind": "local", "model": "tiny", "belief": True}
    Agent.objects.create(name="other", config=config | {"belief": False})
    base = Agent.objects.create(name="plain", config=config)
    tuned = Agent.objects.create(name="tuned", config=config | {"adapter": "checkpoints/1"})
    assert create_study("avalon", [base], name="Tuned", rft=tuned, size=2).get_arm_version("base").agent == base
    with pytest.raises(InvalidInputError, match="choose the base"):
        create_draft_study(base=None)


def test_pairing_resumes_from_stored_games(db):
    study = create_draft_study()
    original_match_ids = set(study.get_kept_items().values_list("match", flat=True))
    study.get_kept_items().last().delete()
    study.pairing.as_queryset().update(state="queued")
    study.pairing.claim_and_run()
    assert len(original_match_ids & set(study.get_kept_items().values_list("match", flat=True))) == 7
    assert study.get_kept_items().count() == 8


def test_collections_are_paired_and_drops_are_counted_by_arm_and_reason(db):
    base, rft = play_collection("old", "naive", 5), play_collection("new", "strong", 4)
    study = create_draft_study(base_games=base, rft_games=rft)
    assert study.pairs.filter(kept=True).count() == 4
    repository.publish_matches(Match.objects.filter(pk=rft.matches.first().pk))
    launch_study(study)
    assert [(row["base"], row["rft"]) for row in count_dropped_games(study)] == [(1, 1), (1, 0)]
    with pytest.raises(InvalidInputError, match="being rated blind"):
        repository.publish_matches(base.matches.all())
    study.close()
    assert repository.publish_matches(base.matches.all()) == 5


def test_games_against_different_opponents_do_not_pair(db):
    study = create_draft_study(
        base_games=play_collection("a", "naive", 2), rft_games=play_collection("b", "strong", 2, "--agent=evil=naive")
    )
    with pytest.raises(InvalidInputError, match="at least two pairs"):
        launch_study(study)


@pytest.mark.parametrize(
    ("side", "kind", "status", "expected"),
    [
        ("good", "vote", Status.OK, []),
        ("good", "vote", Status.INVALID, ["invalid"]),
        ("evil", "speak", Status.INVALID, ["substitute", "invalid_opponent"]),
        ("good", "vote", Status.STAND_IN, ["incomplete"]),
        ("good", "speak", Status.STAND_IN, ["incomplete", "substitute"]),
    ],
)
def test_find_faults_classifies_invalid_and_stand_in_replies(side, kind, status, expected):
    match = batch.play(engine.Match(AVALON.setup(5, 1)), BotPolicy())
    chosen = [
        index for index, answer in enumerate(match.answers) if (match.sides[answer.seat], answer.kind) == (side, kind)
    ]
    for index in chosen[:3]:
        match.answers[index] = match.answers[index]._replace(reply=replace(match.answers[index].reply, status=status))
    good = [seat for seat, seat_side in match.sides.items() if seat_side == "good"]
    assert list_exclusion_reasons(match, good, set()) == expected
    assert "incomplete" in list_exclusion_reasons(match, good, {good[0]})


def test_wording_and_plan_freeze_at_launch(admin_client):
    study = create_draft_study()
    url = study.get_absolute_url()
    wording = get_wording_data(admin_client, study)
    plan = {"ratings_per_game": 3, "games_per_rater": 2, "attention_checks": 0, "hold_minutes": 30}
    assert "even number" in admin_client.post(url + "plan/", plan | {"games_per_rater": 3}, follow=True).text
    admin_client.post(url + "wording/", wording | {"questions-0-lines": "1\n2\n3\n4\nSplendid <i>"})
    assert "<b>12 raters</b>: the plan asks for 24 ratings, and each rater gives 2" in collapse_whitespace(
        admin_client.post(url + "plan/", plan, follow=True).text
    )
    admin_client.post(url + "launch/")
    admin_client.post(url + "wording/", wording | {"questions-0-lines": "Changed\nAgain"})
    admin_client.post(url + "plan/", plan | {"ratings_per_game": 1})
    admin_client.post(url + "delete/")
    study.refresh_from_db()
    assert study.scales[0].anchors[4] == "Splendid <i>"
    assert study.ratings_per_game == 3
    assert "Splendid &lt;i&gt;" in RaterClient(study).pass_comprehension_check().get_page()


def test_launch_saves_the_submitted_plan(admin_client):
    study = create_draft_study()
    url = study.get_absolute_url()
    assert 'form="plan-form" name="launch"' in collapse_whitespace(admin_client.get(url).text)
    plan = {"ratings_per_game": 3, "games_per_rater": 2, "attention_checks": 0, "hold_minutes": 30, "launch": ""}
    for games, expected_state, expected_ratings in ((3, "draft", 1), (2, "open", 3)):
        admin_client.post(url + "plan/", plan | {"games_per_rater": games})
        study.refresh_from_db()
        assert study.state == expected_state
        assert study.ratings_per_game == expected_ratings


@pytest.mark.parametrize("kind", ["read", "play"])
def test_preview_reaches_the_last_step_and_stores_nothing(admin_client, kind):
    study = create_draft_study(kind=kind, size=2)
    url = f"/studies/{study.pk}/preview/consent/"
    while "done" not in url:
        assert "This is a preview" in collapse_whitespace(admin_client.get(url).text)
        url = admin_client.post(url).url
    assert not study.raters.exists()


def test_results_page_shows_the_paper_table(closed_study, admin_client):
    page = admin_client.get(f"/studies/{closed_study.pk}/results/")
    overall = page.context["analysis"]["scales"]["overall"]
    assert overall["delta"] == 1.5
    assert overall["higher"] == 6
    assert overall["p"] == 2 / 2**6
    assert "+1.50" in page.text
    assert "0.031" in page.text
    for expected_text in (
        "6 of 6 pairs were kept",
        "2 people consented (1 through Prolific)",
        "12 ratings by 2 raters",
        "50%",
    ):
        assert expected_text in page.context["methods"]
    filtered_results = admin_client.get(f"/studies/{closed_study.pk}/results/?without=random").context["analysis"]
    assert filtered_results["pairs"] == 3
    assert filtered_results["scales"]["overall"]["delta"] == 2


def test_study_without_ratings_renders_its_pages(admin_client):
    for study in (create_open_study(size=2), create_open_study(kind="play")):
        assert admin_client.post(f"/studies/{study.pk}/close/", follow=True).context["analysis"]["ratings"] == 0
        assert admin_client.get(f"/studies/{study.pk}/files/archive.zip").status_code == 200
        assert study.name in admin_client.get(study.get_absolute_url()).text


def test_archive_is_anonymous_and_reproduces_the_results(closed_study, admin_client, tmp_path):
    (path := tmp_path / "study.zip").write_bytes(
        admin_client.get(f"/studies/{closed_study.pk}/files/archive.zip?comments=1").content
    )
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name).decode() for name in archive.namelist()}
        ratings = archive.extract("ratings.csv", tmp_path)
    secrets = ["5f1a2b", closed_study.link, closed_study.seed, *closed_study.raters.values_list("token", flat=True)]
    assert not [secret for secret in secrets for text in files.values() if secret in text]
    assert {row["comment"] for row in csv.DictReader(io.StringIO(files["comments.csv"]))} == {
        "'=SUM(A1) I am (name removed)"
    }
    assert sum(name.startswith("games/") for name in files) == 12
    assert r"2.00 $\pm$ 0.89" in files["table.tex"]
    assert ElementTree.fromstring(files["pairs.svg"]).tag == "{http://www.w3.org/2000/svg}svg"
    full_results = run_json_command("study", "analyze", str(closed_study.pk))
    assert (
        full_results
        == json.loads(files["results.json"])
        == admin_client.get(f"/api/v1/studies/{closed_study.pk}/results/").json()
    )
    archive_results = run_json_command("study", "analyze", path)
    assert run_json_command("study", "analyze", ratings) | {"arms": closed_study.labels} == archive_results
    assert archive_results.items() < full_results.items()


def test_analyze_command_reports_invalid_sources(db, tmp_path):
    (path := tmp_path / "r.csv").write_text(
        "rater,pair,arm,opponent,overall,reading,influence,human_like,strategy\na,1,base,x,1,1,1,1,9\n"
    )
    for source, message in [
        (path, "Row 2: strategy"),
        ("missing.csv", "no such file"),
        (create_open_study(size=2).name, "hidden"),
    ]:
        with pytest.raises(CommandError, match=message):
            run_json_command("study", "analyze", source)


def test_rezipped_archive_is_read_and_a_corrupt_one_is_rejected(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("study/ratings.csv", VALID_CSV)
        archive.writestr("study/model-labelled/ratings.csv", "")
    assert run_json_command("study", "analyze", path)["ratings"] == 2
    path.write_bytes((archive_bytes := path.read_bytes())[:50] + bytes(20) + archive_bytes[70:])
    with pytest.raises(CommandError, match="damaged"):
        run_json_command("study", "analyze", path)


def test_api_creates_launches_and_manages_a_study(admin_client):
    def post_json(path, **data):
        return admin_client.post(f"/api/v1/studies/{path}", data, content_type="application/json")

    payload = {"name": "A", "game": "avalon", "base": "naive", "rft": "strong", "opponents": ["random"], "size": 2}
    for invalid_fields in ({"rft": "naive"}, {"game": "chess"}, {"size": 1}, {"options": {"x": 1}}, {"side": "wolves"}):
        assert post_json("", **payload | invalid_fields).status_code == 400
    study = Study.objects.get(pk=post_json("", **payload).json()["id"])
    study.pairing.claim_and_run()
    assert post_json(f"{study.pk}/state/", move="launch").json()["state"] == "open"
    assert len(post_json(f"{study.pk}/invite/", names=["a", "b"]).json()["links"]) == 2
    assert post_json(f"{study.pk}/exclude/", rater=study.raters.first().pk, reason="a test").status_code == 204
    assert admin_client.get(f"/api/v1/studies/{study.pk}/progress/").json()["excluded"] == 1
    assert post_json(f"{study.pk}/state/", move="resume").status_code == 400


def test_demo_study_launches_once_and_has_no_ratings(db, settings, tmp_path, client):
    settings.DEMO, settings.HOME = True, tmp_path
    create_demo_study()
    study = Study.objects.get()
    assert not Match.objects.exists()
    study.pairing.claim_and_run()
    assert set(Match.objects.values_list("demo", flat=True)) == {True}
    assert f"/join/{study.link}/" in client.get("/").text
    assert "This is a demo" in client.get(f"/join/{study.link}/").text
    assert not Assignment.objects.exists()
    study.delete()
    create_demo_study()
    assert not Study.objects.exists()


def test_fields_of_only_one_arm_are_reported_to_researchers_and_hidden_from_raters(admin_client):
    study = create_draft_study(size=3, games_per_rater=6)
    url = study.get_absolute_url()
    assert "each rater gets 2 games, not 6" in collapse_whitespace(admin_client.get(url).text)
    assert "private beliefs and intents." in admin_client.get(url + "preview/guide/").text
    study.get_kept_items().filter(arm="base").update(parts=[])
    study.get_kept_items().filter(arm="rft").update(parts=["probe belief"])
    admin_client.post(url + "launch/")
    assert "private beliefs given when asked whom they suspect" in collapse_whitespace(admin_client.get(url).text)
    study.refresh_from_db()
    rater = RaterClient(study)
    assert "private" not in rater.get_page().partition("Your task")[2]
    rater.pass_comprehension_check().submit_all_ratings()
    study.close()
    assert "whom they suspect were withheld" in admin_client.get(url + "results/").context["methods"]


def test_demo_final_page_links_to_the_study(db):
    study = create_open_study(demo=True, size=2)
    assert f'href="{study.get_absolute_url()}"' in RaterClient(study).pass_comprehension_check().submit_all_ratings()


def test_progress_plan_keeps_its_json_keys(admin_client):
    plan = admin_client.get(f"/api/v1/studies/{create_draft_study(ratings_per_game=3).pk}/progress/").json()["plan"]
    assert plan.pop("power")
    assert plan == {"pairs": 4, "ratings": 24, "games_each": 4, "raters": 6, "least_raters": 6}


@pytest.mark.parametrize("action", ["launch", "delete", "plan", "recruiting", "invite"])
def test_draft_deleted_during_a_request_returns_404(admin_client, monkeypatch, action):
    study, lock = create_draft_study(size=2), Study.lock_and_check_state
    monkeypatch.setattr(Study, "lock_and_check_state", lambda *args: Study.objects.all().delete() and lock(*args))
    assert admin_client.post(f"/studies/{study.pk}/{action}/", {"names": "Ann"}).status_code == 404
