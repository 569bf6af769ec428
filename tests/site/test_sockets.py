"""WebSockets and connection limits on an in-process server. Tests commit their rows, so that its threads see them."""

import asyncio
import re
import socket
import threading
from contextlib import suppress

import httpx2
import pytest
import uvicorn
from django.contrib.sessions.models import Session
from django.utils import timezone
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from parlour.accounts.models import User
from parlour.agents.models import Agent, AgentVersion
from parlour.core import limits
from parlour.live import lobby, runner
from parlour.live.broadcaster import BROADCASTER
from parlour.live.state import load_live_state
from parlour.matches.models import Match
from parlour.operations.backups import has_data
from parlour_games import serial
from parlour_games.batch import play
from parlour_games.engine import EVERYONE, PUBLIC, Dealt, Removed, Table
from parlour_games.engine import Match as Engine
from parlour_games.registry import GAMES
from parlour_games.testing.noninterference import RandomSpeechPolicy, generate_indistinguishable_pairs
from tests.processes import wait_until
from tests.site.helpers import create_client, create_test_table, create_user, reload_match


@pytest.fixture(scope="module")
def port():
    from parlour.asgi import application

    listener = socket.create_server(("127.0.0.1", 0))
    # The default send buffer holds megabytes, more than a game sends, so a stalled client would go undetected.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    server = uvicorn.Server(uvicorn.Config(application, lifespan="off", log_config=None))
    thread = threading.Thread(target=lambda: asyncio.run(server.serve([listener])))
    thread.start()
    wait_until(lambda: server.started)
    yield listener.getsockname()[1]
    server.should_exit = True
    thread.join()


@pytest.fixture
def open_websocket(port, django_db_setup, django_db_blocker):
    def connect_to_match(match, user=None, query="", headers=(), **options):
        cookie = create_client(user).cookies.output(attrs=[], header="", sep=";").strip()
        url = f"ws://127.0.0.1:{port}/ws/matches/{match.code}/?{query}"
        headers = {"Cookie": cookie, **dict(headers)}
        return connect(url, additional_headers=headers, proxy=None, **{"max_queue": None, **options})

    with django_db_blocker.unblock():
        yield connect_to_match
        for model in (Match, AgentVersion, User, Session):
            model.objects.all().delete()
        assert not has_data(), "Committed rows would leak into later tests."


def wait_for_broadcast(match):
    """Wait until every subscriber group of `match` has received its current version."""
    version = reload_match(match).version
    wait_until(
        lambda: all(group.version == version for group in list(BROADCASTER.groups_by_match[match.pk].values())),
        poll_seconds=0.002,
    )


def drain_frames(socket):
    frames = []
    with suppress(TimeoutError):
        while True:
            frames.append(socket.recv(0.15))
    return frames


def collect_viewer_output(engine_match, viewer, open_websocket):
    """Replay `engine_match` at an all-human table, and return the frames, page and API responses for `viewer`."""
    user = create_user(f"viewer-{User.objects.count()}")
    players = [user if seat == viewer else create_user(f"other-{User.objects.count()}") for seat in engine_match.seats]
    match = lobby.create_table(engine_match.game, players, host=None)
    match.seats.update(label="someone")
    Match.objects.filter(pk=match.pk).update(setup=serial.dump_setup(engine_match.setup), lineup="")
    with open_websocket(match, user) as socket:
        frames = [socket.recv(10)]
        for number in range(engine_match.number):
            for answer in (answer for answer in engine_match.answers if answer.step == number):
                reply = serial.dump_reply(answer.reply)
                match.answers.create(step=number, seat=answer.seat, kind=answer.kind, reply=reply)
                match.update_and_notify()
                wait_for_broadcast(match)
            match.update_and_notify(step=number + 1, opened_at=timezone.now())
            wait_for_broadcast(match)
        frames += drain_frames(socket)
    client = create_client(user)
    page = client.get(match.get_absolute_url()).text
    api = [client.get(f"/api/v1/{path}".format(match.code)).text for path in ("matches/{}/events/", "tables/{}/")]
    volatile_pattern = (
        rf'{match.code}|{match.invitation}|{user.username}|(deadline|now|Token|token"\s+value)"?[=:] ?"[^"]+"'
    )
    return [re.sub(volatile_pattern, "", text) for text in (*frames, page, *api)]


def create_match_pair(game, viewer):
    """Return the first 16 steps of two matches that differ only in secrets hidden from `viewer`."""
    pairs = (
        [engine_match.fork(at=min(engine_match.number, 16)) for engine_match in pair]
        for pair in generate_indistinguishable_pairs(game.setup(seed=2), viewer)
    )
    return next((first, second) for first, second in pairs if first.log != second.log)


