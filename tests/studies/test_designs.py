"""Studies beyond the paper's design: several arms, own questions, comparisons, marks and live opponents."""

import json
import re
from collections import Counter
from functools import partial
from html import unescape

import pytest

from parlour.agents.models import Agent
from parlour.matches.models import Collection
from parlour_evaluation.studies.interactive import compute_follow_rate
from parlour_evaluation.studies.lifecycle import launch_study
from parlour_evaluation.studies.models import Assignment, Sitting, Study
from parlour_evaluation.studies.pair_filters import count_dropped_games
from parlour_evaluation.studies.rater_forms import MAX_MARKS
from parlour_games.engine import InvalidInputError
from parlour_games.transcripts.blinding import list_messages
from tests.agents.helpers import build_chat_response, get_first_valid_value
from tests.logs.writers import write_tournament
from tests.site.helpers import collapse_whitespace, play_until
from tests.studies import raters
from tests.studies.raters import (
    RaterClient,
    build_answers,
    build_rating_data,
    create_arms,
)
from tests.studies.test_blinding import REQUEST_TOKEN_PATTERN, crawl_site, rotate_arms
from tests.studies.test_researcher_workflow import get_wording_data, play_collection, run_json_command

ARM_NAMES = ("pretrained", "Supervised 2", "reinforced")
QUESTIONS = [
    {"name": "trust", "title": "Trust <i>", "anchors": ["None", *[""] * 9, "Full"], "minimum": 0},
    {"name": "style", "type": "single_choice", "title": "Style", "options": ["Bold & <b>", "Careful"]},
    {"name": "seen", "type": "multiple_choice", "title": "Seen", "options": ["Bluff", "Blunder"], "required": False},
    {"name": "why", "type": "text", "title": "Why?", "required": False},
]
QUESTIONNAIRES = {
    "pre_questionnaire": [{"name": "played", "type": "single_choice", "title": "Played?", "options": ["No", "Yes"]}],
    "post_questionnaire": [{"name": "effort", "title": "Effort", "anchors": ["Low", "High"]}],
}
MARK_LABELS = ["a lie", "odd: <i>"]
SHORTEST_GAME = {
    "game": "spyfall",
    "side": "locals",
    "players": 3,
    "options": {"turn_budget": 1, "rounds": 1, "final_vote": "plurality"},
}
GAME_WITH_MESSAGES = {"game": "avalon", "side": "good", "players": 5, "options": {"discussion": "per_mission"}}
"""The shortest game can end before its second message."""
create_draft_study = partial(raters.create_draft_study, **SHORTEST_GAME)
create_open_study = partial(raters.create_open_study, **SHORTEST_GAME)


def get_stage(rater_client):
    rater_client.rater.refresh_from_db()
    return rater_client.rater.stage


def list_mark_values(html):
    return [unescape(value) for value in re.findall(r'name="marks"\s+value="([^"]*)"', html)]


def test_three_arms_share_each_deal_and_each_rater_sees_them_equally_often(db):
    study = create_open_study(arms=create_arms(*ARM_NAMES), size=6, games_per_rater=6)
    for pair in study.pairs.all():
        assert {item.arm for item in pair.items.all()} == set(ARM_NAMES)
        assert len({str(item.match.setup) for item in pair.items.all()}) == 1
    for _ in range(3):
        assignments = RaterClient(study).rater.assignments
        assert Counter(assignments.values_list("item__arm", flat=True)) == dict.fromkeys(ARM_NAMES, 2)
    assert Assignment.objects.values("item").distinct().count() == 18


def test_fault_in_one_arm_drops_the_whole_deal(admin_client):
    study = create_draft_study(arms=create_arms(*ARM_NAMES))
    study.get_kept_items().filter(arm="reinforced", pair__number=1).update(faults=["substitute"])
    with pytest.raises(InvalidInputError, match="at least three pairs"):
        launch_study(study)
    study.pairs.filter(number=1).update(kept=False)
    assert count_dropped_games(study) == [
        {"reason": "substitute speech", "pretrained": 0, "Supervised 2": 0, "reinforced": 1}
    ]
    assert "substitute speech" in admin_client.get(study.get_absolute_url()).text


