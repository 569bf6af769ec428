"""The data migration of rows in the 0.2.0 format. `tests/test_stored.py` opens whole databases."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.utils import timezone

from parlour.agents.models import Agent
from parlour_evaluation.studies.models import Rater, Sitting, Study
from parlour_evaluation.studies.results import compute_results
from tests.site.helpers import play_until
from tests.studies.raters import CORRECT_CHECK_ANSWERS, RaterClient, create_open_study
from tests.studies.test_participation import CODES, abandon_game, get_stage, seat_participant

migration = import_module("parlour_evaluation.studies.migrations.0008_migrate_participation")


def migrate_rows():
    migration.migrate_sittings(apps, None)
    migration.migrate_raters(apps, None)


@pytest.fixture
def live_study(db):
    return create_open_study(kind="play", options={"discussion": "none"}, **CODES)


def test_rater_who_submitted_every_game_gets_the_code(db):
    person = RaterClient(create_open_study(size=2, **CODES)).pass_comprehension_check()
    person.submit_all_ratings()
    Rater.objects.update(stage="rating", held_until=None)
    migrate_rows()
    assert get_stage(person) == "done"


def test_rater_at_the_practice_stage_moves_to_the_check_and_is_assigned_games(db):
    study = create_open_study(size=2)
    person = RaterClient(study)
    person.rater.assignments.all().delete()
    Rater.objects.update(stage="practice", held_until=None)
    migrate_rows()
    assert get_stage(person) == "check"
    assert "You have finished" in person.pass_comprehension_check().submit_all_ratings()


def test_unfinished_rater_of_a_closed_study_gets_the_code(db):
    person = RaterClient(create_open_study(size=2, **CODES)).pass_comprehension_check()
    person.submit_rating()
    Study.objects.update(state="closed", closed=timezone.now())
    migrate_rows()
    assert "C0DE42" in person.get_page()


def test_live_participant_stages_are_derived_from_their_matches(live_study):
    waiting = RaterClient(live_study).complete_introduction()
    waiting.post_step("check", **CORRECT_CHECK_ANSWERS, **{"try": 0})
    playing, ended, leaver = (seat_participant(live_study) for _ in range(3))
    play_until(ended.rater.sitting.match)
    abandon_game(leaver)
    Rater.objects.update(stage="rating", held_until=None)
    migrate_rows()
    assert [get_stage(person) for person in (waiting, playing, ended, leaver)] == ["ready", "playing", "rating", "left"]


def test_leaver_who_rated_keeps_the_code_and_is_not_counted(live_study):
    person = seat_participant(live_study)
    abandon_game(person)
    Sitting.objects.update(submitted=timezone.now(), answers={"overall": 3})
    Rater.objects.update(stage="done")
    Study.objects.update(state="closed", closed=timezone.now())
    migrate_rows()
    assert "C0DE42" in person.get_page()
    assert compute_results(Study.objects.get())["ratings"] == 0


def test_game_that_ended_after_closing_is_cut_off(live_study):
    play_until(seat_participant(live_study).rater.sitting.match)
    Study.objects.update(state="closed", closed=timezone.now() - timedelta(minutes=1))
    migrate_rows()
    assert Sitting.objects.get().status == "cut_off"


def test_running_study_without_calibration_gets_the_default_pace(live_study, monkeypatch):
    for removed_field in ("base", "rft"):
        monkeypatch.setattr(Study, removed_field, Agent(config={"kind": "local"}), raising=False)
    migration.set_missing_paces(apps, None)
    assert Study.objects.get().pace == {"message": 40, "move": 20, "secret": 20}
