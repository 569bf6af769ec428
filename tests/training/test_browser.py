"""The training job pages in a browser, with a real worker."""

import pytest
from playwright.sync_api import expect


@pytest.mark.slow
def test_job_is_queued_charted_cancelled_and_resumed(site, new_page, accessible, tiny):
    page = new_page()
    site.log_in(page)
    page.goto(f"{site.url}/training/new/")
    page.get_by_label("Start from").select_option("avalon-forecast-cpu")
    expect(page.get_by_label("Name")).to_have_value("avalon-forecast-cpu")
    page.get_by_label("Model").fill(tiny)
    page.get_by_label("Steps").fill("10000")
    page.get_by_label("Held-out deals").fill("4")
    accessible(page)
    page.get_by_role("button", name="Queue the job").click()

    expect(page.get_by_role("img", name="Reward", exact=True)).to_be_visible(timeout=180_000)
    initial_progress = page.locator("progress").get_attribute("value")
    expect(page.locator("progress")).not_to_have_attribute("value", initial_progress)
    page.get_by_role("button", name="Cancel").click()
    accessible(page)
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".badge.running")).to_be_visible()
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("link", name="Step 1", exact=True).click()
    expect(page.locator(".log")).to_be_attached()
