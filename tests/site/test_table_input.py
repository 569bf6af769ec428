"""Drafts, notes, taps and forms in a real browser: each is bound to its question, audience and seat."""

import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from playwright.sync_api import expect

from parlour_games.engine import Match
from parlour_games.registry import GAMES
from tests.browser_helpers import SUBMIT_MOVE_SCRIPT, create_table_in_browser, join_and_start_table, wait_for_board
from tests.processes import LocalSite, wait_until

PHONE_OPTIONS = {"viewport": {"width": 375, "height": 740}, "has_touch": True}
PASSWORD = "a long enough password"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A site whose secret steps time out only through `expire_step`, and whose turns do not time out."""
    timeouts = {"PARLOUR_SECRET_SECONDS": "600", "PARLOUR_TURN_SECONDS": "86400"}
    with LocalSite(tmp_path_factory.mktemp("site"), **timeouts) as running:
        yield running
    assert "Traceback" not in running.log, running.log


def execute_sql(site, page, statement):
    """Execute `statement`, in which `:code` is the code of the match on `page`. Return its first row."""
    code = re.search(r"/matches/(\w+)/", page.url)[1]
    with closing(sqlite3.connect(site.home / "parlour.sqlite3", timeout=30)) as database, database:
        return database.execute(statement, {"code": code}).fetchone()


def expire_step(site, page, step):
    """Make the secret step `step` time out. This has no effect once the match is at a later step."""
    assignments = "opened_at = datetime('now', '-1 hour'), due_at = datetime('now')"
    execute_sql(site, page, f"UPDATE matches_match SET {assignments} WHERE code = :code AND step = {step}")


def get_table(site, page):
    return page.request.get(f"{site.url}/api/v1/tables/{get_code(page)}/").json()


def get_code(page):
    return page.locator("#match").get_attribute("data-code")


def set_seed(site, page, game, predicate):
    """Give the waiting table the first seed whose initial engine state satisfies `predicate`."""
    seed = next(seed for seed in range(100) if predicate(Match(GAMES[game].setup(seed=seed))))
    execute_sql(site, page, f"UPDATE matches_match SET setup = json_set(setup, '$.seed', '{seed}') WHERE code = :code")


def start_with_bots(page):
    page.get_by_role("button", name="Give the open seats to bots").click()
    page.get_by_role("button", name="I'm ready").click()
    wait_for_board(page)


def open_second_tab(page, url=None):
    tab = page.context.new_page()
    tab.goto(url or page.url)
    return tab


def sign_up(page, site, username):
    page.goto(f"{site.url}/signup/")
    page.get_by_label("Username").fill(username)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password confirmation").fill(PASSWORD)
    page.get_by_role("button", name="Sign up").click()
    page.wait_for_url(f"{site.url}/")


def test_private_draft_is_not_offered_to_the_public(site, new_page):
    wolf, invitee = new_page(), new_page()
    create_table_in_browser(wolf, site, "werewolf", {1: "@open"})
    set_seed(site, wolf, "werewolf", lambda match: match.sides["Alice"] == GAMES["werewolf"].hidden)
    join_and_start_table(wolf, invitee)
    private_box = wolf.get_by_label(re.compile("Only the wolves hear you"))
    private_box.fill("Let us kill Bob")
    wolf.reload()
    expect(private_box).to_have_value("Let us kill Bob")

    def advance_to_public_ask():
        """Return the wolf's ask if it is a public speech. Otherwise answer for the invitee, or expire the step."""
        # The step is read first, so the asks belong to it or to a later step, which `expire_step` leaves unchanged.
        (step,) = execute_sql(site, wolf, "SELECT step FROM matches_match WHERE code = :code")
        if (ask := get_table(site, wolf)["ask"]) and ask["kind"] in ("speak", "last_words"):
            return ask
        if get_table(site, invitee)["ask"]:
            invitee.evaluate(SUBMIT_MOVE_SCRIPT, "")
        else:
            expire_step(site, wolf, step)
        return None

    public_box = wolf.locator(f"#ask-{wait_until(advance_to_public_ask, 120)['step']} textarea")
    expect(public_box).to_have_value("")
    wolf.reload()
    expect(public_box).to_have_value("")


