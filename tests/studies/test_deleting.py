"""Deletion concurrent with a worker's transaction. SQLite serialises writers, so these tests use Postgres."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import psycopg
import pytest

from parlour_bench.site_fixture import STUDY_PAYLOAD
from tests.processes import LocalSite, provide_postgres_url, wait_until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with provide_postgres_url() as url, LocalSite(tmp_path_factory.mktemp("home"), DATABASE_URL=url) as site:
        yield site
    assert "Traceback" not in site.log, site.log


@pytest.fixture
def admin(server):
    def add_csrf_header(request):
        request.headers["X-CSRFToken"] = client.cookies.get("csrftoken", "")

    with httpx2.Client(
        base_url=server.url, trust_env=False, timeout=60, event_hooks={"request": [add_csrf_header]}
    ) as client:
        client.get("/login/")
        client.post("/login/", data={"username": "admin", "password": server.password})
        yield client


def send_during_transaction(server, first_sql, send_request, second_sql):
    """Call `send_request` between `first_sql` and `second_sql` of one transaction, and return its response."""
    with ThreadPoolExecutor(1) as pool, psycopg.connect(server.env["DATABASE_URL"]) as worker:
        assert worker.execute(first_sql).rowcount
        response = pool.submit(send_request)
        wait_until(lambda: worker.execute("SELECT 1 FROM pg_locks WHERE NOT granted").rowcount)
        assert worker.execute(second_sql).rowcount
    return response.result()


@pytest.mark.slow
def test_draft_is_deleted_while_a_worker_stores_its_game(server, admin):
    study_id = admin.post("/api/v1/studies/", json=STUDY_PAYLOAD).json()["id"]
    study_url = f"/api/v1/studies/{study_id}/"
    wait_until(lambda: admin.get(study_url).json()["pairing"] == "done")
    response = send_during_transaction(
        server,
        "UPDATE studies_pairing SET done = done + 1",
        lambda: admin.post(f"/studies/{study_id}/delete/"),
        "INSERT INTO studies_pair (study_id, number, opponent, opponent_models, kept)"
        f" VALUES ({study_id}, 3, 'strong', '[]', false)",
    )
    assert response.status_code == 302
    assert admin.get(study_url).status_code == 404


def test_participant_withdraws_while_a_worker_updates_their_match(server, admin):
    study_id = admin.post("/api/v1/studies/", json=STUDY_PAYLOAD | {"kind": "play"}).json()["id"]
    link = admin.post(f"/api/v1/studies/{study_id}/state/", json={"move": "launch"}).json()["link"]
    rater_url = admin.post(f"/join/{link}/", data={"agree": ""}).headers["Location"]
    for step in ("guide", "check", "rating"):
        admin.post(rater_url, data={"step": step, "q1": 1, "q2": 2, "q3": 0, "try": 0})
    table_url = admin.get(rater_url).headers["Location"]
    response = send_during_transaction(
        server,
        "UPDATE matches_match SET version = version + 1 WHERE state = 'live'",
        lambda: admin.post(f"{rater_url}withdraw/"),
        "UPDATE matches_seat SET lease_until = NULL",
    )
    assert response.status_code == 200
    assert admin.get(rater_url).status_code == 410
    assert admin.get(table_url).status_code == 404
