"""Race conditions: a concurrent write occurs between a request's validation and its own write."""

import pytest
from django.db.models.signals import pre_save
from django.http import Http404

from parlour.accounts.models import User
from parlour.agents.models import Agent
from parlour.http.middleware import CONFLICT_MESSAGE
from parlour.live import broadcaster, runner
from parlour.live.moves import submit_identity_guess, submit_move
from parlour.live.state import load_live_state
from parlour.site.forms import SignupForm
from tests.site.helpers import create_test_table, create_user, reload_match

pytestmark = pytest.mark.django_db


def test_concurrent_signup_with_same_username_returns_409(client, monkeypatch):
    original_save = SignupForm.save
    monkeypatch.setattr(SignupForm, "save", lambda form: create_user("ann") and original_save(form))
    response = client.post("/signup/", {"username": "ann", "password1": "tea for two", "password2": "tea for two"})
    assert response.status_code == 409
    assert CONFLICT_MESSAGE in response.text
    assert not User.objects.get().has_usable_password()


def test_api_conflict_returns_409_as_json(admin_client):
    def insert_duplicate(instance, **kwargs):
        Agent.objects.bulk_create([Agent(name=instance.name, config={})])

    pre_save.connect(insert_duplicate, Agent)
    try:
        response = admin_client.post("/api/v1/agents/", {"name": "twin"}, "application/json")
    finally:
        pre_save.disconnect(insert_duplicate, Agent)
    assert response.status_code == 409
    assert response.json() == {"detail": CONFLICT_MESSAGE}


def test_request_for_deleted_table_raises_404(caplog):
    match = create_test_table(create_user("ann"))
    seat = match.seats.first()
    reload_match(match).delete()
    with pytest.raises(Http404):
        submit_move(seat, match.step, "Hello.")
    with pytest.raises(Http404):
        submit_identity_guess(seat, [])
    assert broadcaster.render_stale_audiences(match.pk, {}) == {}
    assert not caplog.records


def test_worker_ignores_concurrently_deleted_table(monkeypatch, caplog):
    monkeypatch.setattr(
        runner, "load_live_state", lambda match: reload_match(match).delete() and load_live_state(match)
    )
    runner.advance_match(create_test_table(create_user("ann")).pk)
    assert not caplog.records
