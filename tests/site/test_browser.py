"""The live site in a real browser, against real server and worker processes."""

import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from playwright.sync_api import expect

from parlour_games.registry import GAMES
from tests.browser_helpers import (
    SNAPSHOT_PARTS_SCRIPT,
    SUBMIT_MOVE_SCRIPT,
    create_table_in_browser,
    is_game_over,
    join_and_start_table,
    play_in_browser,
)
from tests.processes import wait_until

SHORT_GAME_OPTIONS = {
    "avalon": {"discussion": "per_mission"},
    "one-night": {"discussion_rounds": "1"},
    "spyfall": {"turn_budget": "6"},
}
# Answers the current ask, unless it is an unanswered public speech after the first few lines: the match then waits for
# it, and the result is true. One script both checks and answers, so that no update arrives in between.
ADVANCE_TO_SPEECH_SCRIPT = f"""() => {{
  const form = document.querySelector(".ask");
  if (form?.dataset.draft === "public-speech" && form.id !== window.submittedFormId) {{
    if (document.querySelectorAll("#log .Said").length > 1) return true;
  }}
  ({SUBMIT_MOVE_SCRIPT})("I trust <b>Carol</b>.");
  return false;
}}"""


def has_speech_form(page):
    return page.locator(".ask textarea").count() > 0


def assert_streamed_page_matches_new_tab(page):
    tab = page.context.new_page()
    tab.goto(page.url)
    expected = tab.evaluate(SNAPSHOT_PARTS_SCRIPT)
    tab.close()
    with suppress(AssertionError):  # The page may not have received the latest frame yet.
        wait_until(lambda: page.evaluate(SNAPSHOT_PARTS_SCRIPT) == expected, 30)
    assert page.evaluate(SNAPSHOT_PARTS_SCRIPT) == expected


@pytest.mark.parametrize(
    "game", [pytest.param(game, marks=[] if game == "one-night" else [pytest.mark.slow]) for game in GAMES]
)
def test_two_players_and_spectator_complete_game(site, new_page, accessible, game):
    host, invitee, spectator = (
        new_page(),
        new_page(viewport={"width": 375, "height": 740}),
        new_page(color_scheme="dark"),
    )
    create_table_in_browser(host, site, game, {1: "@open"}, **SHORT_GAME_OPTIONS.get(game, {}))
    spectator.goto(host.url)
    join_and_start_table(host, invitee)
    expect(host.get_by_label("Your role")).to_contain_text("You are Alice")
    expect(invitee.get_by_label("Your role")).to_contain_text("You are Bob")
    expect(spectator.locator("#board")).to_be_visible()
    assert "is dealt" not in spectator.locator("#log").inner_text()
    assert spectator.get_by_label("Point of view").count() == 0

    wait_until(
        lambda: any(page.evaluate(ADVANCE_TO_SPEECH_SCRIPT) for page in (host, invitee)) or is_game_over(spectator), 240
    )
    if not is_game_over(spectator):
        for page in (host, invitee, spectator):
            assert_streamed_page_matches_new_tab(page)
        accessible(invitee)
        accessible(spectator)
        assert invitee.evaluate("document.documentElement.scrollWidth") == 375

    play_in_browser([host, invitee])
    expect(host.get_by_role("heading", name=re.compile("(You|Your side) (win|lose)"))).to_be_visible()
    expect(spectator.get_by_role("heading", name="Game over")).to_be_visible()
    expect(host.get_by_role("button", name="Leave")).to_be_hidden()
    invitee.locator("footer").scroll_into_view_if_needed()
    expect(invitee.get_by_role("link", name="Open the replay")).to_be_in_viewport()
    assert spectator.locator("#log b", has_text="Carol").locator("xpath=ancestor::span").count() == 0
    streamed = spectator.locator("#log li").all_inner_texts()
    spectator.get_by_role("link", name="Open the replay").click()
    spectator.wait_for_url("**at=start")
    expect(spectator.locator(".verdict")).to_have_count(0)
    spectator.goto(spectator.url.replace("at=start", "at=end"))
    expect(spectator.locator(".verdict")).to_be_visible()
    assert spectator.locator("#log li:visible").all_inner_texts() == streamed


