"""Table behaviour that needs no browser: house rules, removal, guesses, clock changes, blinding and form input."""

import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.template.loader import render_to_string
from django.utils import timezone
from pytest_django.asserts import assertInHTML

from parlour.agents.models import Agent
from parlour.core import limits
from parlour.live import lobby, runner
from parlour.live.moves import submit_identity_guess
from parlour.live.rules import describe_rules
from parlour.live.state import load_live_state
from parlour.live.timing import compute_deadlines
from parlour.matches.access import resolve_audience
from parlour.operations import scheduler
from parlour.operations.scheduler import enqueue_due_matches
from parlour.work import leases
from parlour_games.registry import GAMES
from tests.site.helpers import (
    choose_first_option,
    collapse_whitespace,
    create_client,
    create_test_table,
    create_user,
    play_until,
    reload_match,
)

pytestmark = pytest.mark.django_db
HTMX_HEADERS = {"HX-Request": "true"}


@pytest.mark.parametrize("open_seats", [[None], []], ids=["waiting", "live"])
def test_table_shows_its_house_rules(client, open_seats):
    match = create_test_table(create_user("ann"), *open_seats, game="werewolf", options={"win": "all"})
    page = collapse_whitespace(client.get(match.get_absolute_url()).text)
    assert "Win: <b>all</b>" in page
    assert "The wolves win when no good player is left." in page
    assert "as many as the rest" not in page


@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_default_options_are_not_house_rules(game):
    assert describe_rules(game, game.default_size, {}) == ([], list(game.how_to_play))


@pytest.mark.parametrize("visibility", ["public", "unlisted"])
def test_removed_player_is_notified_and_needs_the_new_invitation(visibility):
    ann, ben = create_user("ann"), create_user("ben")
    match = create_test_table(ann, ben, None, visibility=visibility)
    lobby.remove_players(match, ann, "Bob")
    assert "The host has removed you" in create_client(ben).get(match.get_absolute_url()).text
    with pytest.raises(PermissionDenied):
        lobby.join_table(match, ben, match.invitation)
    lobby.join_table(match, ben, reload_match(match).invitation)
    assert match.seats.get(name="Bob").user == ben


def test_removed_user_ids_are_not_stored_with_the_game():
    ann = create_user("ann")
    match = create_test_table(ann, create_user("ben"), None)
    lobby.remove_players(match, ann, "Bob")
    lobby.fill_with_bots(match, ann)
    lobby.set_ready(match.seats.get(user=ann), True)
    assert list(reload_match(match).meta) == ["agents"]


def test_invitation_to_closed_table_explains_why(client):
    match = create_test_table(ann := create_user("ann"), None)
    lobby.leave_table(match, ann)
    response = client.get(match.get_absolute_url(), {"invite": match.invitation})
    assert response.status_code == 404
    assert "This table is closed" in response.text


def test_guesser_sees_time_limit_then_answer_beside_own_guess():
    ann, ben = create_user("ann"), create_user("ben")
    match = play_until(
        create_test_table(ann, ben, anonymous=True, options={"discussion": "none"}), choose=choose_first_option
    )

    def render_guesses():
        context = {
            "match": reload_match(match),
            "seat": match.seats.get(user=ann),
            "audience": resolve_audience(match, ann),
        }
        return collapse_whitespace(render_to_string("live/guesses.html", context))

    assert "ten minutes" in render_guesses()
    assert "Played by" not in render_guesses()
    selected_bot = match.seats.filter(user=None).first()
    submit_identity_guess(match.seats.get(user=ann), [selected_bot.name])
    rows = {row.split("<")[0].strip(): row for row in render_guesses().split('<th scope="row">')[1:]}
    assert re.search('person <span class="badge error"> ?wrong', rows[selected_bot.name])
    assert re.search('agent <span class="badge error"> ?wrong', rows[match.seats.get(user=ben).name])
    assert len(re.findall("> ?right ?<", "".join(rows.values()))) == 2


