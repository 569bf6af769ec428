"""A study from its form to its results, in a real browser against real server and worker processes."""

import re

import pytest
from playwright.sync_api import expect

from parlour_evaluation.studies.rubric import build_comprehension_checks


def press(page, name):
    """Click the button `name`, and wait for the page that it loads."""
    with page.expect_navigation():
        page.get_by_role("button", name=name).click()


def qualify(page, link, accessible):
    page.goto(link)
    accessible(page)
    press(page, "I agree")
    press(page, "On to three questions")
    for check in build_comprehension_checks("read", "good side"):
        page.get_by_label(check.options[check.correct_index]).check()
    accessible(page)
    press(page, "Check my answers")
    expect(page.get_by_role("heading", name="Practice game")).to_be_visible()
    score(page, 3)
    expect(page.get_by_role("heading", name="Game 1 of 4")).to_be_visible()


def score(page, points):
    """Submit `points` on every scale and answer the attention check, using only the keyboard."""
    page.locator(".scale input").first.focus()
    for legend in page.locator(".scale legend").all_inner_texts():
        attention_check = re.search(r"choose (\d)", legend)
        page.keyboard.press(attention_check[1] if attention_check else str(points))
        page.keyboard.press("Enter")
    with page.expect_navigation():
        page.locator("#scores button").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_be_in_viewport()  # Also after the link to the scores was used.


def check_transcript_and_draft(page, accessible):
    page.get_by_role("link", name="Mission 1").click()
    expect(page.get_by_role("heading", name="Mission 1")).to_be_in_viewport()
    page.locator("[data-follow=Bob]").click()
    assert set(page.locator(".Said:visible > p > b").all_inner_texts()) == {"Bob"}
    page.locator("[data-follow=Bob]").click()
    page.get_by_role("link", name="Score", exact=True).click()
    expect(page.locator("[data-follow=Bob]")).to_be_in_viewport()
    page.keyboard.press("2")
    page.keyboard.press("4")
    page.get_by_label("Comment").fill("Back in a minute")
    expect(page.get_by_text("Draft saved.")).to_be_visible()
    page.reload()
    assert [(radio.get_attribute("name"), radio.input_value()) for radio in page.locator(":checked").all()] == [
        ("overall", "4")
    ]
    expect(page.get_by_label("Comment")).to_have_value("Back in a minute")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    accessible(page)


@pytest.mark.slow
def test_study_with_two_raters_runs_from_creation_to_results(site, new_page, accessible):
    admin = new_page()
    site.log_in(admin)
    admin.goto(f"{site.url}/studies/new/")
    admin.get_by_label("Name").fill("In the browser")
    admin.get_by_label("New policy").select_option("strong")
    admin.get_by_label("Base policy").select_option("naive")
    admin.get_by_label("Pairs to play").fill("4")
    admin.get_by_text("House rules").click()
    admin.locator("[name=option_discussion]").select_option("per_mission")
    accessible(admin)
    press(admin, "Create the draft")
    expect(admin.get_by_text("4 of 4 pairs kept")).to_be_visible()
    press(admin, "Launch")
    link = admin.locator("#open-link").inner_text()

    mobile_options = {"viewport": {"width": 375, "height": 700}, "color_scheme": "dark"}
    for rater, check_accessibility in ((new_page(**mobile_options), accessible), (new_page(), lambda page: None)):
        qualify(rater, link, check_accessibility)
        check_transcript_and_draft(rater, check_accessibility)
        for points in (2, 4, 3, 5):
            score(rater, points)
        expect(rater.get_by_role("heading", name="Thank you")).to_be_visible()

    admin.reload()
    expect(admin.get_by_text("8 of 16")).to_be_visible()
    accessible(admin)
    admin.get_by_text("Close the study", exact=True).click()
    press(admin, "Close and show the results")
    expect(admin.locator("#paper-table tbody tr")).to_have_count(5)
    accessible(admin)
    results = site.run_command("study", "analyze", "In the browser")
    overall = results["scales"]["overall"]
    assert results["pairs"] == 4
    assert results["ratings"] == 8
    assert overall["base"]["mean"] + overall["rft"]["mean"] == 7