def test_websocket_connects_when_script_loads_late(site, new_page):
    page = new_page()
    page.route("**/hx-ws*", lambda route: (page.wait_for_timeout(500), route.continue_()))
    with page.expect_websocket(timeout=30_000) as websocket_event:
        create_table_in_browser(page, site, "avalon", {})
    assert "/ws/matches/" in websocket_event.value.url


def test_draft_and_notes_survive_update_reconnect_reload_and_second_tab(site, new_page):
    host, invitee, websockets = new_page(), new_page(), []
    host.route_web_socket("**/ws/**", lambda websocket: websockets.append((websocket, websocket.connect_to_server())))
    create_table_in_browser(host, site, "avalon", {1: "@open"}, discussion="per_mission")
    join_and_start_table(host, invitee)
    expect(host).to_have_title(re.compile("Your turn"))
    expect(invitee).not_to_have_title(re.compile("Your turn"))
    expect(host.get_by_role("timer")).to_have_text(re.compile(r"\d:\d\d"))
    host.get_by_label("Private notes").fill("Watch Bob")
    expect(host.get_by_text("Saved.")).to_be_visible()
    textarea = host.locator(".ask textarea")
    textarea.fill("Half a thou")

    invitee.get_by_role("button", name="Leave").click()
    expect(host.locator("#board")).to_contain_text("away")
    expect(textarea).to_have_value("Half a thou")
    expect(textarea).to_be_focused()

    websocket_count = len(websockets)
    # The notice is visible only until the socket reconnects, which polling could miss.
    host.get_by_text("The connection is lost").evaluate(
        """notice => new MutationObserver(() => (window.wasNoticeShown ||= notice.checkVisibility()))
          .observe(notice, { attributes: true })"""
    )
    websockets[-1][0].close(code=1011)
    wait_until(lambda: host.evaluate("window.wasNoticeShown"))
    expect(host.get_by_text("The connection is lost")).to_be_hidden()
    assert len(websockets) == websocket_count + 1
    expect(textarea).to_have_value("Half a thou")

    host.reload()
    expect(textarea).to_have_value("Half a thou")
    expect(host.get_by_label("Private notes")).to_have_value("Watch Bob")

    second_tab = host.context.new_page()
    second_tab.goto(host.url)
    host.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    host.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    second_tab.locator(".ask textarea").fill("Said once")
    second_tab.get_by_role("button", name="Send").evaluate("button => { button.click(); button.click() }")
    expect(host.locator("#log").get_by_text("Said once")).to_have_count(1)
    expect(host.locator("#log").get_by_text("a bot stood in").first).to_be_visible()


def test_quick_play_game_is_playable_by_keyboard(site, new_page):
    page = new_page()
    page.goto(site.url)
    page.get_by_role("button", name="Play Avalon now").press("Enter")
    expect(page.get_by_label("Your role")).to_be_visible()
    page.wait_for_load_state()
    while not is_game_over(page):
        ask = page.locator(".ask")
        wait_until(lambda: ask.count() or is_game_over(page))  # noqa: B023
        if not ask.count():
            break
        ask_id = ask.get_attribute("id")
        expect(page.locator(".ask:focus-within")).to_be_visible()
        if not has_speech_form(page):
            page.keyboard.press("Tab")
        if ask.locator("[data-size]").count():
            for _ in range(int(ask.locator("[data-size]").get_attribute("data-size"))):
                page.keyboard.press("Space")
                page.keyboard.press("Tab")
        elif has_speech_form(page):
            page.keyboard.type("Hello")
        page.keyboard.press("Enter")
        expect(page.locator(f"#{ask_id}")).to_have_count(0)
    expect(page.locator("#log")).to_contain_text("Hello")


def test_double_click_on_play_sends_one_request(site, new_page):
    page, intercepted_routes = new_page(), []
    page.goto(site.url)
    page.route("**/play/", lambda route: (intercepted_routes.append(route), route.fulfill(status=204)))
    page.get_by_role("button", name="Play Avalon now").dblclick(delay=100)
    wait_until(lambda: page.wait_for_timeout(50) or intercepted_routes)
    page.wait_for_timeout(500)  # A second request would be sent in this time.
    assert len(intercepted_routes) == 1