def test_private_part_that_one_of_three_arms_lacks_is_hidden(db):
    study = create_draft_study(arms=create_arms(*ARM_NAMES))
    study.get_kept_items().update(parts=["probe belief", "speak intent"])
    study.get_kept_items().filter(arm="reinforced").update(parts=["speak intent"])
    launch_study(study)
    assert study.shown_parts == ["speak intent"]


def test_form_adds_arms_from_collections(admin_client):
    for name, agent in (("Old one", "naive"), ("new", "strong"), ("chance", "random")):
        collection = play_collection(name, agent, 3)
    payload = {"name": "A", "side": "good", "base_games": "Old one", "rft_games": "new", "more_arms": collection.name}
    admin_client.post("/studies/new/?source=collections", payload | {"kind": "compare", "mark_labels": "x\r\n\r\ny"})
    study = Study.objects.get()
    study.pairing.claim_and_run()
    assert study.labels == {"old-one": "Old one", "new": "new", "chance": "chance"}
    assert study.is_comparison
    assert study.mark_labels == ["x", "y"]
    assert study.get_kept_items().count() == 9


def test_plan_needs_a_multiple_of_the_arm_count(admin_client):
    study = create_draft_study(arms=create_arms(*ARM_NAMES))
    plan = {"ratings_per_game": 1, "games_per_rater": 4, "attention_checks": 0, "hold_minutes": 30}
    assert "Give a multiple of 3" in admin_client.post(f"/studies/{study.pk}/plan/", plan).text


def test_answers_to_own_questions_are_validated_and_stored(db):
    rater_client = RaterClient(create_open_study(size=2, questions=QUESTIONS)).pass_comprehension_check()
    page = rater_client.get_page()
    assert "Trust &lt;i&gt;" in page
    assert "Overall value" not in page
    assert "Choose a score from 0 to 10." in rater_client.submit_rating(11).text
    assert "Choose an answer." in rater_client.submit_rating(style="").text
    rater_client.submit_rating(0, seen=["Bluff", "Blunder"], why="")
    answers = Assignment.objects.exclude(submitted=None).get().answers
    assert answers == {
        "trust": 0, "style": "Bold & <b>", "seen": ["Bluff", "Blunder"], "why": "", "guess": "", "comment": ""
    }  # fmt: skip


def test_questionnaires_come_before_and_after_the_games(db):
    study = create_open_study(size=2, completion_code="C0DE42", **QUESTIONNAIRES)
    rater_client = RaterClient(study).pass_comprehension_check(played="Yes")
    rater_client.post_step("pre_questionnaire", played="No")
    for _ in range(2):
        rater_client.submit_rating()
    assert get_stage(rater_client) == "post_questionnaire"
    assert "C0DE42" not in rater_client.get_page()
    assert "Something is missing" in rater_client.post_step("post_questionnaire").text
    study.pause()
    rater_client.post_step("post_questionnaire", **build_answers(rater_client.get_page(), 2))
    assert get_stage(rater_client) == "done"
    assert rater_client.rater.pre_answers == {"played": "Yes"}
    assert rater_client.rater.post_answers == {"effort": 2}


def test_rater_at_the_closing_questionnaire_of_a_full_study_can_finish(db):
    study = create_open_study(size=2, **QUESTIONNAIRES)
    first, second = (RaterClient(study).pass_comprehension_check() for _ in range(2))
    for _ in range(2):
        first.submit_rating()
    second.submit_all_ratings()
    assert "You have finished" in first.submit_all_ratings()


def test_comparisons_have_two_arms_of_one_deal_on_balanced_sides(db):
    study = create_open_study(arms=create_arms(*ARM_NAMES), kind="compare", ratings_per_game=2)
    rater_client = RaterClient(study).pass_comprehension_check()
    assert "Choose an answer." in rater_client.submit_rating(choice="").text
    assert "You have finished" in rater_client.submit_all_ratings(choose=lambda left, right: "tie")
    assert {assignment.answers["choice"] for assignment in Assignment.objects.all()} == {"tie"}
    for _ in range(5):
        assignments = RaterClient(study).rater.assignments
        assert sorted(assignments.values_list("right_item__arm", flat=True)) == sorted(ARM_NAMES)
    assert all(row.item.pair_id == row.right_item.pair_id for row in Assignment.objects.all())
    matchup_counts = Counter(Assignment.objects.values_list("item__arm", "right_item__arm"))
    assert matchup_counts == {(left, right): 3 for left in ARM_NAMES for right in ARM_NAMES if left != right}


