"""Playwright helpers that create tables and play matches."""

import re
import time

from playwright.sync_api import expect

# Submits the first legal move for the pending ask, using the form's controls.
SUBMIT_MOVE_SCRIPT = """(words) => {
  const form = document.querySelector(".ask");
  if (!form) return;
  window.submittedFormId = form.id;
  if (form.querySelector("textarea")) form.querySelector("textarea").value = words;
  const size = Number(form.querySelector("[data-size]")?.dataset.size ?? 0);
  form.querySelectorAll("[type=checkbox]").forEach((box, index) => (box.checked = index < size));
  form.querySelector("button").click();
}"""
# Serializes the streamed page regions, without the countdown text and htmx attributes.
SNAPSHOT_PARTS_SCRIPT = """() => ["board", "turn", "log", "votes"].map((id) => {
  const copy = document.getElementById(id).cloneNode(true);
  copy.querySelectorAll("[role=timer]").forEach((timer) => (timer.textContent = ""));
  const describe = (node) => node.nodeType !== 1 ? node.textContent.trim() : [
    node.tagName,
    [...node.attributes].filter((it) => !it.name.includes("htmx")).map((it) => `${it.name}=${it.value.trim()}`).sort(),
    [...node.childNodes].map(describe).filter((child) => child !== ""),
  ];
  return describe(copy);
})"""


def is_game_over(page):
    return page.get_by_role("link", name=re.compile("Open the replay|Guess who")).count() > 0


def play_in_browser(pages, until=None, timeout_seconds=240):
    """Submit moves on each page until `until()` is true or, by default, the game is over on all pages."""
    deadline = time.monotonic() + timeout_seconds
    while not (until() if until else all(map(is_game_over, pages))):
        assert time.monotonic() < deadline, f"Play timed out after {timeout_seconds} s."
        for page in pages:
            page.evaluate(SUBMIT_MOVE_SCRIPT, "I trust <b>Carol</b>.")
        pages[0].wait_for_timeout(80)


def create_table_in_browser(page, site, game, seats, **options):
    """`seats` maps a seat's index to an agent's name, `@me` or `@open`."""
    page.goto(f"{site.url}/tables/new/?game={game}")
    for index, occupant in seats.items():
        page.locator(f"[name=seat{index}]").select_option(occupant)
    page.get_by_text("House rules").click()
    for name, value in options.items():
        field = page.locator(f"[name=option_{name}]")
        field.select_option(value) if field.evaluate("it => it.tagName") == "SELECT" else field.fill(value)
    page.get_by_role("button", name="Open the table").click()
    page.wait_for_url("**/matches/**")


def wait_for_board(page):
    """Wait for the match page and its scripts. Input before the scripts have run is not saved as a draft."""
    expect(page.locator("#board")).to_be_visible()
    page.wait_for_load_state()


def join_and_start_table(host, friend):
    """Seat `friend` through the invitation link, then mark both players ready."""
    friend.goto(host.locator("#invitation").inner_text())
    friend.get_by_role("button", name="Take a seat").click()
    friend.get_by_role("button", name="I'm ready").click()
    expect(host.get_by_text("Every seat is taken, 1 not ready")).to_be_visible()
    host.get_by_role("button", name="I'm ready").click()
    for page in (host, friend):
        wait_for_board(page)