def test_double_tap_answers_one_question(site, new_page):
    page = new_page(**PHONE_OPTIONS)
    create_table_in_browser(page, site, "deception", {1: "@open"})
    set_seed(site, page, "deception", lambda match: match.dealt["Alice"].role == "Scientist")
    start_with_bots(page)
    page.get_by_role("button", name="continue").tap()
    expect(page.locator(".ask")).to_contain_text("Choose a location tile")
    first_step, answered_steps = get_table(site, page)["ask"]["step"], []
    page.on(
        "request", lambda request: "/answer/" in request.url and answered_steps.append(request.post_data_json["step"])
    )
    # The second tap is dispatched in the page as soon as the next question appears, whatever the machine's load.
    page.evaluate(
        """() => new MutationObserver((_, observer) => {
          const ask = document.querySelector(".ask");
          if (!ask || ask.id === `ask-%d`) return;
          observer.disconnect();
          setTimeout(() => {
            const { x, y, width, height } = ask.querySelector("button").getBoundingClientRect();
            document.elementFromPoint(x + width / 2, y + height / 2).click();
            window.tappedAgain = true;
          }, 250);
        }).observe(document.getElementById("turn"), { childList: true, subtree: true })""".replace(
            "%d", str(first_step)
        )
    )
    page.locator(".ask button").first.tap()
    wait_until(lambda: page.evaluate("window.tappedAgain"))
    page.wait_for_timeout(300)  # A second request would be sent in this time.
    assert answered_steps == [str(first_step)]
    page.locator(".ask button").first.tap()
    wait_until(lambda: page.wait_for_timeout(50) or len(answered_steps) == 2)


def test_selected_team_and_draft_survive_reload_and_reach_second_tab(site, new_page):
    page = new_page(**PHONE_OPTIONS)
    create_table_in_browser(page, site, "avalon", {1: "@open"})
    set_seed(site, page, "avalon", lambda match: [ask.seat for ask in match.step.asks] == ["Alice"])
    start_with_bots(page)
    page.get_by_role("checkbox", name="Carol").check()
    page.reload()
    expect(page.get_by_role("checkbox", name="Carol")).to_be_checked()
    tab = open_second_tab(page)
    expect(tab.get_by_role("checkbox", name="Carol")).to_be_checked()
    tab.get_by_role("checkbox", name="Dave").check()
    expect(page.get_by_role("checkbox", name="Dave")).to_be_checked()
    page.get_by_role("button", name="Confirm").click()
    page.locator(".ask textarea").fill("Half a thought")
    expect(tab.locator(".ask textarea")).to_have_value("Half a thought")
    tab.reload()
    expect(tab.locator(".ask textarea")).to_have_value("Half a thought")


def test_notes_typed_offline_are_retried_and_survive_reload(site, new_page):
    page = new_page()
    create_table_in_browser(page, site, "avalon", {})
    notes, status = page.get_by_label("Private notes"), page.locator("#saved")
    notes.fill("Online")
    expect(status).to_have_text("Saved.")
    page.context.set_offline(True)
    notes.fill("Offline")
    expect(status).to_contain_text("Not saved yet")
    page.context.set_offline(False)
    expect(status).to_have_text("Saved.")
    assert get_table(site, page)["notes"] == "Offline"

    page.route("**/notes/", lambda route: route.abort())
    notes.fill("Before a reload")
    page.reload()
    expect(notes).to_have_value("Before a reload")
    page.unroute("**/notes/")
    expect(status).to_have_text("Saved.")
    assert get_table(site, page)["notes"] == "Before a reload"


def test_first_tab_keeps_playing_after_signup_in_second_tab(site, new_page):
    page = new_page()
    create_table_in_browser(page, site, "avalon", {}, discussion="per_mission")
    page.locator(".ask textarea").fill("Still here")
    sign_up(page.context.new_page(), site, "second-tab")
    page.get_by_label("Private notes").fill("After signing up")
    expect(page.locator("#saved")).to_have_text("Saved.")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#log")).to_contain_text("Still here")
    page.get_by_role("button", name="Leave").click()
    page.wait_for_url("**/lobby/")