def test_marks_are_saved_in_drafts_and_point_to_their_messages(db):
    study = create_open_study(size=2, kind="compare", mark_labels=MARK_LABELS, **GAME_WITH_MESSAGES)
    rater_client = RaterClient(study).pass_comprehension_check()
    page = rater_client.get_page()
    assignment, values = rater_client.rater.pending_assignments.first(), list_mark_values(page)
    left_messages, right_messages = (list_messages(match.load_record()) for match in assignment.matches)
    assert len(values) == 2 * (len(left_messages) + len(right_messages))
    data = build_rating_data(page, marks=[values[-1], values[2]])
    assert rater_client.client.post(rater_client.url + "draft/", data).status_code == 204
    checked_lines = [line for line in rater_client.get_page().split("<li ") if re.search(r'"marks"[^>]* checked', line)]
    assert len(checked_lines) == 2
    assert left_messages[1].words in unescape(checked_lines[0])
    assert right_messages[-1].words in unescape(checked_lines[1])
    rater_client.post_step(**data)
    assignment.refresh_from_db()
    assert assignment.answers["marks"] == [[0, 1, "a lie"], [1, len(right_messages) - 1, "odd: <i>"]]


def test_invalid_marks_are_refused(db):
    rater_client = RaterClient(
        create_open_study(size=2, mark_labels=MARK_LABELS, **GAME_WITH_MESSAGES)
    ).pass_comprehension_check()
    for mark in ("0:9999:a lie", "1:0:a lie", "0:0:other", "x"):
        assert "does not belong" in rater_client.submit_rating(marks=[mark]).text
    assert "up to 300 marks" in rater_client.submit_rating(marks=["0:0:a lie"] * (MAX_MARKS + 1)).text
    assert not Assignment.objects.exclude(submitted=None).exists()


def fetch_rating_page(rater_client, study):
    return {rater_client.url: (200, REQUEST_TOKEN_PATTERN.sub("", rater_client.get_page()))}


@pytest.mark.parametrize("kind", ["read", "compare"])
@pytest.mark.parametrize("fetch_pages", [fetch_rating_page, pytest.param(crawl_site, marks=pytest.mark.slow)])
def test_pages_do_not_depend_on_the_arms(db, settings, kind, fetch_pages):
    settings.DEMO = False
    study = create_open_study(arms=create_arms(*ARM_NAMES), kind=kind, mark_labels=MARK_LABELS, **QUESTIONNAIRES)
    rater_client = RaterClient(study).pass_comprehension_check()
    assert 'id="scores"' in rater_client.get_page()
    pages = fetch_pages(rater_client, study)
    assert not [url for url, (_, text) in pages.items() if re.search("|".join(ARM_NAMES), text, re.I)]
    rotate_arms(study)
    assert [url for url, page in fetch_pages(rater_client, study).items() if page != pages[url]] == []


@pytest.mark.parametrize("kind", ["read", "play"])
def test_draft_shows_each_arms_degenerate_speech(admin_client, endpoint, kind):
    def respond_in_a_loop(body):
        reply = json.dumps(get_first_valid_value(body["response_format"]["json_schema"]["schema"]))
        return build_chat_response(reply.replace("Hello.", "I agree with you. " * 4))

    endpoint.script = respond_in_a_loop
    study = create_draft_study(
        kind=kind, size=2, rft=Agent.objects.create(name="model", config=endpoint.build_spec().model_dump())
    )
    assert [arm.speech["looping"] for arm in study.arms.all()] == [0, 1]
    assert "model (rft): 100.0% degenerate" in collapse_whitespace(admin_client.get(study.get_absolute_url()).text)


def test_imported_games_are_paired_in_order_unless_they_are_compared(admin_client, tmp_path):
    write_tournament(tmp_path, games=4)
    run_json_command("import", tmp_path, "--collection", "all")
    matches, sources = list(Collection.objects.get(name="all").matches.all()), {}
    for key, half in (("base_games", matches[:2]), ("rft_games", matches[2:])):
        sources[key] = Collection.objects.create(name=key)
        sources[key].matches.set(half)
    study = raters.create_draft_study(**sources)
    assert study.pairs.filter(kept=True).count() == 2
    assert "not their deal" in collapse_whitespace(admin_client.get(study.get_absolute_url()).text)
    assert not raters.create_draft_study(kind="compare", **sources).pairs.filter(kept=True).exists()


