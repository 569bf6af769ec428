from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from parlour_evaluation.stats.ratings import SCALES
from parlour_evaluation.studies.models import Assignment, Rater
from parlour_evaluation.studies.progress import summarize_progress
from parlour_games.engine import InvalidInputError
from parlour_games.registry import GAMES
from tests.studies.raters import (
    CORRECT_CHECK_ANSWERS,
    RaterClient,
    build_rating_data,
    create_draft_study,
    create_open_study,
)

PROLIFIC_QUERY = "?PROLIFIC_PID=5f1a2b&STUDY_ID=60c3&SESSION_ID=77ee"


@pytest.fixture
def study(db):
    return create_open_study(completion_code="C0DE42", screened_code="NOPE7")


@pytest.fixture
def small_study(db):
    """An open study of the minimum size, for tests that do not depend on the number of games."""
    return create_open_study(size=2, completion_code="C0DE42", screened_code="NOPE7")


def expire_reservation(person):
    Rater.objects.filter(pk=person.rater.pk).update(held_until=timezone.now() - timedelta(seconds=1))


def test_nothing_is_stored_before_consent(small_study, client):
    link = f"/join/{small_study.link}/{PROLIFIC_QUERY}"
    assert "Before you agree" in client.get(link).text
    assert "not taking part" in client.post(link, {"decline": ""}).text
    assert not small_study.raters.exists()


def test_duplicate_consent_creates_one_rater(small_study, client):
    link = f"/join/{small_study.link}/"
    form = {"agree": "", "ticket": client.get(link).context["ticket"]}
    assert Client().post(link, form).url == Client().post(link, form).url == small_study.raters.get().get_absolute_url()


def test_invitation_link_asks_for_consent_only_after_launch(db, client, admin_client):
    study = create_draft_study()
    admin_client.post(f"/studies/{study.pk}/invite/", {"names": "first\n\nsecond"})
    url = study.raters.get(label="second").get_absolute_url()
    assert "Not open yet" in client.get(url).text
    admin_client.post(f"/studies/{study.pk}/launch/")
    assert "Before you agree" in client.get(url).text
    assert "in two minutes" in client.post(url, {"step": "consent", "agree": ""}, follow=True).text


def test_no_step_can_be_skipped(small_study):
    person = RaterClient(small_study)
    person.post_step("check", **CORRECT_CHECK_ANSWERS, **{"try": 0})
    assert "in two minutes" in person.get_page()
    person.post_step("guide")
    person.post_step("practice", **dict.fromkeys(SCALES, 3))
    assert "Three questions" in person.get_page()
    person.post_step("check", **CORRECT_CHECK_ANSWERS, **{"try": 0})
    assert "Choose a score from 1 to 5" in person.post_step("practice", overall=3).text


def test_comprehension_check_allows_two_attempts_and_ignores_duplicates(small_study):
    person = RaterClient(small_study, PROLIFIC_QUERY).complete_introduction()
    for _ in range(2):
        person.post_step("check", **CORRECT_CHECK_ANSWERS | {"q2": 0, "try": 0})
    assert "one more try" in person.get_page()
    person.post_step("check", **CORRECT_CHECK_ANSWERS | {"q1": 0, "try": 1})
    person.post_step("check", **CORRECT_CHECK_ANSWERS | {"try": 2})
    assert "NOPE7" in person.get_page()
    assert "C0DE42" not in person.get_page()
    assert not Assignment.objects.exists()


def test_prolific_rater_gets_the_code_and_resumes_only_with_the_same_session(small_study):
    person = RaterClient(small_study, PROLIFIC_QUERY).pass_comprehension_check()
    assert "C0DE42" not in person.get_page()
    assert "https://app.prolific.com/submissions/complete?cc=C0DE42" in person.submit_all_ratings()
    link = f"/join/{small_study.link}/"
    assert Client().get(link + PROLIFIC_QUERY).url == person.url
    other_session_response = Client().post(link + "?PROLIFIC_PID=5f1a2b", {"agree": ""})
    assert "already started" in other_session_response.text
    assert person.rater.token not in other_session_response.text
    assert "link is incomplete" in Client().get(link + "?PROLIFIC_PID={{%PROLIFIC_PID%}}").text
    assert small_study.raters.count() == 1


def test_draft_keeps_the_latest_score_and_submission_is_final(small_study):
    person = RaterClient(small_study).pass_comprehension_check()
    form = build_rating_data(person.get_page())
    for score in (2, 4):
        response = person.client.post(
            person.url + "draft/", {"code": form["code"], "overall": score, "comment": "<b>hm"}
        )
        assert response.status_code == 204
    initial_data = Client().get(person.url).context["form"].initial
    assert initial_data["overall"] == 4
    assert initial_data["reading"] is None
    assert "&lt;b&gt;hm" in person.get_page()
    person.post_step(**form | {"overall": 4})
    person.post_step(**form | {"overall": 1})
    assert person.client.post(person.url + "draft/", form | {"overall": 2}).status_code == 409
    assert [assignment.answers["overall"] for assignment in Assignment.objects.exclude(submitted=None)] == [4]


