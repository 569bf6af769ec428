"""The lifecycle of a live table: lobby, moves, timeouts, anonymity and quotas."""

import re

import pytest

from parlour.agents.models import Agent
from parlour.core import limits
from parlour.core.errors import LimitExceededError
from parlour.core.rate_limits import MOVE_RATE_LIMIT, RateLimit
from parlour.live import lobby, runner, state, tasks
from parlour.live.moves import save_notes, submit_move
from parlour.matches.models import Match
from parlour_games.engine import InvalidInputError, Privacy, Status
from parlour_games.engine import Match as Engine
from parlour_games.registry import GAMES
from tests.site.helpers import (
    advance_time,
    choose_first_option,
    collapse_whitespace,
    create_client,
    create_test_table,
    create_user,
    get_pending_asks,
    play_until,
    reload_match,
)

pytestmark = pytest.mark.django_db


def build_ask_predicate(kind, seat="Alice"):
    return lambda live_state: seat in live_state.pending_asks and live_state.pending_asks[seat].kind == kind


def post_answer(client, match, **data):
    return client.post(f"/tables/{match.code}/answer/", {"step": match.step, **data}, headers={"HX-Request": "true"})


@pytest.mark.parametrize(
    ("game", "human_count"),
    [
        pytest.param(game, count, marks=[] if count == 1 or game == "one-night" else [pytest.mark.slow])
        for game in GAMES
        for count in (0, 1, 2)
    ],
)
def test_live_match_finishes_and_record_replays(game, human_count, monkeypatch):
    monkeypatch.setattr("parlour.live.moves.MOVE_RATE_LIMIT", RateLimit("moves", 10_000, 10))
    match = play_until(create_test_table(*[create_user(f"p{index}") for index in range(human_count)], game=game))
    record = match.load_record()
    assert match.state == "finished"
    assert match.winner == record.ended.winner
    assert match.due_at is None
    assert Engine(record.setup).replay(record.answers, match.step).log == record.log
    assert {seat.name for seat in match.seats.all() if seat.won} == set(record.ended.winners)
    assert all(answer.reply.status in (Status.OK, Status.FORCED) for answer in record.answers)


def test_state_is_rebuilt_after_engine_cache_is_cleared():
    match = play_until(create_test_table(create_user("ann")), build_ask_predicate("vote"))
    expected_asks = get_pending_asks(match)
    state._engine_cache.clear()
    assert get_pending_asks(match) == expected_asks


def test_duplicate_move_is_ignored_and_changed_move_is_rejected():
    ann = create_user("ann")
    match, client = play_until(create_test_table(ann), build_ask_predicate("vote")), create_client(ann)
    assert [post_answer(client, match, move="approve").status_code for _ in range(2)] == [204, 204]
    response = post_answer(client, match, move="reject")
    assert response.status_code == 422
    assert response.text == "That turn is over."
    assert [answer.reply["move"] for answer in match.answers.filter(step=match.step, seat="Alice")] == ["approve"]


@pytest.mark.parametrize(
    ("kind", "data", "message"),
    [
        ("vote", {"move": "I do not approve"}, "is not one of: approve, reject"),
        ("vote", {"move": "approve", "step": "soon"}, "incomplete"),
        ("vote", {"move": "approve", "step": "9" * 30}, "That turn is over"),
        ("speak", {"move": "x" * 601}, "600 characters at most"),
        ("propose", {"widget": "subset", "move": ["Bob"]}, "Choose exactly"),
        ("vote", {"move": "<b>"}, "&lt;b&gt;"),
    ],
)
def test_invalid_move_is_rejected_with_reason(kind, data, message):
    ann = create_user("ann")
    match = play_until(create_test_table(ann), build_ask_predicate(kind))
    response = post_answer(create_client(ann), match, **data)
    assert response.status_code == 422
    assert message in response.text
    assert reload_match(match).version == match.version


def test_player_cannot_move_for_another_seat():
    ann, ben = create_user("ann"), create_user("ben")
    match = play_until(create_test_table(ann, ben), build_ask_predicate("speak"))
    assert post_answer(create_client(ben), match, seat="Alice", move="I am evil.").status_code == 422
    assert "Alice" in get_pending_asks(match)


def test_fallback_bot_moves_after_timeout_and_player_can_return(settings):
    ann, ben = create_user("ann"), create_user("ben")
    match = play_until(create_test_table(ann, ben), build_ask_predicate("speak"))
    advance_time(match, settings.TURN_SECONDS - 5)
    assert reload_match(match).step == match.step
    advance_time(match, 6)
    assert match.answers.get(step=match.step).reply["status"] == "stand_in"
    client = create_client(ann)
    page = client.get(match.get_absolute_url()).text
    assert "A bot is playing for you" in page
    assert "a bot stood in" in page
    client.post(f"/tables/{match.code}/return/")
    assert play_until(match, build_ask_predicate("speak")).is_active


