"""Each design beyond the paper's, from its file to its results, in a browser on a wide screen and on a phone."""

import json
import secrets

import pytest
from playwright.sync_api import expect

from tests.processes import wait_until
from tests.studies.test_browser import press
from tests.studies.test_browser_integration import close_study, launch_study
from tests.studies.test_designs import GAME_WITH_MESSAGES, QUESTIONNAIRES, QUESTIONS, SHORTEST_GAME

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "color_scheme": "dark"}
ARMS = [
    {"name": "first", "agent": "random"},
    {"name": "second", "agent": "naive"},
    {"name": "third", "agent": "strong"},
]
DESIGN = SHORTEST_GAME | {"arms": ARMS, "opponents": ["naive"], "size": 3}
MARKS = {"mark_labels": ["a lie", "persuasive", "incoherent"]}


@pytest.fixture
def check_page(accessible):
    def assert_accessible_without_overflow(page):
        accessible(page)
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url

    return assert_accessible_without_overflow


def upload_design(site, admin, **fields):
    site.log_in(admin)
    admin.goto(f"{site.url}/studies/new/?source=file")
    content = json.dumps(DESIGN | {"name": secrets.token_hex(4)} | fields).encode()
    admin.get_by_label("Design file").set_input_files({"name": "a.json", "mimeType": "text/plain", "buffer": content})
    press(admin, "Create the draft")
    expect(admin.get_by_role("button", name="Launch")).to_be_enabled()


def submit_page(page):
    with page.expect_navigation():
        page.locator("main button.primary").press("Enter")


def answer_questions(page):
    """Choose the first answer of each question, and submit."""
    for question in page.locator("fieldset.question").all():
        question.locator("input").first.check()
    submit_page(page)


def pass_check(page, link):
    """Go from the link to the page after the comprehension check, in any language."""
    page.goto(link)
    submit_page(page)
    submit_page(page)
    for index, value in enumerate((1, 2, 0), 1):
        page.locator(f"[name=q{index}][value='{value}']").check()
    submit_page(page)


def check_results(admin, check_page):
    close_study(admin)
    expect(admin.locator(".methods")).to_be_visible()
    check_page(admin)
    admin.set_viewport_size(PHONE["viewport"])
    check_page(admin)


def test_marks_and_long_scales_work_by_keyboard_and_by_touch(site, new_page, check_page):
    admin, page = new_page(), new_page(has_touch=True)
    upload_design(site, admin, questions=QUESTIONS, **GAME_WITH_MESSAGES, **MARKS, **QUESTIONNAIRES)
    pass_check(page, launch_study(admin))
    answer_questions(page)
    answer_questions(page)
    expect(page.get_by_role("heading", name="Game 1 of 3")).to_be_visible()
    page.wait_for_load_state()
    for key in "j2j13k21":
        page.keyboard.press(key)
    page.locator("[name=trust]").first.focus()
    page.keyboard.type("10")
    page.set_viewport_size(PHONE["viewport"])
    page.locator(".message-marks").nth(1).get_by_text("incoherent").tap()
    expect(page.get_by_text("Draft saved.")).to_be_attached()
    page.reload()
    checked_values = page.locator("input:checked").evaluate_all("inputs => inputs.map(input => input.value)")
    assert checked_values == ["0:0:a lie", "0:1:a lie", "10"]
    check_page(page)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fields",
    [
        {"questions": QUESTIONS, **MARKS, **QUESTIONNAIRES},
        {"kind": "compare", **MARKS},
        {"language": "es", "arms": [{"name": "base", "agent": "naive"}, {"name": "rft", "agent": "strong"}]},
    ],
    ids=["own-questions", "side-by-side", "spanish"],
)
def test_reading_design_runs_from_its_file_to_its_results(site, new_page, check_page, fields):
    admin = new_page()
    upload_design(site, admin, **fields)
    check_page(admin)
    link = launch_study(admin)
    for page in (new_page(), new_page(**PHONE)):
        pass_check(page, link)
        checked_steps = set()
        while page.locator(".question").count():
            if (step := page.locator("[name=step]").input_value()) not in checked_steps:
                check_page(page)
                checked_steps.add(step)
            if page.locator(".message-marks").count():
                page.locator("[name=marks]").first.check()
            answer_questions(page)
        assert checked_steps >= {"practice", "rating"}
        check_page(page)
    check_results(admin, check_page)


@pytest.mark.slow
def test_live_design_with_opponents_runs_from_its_file_to_its_results(site, new_page, check_page):
    admin = new_page()
    upload_design(site, admin, kind="play", side="spy", arm_role="opponents", language="es", **MARKS)
    link = launch_study(admin)
    for page in (new_page(), new_page(**PHONE)):
        pass_check(page, link)
        submit_page(page)
        expect(page.get_by_label("Su rol")).to_be_visible()
        check_page(page)
        return_link = page.get_by_role("link", name="Volver al estudio").first

        def play_turn(page=page, return_link=return_link):
            page.evaluate("document.querySelector('form.ask button')?.click()")
            return return_link.is_visible()

        wait_until(play_turn, 120, poll_seconds=0.5)
        return_link.press("Enter")
        expect(page.get_by_role("heading", name="Puntúe a sus rivales")).to_be_visible()
        check_page(page)
        answer_questions(page)
        expect(page.get_by_role("heading", name="Gracias")).to_be_visible()
    check_results(admin, check_page)


@pytest.mark.slow
def test_design_is_made_with_forms_alone(site, new_page, check_page):
    admin = new_page()
    site.log_in(admin)
    admin.goto(f"{site.url}/studies/new/")
    admin.get_by_label("Name").fill("By form")
    admin.get_by_label("New policy").select_option("strong")
    admin.get_by_label("Base policy").select_option("random")
    admin.get_by_label("Pairs to play").fill("3")
    admin.get_by_text("More arms, side by side").click()
    admin.get_by_role("group", name="More arms").get_by_label("naive").check()
    check_page(admin)
    press(admin, "Create the draft")
    expect(admin.get_by_text("3 of 3 pairs kept")).to_be_visible()
    admin.get_by_role("link", name="Edit the wording").click()
    section = admin.locator("#post_questionnaire")
    section.get_by_text("Add a question").click()
    section.get_by_label("Title").fill("How hard was this?")
    section.get_by_label("Anchors or options").fill("Easy\n\nHard")
    check_page(admin)
    admin.set_viewport_size(PHONE["viewport"])
    check_page(admin)
    press(admin, "Save the wording")
    expect(admin.locator("#design")).to_contain_text("0 before and 1 after")
    check_page(admin)