@pytest.mark.parametrize(
    "invalid_fields", [{"overall": 6}, {"reading": ""}, {"guess": "x"}, {"comment": "x" * 2001}, {"comment": "\0"}]
)
def test_invalid_rating_is_rejected_and_keeps_the_other_input(small_study, invalid_fields):
    response = RaterClient(small_study).pass_comprehension_check().submit_rating(5, **invalid_fields)
    assert "Something is missing" in response.text
    assert response.context["form"]["strategy"].value() == "5"
    assert not Assignment.objects.exclude(submitted=None).exists()


def test_rater_cannot_read_or_write_another_raters_answers(small_study):
    owner, other = (
        RaterClient(small_study).pass_comprehension_check(),
        RaterClient(small_study).pass_comprehension_check(),
    )
    form = build_rating_data(owner.get_page(), comment="only mine")
    owner.client.post(owner.url + "draft/", form)
    assert other.client.post(other.url + "draft/", form | {"comment": "theirs"}).status_code == 409
    other.post_step(**form)
    assert "only mine" not in other.get_page()
    assert Assignment.objects.values_list("submitted", "answers__comment").get(code=form["code"]) == (None, "only mine")


def test_attention_checks_are_counted(study):
    RaterClient(study).pass_comprehension_check().submit_all_ratings()
    inattentive_rater = RaterClient(study).pass_comprehension_check()
    while 'id="scores"' in (html := inattentive_rater.get_page()):
        form = build_rating_data(html)
        inattentive_rater.post_step(**form | {"attention": int(form["attention"] or 0) % 5 + 1})
    assert [(row["checks"], row["failed_checks"]) for row in summarize_progress(study)["raters"]] == [(2, 0), (2, 2)]


def test_expired_reservation_reopens_a_full_study(study):
    absent_rater, active_rater = (RaterClient(study).pass_comprehension_check() for _ in range(2))
    form = build_rating_data(absent_rater.get_page())
    active_rater.submit_all_ratings()
    assert "No places" in Client().get(f"/join/{study.link}/").text
    expire_reservation(absent_rater)
    RaterClient(study).pass_comprehension_check().submit_all_ratings()
    assert "C0DE42" in absent_rater.client.post(absent_rater.url, form, follow=True).text
    assert summarize_progress(study)["ratings"] == summarize_progress(study)["wanted"] == 8


def test_remaining_game_of_an_absent_rater_is_reassigned(db):
    study = create_open_study(size=2)
    absent_rater = RaterClient(study).pass_comprehension_check()
    absent_rater.submit_rating()
    RaterClient(study).pass_comprehension_check().submit_all_ratings()
    expire_reservation(absent_rater)
    assert "You have finished" in RaterClient(study).pass_comprehension_check().submit_all_ratings()
    assert summarize_progress(study)["ratings"] == summarize_progress(study)["wanted"] == 4


def test_returning_rater_keeps_a_game_that_was_not_reassigned(db):
    study = create_open_study(ratings_per_game=2)
    absent_rater = RaterClient(study).pass_comprehension_check()
    absent_rater.submit_rating()
    form = build_rating_data(absent_rater.get_page(), 5)
    expire_reservation(absent_rater)
    RaterClient(study).pass_comprehension_check().submit_all_ratings()
    absent_rater.post_step(**form)
    absent_rater.submit_all_ratings()
    assert absent_rater.rater.assignments.get(code=form["code"]).answers["overall"] == 5
    assert sorted(absent_rater.rater.assignments.values_list("item__arm", flat=True)) == ["base", "base", "rft", "rft"]


def test_open_form_is_accepted_when_paused_and_rejected_when_closed(study):
    person = RaterClient(study).pass_comprehension_check()
    form = build_rating_data(person.get_page())
    study.pause()
    person.post_step(**form)
    assert "paused" in person.get_page()
    study.resume()
    form = build_rating_data(person.get_page())
    study.close()
    assert "has ended" in person.post_step(**form).text
    assert summarize_progress(study)["ratings"] == 1


def test_withdrawal_deletes_the_raters_data(small_study):
    person = RaterClient(small_study, PROLIFIC_QUERY).pass_comprehension_check()
    person.submit_rating(comment="mine")
    assert "has been deleted" in person.client.post(person.url + "withdraw/").text
    small_study.refresh_from_db()
    assert Rater.objects.count() == 0
    assert Assignment.objects.count() == 0
    assert small_study.withdrawals == 1
    assert person.client.get(person.url).status_code == 410


def test_exclusion_reassigns_games_and_is_rejected_after_closing(study):
    first, second = RaterClient(study).pass_comprehension_check(), RaterClient(study).pass_comprehension_check()
    first.submit_all_ratings()
    second.submit_all_ratings()
    first.rater.exclude("too quick")
    assert summarize_progress(study)["ratings"] == 4
    RaterClient(study).pass_comprehension_check().submit_all_ratings()
    assert summarize_progress(study)["ratings"] == 8
    study.close()
    with pytest.raises(InvalidInputError, match="closed"):
        second.rater.exclude("did not like the result")


@pytest.mark.parametrize("game", GAMES)
def test_every_game_can_be_read_and_rated(db, game):
    person = RaterClient(create_open_study(game=game, size=2)).pass_comprehension_check()
    page = person.client.get(person.url)
    assert len(page.context["cast"]) == GAMES[game].default_size
    assert page.context["games"][0].sections
    assert "You have finished" in person.submit_all_ratings()
