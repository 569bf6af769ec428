"""Size limits, rate limits and quotas. Size limits are tested on a real web process with restricted memory."""

import socket
import sys
from contextlib import suppress
from itertools import repeat

import httpx2
import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from parlour.core import limits
from parlour.core.rate_limits import RateLimit
from parlour.matches.models import Match
from parlour.operations.ports import LOOPBACK, run_server_process
from tests.processes import LocalSite
from tests.site.helpers import create_client, create_user, play_until, reload_match
from tests.studies.raters import RaterClient, create_open_study

MEGABYTE = b"x" * 2**20


@pytest.fixture(scope="module")
def guest_client(tmp_path_factory):
    """A guest's client for a web process that is limited to 150 MB of additional memory and 20 MB per file."""
    site = LocalSite(tmp_path_factory.mktemp("limits"))
    command = [sys.executable, "-m", "parlour", "web", "--port", str(site.port)]
    with (
        run_server_process(command, site.port, env=site.env) as server,
        httpx2.Client(base_url=site.url, trust_env=False, timeout=60) as client,
    ):
        client.headers["Authorization"] = "Token " + client.post("/api/v1/tokens/", json={}).json()["token"]
        process = psutil.Process(server.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + 150 * 2**20,) * 2)
        process.rlimit(psutil.RLIMIT_FSIZE, (20 * 2**20,) * 2)
        yield client
        assert client.get("/healthz").status_code == 200


@pytest.mark.parametrize(
    ("path", "message"), [("/login/", "2,621,440 bytes at most"), ("/api/v1/tables/", "1,000,000 bytes at most")]
)
def test_oversized_body_is_rejected_without_buffering(guest_client, path, message):
    response = guest_client.post(path, content=repeat(MEGABYTE, 300))
    assert response.status_code == 400
    assert message in response.text


@pytest.mark.parametrize(
    ("body", "message"),
    [("[" * 999_999, "recursion limit"), ('{"seats": [' + "[]," * 300_000 + "[]]}", "25,000 values")],
    ids=["deep", "wide"],
)
def test_deep_or_wide_json_is_rejected(guest_client, body, message):
    response = guest_client.post("/api/v1/tables/", content=body, headers={"Content-Type": "application/json"})
    assert response.status_code == 400
    assert message in response.text


def test_oversized_header_is_rejected(guest_client):
    with socket.create_connection((LOOPBACK, guest_client.base_url.port), timeout=60) as connection:
        with suppress(ConnectionError):
            for chunk in (b"GET / HTTP/1.1\r\nCookie: ", *repeat(MEGABYTE, 300)):
                connection.sendall(chunk)
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(("size", "code"), [(1, 1003), (limits.MAX_WEBSOCKET_MESSAGE_BYTES + 1, 1009)])
def test_websocket_closes_on_client_message(guest_client, size, code):
    table = guest_client.post("/api/v1/tables/", json={"game": "avalon", "seats": ["strong"] * 5}).json()
    with connect(f"ws://{LOOPBACK}:{guest_client.base_url.port}/ws/matches/{table['code']}/", proxy=None) as connection:
        connection.recv(60)
        connection.send("x" * size)
        with pytest.raises(ConnectionClosed, match=str(code)):
            connection.recv(60)


def test_rate_limit_counter_is_not_evicted_by_other_keys():
    rate_limit = RateLimit("test", 1, 10**9)
    assert all(map(rate_limit.try_acquire, range(2000)))
    assert not rate_limit.try_acquire(0)


CREATE_TABLE_REQUEST = ("/api/v1/tables/", {"game": "avalon", "seats": ["@open"] * 5})
SINGLE_USE_LIMIT = RateLimit("test", 1, 10**9)
ACCOUNT_LIMIT_TARGET = "parlour.accounts.guests.ACCOUNT_CREATION_RATE_LIMIT"


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("target", "limit", "request_args", "message"),
    [
        ("parlour.core.limits.MAX_TABLES_PER_SITE", 1, CREATE_TABLE_REQUEST, "Every table is taken"),
        (
            "parlour.core.rate_limits.TABLE_CREATION_RATE_LIMIT",
            SINGLE_USE_LIMIT,
            CREATE_TABLE_REQUEST,
            "Too many tables",
        ),
        ("parlour.http.api.API_RATE_LIMIT", SINGLE_USE_LIMIT, CREATE_TABLE_REQUEST, "throttled"),
        (ACCOUNT_LIMIT_TARGET, SINGLE_USE_LIMIT, ("/api/v1/tokens/", {}), "Too many new players"),
    ],
    ids=["site quota", "table rate", "API rate", "account rate"],
)
def test_exceeded_limit_returns_429_with_reason(monkeypatch, target, limit, request_args, message):
    monkeypatch.setattr(target, limit)
    client = create_client(create_user("ann"))
    first, second = (client.post(*request_args, "application/json") for _ in range(2))
    assert first.status_code == 201
    assert second.status_code == 429
    assert message in second.text


