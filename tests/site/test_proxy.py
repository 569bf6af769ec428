"""The site over https, behind the Compose file's proxy."""

import socket
import subprocess
import time
from contextlib import ExitStack
from http.client import HTTPConnection

import httpx2
import pytest
from playwright.sync_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from parlour.core import limits
from parlour.core.rate_limits import LOGIN_NAME_RATE_LIMIT
from parlour.operations.ports import LOOPBACK
from tests.browser_helpers import create_table_in_browser, play_in_browser, wait_for_board
from tests.processes import COMPOSE_PATH, wait_until
from tests.site.proxy import ProxiedClusterSite


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ProxiedClusterSite(
        tmp_path_factory.mktemp("proxied"), DJANGO_SETTINGS_MODULE="tests.site.proxy_settings"
    ) as running:
        yield running
    assert "Traceback" not in running.log, running.log


@pytest.fixture(scope="module", autouse=True)
def idle_connection(cluster):
    """A keep-alive connection to a web process, and the time of its last use. It idles while the other tests run."""
    connection = HTTPConnection(*cluster.web_addresses[0])
    connection.request("GET", "/healthz", headers={"Host": "localhost"})
    connection.getresponse().read()
    yield connection, time.monotonic()
    connection.close()


@pytest.mark.slow
def test_unmodified_caddyfile_is_valid(cluster):
    env = cluster.programs["proxy"].options["env"] | {"PARLOUR_URL": "https://parlour.example.org"}
    subprocess.run(["caddy", "validate", "--config", COMPOSE_PATH.parent / "Caddyfile"], env=env, check=True)


@pytest.mark.slow
def test_user_logs_in_and_plays_over_https(cluster, new_page):
    page, sockets, failed_urls = new_page(ignore_https_errors=True), [], []
    page.on("websocket", lambda websocket: sockets.append(websocket.url))
    page.on("response", lambda response: response.status >= 400 and failed_urls.append(response.url))
    cluster.log_in(page)
    assert {cookie["name"]: cookie["secure"] for cookie in page.context.cookies()} == {
        "csrftoken": True,
        "sessionid": True,
    }
    create_table_in_browser(page, cluster, "one-night", {1: "@open"}, discussion_rounds="1")
    expect(page.locator("#invitation")).to_contain_text(f"{cluster.url}/matches/")
    page.get_by_role("button", name="Give the open seats to bots").click()
    page.get_by_role("button", name="I'm ready").click()
    wait_for_board(page)
    play_in_browser([page])
    expect(page.locator("#log")).to_contain_text("I trust <b>Carol</b>.")
    assert [url.partition("/ws/")[0] for url in sockets] == [f"wss://localhost:{cluster.port}"]
    assert not failed_urls


@pytest.mark.slow
def test_http_redirects_to_https(cluster):
    response = httpx2.get(f"http://localhost:{cluster.plain_port}/lobby/", trust_env=False)
    assert response.headers["Location"] == f"{cluster.url}/lobby/"


@pytest.mark.slow
def test_size_limit_errors_reach_client(cluster):
    with cluster.create_client() as client:
        body = b"a" * 10 * limits.MAX_FORM_BYTES
        assert client.post("/login/", content=body).text == limits.FORM_TOO_LARGE_MESSAGE
        assert client.post("/api/v1/tokens/", content=body).json() == {"detail": limits.API_TOO_LARGE_MESSAGE}
        for size, status in ((limits.MAX_HEADER_BYTES - 1000, 200), (limits.MAX_HEADER_BYTES + 10_000, 431)):
            assert client.get("/healthz", headers={"Cookie": "a" * size}).status_code == status


@pytest.mark.slow
def test_rate_limit_ignores_client_supplied_forwarded_for(cluster):
    def is_rate_limited(address, forwarded_for):
        with cluster.create_client(address, headers={"X-Forwarded-For": forwarded_for}) as client:
            return "Too many attempts" in client.post("/api/v1/tokens/", json={"username": "ann"}).text

    assert any(
        is_rate_limited("127.0.0.2", f"127.0.2.{number}") for number in range(2 * LOGIN_NAME_RATE_LIMIT.max_count + 1)
    )
    assert not is_rate_limited("127.0.0.3", "127.0.0.2")


@pytest.mark.slow
def test_connection_limit_ignores_client_supplied_forwarded_for(cluster):
    with cluster.create_client() as client:
        client.headers["Authorization"] = f"Token {client.post('/api/v1/tokens/', json={}).json()['token']}"
        code = client.post("/api/v1/tables/", json={"game": "avalon", "seats": ["@me", *["strong"] * 4]}).json()["code"]

    def open_websocket(address, forwarded_for):
        sock = socket.create_connection((LOOPBACK, cluster.port), source_address=(address, 0))
        url = f"wss://localhost:{cluster.port}/ws/matches/{code}/"
        return connect(url, sock=sock, ssl=cluster.ssl_context, additional_headers={"X-Forwarded-For": forwarded_for})

    with ExitStack() as sockets:
        for _ in cluster.web_addresses:  # The proxy balances round-robin.
            assert sockets.enter_context(open_websocket("127.0.0.2", LOOPBACK)).recv(10)
        with pytest.raises(InvalidStatus, match="429"):
            open_websocket("127.0.0.2", "127.0.0.4")
        assert sockets.enter_context(open_websocket("127.0.0.3", "127.0.0.2")).recv(10)


@pytest.mark.slow
def test_proxy_refreshes_upstream_dns_sooner_than_by_default(cluster):
    """Caddy's default interval is 60 seconds."""
    initial_count = cluster.dns_lookup_count
    with cluster.create_client() as client:
        wait_until(lambda: client.get("/healthz").is_success and cluster.dns_lookup_count > initial_count, 30)


@pytest.mark.slow
def test_web_process_keeps_idle_connection_open(idle_connection):
    connection, idle_since = idle_connection
    time.sleep(max(idle_since + 6 - time.monotonic(), 0))  # Uvicorn's default keep-alive timeout is 5 seconds.
    connection.request("GET", "/healthz", headers={"Host": "localhost"})
    assert connection.getresponse().status == 200