@pytest.mark.parametrize("viewer", [PUBLIC, "Bob"])
@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_frames_page_and_api_are_independent_of_secrets(game, viewer, open_websocket):
    first, second = (
        collect_viewer_output(engine_match, viewer, open_websocket) for engine_match in create_match_pair(game, viewer)
    )
    assert len(first) > 4
    assert first == second


def test_noninterference_check_detects_leaked_role(open_websocket, monkeypatch):
    pair = next(
        pair
        for pair in generate_indistinguishable_pairs(GAMES["avalon"].setup(seed=2), count=20)
        if pair[0].dealt != pair[1].dealt
    )
    emit = Table.emit

    def emit_with_leak(self, event, audience):
        emit(self, event, audience=EVERYONE if isinstance(event, Dealt) else audience)

    monkeypatch.setattr(Table, "emit", emit_with_leak)
    first, second = (collect_viewer_output(engine_match.fork(at=1), PUBLIC, open_websocket) for engine_match in pair)
    assert first[0] != second[0]


@pytest.mark.django_db  # pytest-django creates the test database only if a collected test has this mark.
@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_removed_seats_receive_no_private_events(game):
    for seed in range(20):
        removed_seats = set()
        for event, audience, _ in play(Engine(game.setup(seed=seed)), RandomSpeechPolicy()).log:
            assert removed_seats.isdisjoint(audience), event
            if isinstance(event, Removed):
                removed_seats.add(event.seat)


def test_websocket_requires_permission_for_view(open_websocket):
    ann, ben, admin = create_user("ann"), create_user("ben"), create_user("admin", is_staff=True, is_superuser=True)
    match, staff_match = create_test_table(ann, ben), create_test_table(visibility="staff")
    with open_websocket(match, ann, "view=Alice") as socket:
        assert "You are Alice" in socket.recv(10)
    with open_websocket(staff_match, admin, "view=all") as socket:
        assert "Merlin" in socket.recv(10)
    forbidden = [
        (match, ben, "view=Alice"),
        (match, None, "view=Alice"),
        (match, admin, "view=all"),
        (staff_match, ann, ""),
    ]
    for attempt in forbidden:
        with pytest.raises(InvalidStatus, match="403"), open_websocket(*attempt):
            pass


@pytest.mark.parametrize("origin", ["http://elsewhere.example", "http://127.0.0.1:1", "null"])
def test_cross_origin_websocket_is_rejected(open_websocket, origin, port):
    match = create_test_table()
    with open_websocket(match, origin=f"http://127.0.0.1:{port}") as socket:
        assert socket.recv(10)
    with pytest.raises(InvalidStatus, match="403"), open_websocket(match, origin=origin):
        pass


def test_modified_static_file_is_served_completely(port, tmp_path, monkeypatch):
    from parlour.asgi import static_application

    monkeypatch.setattr(static_application, "directories", [(f"{tmp_path}/", "/static/")])
    for text in ("a {}", "a, b, c {}"):
        (tmp_path / "site.css").write_text(text)
        assert httpx2.get(f"http://127.0.0.1:{port}/static/site.css", trust_env=False).text == text


CLIENT_HEADERS, SAME_PREFIX_HEADERS, OTHER_ADDRESS_HEADERS = (
    {"X-Forwarded-For": host} for host in ("2001:db8::1", "2001:db8::2", "192.0.2.1")
)


@pytest.fixture
def limiter(port):
    from parlour.asgi import connection_limiter

    yield connection_limiter
    wait_until(lambda: not connection_limiter.open_connection_counts)
    connection_limiter.request_counts.clear()


def test_open_websockets_are_limited_per_address(open_websocket, limiter, monkeypatch):
    monkeypatch.setattr(limits, "MAX_OPEN_WEBSOCKETS", 1)
    match = create_test_table()
    with (
        open_websocket(match, headers=CLIENT_HEADERS),
        open_websocket(match, headers=OTHER_ADDRESS_HEADERS),
        open_websocket(match),
        open_websocket(match),
    ):
        with pytest.raises(InvalidStatus, match="429") as rejection, open_websocket(match, headers=SAME_PREFIX_HEADERS):
            pass
        assert b"Close some pages" in rejection.value.response.body
    wait_until(lambda: not limiter.open_connection_counts)
    with open_websocket(match, headers=SAME_PREFIX_HEADERS) as websocket:
        assert websocket.recv(10)