def test_participants_meet_each_arm_as_opponents(db):
    arms = create_arms(*ARM_NAMES)
    study = create_open_study(arms=arms, kind="play", arm_role="opponents", side="spy", **QUESTIONNAIRES)
    for _ in arms:
        rater_client = RaterClient(study).pass_comprehension_check()
        rater_client.post_step("rating")
        sitting = Sitting.objects.get(rater=rater_client.rater)
        play_until(sitting.match)
        seats = {(seat.side, seat.agent) for seat in sitting.match.seats.exclude(name=sitting.seat)}
        assert seats == {("spy", dict(arms)[sitting.arm]), ("locals", Agent.objects.get_by_name("naive"))}
        assert sitting.match.seats.get(name=sitting.seat).side == "locals"
    assert set(Sitting.objects.values_list("arm", flat=True)) == set(ARM_NAMES)
    assert compute_follow_rate(Sitting.objects.last().match.load_record(), sitting.seat, "spy") is None
    page = rater_client.get_page()
    assert "Score your opponents" in page
    assert not re.search("|".join(ARM_NAMES), page, re.I)
    rater_client.submit_rating()
    assert get_stage(rater_client) == "post_questionnaire"
    rater_client.rater.withdraw()
    assert [arm.name for arm in study.arms.filter(withdrawals=1)] == [sitting.arm]


def test_single_spy_can_be_met_as_an_opponent(db):
    with pytest.raises(InvalidInputError, match="no teammate"):
        create_draft_study(kind="play", side="spy")
    assert create_draft_study(kind="play", side="spy", arm_role="opponents").state == "draft"


def test_wording_page_adds_reorders_and_deletes_questions(admin_client):
    study = create_draft_study(size=2)
    changes = {
        "questions-1-DELETE": "on",
        "questions-4-ORDER": 0,
        "questions-5-title": "Sense of humour",
        "questions-5-lines": "None\r\n\r\nGreat",
        "questions-5-starts_at_zero": "on",
        "post_questionnaire-0-title": "何か",
        "post_questionnaire-0-type": "text",
        "mark_labels": "a lie",
    }
    admin_client.post(f"/studies/{study.pk}/wording/", get_wording_data(admin_client, study) | changes)
    study.refresh_from_db()
    assert [scale.name for scale in study.scales] == [
        "strategy",
        "overall",
        "influence",
        "human_like",
        "sense_of_humour",
    ]
    assert study.scales[-1].points == range(3)
    assert [question.name for question in study.post_questions] == ["post_questionnaire_0"]
    assert study.mark_labels == ["a lie"]


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"questions-0-lines": "Only one"}, "A scale needs from 2 to 11 anchors"),
        ({"questions-0-name": "reading"}, "occurs twice"),
        ({"questions-0-title": ""}, "This field is required"),
        ({f"questions-{index}-DELETE": "on" for index in range(5)}, "at least one must be a scale"),
    ],
)
def test_wording_page_keeps_invalid_input_and_saves_nothing(admin_client, changes, expected_message):
    study = create_draft_study(kind="play")
    data = get_wording_data(admin_client, study) | changes | {"contact": "Typed text"}
    page = collapse_whitespace(admin_client.post(f"/studies/{study.pk}/wording/", data).text)
    assert expected_message in page
    assert "Typed text" in page
    assert Study.objects.get().questions == study.questions


def test_preview_includes_the_questionnaires_and_both_games(admin_client):
    study = create_draft_study(size=2, kind="compare", **QUESTIONNAIRES)
    url, pages = f"/studies/{study.pk}/preview/consent/", {}
    while "done" not in url:
        pages[url.split("/")[-2]] = admin_client.get(url).text
        url = admin_client.post(url).url
    assert "Played?" in pages["pre_questionnaire"]
    assert 'id="right-votes"' in pages["practice"]
    assert 'id="right-votes"' in pages["rating"]
    assert "Effort" in pages["post_questionnaire"]