def test_open_page_loses_private_view_after_password_change(site, new_page):
    page, other_device = new_page(), new_page()
    sign_up(page, site, "two-devices")
    create_table_in_browser(page, site, "avalon", {})
    expect(page.get_by_label("Your role")).to_be_visible()
    site.log_in(other_device, "Two-Devices", PASSWORD)
    other_device.goto(f"{site.url}/account/password/")
    other_device.get_by_label("Old password").fill(PASSWORD)
    other_device.get_by_label("New password", exact=True).fill(PASSWORD * 2)
    other_device.get_by_label("New password confirmation").fill(PASSWORD * 2)
    other_device.get_by_role("button", name="Change password").click()
    expect(other_device.get_by_text("Your password is changed.")).to_be_visible()
    expect(page.get_by_text("roles stay hidden until the end")).to_be_visible()
    expect(page.get_by_label("Your role")).to_have_count(0)


def test_reload_and_back_keep_the_new_token(site, new_page):
    page = new_page()
    site.log_in(page)
    page.goto(f"{site.url}/account/")
    page.get_by_role("button", name="Make a token").click()
    headers = {"Authorization": f"Token {page.locator('pre').inner_text()}"}
    page.reload()
    page.go_back()
    assert new_page().request.get(f"{site.url}/api/v1/people/", headers=headers).status == 200


def test_table_form_keeps_choices_across_sizes_and_games(site, new_page):
    page = new_page(**PHONE_OPTIONS)
    page.goto(f"{site.url}/tables/new/")
    page.get_by_label("Bob").select_option("@open")
    page.get_by_label("Who can watch").select_option("unlisted")
    page.get_by_label("Anonymous").check()
    page.get_by_text("House rules").click()
    page.get_by_label("Two fails on fourth").uncheck()
    page.get_by_role("button", name="7 players").click()
    expect(page.get_by_label("Grace")).to_be_visible()
    page.wait_for_load_state()
    expect(page.get_by_label("Two fails on fourth")).not_to_be_checked()
    page.get_by_role("button", name="Spyfall").click()
    expect(page.get_by_label("Turn budget")).to_be_attached()
    page.reload()
    expect(page.get_by_label("Grace")).to_be_visible()
    expect(page.get_by_label("Bob")).to_have_value("@open")
    expect(page.get_by_label("Who can watch")).to_have_value("unlisted")
    expect(page.get_by_label("Anonymous")).to_be_checked()
    page.get_by_text("House rules").click()
    page.get_by_label("Rounds").press("Enter")
    expect(page.get_by_role("heading", name="Spyfall")).to_be_visible()
    expect(page.get_by_text("An anonymous table for 7")).to_be_visible()


def test_error_summary_is_in_view(site, new_page):
    page = new_page(**PHONE_OPTIONS)
    page.goto(f"{site.url}/tables/new/")
    page.get_by_text("House rules").click()
    page.get_by_label("Roles").fill("wizard")
    page.get_by_role("button", name="Open the table").click()
    expect(page.get_by_role("alert")).to_contain_text("no role 'wizard'")
    expect(page.get_by_role("alert")).to_be_in_viewport()


def test_link_is_copied_without_the_clipboard_api(site, new_page):
    page = new_page()
    page.add_init_script("delete Navigator.prototype.clipboard")  # As on plain HTTP.
    create_table_in_browser(page, site, "avalon", {1: "@open"})
    link = page.locator("#invitation").inner_text()
    page.get_by_role("button", name="Copy the link").click()
    page.goto(f"{site.url}/login/")
    page.get_by_label("Username").press("Control+V")
    expect(page.get_by_label("Username")).to_have_value(link)


def test_example_accepts_token_and_trailing_slash(site):
    api = httpx2.Client(base_url=f"{site.url}/api/v1/", trust_env=False, timeout=60)
    token = api.post("tokens/", json={"username": "admin", "password": site.password}).json()["token"]
    command = [sys.executable, "-u", Path(__file__).parents[2] / "examples" / "take_a_seat.py", f"{site.url}/"]
    with subprocess.Popen(command, env=os.environ | {"PARLOUR_TOKEN": token}, stdout=subprocess.PIPE) as process:
        first_line = process.stdout.readline()
        process.terminate()
    assert first_line
    assert api.get("matches/", params={"q": "admin"}).json()["count"] == 1
