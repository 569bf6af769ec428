"""The live, replay, analysis and decisions pages of a match with model seats, embedded and on Postgres and Redis."""

import json
import re
from itertools import count

import pytest
from playwright.sync_api import expect

from tests.agents.helpers import ScriptedServer, build_chat_response, get_first_valid_value
from tests.browser_helpers import SUBMIT_MOVE_SCRIPT, create_table_in_browser, play_in_browser
from tests.processes import ClusterSite, wait_until
from tests.site.stored_matches import create_remote_agent

MESSAGE = f"<b>Listen.</b> {'w' * 120} " + "I have counted the votes twice and they do not add up. " * 30 + "The end."
THOUGHT = "PRIVATE <i>plan</i>: " + "they must not learn what I know. " * 100 + "Decided."
INVALID_REPLY = "<script>document.title = 'injected'</script> PRIVATE and no JSON"
PHONE_VIEWPORT = {"width": 375, "height": 740}
# Answers the current ask unless it is the final vote, and returns whether it is.
ADVANCE_TO_VOTE_SCRIPT = f"""() => {{
  if (document.querySelector(".ask")?.textContent.includes("vote to kill")) return true;
  ({SUBMIT_MOVE_SCRIPT})("Hello.");
  return false;
}}"""


def create_script():
    """Return a chat server script. For each kind of ask, the second of every three replies is invalid."""
    counters = {"message": count(), "move": count(), "suspects": count()}

    def build_response(body):
        answer = get_first_valid_value(body["response_format"]["json_schema"]["schema"])
        kind = next(key for key in counters if key in answer)
        if next(counters[kind]) % 3 == 1:
            return build_chat_response(INVALID_REPLY)
        if kind == "message":
            answer["message"] = MESSAGE
        return build_chat_response(f"<think>{THOUGHT}</think>{json.dumps(answer)}")

    return build_response


@pytest.fixture(params=["embedded", pytest.param("postgres-and-redis", marks=pytest.mark.slow)])
def deployment(request, tmp_path):
    if request.param == "embedded":
        yield request.getfixturevalue("site")
        return
    with ClusterSite(tmp_path) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log, cluster.log


@pytest.fixture
def chat_server():
    with ScriptedServer() as server:
        server.script = create_script()
        yield server
        server.shutdown()


def assert_no_horizontal_overflow(page):
    assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    assert page.locator(".talk, .scroll:has(.messages)").evaluate("box => box.scrollWidth - box.clientWidth") == 0


def check_live_pages(player, spectator):
    for page in (player, spectator):
        expect(page.locator("#log .words").get_by_text(MESSAGE).first).to_be_attached()
        expect(page.locator("#log").get_by_text("unreadable reply").first).to_be_attached()
        assert page.locator("#log .words b").count() == 0
        assert "PRIVATE" not in page.content()
        assert_no_horizontal_overflow(page)


def check_replay(page, url, streamed_lines):
    page.goto(f"{url}?at=end")
    assert page.locator("#log > li").all_text_contents() == streamed_lines
    assert "PRIVATE" not in page.content()

    with page.expect_navigation():
        page.get_by_role("link", name="All-seeing").click()
    speech = page.locator(".line.Said", has_text="The end.").first
    expect(speech).to_contain_text("Intent:")
    expect(speech).not_to_contain_text("Decided.", use_inner_text=True)
    speech.locator("summary").click()
    expect(speech.locator(".mind")).to_contain_text(THOUGHT, use_inner_text=True)
    assert_no_horizontal_overflow(page)

    page.goto(f"{url}?view=all&at={speech.get_attribute('data-at')}")
    expect(speech.locator("b").first).to_be_in_viewport()
    bubble_text = page.locator(".bubble span")
    expect(bubble_text).to_have_text(MESSAGE)
    expect(bubble_text).to_have_css("overflow-y", "auto")


def check_analysis(page, url):
    page.goto(f"{url}analysis/")
    # A reply that misses the probe's time limit is not stored, so the expected count comes from the record.
    answers = page.request.get(url.replace("/matches/", "/api/v1/matches/") + "decisions/").json()["results"]
    invalid_count = sum(answer["kind"] == "probe" and answer.get("status") == "invalid" for answer in answers)
    expect(page.locator(".beliefs").get_by_text("unreadable reply")).to_have_count(invalid_count)
    row = page.locator(".messages tbody tr", has_text="The end.").first
    row.locator("summary").click()
    expect(row).to_contain_text(MESSAGE, use_inner_text=True)
    assert "PRIVATE" not in page.content()
    assert_no_horizontal_overflow(page)


def check_decisions(page, url):
    page.goto(f"{url}decisions/")
    expect(page.locator("pre")).to_have_count(0)
    row = page.locator("tbody tr", has=page.locator(".badge.error")).first
    row.get_by_text("Prompt and raw reply").click()
    expect(row.locator("pre").last).to_have_text(INVALID_REPLY)
    expect(row.locator(".call")).to_contain_text(f"You are {row.locator('th').inner_text()}")
    expect(page).to_have_title(re.compile("^Decisions"))
    assert_no_horizontal_overflow(page)


def test_pages_show_long_messages_thoughts_and_invalid_replies(deployment, chat_server, new_page, accessible):
    deployment.run_function(create_remote_agent, "verbose", chat_server.url)
    player, spectator = new_page(viewport=PHONE_VIEWPORT), new_page(color_scheme="dark")
    create_table_in_browser(
        player, deployment, "one-night", dict.fromkeys((1, 2, 3, 4), "verbose"), discussion_rounds="1"
    )
    url = player.url.split("?")[0]
    other_url = url.replace(deployment.url, deployment.other_url)
    spectator.goto(other_url)

    wait_until(lambda: player.evaluate(ADVANCE_TO_VOTE_SCRIPT), 180)
    check_live_pages(player, spectator)
    accessible(player)
    play_in_browser([player])
    expect(spectator.get_by_role("heading", name="Game over")).to_be_visible()
    check_live_pages(player, spectator)

    researcher = new_page(viewport=PHONE_VIEWPORT)
    deployment.log_in(researcher)
    check_replay(researcher, other_url, spectator.locator("#log > li").all_text_contents())
    accessible(researcher)
    check_analysis(researcher, url)
    accessible(researcher)
    check_decisions(researcher, other_url)
    accessible(researcher)

    researcher.goto(f"{deployment.other_url}/matches/?q=verbose+strong+bot+{url.split('/')[-2][:6]}")
    expect(researcher.get_by_role("rowheader")).to_have_text(["One Night Werewolf"])
