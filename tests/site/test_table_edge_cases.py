"""Edge cases at live tables: absent players, anonymity, timing leaks and malformed input."""

import json

import pytest
from django.db import DataError, connection

from parlour.agents.models import Agent
from parlour.core import limits
from parlour.live import lobby, runner
from parlour.live.moves import save_notes, submit_identity_guess, submit_move
from parlour.live.state import load_live_state
from parlour.live.timing import compute_deadlines
from parlour.matches.models import Match
from parlour_games.engine import Ask, Choice, InvalidInputError, Privacy, Step
from parlour_games.registry import GAMES
from tests.site.helpers import (
    choose_first_option,
    create_client,
    create_test_table,
    create_user,
    get_pending_asks,
    play_until,
    reload_match,
)

pytestmark = pytest.mark.django_db


def build_privacy_predicate(privacy):
    return lambda state: state.game.step.privacy is privacy


def test_abandoned_tables_count_toward_separate_quota(client):
    for _ in range(limits.MAX_TABLES_INCLUDING_ABANDONED):
        url = client.post("/play/").url
        assert url != "/lobby/"
        client.post(url.replace("matches", "tables") + "leave/")
    assert "still being played out" in client.post("/play/", follow=True).text
    assert Match.objects.count() == limits.MAX_TABLES_INCLUDING_ABANDONED


def test_unseated_host_sees_table_once_in_lobby():
    ann = create_user("ann")
    match = lobby.create_table(GAMES["avalon"], [None] * 5, host=ann, visibility="unlisted")
    assert create_client(ann).get("/lobby/").text.count(match.code) == 1
    lobby.join_table(match, ann)
    assert create_client(ann).get("/lobby/").text.count(match.code) == 1


def test_notes_are_rejected_before_match_starts():
    match = create_test_table(create_user("ann"), None, anonymous=True)
    with pytest.raises(InvalidInputError, match="started"):
        save_notes(match.seats.first(), "I am Ann.")


def test_leave_and_return_are_idempotent():
    ann = create_user("ann")
    match = create_test_table(ann, create_user("ben"))
    for path, version_increment in [("return", 0), ("leave", 1), ("leave", 1), ("return", 2), ("return", 2)]:
        create_client(ann).post(f"/tables/{match.code}/{path}/")
        assert reload_match(match).version == match.version + version_increment


def test_move_in_secret_step_does_not_clear_away_flag():
    users = [create_user(f"p{index}") for index in range(GAMES["werewolf"].default_size)]
    match = play_until(create_test_table(*users, game="werewolf"), build_privacy_predicate(Privacy.SECRET))
    name, ask = next(iter(get_pending_asks(match).items()))
    match.seats.filter(name=name).update(away=True)
    assert submit_move(match.seats.get(name=name), match.step, choose_first_option(ask))
    assert match.seats.get(name=name).away


@pytest.mark.parametrize(("game", "privacy"), [("werewolf", Privacy.SECRET), ("avalon", Privacy.SEALED)])
def test_anonymous_table_deadlines_are_independent_of_seating(game, privacy, settings):
    match = play_until(
        create_test_table(create_user("ann"), game=game, anonymous=True),
        build_privacy_predicate(privacy),
        choose_first_option,
    )
    settings.PACE = 1
    bot, model = Agent.objects.get_by_name("strong"), Agent.objects.get_by_name("smollm2-135m")

    def compute_timing(*leading_agents):
        with load_live_state(match) as state:
            for index, seat in enumerate(state.seats.values()):
                seat.agent = leading_agents[index] if index < len(leading_agents) else bot
                seat.agent_version = seat.agent and seat.agent.pin_version()
            asks = [Ask(seat, "pick", "Which?", Choice(("this", "that"))) for seat in ("Alice", "Bob")]
            state.game.step = Step.of(asks, "", privacy)
            return compute_deadlines(state), state.has_fixed_duration

    assert compute_timing(None) == compute_timing(None, None) == compute_timing(bot, bot, None)
    assert compute_timing(model, None) == compute_timing(None, bot, model)


