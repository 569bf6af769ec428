"""Uploading a ratings file and correcting its column mapping, in a real browser."""

from playwright.sync_api import expect

from tests.studies.test_file_formats import HEADER, ROWS, write_workbook


def test_workbook_is_analysed_once_its_rater_column_is_chosen(site, new_page, accessible):
    page = new_page(viewport={"width": 375, "height": 700})
    site.log_in(page)
    page.goto(f"{site.url}/studies/analyze/")
    workbook = write_workbook(Data=[["Your code", *HEADER[1:]], *ROWS])
    page.get_by_label("Ratings file").set_input_files({"name": "a.xlsx", "mimeType": "", "buffer": workbook})
    expect(page.get_by_role("alert")).to_contain_text("the header lacks rater")
    page.get_by_label("rater", exact=True).select_option("#1")
    expect(page.locator("#contrasts-table tbody tr")).to_have_count(5)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    accessible(page)
