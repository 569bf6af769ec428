"""The rater's state machine: reservations, payment, withdrawal and exclusion."""

import csv
import io
import zipfile
from datetime import timedelta

import pytest
from django.test import Client
from django.urls import reverse
from django.utils import timezone

from parlour_evaluation.studies.models import Rater, Sitting, Study, Withdrawal
from parlour_evaluation.studies.progress import summarize_progress
from parlour_evaluation.studies.results import compute_results
from parlour_evaluation.studies.stages import FINAL_PAYMENTS, TRANSITIONS, Stage
from parlour_games.engine import InvalidInputError
from tests.site.helpers import advance_time, play_until, reload_match
from tests.studies.raters import CORRECT_CHECK_ANSWERS, RaterClient, build_rating_data, create_open_study

CODES = {"completion_code": "C0DE42", "screened_code": "NOPE7"}
PROLIFIC_QUERY = "?PROLIFIC_PID=5f1a2b&STUDY_ID=60c3&SESSION_ID=77ee"


@pytest.fixture
def study(db):
    """An open study with slots for two raters of two games each."""
    return create_open_study(size=2, **CODES)


@pytest.fixture
def live_study(db):
    return create_open_study(kind="play", size=2, options={"discussion": "none"}, **CODES)


def get_stage(person):
    return Rater.objects.get(pk=person.rater.pk).stage


def get_join_page(study, query=""):
    return Client().get(f"/join/{study.link}/{query}").text


def advance_clock(monkeypatch, **duration):
    later = timezone.now() + timedelta(**duration)
    monkeypatch.setattr(timezone, "now", lambda: later)


def seat_participant(study):
    person = RaterClient(study).pass_comprehension_check()
    person.post_step("rating")
    return person


def abandon_game(person):
    match = Sitting.objects.get(rater=person.rater).match
    person.client.post(reverse("leave", args=[match.code]))
    for _ in range(500):
        if not reload_match(match).is_active:
            return
        advance_time(match, 600)
    raise AssertionError(f"Match {match.code} is still active after 500 timeouts.")


def read_archive(client, study, query=""):
    with zipfile.ZipFile(io.BytesIO(client.get(f"/studies/{study.pk}/files/archive.zip{query}").content)) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def test_every_stage_is_terminal_or_has_transitions():
    assert sorted([*TRANSITIONS, *FINAL_PAYMENTS]) == sorted(Stage)


def test_undeclared_transition_raises(study):
    with pytest.raises(ValueError, match="No transition from stage 'guide' to"):
        RaterClient(study).rater.transition_to(Stage.DONE)


def test_check_precedes_practice_game(study):
    assert "Three questions before you start" in RaterClient(study).complete_introduction().get_page()


@pytest.mark.parametrize("fixture", ["study", "live_study"])
def test_consent_reserves_a_slot(request, fixture):
    study = request.getfixturevalue(fixture)
    RaterClient(study)
    RaterClient(study)
    assert "No places" in get_join_page(study)


def test_invitee_cannot_consent_to_a_full_study(study, client):
    invitee = study.create_rater(label="Late")
    RaterClient(study)
    RaterClient(study)
    assert "No places" in client.post(invitee.get_absolute_url(), {"step": "consent", "agree": ""}).text


@pytest.mark.parametrize("fixture", ["study", "live_study"])
def test_failed_check_releases_the_slot(request, fixture):
    study = request.getfixturevalue(fixture)
    person, _ = RaterClient(study).complete_introduction(), RaterClient(study)
    for attempt in range(2):
        person.post_step("check", **CORRECT_CHECK_ANSWERS | {"q1": 0, "try": attempt})
    assert "Before you agree" in get_join_page(study)


def test_last_submission_during_pause_finishes(study):
    person = RaterClient(study).pass_comprehension_check()
    person.submit_rating()
    form = build_rating_data(person.get_page())
    study.pause()
    person.post_step(**form)
    assert get_stage(person) == Stage.DONE
    assert "C0DE42" in person.get_page()