def test_request_rate_is_limited_per_address(open_websocket, limiter, port, monkeypatch):
    monkeypatch.setattr(limits, "MAX_REQUESTS_PER_WINDOW", 2)
    monkeypatch.setattr(limits, "REQUEST_WINDOW_SECONDS", 10**9)
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        assert [
            client.get("/login/", headers=headers).status_code
            for headers in (CLIENT_HEADERS, SAME_PREFIX_HEADERS, CLIENT_HEADERS)
        ] == [200, 200, 429]
        page, api = (
            client.get("/lobby/", headers=CLIENT_HEADERS),
            client.get("/api/v1/matches/", headers=CLIENT_HEADERS),
        )
        assert "Wait a few seconds" in page.text
        assert api.json() == {"detail": page.text}
        assert page.headers["Retry-After"] == str(10**9)
        assert client.get("/static/art.svg", headers=CLIENT_HEADERS).status_code == 200
        assert {
            client.get("/login/", headers=headers).status_code for headers in (OTHER_ADDRESS_HEADERS, {}, {}, {})
        } == {200}
        limiter.window_index -= 1
        assert client.get("/login/", headers=CLIENT_HEADERS).status_code == 200


def test_concurrent_requests_are_limited_per_address(open_websocket, limiter, port, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONCURRENT_REQUESTS", 1)
    with socket.create_connection(("127.0.0.1", port)) as slow_socket:
        slow_socket.sendall(b"POST /login/ HTTP/1.1\r\nHost: localhost\r\nX-Forwarded-For: 2001:db8::1\r\n")
        slow_socket.sendall(b"Content-Length: 9\r\n\r\n")
        wait_until(lambda: limiter.open_connection_counts)
        assert (
            "requests waiting" in httpx2.get(f"http://127.0.0.1:{port}/", headers=CLIENT_HEADERS, trust_env=False).text
        )


def advance_step(match):
    with load_live_state(reload_match(match)) as state:
        runner.process_step(state)


def extract_log_lines(frames):
    return re.findall(r'<li\s+class="line.*?</li>', "".join(frames), re.DOTALL)


def test_reconnect_with_cursor_delivers_each_line_once(open_websocket):
    match, received_lines = create_test_table(), []
    for _ in range(3):
        with open_websocket(match, query=f"cursor={len(received_lines)}") as socket:
            for _ in range(4):
                advance_step(match)
            frames = [socket.recv(10)]
            wait_for_broadcast(match)
            received_lines += extract_log_lines(frames + drain_frames(socket))
        advance_step(match)
    with open_websocket(match, query=f"cursor={len(received_lines)}") as socket:
        received_lines += extract_log_lines([socket.recv(10)])
    assert len(received_lines) > 15
    assert received_lines == extract_log_lines([create_client(None).get(match.get_absolute_url()).text])


def test_stalled_subscriber_is_disconnected_without_blocking_others(open_websocket, port):
    setup = GAMES["avalon"].setup(10, seed=1, options={"discussion_rounds": 10})
    match = lobby.create_table(GAMES["avalon"], [Agent.objects.get_by_name("strong")] * 10, host=None, setup=setup)
    small_buffer_socket = socket.socket()
    small_buffer_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    small_buffer_socket.connect(("127.0.0.1", port))
    with (
        open_websocket(match, sock=small_buffer_socket, max_queue=1, compression=None) as stalled,
        open_websocket(match) as healthy,
    ):
        healthy.recv(10)
        stalled.recv(10)
        subscribers = list(next(iter(BROADCASTER.groups_by_match[match.pk].values())).subscribers)
        while not any(subscriber.close_code for subscriber in subscribers):
            assert reload_match(match).is_active
            advance_step(match)
            assert healthy.recv(10)
        with pytest.raises(ConnectionClosed, match="1013"):
            while True:
                stalled.recv(10)


def change_password(user):
    user.set_password("another password")
    user.save()


REVOCATIONS = {
    "password change": change_password,
    "logout": lambda user: Session.objects.all().delete(),
    "deactivation": lambda user: User.objects.filter(pk=user.pk).update(is_active=False),
    "demotion": lambda user: user.set_role("player"),
}


@pytest.mark.parametrize("revoke_access", REVOCATIONS.values(), ids=REVOCATIONS)
def test_no_frame_is_sent_after_access_ends(open_websocket, revoke_access):
    user, match = create_user("ann", is_staff=True), create_test_table(visibility="staff")
    with open_websocket(match, user, "view=all") as socket:
        socket.recv(10)
        revoke_access(user)
        advance_step(match)
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(10)


def test_unpublishing_closes_only_unauthorized_sockets(open_websocket):
    match = create_test_table()
    with open_websocket(match) as visitor, open_websocket(match, create_user("ann", is_staff=True)) as researcher:
        visitor.recv(10)
        researcher.recv(10)
        Match.objects.filter(pk=match.pk).update(visibility="staff")
        advance_step(match)
        assert researcher.recv(10)
        with pytest.raises(ConnectionClosed, match="1008"):
            visitor.recv(10)