def test_abandoned_match_is_played_by_fallback_bot():
    ann = create_user("ann")
    match = create_test_table(ann)
    create_client(ann).post(f"/tables/{match.code}/leave/")
    runner.advance_match(match.pk)
    statuses = {answer.reply.status for answer in reload_match(match).load_record().answers if answer.seat == "Alice"}
    assert statuses == {Status.STAND_IN}


def is_secret_step(live_state):
    return live_state.game.step.privacy is Privacy.SECRET


@pytest.mark.parametrize("seed", range(4))
def test_secret_step_has_fixed_duration_with_several_humans(seed, settings):
    match = play_until(
        create_test_table(create_user("ann"), create_user("ben"), game="werewolf", seed=seed), is_secret_step
    )
    for seat in match.seats.exclude(user=None)[: seed % 2]:
        if ask := get_pending_asks(match).get(seat.name):
            submit_move(seat, match.step, choose_first_option(ask))
    advance_time(match, settings.SECRET_SECONDS - 3)
    assert reload_match(match).step == match.step
    advance_time(match, 4)
    assert reload_match(match).step == match.step + 1
    assert not match.seats.filter(away=True).exists()


@pytest.mark.parametrize("seed", range(4))
def test_single_human_is_asked_in_secret_step(seed):
    match = play_until(create_test_table(create_user("ann"), game="werewolf", seed=seed), is_secret_step)
    assert "Alice" in get_pending_asks(match)


def test_unresponsive_model_is_retried_then_replaced_by_fallback_bot(django_capture_on_commit_callbacks):
    model = Agent.objects.get_by_name("smollm2-135m")
    match = lobby.create_table(GAMES["avalon"], [model] * 5, host=None)
    with django_capture_on_commit_callbacks() as callbacks:
        runner.advance_match(match.pk)
        runner.advance_match(match.pk)
        assert match.seats.exclude(lease_until=None).update(lease_until=match.created) == 1
        runner.advance_match(match.pk)
    assert len(callbacks) == 2
    advance_time(match, 301)
    assert match.answers.get(step=0).reply["status"] == "stand_in"


def test_misconfigured_model_aborts_match_with_reason_for_staff(admin_client, client, monkeypatch):
    monkeypatch.setattr(tasks.connection, "close", lambda: None)
    config = {"kind": "remote", "model": "m", "base_url": "http://127.0.0.1:9/v1", "api_key_env": "UNSET_API_KEY"}
    broken_agent = Agent.objects.create(name="broken", config=config)
    match = lobby.create_table(GAMES["avalon"], [broken_agent] * 5, host=None)
    tasks.generate_model_replies(match.pk, 0, broken_agent.pin_version().pk)
    assert reload_match(match).state == "unfinished"
    assert "UNSET_API_KEY" in admin_client.get(match.get_absolute_url()).text
    assert "UNSET_API_KEY" not in client.get(match.get_absolute_url()).text


def test_unreplayable_match_is_aborted_and_keeps_partial_record():
    match = play_until(create_test_table(create_user("ann")), build_ask_predicate("vote"))
    match.answers.filter(step=0).update(reply={"move": ["Nobody"]})
    state._engine_cache.clear()
    runner.advance_match(match.pk)
    assert reload_match(match).state == "unfinished"
    assert reload_match(match).load_record().log


def test_invited_table_starts_when_all_players_are_ready():
    ann, ben, cat = create_user("ann"), create_user("ben"), create_user("cat")
    match = create_test_table(ann, None, visibility="unlisted")
    url = f"/tables/{match.code}"
    assert create_client(ben).post(f"{url}/join/").status_code == 403
    assert match.invitation not in create_client(ben).get(match.get_absolute_url()).text
    for user in (ben, ben, cat):
        create_client(user).post(f"{url}/join/", {"invite": match.invitation})
    assert [seat.label for seat in match.seats.all()[:3]] == ["ann", "ben", "strong"]
    create_client(ann).post(f"{url}/ready/", {"ready": "yes"})
    assert reload_match(match).state == "waiting"
    create_client(ben).post(f"{url}/ready/", {"ready": "yes"})
    assert reload_match(match).state == "live"


def test_host_removes_one_player_or_all_unready_players():
    ann, ben, cat, dan = map(create_user, ("ann", "ben", "cat", "dan"))
    match, host = create_test_table(ann, ben, cat, dan, None), create_client(ann)
    lobby.set_ready(match.seats.get(user=dan), True)
    assert 'aria-label="Remove Bob"' in host.get(match.get_absolute_url()).text
    assert "Remove" not in create_client(ben).get(match.get_absolute_url()).text
    for data, expected_labels in [
        ({"seat": "Alice"}, "ann ben cat dan"),
        ({"seat": "Bob"}, "ann cat dan"),
        ({}, "ann dan"),
    ]:
        host.post(f"/tables/{match.code}/remove/", data)
        assert [seat.label for seat in match.seats.exclude(user=None)] == expected_labels.split()
    lobby.fill_with_bots(match, ann)
    lobby.set_ready(match.seats.get(user=ann), True)
    with pytest.raises(InvalidInputError, match="already started"):
        lobby.remove_players(match, ann, "Dave")