@pytest.mark.django_db
def test_active_tables_are_limited_per_address(monkeypatch, researcher):
    assert 50 * limits.MAX_TABLES_PER_VISITOR <= limits.MAX_ACTIVE_TABLES_PER_ADDRESS
    assert limits.MAX_ACTIVE_TABLES_PER_ADDRESS < limits.MAX_TABLES_PER_SITE / 3
    monkeypatch.setattr(limits, "MAX_ACTIVE_TABLES_PER_ADDRESS", 3)
    fields = create_client(None).get("/tables/new/").context["form"]
    form = {field.name: field.initial or "" for field in fields} | {"visibility": "public"}
    requests = [("/play/",), (*CREATE_TABLE_REQUEST, "application/json"), ("/tables/new/", form)]
    ann, ben = create_client(create_user("ann")), create_client(create_user("ben"))
    assert [ann.post(*request_args).status_code for request_args in requests] == [302, 201, 302]
    assert all("from your address are going" in ben.post(*request_args, follow=True).text for request_args in requests)
    live_match, waiting_match, _ = Match.objects.order_by("id")
    assert ben.post(f"/api/v1/tables/{waiting_match.code}/join/", {}, "application/json").status_code == 200
    assert reload_match(play_until(live_match)).origin is None
    assert ben.post(*requests[1]).status_code == 201
    assert ben.post(*requests[1], REMOTE_ADDR="127.0.0.2").status_code == 201
    assert create_client(researcher).post(*requests[1]).status_code == 201


@pytest.mark.django_db
def test_research_table_capacity_is_reserved(monkeypatch, researcher):
    study = create_open_study(kind="play")
    monkeypatch.setattr(limits, "MAX_TABLES_PER_SITE", 1)
    monkeypatch.setattr(limits, "RESERVED_RESEARCH_TABLES", 2)
    ann, ben, staff = map(create_client, (create_user("ann"), create_user("ben"), researcher))
    code = ann.post(*CREATE_TABLE_REQUEST, "application/json").json()["code"]
    assert "Every table is taken" in ben.post(*CREATE_TABLE_REQUEST, "application/json", REMOTE_ADDR="127.0.0.2").text
    assert ben.post(f"/api/v1/tables/{code}/join/", {}, "application/json").status_code == 200
    participant = RaterClient(study).pass_comprehension_check()
    participant.post_step("rating")
    assert participant.rater.sitting.match.is_active
    assert [staff.post(*CREATE_TABLE_REQUEST, "application/json").status_code for _ in range(2)] == [201, 429]


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("first", "second", "is_same_key"),
    [
        ("2001:db8:0:1::1", "2001:DB8:0:1:ffff::2", True),
        ("2001:db8:0:1::1", "2001:db8:0:2::1", False),
        ("fe80::1%eth0", "fe80::2", True),
        ("::ffff:192.0.2.1", "192.0.2.1", True),
        ("::ffff:192.0.2.1", "::ffff:192.0.2.2", False),
        ("192.0.2.1", "192.0.2.2", False),
        ("unknown", "", True),
    ],
)
def test_rate_limit_key_normalizes_ip_address(client, monkeypatch, first, second, is_same_key):
    monkeypatch.setattr(ACCOUNT_LIMIT_TARGET, SINGLE_USE_LIMIT)
    responses = [client.post("/api/v1/tokens/", {}, "application/json", REMOTE_ADDR=host) for host in (first, second)]
    assert [response.status_code for response in responses] == [201, 429 if is_same_key else 201]


@pytest.mark.django_db
def test_api_page_size_is_capped_at_200(client):
    match_fields = {"game": "avalon", "size": 5, "state": "finished", "visibility": "public", "setup": {"options": {}}}
    Match.objects.bulk_create(Match(**match_fields) for _ in range(201))
    assert len(client.get("/api/v1/matches/?page_size=999999").json()["results"]) == 200


@pytest.mark.django_db
def test_excess_form_fields_and_long_search_are_rejected(client):
    assert "too large" in client.post("/login/", dict.fromkeys(range(1001), "")).text
    assert "at most 200 characters" in client.get("/api/v1/matches/", {"q": "x" * 201}).text
