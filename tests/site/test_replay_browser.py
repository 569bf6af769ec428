"""The replay, the archive and the home page in a browser: navigation, network failures and a 375 px viewport."""

import re

import pytest
from playwright.sync_api import expect

from parlour_games.registry import GAMES
from tests.browser_helpers import create_table_in_browser
from tests.processes import LocalSite
from tests.site.stored_matches import LONG_MESSAGE, create_matches

PHONE_VIEWPORT = {"width": 375, "height": 740}
BOARD_URL = re.compile("/board/")
# Returns the text of each matched element that overflows its box or has a word split across lines.
FIND_BROKEN_TEXT_SCRIPT = """(elements) => elements.filter((element) => {
  const range = document.createRange();
  return element.scrollWidth > element.clientWidth || [...element.textContent.matchAll(/\\S+/g)].some((word) => {
    range.setStart(element.firstChild, word.index);
    range.setEnd(element.firstChild, word.index + word[0].length);
    return range.getClientRects().length > 1;
  });
}).map((element) => element.textContent)"""


@pytest.fixture(scope="module")
def match_urls(site):
    return {name: site.url + path for name, path in site.run_function(create_matches).items()}


def get_visible_lines(page):
    return page.locator("#log > li:visible")


def test_link_and_url_name_the_visible_moment_while_the_board_loads(match_urls, new_page):
    page, pending_routes = new_page(permissions=["clipboard-read", "clipboard-write"]), []
    page.goto(match_urls["avalon"] + "?at=end")
    is_stalled = True
    page.route(BOARD_URL, lambda route: pending_routes.append(route) if is_stalled else route.continue_())
    page.keyboard.press("Home")
    for _ in range(3):
        page.keyboard.press("ArrowRight")
    expected_url = f"{match_urls['avalon']}?view=public&at={get_visible_lines(page).last.get_attribute('data-at')}"
    page.get_by_role("button", name="Link").click()
    expect(page.get_by_text("Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == expected_url
    expect(page).to_have_url(expected_url)
    expect(page.locator("#board")).to_have_css("opacity", "0.3")

    is_stalled = False
    pending_routes[-1].continue_()
    expect(page.locator("#board")).to_have_attribute("aria-busy", "false")
    expect(page.locator(".verdict")).to_have_count(0)


@pytest.mark.parametrize("failure", ["offline", "server error"])
def test_failed_board_request_is_reported_and_retried(match_urls, new_page, failure):
    page = new_page()
    page.goto(match_urls["avalon"])
    is_failing = True

    def handle_route(route):
        if not is_failing:
            route.continue_()
        elif failure == "offline":
            route.abort()
        else:
            route.fulfill(status=503, body="Unavailable")

    page.route(BOARD_URL, handle_route)
    page.keyboard.press("End")
    expect(page.get_by_role("alert")).to_contain_text("could not be loaded")
    expect(page.locator(".phase")).to_have_text("Mission 1")
    is_failing = False
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_url_is_correct_after_many_rapid_seeks(match_urls, new_page):
    page = new_page()
    page.goto(match_urls["avalon"])
    page.evaluate("for (let index = 0; index < 300; index++) getById(index % 2 ? 'first' : 'last').click()")
    page.keyboard.press("ArrowRight")
    expect(page).to_have_url(re.compile(f"at={get_visible_lines(page).get_attribute('data-at')}$"))


def test_moment_and_view_survive_tabs_back_and_reload(site, match_urls, new_page):
    page = new_page()
    site.log_in(page)
    page.goto(match_urls["avalon"] + "?view=Bob")
    for _ in range(6):
        page.keyboard.press("ArrowRight")
    line_count = get_visible_lines(page).count()

    def assert_position_is_kept():
        expect(page.get_by_role("link", name="Bob", exact=True)).to_have_attribute("aria-current", "true")
        expect(page.get_by_label("Moment", exact=True)).to_have_value(str(line_count))
        expect(get_visible_lines(page)).to_have_count(line_count)

    page.get_by_role("link", name="Analysis").click()
    page.wait_for_url("**/analysis/**")
    page.go_back()
    assert_position_is_kept()
    for name in ("Analysis", "Decisions", "Carol", "Replay"):
        with page.expect_navigation():
            page.get_by_role("navigation").get_by_role("link", name=name).click()
    assert_position_is_kept()
    page.reload()
    assert_position_is_kept()


def test_space_toggles_playback_after_a_click(match_urls, new_page):
    page = new_page(permissions=["clipboard-write", "clipboard-read"])
    page.goto(match_urls["long messages"])
    toggle = page.get_by_role("button", name="Play")
    for control in ("#next", "#back", "#moment", "#copy-link"):
        page.locator(control).click()
        page.keyboard.press("Space")
        expect(toggle).to_have_attribute("aria-pressed", "true")
        page.keyboard.press("Space")
        expect(toggle).to_have_attribute("aria-pressed", "false")
    toggle.click()
    page.keyboard.press("Space")
    expect(toggle).to_have_attribute("aria-pressed", "false")


def test_space_activates_a_button_reached_with_tab(match_urls, new_page):
    page = new_page()
    page.goto(match_urls["avalon"])
    page.get_by_role("button", name="Forward").press("Tab")
    page.keyboard.press("Space")
    expect(page.locator(".verdict")).to_be_visible()
    expect(page.get_by_role("button", name="Play")).to_have_attribute("aria-pressed", "false")


@pytest.mark.parametrize("action", ["reload", "change view"])
def test_spectator_stays_at_the_end_after_game_over(site, new_page, action):
    page = new_page()
    create_table_in_browser(page, site, "avalon", {0: "strong"}, discussion="none")
    expect(page.get_by_role("heading", name="Game over")).to_be_visible(timeout=120_000)
    if action == "reload":
        page.reload()
    else:
        page.get_by_role("link", name="All-seeing").click()
    expect(page.get_by_label("Replay controls")).to_be_visible()
    expect(page.locator(".verdict")).to_be_visible()


@pytest.mark.parametrize("game", GAMES)
def test_largest_table_fits_a_phone(match_urls, new_page, game):
    page = new_page(viewport=PHONE_VIEWPORT)
    page.goto(match_urls[game] + "?view=all&at=end")
    page.evaluate("document.fonts.ready")
    expect(get_visible_lines(page).last).to_be_attached()
    controls, log = page.locator("#scrubber").bounding_box(), page.locator(".talk").bounding_box()
    assert 0 <= log["y"] - controls["y"] - controls["height"] < 20
    assert page.locator(".plate .role").evaluate_all(FIND_BROKEN_TEXT_SCRIPT) == []
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]


@pytest.mark.parametrize("width", [375, 1280])
def test_bubble_shows_a_long_message_without_resizing_the_board(match_urls, new_page, width):
    page = new_page(viewport=PHONE_VIEWPORT | {"width": width})
    page.goto(match_urls["long messages"])
    page.evaluate("document.fonts.ready")
    for _ in range(
        page.locator("#log > li").evaluate_all("lines => lines.findIndex((line) => line.matches('.Said'))") - 1
    ):
        page.keyboard.press("ArrowRight")
    expect(page.locator("#board[aria-busy=true]")).to_have_count(0)
    height = page.locator(".felt").bounding_box()["height"]
    page.keyboard.press("ArrowRight")
    text = page.locator(".bubble span")
    expect(text).to_have_text(LONG_MESSAGE)
    assert text.evaluate("box => box.scrollHeight - box.clientHeight") == 0
    assert page.locator(".felt").bounding_box()["height"] == pytest.approx(height, abs=1)


def test_long_names_keep_every_column_visible_on_a_phone(site, match_urls, new_page):
    page = new_page(viewport=PHONE_VIEWPORT)
    site.log_in(page)
    match_url = match_urls["long names"]
    for url in (f"{site.url}/matches/?collection=layout", match_url + "analysis/", match_url + "decisions/"):
        page.goto(url)
        page.evaluate("document.fonts.ready")
        overflows = page.locator(".scroll").evaluate_all(
            "boxes => boxes.map((box) => box.scrollWidth - box.clientWidth)"
        )
        assert set(overflows) == {0}, url
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"], url


@pytest.mark.slow
def test_home_page_keeps_a_result_for_a_poll_interval_and_links_to_it(tmp_path, new_page):
    with LocalSite(tmp_path, PARLOUR_DEMO="1") as site:
        page = new_page()
        page.clock.install()
        page.route(re.compile(r"\?featured="), lambda route: route.fulfill(status=204))
        page.goto(site.url)
        match_path = page.get_by_role("link", name="Watch with the full talk").get_attribute("href")
        expect(page.locator(".verdict")).to_be_visible(timeout=120_000)
        expect(page.locator("#featured .badge")).to_be_hidden()
        verdict = page.locator(".verdict").inner_text()

        page.unroute_all()
        page.clock.fast_forward(10_000)
        expect(page.get_by_role("link", name="Read the full talk")).to_have_attribute("href", match_path)
        expect(page.locator(".verdict")).to_have_text(verdict)

        page.clock.fast_forward(10_000)
        previous = page.get_by_role("link", name="How the last game ended")
        expect(previous).to_have_attribute("href", match_path)
        previous.click()
        expect(page.get_by_label("Replay controls")).to_be_visible()
        expect(page.locator(".verdict")).to_have_text(verdict)
