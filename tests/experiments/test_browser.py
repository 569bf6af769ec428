from pathlib import Path

from playwright.sync_api import expect


def test_experiment_form_leads_to_results_games_and_a_study(site, new_page, accessible):
    page = new_page()
    site.log_in(page)
    page.get_by_role("link", name="Experiments").click()
    accessible(page)
    page.goto(f"{site.url}/experiments/new/?agent=strong&base=naive")
    page.get_by_role("link", name="Matched games").click()
    page.get_by_role("link", name="Avalon").click()
    page.get_by_label("Games", exact=True).fill("4")
    page.get_by_label("Name").fill("In the browser")
    page.get_by_role("button", name="Estimate").click()
    expect(page.get_by_text("Bots use no tokens.")).to_be_visible()
    accessible(page)
    page.get_by_role("button", name="Start").click()

    expect(page.get_by_role("heading", name="Against the base")).to_be_visible(timeout=90_000)
    expect(page.get_by_text("8 of 8")).to_be_visible()
    accessible(page)
    experiment_url = page.url
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV of Wins", exact=True).click()
    assert Path(download.value.path()).read_text("utf-8-sig").splitlines()[1].startswith('"naive","good",4,')
    page.get_by_role("group", name="Wins", exact=True).get_by_role("link").nth(1).click()
    expect(page.get_by_role("row")).to_have_count(1 + 4)
    accessible(page)
    page.get_by_role("table").get_by_role("link").first.click()
    assert "/matches/" in page.url

    page.goto(experiment_url)
    page.get_by_role("link", name="Open a study").click()
    assert [page.locator(f"[name={arm}_games]").input_value() for arm in ("base", "rft")] == [
        "In the browser/base",
        "In the browser/rft",
    ]
    page.get_by_role("link", name="Leaderboard").click()
    expect(page.get_by_role("rowheader", name="strong").first).to_be_visible()
    accessible(page)
