"""End-to-end browser test: watch, play, train, seat the checkpoint, and rate it blind."""

import re

import httpx2
import pytest
from moto.server import ThreadedMotoServer
from playwright.sync_api import expect

from parlour.operations.ports import find_free_port
from tests.browser_helpers import create_table_in_browser, play_in_browser
from tests.processes import ClusterSite, LocalSite
from tests.studies.test_browser import press, qualify, score
from tests.tiny_model import write_tiny_model

JOB_TIMEOUT_MS = 180_000


@pytest.fixture
def s3():
    """Start a mock S3 server and yield its environment variables, so that processes share no directory."""
    server = ThreadedMotoServer("127.0.0.1", port := find_free_port(), verbose=False)
    server.start()
    httpx2.put(f"http://127.0.0.1:{port}/lab", trust_env=False).raise_for_status()
    aws = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    aws |= {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}
    yield {"PARLOUR_S3_BUCKET": "lab", "PARLOUR_STORAGE": ""} | {f"AWS_{name}": value for name, value in aws.items()}
    server.stop()


@pytest.fixture(
    params=[pytest.param(LocalSite, marks=pytest.mark.slow), ClusterSite], ids=["embedded", "postgres-redis-s3"]
)
def deployment(request, tmp_path):
    env = request.getfixturevalue("s3") if request.param is ClusterSite else {}
    with request.param(tmp_path / "home", OMP_NUM_THREADS="1", **env) as site:
        yield site
    assert "Traceback" not in site.log, site.log


def test_play_train_and_rate_end_to_end(deployment, new_page, tmp_path):
    # A visitor plays against bots while a spectator watches, on the second web process if there is one.
    player, spectator = new_page(), new_page()
    create_table_in_browser(player, deployment, "avalon", {}, discussion="per_mission")
    spectator.goto(player.url.replace(deployment.url, deployment.other_url))
    expect(player.get_by_label("Your role")).to_contain_text("You are Alice")
    expect(spectator.locator("#board .role")).to_have_count(0)
    play_in_browser([player])
    expect(spectator.locator("#log")).to_contain_text("I trust <b>Carol</b>.")
    spectator.get_by_role("link", name="Open the replay").click()
    spectator.wait_for_url("**at=start")
    spectator.goto(spectator.url.replace("at=start", "at=end"))
    expect(spectator.locator("#board .role")).to_have_count(5)

    # An admin trains, and the page draws the curve.
    admin = new_page()
    deployment.log_in(admin)
    admin.goto(f"{deployment.url}/training/new/?recipe=avalon-reading-cpu")
    admin.get_by_label("Model", exact=True).fill(write_tiny_model(tmp_path / "tiny"))
    admin.get_by_label("Steps").fill("3")
    admin.get_by_label("Held-out deals").fill("4")
    press(admin, "Queue the job")
    expect(admin.locator(".chart polyline").first).to_be_attached(timeout=JOB_TIMEOUT_MS)
    admin.get_by_role("link", name="Open the checkpoint").click(timeout=JOB_TIMEOUT_MS)
    admin.wait_for_url("**/checkpoints/**")
    checkpoint, name = admin.url, admin.get_by_role("heading", level=1).inner_text()

    # The checkpoint can be seated immediately, and its prompts and raw replies are recorded.
    create_table_in_browser(admin, deployment, "avalon", {1: name}, discussion="none")
    expect(admin.locator("#board")).to_contain_text(name)
    play_in_browser([admin])
    admin.get_by_role("link", name="Open the replay").click()
    admin.get_by_role("link", name="Decisions").click()
    admin.get_by_role("link", name="Bob").click()
    admin.get_by_text("Prompt and raw reply").first.click()
    expect(admin.locator("details[open] pre").last).to_have_text(re.compile(r'^\{"(move|suspects)"'))

    # The checkpoint and its base model play the same deals, and two raters rate the games blind.
    admin.goto(checkpoint)
    admin.get_by_role("link", name="Open a study").click()
    admin.get_by_label("Name").fill("Loop")
    admin.get_by_label("Pairs to play").fill("4")
    admin.get_by_text("House rules").click()
    admin.locator("[name=option_discussion]").select_option("none")
    press(admin, "Create the draft")
    expect(admin.get_by_text("4 of 4 pairs kept")).to_be_visible(timeout=JOB_TIMEOUT_MS)
    press(admin, "Launch")
    link = admin.locator("#open-link").inner_text()
    for url in (deployment.url, deployment.other_url):
        rater = new_page()
        qualify(rater, link.replace(deployment.url, url), lambda page: None)
        for points in (2, 4, 3, 5):
            assert not re.search(rf"{name}|tiny", rater.content())
            score(rater, points)
        expect(rater.get_by_role("heading", name="Thank you")).to_be_visible()

    admin.reload()
    admin.get_by_text("Close the study", exact=True).click()
    press(admin, "Close and show the results")
    expect(admin.locator("#paper-table tbody tr")).to_have_count(5)
    analysis = deployment.run_command("study", "analyze", "Loop")
    overall = analysis["scales"]["overall"]
    assert analysis["pairs"] == 4
    assert analysis["ratings"] == 8
    assert overall["higher"] + overall["tie"] + overall["lower"] == 4
    assert overall["base"]["mean"] + overall["rft"]["mean"] == 7
    assert 0 < overall["p"] <= 1