def test_invalid_submission_during_pause_keeps_its_input(study):
    person = RaterClient(study).pass_comprehension_check()
    form = build_rating_data(person.get_page(), reading="", comment="Keep this")
    study.pause()
    assert "Keep this" in person.post_step(**form).text


def test_paused_rater_can_stop_and_get_the_code(study):
    person = RaterClient(study).pass_comprehension_check()
    study.pause()
    assert "Finish now" in person.get_page()
    assert "C0DE42" in person.client.post(person.url, {"stop": ""}, follow=True).text


def test_stop_is_ignored_in_an_open_study(study):
    person = RaterClient(study)
    assert "C0DE42" not in person.client.post(person.url, {"stop": ""}, follow=True).text


@pytest.mark.parametrize("ending", ["close", "exclude"])
def test_closing_or_exclusion_pays_only_raters_who_consented(study, admin_client, ending):
    person, invitee = RaterClient(study, PROLIFIC_QUERY).pass_comprehension_check(), study.create_rater(label="Invitee")
    if ending == "close":
        study.close()
    else:
        person.rater.exclude("too quick")
        invitee.exclude("no reply")
    assert "complete?cc=C0DE42" in person.get_page()
    assert "C0DE42" not in Client().get(invitee.get_absolute_url()).text
    roster = csv.DictReader(io.StringIO(admin_client.get(f"/studies/{study.pk}/files/raters.csv").text))
    assert [row["payment"] for row in roster] == ["completion", "none"]


def test_prolific_rater_gets_an_instruction_without_a_code(db):
    study = create_open_study(size=2)
    person = RaterClient(study, PROLIFIC_QUERY)
    study.close()
    assert "NOCODE" in person.get_page()


def test_withdrawal_does_not_reset_a_failed_check(study):
    person = RaterClient(study, PROLIFIC_QUERY).complete_introduction()
    for attempt in range(2):
        person.post_step("check", **CORRECT_CHECK_ANSWERS | {"q1": 0, "try": attempt})
    person.client.post(person.url + "withdraw/")
    assert "You have withdrawn" in Client().post(f"/join/{study.link}/{PROLIFIC_QUERY}", {"agree": ""}).text
    assert not study.raters.exists()
    assert "5f1a2b" not in str(list(Withdrawal.objects.values()))


@pytest.mark.parametrize(("method", "path"), [("post", "withdraw/"), ("get", "withdraw/"), ("get", "")])
def test_reloaded_withdrawal_is_confirmed_and_counted_once(study, method, path):
    person = RaterClient(study)
    person.client.post(person.url + "withdraw/")
    assert "You have withdrawn" in getattr(person.client, method)(person.url + path).text
    assert Study.objects.get().withdrawals == 1


@pytest.mark.parametrize(
    ("field", "closed_query", "open_query"), [("link_open", "", PROLIFIC_QUERY), ("prolific_open", PROLIFIC_QUERY, "")]
)
def test_open_link_and_prolific_close_independently(study, field, closed_query, open_query):
    Study.objects.update(**{field: False})
    assert "This link is closed" in get_join_page(study, closed_query)
    assert "Before you agree" in get_join_page(study, open_query)


@pytest.mark.parametrize(("heartbeat", "expected"), [(True, "No places"), (False, "Before you agree")])
def test_prolific_slot_expires_minutes_after_the_last_heartbeat(study, monkeypatch, heartbeat, expected):
    person, _ = RaterClient(study, PROLIFIC_QUERY).pass_comprehension_check(), RaterClient(study)
    advance_clock(monkeypatch, minutes=2)
    if heartbeat:
        person.client.post(person.url + "heartbeat/")
    advance_clock(monkeypatch, minutes=2)
    assert expected in get_join_page(study)