def test_table_continues_after_clock_is_set_back(monkeypatch, settings):
    match = create_test_table(create_user("ann"))
    runner.advance_match(match.pk)
    match.seats.update(lease_until=leases.fresh())
    match, now = reload_match(match), timezone.now() - timedelta(hours=1)
    monkeypatch.setattr(timezone, "now", lambda: now)
    monkeypatch.setattr(scheduler, "enqueue_task", lambda task, ids, queue: [runner.advance_match(pk) for pk in ids])
    enqueue_due_matches()
    assert match.seats.first().lease_until == leases.fresh()
    now += timedelta(seconds=settings.TURN_SECONDS + 1)
    enqueue_due_matches()
    assert reload_match(match).step > match.step


def test_migration_keeps_study_table_blind_and_paced(researcher):
    match = create_test_table(researcher, visibility="staff", meta={"return_to": "/rate/token/", "paced": True})
    ordinary_match = create_test_table(researcher, visibility="staff")
    import_module("parlour.matches.migrations.0006_blind_study_tables").migrate_study_tables(apps, None)
    assert not resolve_audience(reload_match(match), researcher).sees_identities
    assert resolve_audience(reload_match(ordinary_match), researcher).sees_identities
    match = play_until(match, lambda state: "Alice" not in state.asks, choose_first_option)
    with load_live_state(match) as state:
        assert compute_deadlines(state).earliest_close >= match.opened_at + timedelta(seconds=20)


def test_editing_an_agent_does_not_change_a_running_table():
    agent = Agent.objects.create(name="mine", config={"kind": "bot", "model": "naive"})
    match = create_test_table(create_user("ann"), agent)
    agent.config = {"kind": "bot", "model": "strong"}
    agent.save()
    with load_live_state(match) as state:
        assert state.seats["Bob"].agent_version.settings.model == "naive"


def start_speech(user):
    match = create_test_table(user, options={"discussion": "per_mission"})
    return play_until(match, lambda state: "Alice" in state.pending_asks)


@pytest.mark.parametrize(
    ("action", "field", "max_length"),
    [("answer", "move", limits.MAX_MESSAGE_LENGTH), ("notes", "notes", limits.MAX_NOTES_LENGTH)],
)
def test_crlf_counts_as_one_character(action, field, max_length):
    match = start_speech(ann := create_user("ann"))
    data = {"step": match.step, field: "a\r\n" * (max_length // 2)}
    assert create_client(ann).post(f"/tables/{match.code}/{action}/", data, headers=HTMX_HEADERS).status_code in (
        200,
        204,
    )


@pytest.mark.parametrize("action", ["answer", "notes"])
def test_form_rendered_for_another_seat_is_rejected(action):
    match = start_speech(ann := create_user("ann"))
    data = {"seat": "Bob", "step": match.step, "move": "Hello", "notes": "Hello"}
    assert create_client(ann).post(f"/tables/{match.code}/{action}/", data, headers=HTMX_HEADERS).status_code == 422


def test_stale_token_form_keeps_the_current_token(admin_client):
    first_token = admin_client.post("/account/", follow=True).context["token"]
    assert admin_client.post("/account/", follow=True).context["token"].key == first_token.key


def test_login_prefers_exact_username(client):
    create_user("Ann", password="first password")
    lower_case = create_user("ann", password="second password")
    client.post("/login/", {"username": "ann", "password": "second password"})
    assert client.session["_auth_user_id"] == str(lower_case.pk)


def test_error_summary_links_to_invalid_field(client):
    page = client.post("/signup/", {"username": "ann", "password1": "a", "password2": "b"}).text
    assertInHTML('<a href="#id_password2">Password confirmation</a>', page)


def test_poll_after_logout_reloads_the_page(client):
    assert client.get("/workers/", headers=HTMX_HEADERS).headers["HX-Refresh"] == "true"