def test_poll_of_closed_table_redirects_to_notice(client):
    ann = create_user("ann")
    match = create_test_table(ann, None)
    lobby.leave_table(match, ann)
    assert "was closed" in client.get(client.get(f"/tables/{match.code}/news/").headers["HX-Redirect"]).text


@pytest.mark.parametrize(("kind", "move"), [("speak", "Two\nlines\x07"), ("propose", ["bob ", "ALICE", "erin"])])
def test_resubmitted_move_is_accepted_after_normalization(kind, move):
    match = play_until(create_test_table(create_user("ann")), build_ask_predicate(kind))
    move = move[: get_pending_asks(match)["Alice"].field.size] if kind == "propose" else move
    assert [submit_move(reload_match(match).seats.first(), match.step, move) for _ in range(2)] == [True, True]


def test_waiting_table_is_deleted_after_timeout():
    match = create_test_table(create_user("ann"), None)
    tasks.advance_due_matches([match.pk])
    assert Match.objects.exists()
    Match.objects.update(due_at=match.created)
    tasks.advance_due_matches([match.pk])
    assert not Match.objects.exists()


def test_anonymous_table_hides_identities_until_guesses_are_submitted(admin_user):
    ann, ben = create_user("ann_x"), create_user("ben_x")
    match = play_until(
        create_test_table(ann, ben, anonymous=True), lambda live_state: live_state.game.number > 8, choose_first_option
    )

    def get_all_page_text(user):
        paths = [
            "/lobby/",
            "/matches/",
            f"/matches/{match.code}/",
            "/api/v1/matches/",
            f"/api/v1/matches/{match.code}/",
        ]
        if not reload_match(match).is_active:
            paths += [f"/matches/{match.code}/{page}" for page in ("?view=all", "analysis/", "decisions/")]
        text = "".join(create_client(user).get(path).text for path in paths)
        # The archive's agent filter and the viewer's own account link reveal nothing about the match.
        username = user.username if user else ""
        return re.sub(rf'<option value="strong">|> ?{username} ?</a>', "", collapse_whitespace(text))

    def find_identity_leaks(user):
        search_result_count = create_client(user).get("/api/v1/matches/?agent=strong").json()["count"]
        text = get_all_page_text(user)
        leaked_words = [word for word in ("ann_x", "ben_x", "strong", "Suspects", "Intent:") if word in text]
        return leaked_words or search_result_count

    assert not any(map(find_identity_leaks, (None, ann, admin_user)))
    match = play_until(match, choose=choose_first_option)
    assert not any(map(find_identity_leaks, (None, ann, admin_user)))
    ben_seat_name = match.seats.get(user=ben).name
    create_client(ann).post(f"/tables/{match.code}/guess/", {"people": [ben_seat_name]})
    assert "told person from agent for 4 of 4" in get_all_page_text(ann)
    assert not find_identity_leaks(ben)
    create_client(ben).post(f"/tables/{match.code}/guess/")
    assert "ann_x" in get_all_page_text(None)


def test_quick_play_enforces_tables_per_visitor(client):
    urls = [client.post("/play/").url for _ in range(limits.MAX_TABLES_PER_VISITOR + 1)]
    assert "You are" in client.get(urls[0]).text
    assert urls[-1] == "/lobby/"
    assert Match.objects.count() == limits.MAX_TABLES_PER_VISITOR


def test_visitor_can_seat_only_agents_open_to_visitors(client):
    assert client.post("/play/", {"agent": "smollm2-135m"}).status_code == 404
    Agent.objects.filter(name="smollm2-135m").update(open_to_visitors=True)
    assert client.post("/play/", {"agent": "smollm2-135m"}).status_code == 302


def test_moves_are_rate_limited():
    match = create_test_table(create_user("ann"))
    seat = match.seats.first()
    with pytest.raises(LimitExceededError):
        for _ in range(2 * MOVE_RATE_LIMIT.max_count + 2):
            submit_move(seat, 99, "")


def test_notes_are_private_and_length_limited():
    ann, ben = create_user("ann"), create_user("ben")
    match = create_test_table(ann, ben)
    create_client(ann).post(f"/tables/{match.code}/notes/", {"notes": "</textarea>Bob fibs"})
    assert "&lt;/textarea&gt;Bob fibs" in create_client(ann).get(match.get_absolute_url()).text
    assert "Bob fibs" not in create_client(ben).get(match.get_absolute_url()).text
    with pytest.raises(InvalidInputError, match="5,000"):
        save_notes(match.seats.first(), "x" * 5001)


@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_table_form_defaults_create_table(client, game):
    url = f"/tables/new/?game={game.name}&size={game.sizes[-1]}"
    form = client.get(url).context["form"]
    data = {field.name: field.initial for field in form if field.initial is not None}
    assert client.post(url, data | {"visibility": "staff"}).status_code == 200
    assert client.post(url, data | {"visibility": "unlisted"}).status_code == 302
    assert Match.objects.get().setup["options"] == game.parse_options(game.sizes[-1], {})