def test_anonymous_sealed_vote_has_randomized_delay(settings):
    match = create_test_table(create_user("ann"), anonymous=True)
    match = play_until(match, build_privacy_predicate(Privacy.SEALED), choose_first_option)
    assert match.is_active
    settings.PACE, close_times = 1, set()
    for seed in range(9):
        with load_live_state(match) as state:
            state.game.setup = state.game.game.setup(seed=seed)
            close_times.add(compute_deadlines(state).earliest_close)
    assert len(close_times) > 2


def test_agent_page_excludes_anonymous_tables_until_unmasked(admin_client):
    match = play_until(create_test_table(create_user("ann"), anonymous=True), choose=choose_first_option)
    assert not admin_client.get("/agents/strong/").context["results"]
    submit_identity_guess(match.seats.get(agent=None), [])
    assert admin_client.get("/agents/strong/").context["results"]


@pytest.mark.parametrize("game", GAMES)
def test_fallback_bot_finishes_game_after_player_leaves(game):
    ann = create_user("ann")
    match = create_test_table(ann, game=game)
    lobby.leave_table(match, ann)
    assert play_until(match).state == "finished"


def test_bot_exception_aborts_match(monkeypatch):
    match = create_test_table()
    monkeypatch.setattr(runner, "collect_replies", lambda asks: 1 / 0)
    runner.advance_match(match.pk)
    match = reload_match(match)
    assert match.state == "unfinished"
    assert match.due_at is None
    assert "ZeroDivisionError" in match.meta["stopped"]


def reject_nul(execute, sql, params, many, context):
    """Raise `DataError` for a NUL character in a string parameter, as Postgres does."""
    if any("\0" in value for value in params or () if isinstance(value, str)):
        raise DataError("text fields cannot contain NUL (0x00) bytes")
    return execute(sql, params, many, context)


def test_nul_character_causes_no_server_error(admin_client):
    with connection.execute_wrapper(reject_nul):
        assert admin_client.post("/play/", {"agent": "a\0"}).status_code == 404
        assert admin_client.post("/people/", {"role": "admin", "username": "a\0"}).status_code == 404
        assert admin_client.get("/api/v1/agents/a%00/").status_code == 400


def test_public_table_accepts_empty_invitation():
    match = create_test_table(create_user("ann"), None)
    response = create_client(create_user("ben")).post(
        f"/api/v1/tables/{match.code}/join/", {"invitation": ""}, "application/json"
    )
    assert response.json()["seat"] == "Bob"


MALFORMED_VALUES = [None, True, -1, 10**30, 1e300, "", "a\0", "²", "9" * 5000, [], [[]], [None, 1], {}, {"a\0": {}}]


@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_malformed_values_cause_no_server_error(admin_user, game):
    client = create_client(admin_user)
    match = play_until(create_test_table(admin_user, game=game.name), lambda state: "Alice" in state.pending_asks)
    valid_body = {"game": game.name, "seats": ["@open"] * game.default_size, "options": {}, "anonymous": False}
    for malformed_value in MALFORMED_VALUES:
        bodies = [("", valid_body | {"options": {option.name: malformed_value}}) for option in game.options]
        bodies += [
            (f"{match.code}/answer/", {"step": step, "move": malformed_value})
            for step in (match.step, 0, malformed_value)
        ]
        if game.name == "avalon":
            bodies += [("", malformed_value), *(("", valid_body | {key: malformed_value}) for key in valid_body)]
            keys = {"join": "invitation", "ready": "ready", "notes": "notes", "guess": "people"}
            bodies += [(f"{match.code}/{action}/", {key: malformed_value}) for action, key in keys.items()]
        for path, body in bodies:
            assert client.post(f"/api/v1/tables/{path}", json.dumps(body), "application/json").status_code < 500
    assert "\\u0000" not in json.dumps(list(Match.objects.values_list("setup")))