def test_absent_prolific_rater_keeps_their_games_until_they_are_needed(study, monkeypatch):
    absent = RaterClient(study, PROLIFIC_QUERY)
    advance_clock(monkeypatch, minutes=4)
    RaterClient(study)
    assert absent.rater.pending_assignments.count() == 2
    assert RaterClient(study).rater.pending_assignments.count() == 2
    assert "C0DE42" in absent.client.get(absent.url, follow=True).text


def test_reinstated_rater_resumes_with_their_ratings_and_draft(study, admin_client):
    person = RaterClient(study).pass_comprehension_check()
    person.submit_rating()
    person.client.post(person.url + "draft/", build_rating_data(person.get_page(), comment="Half written"))
    person.rater.exclude("a mistake")
    admin_client.post(f"/studies/{study.pk}/reinstate/{person.rater.pk}/")
    assert summarize_progress(study)["ratings"] == 1
    assert "Half written" in person.get_page()


def test_api_reinstates_until_the_study_closes(study, admin_client):
    rater = RaterClient(study).rater
    rater.exclude("a mistake")
    admin_client.post(f"/api/v1/studies/{study.pk}/reinstate/", {"rater": rater.pk}, "application/json")
    assert summarize_progress(study)["excluded"] == 0
    study.close()
    with pytest.raises(InvalidInputError, match="closed"):
        rater.reinstate()


def test_url_of_a_submitted_form_shows_no_later_form(study):
    person = RaterClient(study).pass_comprehension_check()
    form = build_rating_data(person.get_page())
    person.post_step(**form)
    assert 'id="scores"' not in person.client.get(person.url, {"form": form["code"]}).text


def test_participant_who_leaves_before_any_move_is_reported_and_not_counted(live_study, admin_client):
    leaver, player = seat_participant(live_study), seat_participant(live_study)
    abandon_game(leaver)
    play_until(player.rater.sitting.match)
    player.submit_rating()
    assert "NOPE7" in leaver.get_page()
    assert summarize_progress(live_study)["finished"] == 1
    assert "1 left before any move" in admin_client.get(live_study.get_absolute_url()).text
    assert "Before you agree" in get_join_page(live_study)
    page = admin_client.post(f"/studies/{live_study.pk}/close/", follow=True)
    results, arm = page.context["analysis"], leaver.rater.sitting.arm
    assert results["left_before_moving"][arm] == 1
    assert results["won"][arm]["n"] == 0
    assert "left before making any move" in page.context["methods"]
    rows = csv.DictReader(io.StringIO(read_archive(admin_client, live_study)["participants.csv"]))
    assert sorted(row["status"] for row in rows) == ["left", "played"]


def test_participant_who_leaves_after_a_move_stays_in_their_arm(live_study):
    person = seat_participant(live_study)
    sitting = person.rater.sitting
    play_until(sitting.match, lambda state: sitting.count_own_moves()[0])
    abandon_game(person)
    live_study.close()
    assert compute_results(live_study)["won"][sitting.arm]["n"] == 1
    assert compute_results(live_study)["missed_turns"][sitting.arm] == 1


def test_closing_warns_of_a_running_game(live_study, admin_client):
    seat_participant(live_study)
    page = admin_client.post(f"/studies/{live_study.pk}/close/", {"playing": 0}, follow=True)
    assert Study.objects.get().state == "open"
    assert "with 1 game in progress" in " ".join(page.text.split())


def test_game_that_ends_after_closing_changes_no_file(live_study, admin_client):
    person = seat_participant(live_study)
    admin_client.post(f"/studies/{live_study.pk}/close/", {"playing": 1})
    before = read_archive(admin_client, live_study)
    play_until(person.rater.sitting.match)
    assert "C0DE42" in person.get_page()
    assert read_archive(admin_client, live_study) == before


def test_running_game_is_finished_and_rated_during_pause(live_study):
    person = seat_participant(live_study)
    live_study.pause()
    play_until(person.rater.sitting.match)
    person.submit_rating()
    assert "C0DE42" in person.get_page()