def test_polling_stops_after_refresh_response(site, new_page):
    page, reloads, polls = new_page(), [], []
    create_table_in_browser(page, site, "avalon", {1: "@open"})
    page.route(page.url, lambda route: reloads.append(route))
    refresh_response = {"status": 204, "headers": {"HX-Refresh": "true"}}
    with page.expect_request(page.url):
        page.route(re.compile("/news/"), lambda route: (polls.append(route), route.fulfill(**refresh_response)))
    page.wait_for_timeout(2500)
    assert len(polls) == 1
    reloads[0].abort()


def test_key_press_before_htmx_initializes_updates_board(site, new_page):
    site.run_command("play", "avalon", "--public", "--seed", "2", "--collection", "early")
    page = new_page()
    page.goto(f"{site.url}/matches/?collection=early")
    # Delay the timer that initializes htmx, as a browser under load does.
    page.add_init_script(
        "const original = setTimeout; window.setTimeout = (callback, ms) => original(callback, ms ?? 60000);"
    )
    with page.expect_navigation():
        page.get_by_role("link", name="Avalon").click()
    expect(page.locator("#log li:visible")).to_have_count(1)
    page.keyboard.press("End")
    expect(page.locator(".verdict")).to_be_visible()


def test_replay_supports_keys_speed_slider_views_and_links(site, new_page, accessible):
    site.run_command("play", "avalon", "--public", "--seed", "1", "--collection", "replay")
    page = new_page()
    page.goto(f"{site.url}/matches/?collection=replay")
    with page.expect_navigation():
        page.get_by_role("link", name="Avalon").click()
    visible_lines = page.locator("#log li:visible")
    expect(visible_lines).to_have_text(["Mission 1"])
    expect(page.locator("#board")).not_to_contain_text("Merlin")
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expect(visible_lines).to_have_count(4)
    expect(page.locator(".bubble")).to_have_text(visible_lines.last.locator(".words").inner_text())
    page.wait_for_url(re.compile(f"at={visible_lines.last.get_attribute('data-at')}$"))
    page.reload()
    expect(visible_lines).to_have_count(4)
    with page.expect_navigation():
        page.get_by_role("link", name="All-seeing").click()
    expect(page.locator("#board")).to_contain_text("Merlin")
    expect(page.locator(".line.Said:visible")).to_have_count(1)
    page.get_by_label("Speed").select_option("8")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".line.Voted:visible").first).to_be_visible()
    page.get_by_role("button", name="Play").click()
    page.get_by_label("Moment", exact=True).press("End")
    expect(page.locator(".verdict")).to_be_visible()
    accessible(page)
    with page.expect_navigation(url="**/analysis/**"):
        page.get_by_role("link", name="Analysis").click()
    expect(page.get_by_role("rowheader", name="Reference").first).to_be_visible()
    accessible(page)
    site.log_in(page)
    page.goto(f"{site.url}/matches/?collection=replay")
    page.get_by_role("link", name="Avalon").click()
    with page.expect_navigation(url="**/decisions/**"):
        page.get_by_role("link", name="Decisions").click()
    accessible(page)


@pytest.mark.parametrize(("scheme", "width"), [("light", 375), ("dark", 1280)])
def test_pages_are_accessible_and_fit_viewport(site, new_page, accessible, scheme, width):
    page = new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
    site.log_in(page)
    create_table_in_browser(page, site, "avalon", {1: "@open"})
    paths = "/ /lobby/ /matches/ /matches/?q=none /tables/new/ /games/avalon/ /signup/ /account/ /people/ /api/v1/ /x/"
    paths += " /workers/"
    for url in [page.url, *(site.url + path for path in paths.split())]:
        page.goto(url)
        accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth") == width, url
    page.goto(f"{site.url}/people/")
    assert page.locator(".scroll").evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_example_client_completes_game(site):
    example_path = Path(__file__).parents[2] / "examples" / "take_a_seat.py"
    process = subprocess.run([sys.executable, example_path, site.url], capture_output=True, text=True, timeout=240)
    assert process.returncode == 0, process.stderr
    assert "I have nothing to hide." in process.stdout
    assert "side wins" in process.stdout.splitlines()[-1]
