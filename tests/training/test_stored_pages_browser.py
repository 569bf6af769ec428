"""Experiment and training pages in a browser, on the data of a stored backup."""

import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.processes import LocalSite, ManagedProcess

PASSWORD = "a password for this test"
PHONE_VIEWPORT = {"width": 375, "height": 740}


@pytest.fixture(scope="module")
def restored_site(tmp_path_factory):
    site = LocalSite(tmp_path_factory.mktemp("restored"), DJANGO_SUPERUSER_PASSWORD=PASSWORD)
    site.run_command("restore", Path(__file__).parents[1] / "fixtures" / "backup-2.zip")
    arguments = ["createsuperuser", "--noinput", "--username", "tester", "--email", "tester@example.org"]
    subprocess.run([*site.program, *arguments], env=site.env, check=True)
    with site.run_web_process():
        yield site


@pytest.fixture
def page(restored_site, new_page):
    page = new_page(viewport=PHONE_VIEWPORT, base_url=restored_site.url)
    restored_site.log_in(page, "tester", PASSWORD)
    return page


def get_overflow(page):
    """Return the pixels by which the first table is wider than its container."""
    return page.locator(".scroll").first.evaluate("element => element.scrollWidth - element.clientWidth")


@pytest.mark.slow
def test_changing_a_setting_removes_the_estimate_and_start(page):
    page.goto("/experiments/new/?agent=strong")
    page.get_by_label("Games", exact=True).fill("1")
    page.get_by_role("button", name="Estimate").click()
    expect(page.get_by_role("button", name="Start")).to_be_visible()
    page.wait_for_load_state()
    page.get_by_label("Games", exact=True).fill("1000")
    expect(page.get_by_role("button", name="Start")).to_have_count(0)
    expect(page.get_by_role("heading", name="Estimate")).to_have_count(0)


@pytest.mark.slow
def test_stored_experiment_opens_with_its_report(page):
    page.goto("/experiments/")
    assert get_overflow(page) == 0
    page.get_by_role("rowheader").get_by_role("link").first.click()
    expect(page.get_by_role("heading", name="Wins", exact=True)).to_be_visible()


@pytest.mark.slow
def test_checkpoint_scores_fit_a_phone(page, accessible):
    page.goto("/training/checkpoints/1/")
    expect(page.get_by_role("rowheader", name="Reading F1", exact=True)).to_be_visible()
    assert get_overflow(page) == 0
    accessible(page)


@pytest.fixture
def train_worker(restored_site):
    with ManagedProcess([*restored_site.program, "worker", "train"], env=restored_site.env):
        yield


@pytest.mark.slow
def test_training_list_refreshes_and_a_failed_job_can_be_deleted(page, train_worker, tmp_path):
    page.goto("/training/new/")
    page.get_by_label("Name").fill("long" * 15)
    page.get_by_label("Seeds").fill("0, 1")
    page.get_by_label("Model").fill(str(tmp_path / "missing"))
    page.get_by_role("button", name="Queue the job").click()
    checkbox = page.get_by_role("checkbox").first
    checkbox.check()
    assert get_overflow(page) == 0
    expect(page.locator(".badge.failed")).to_have_count(2, timeout=180_000)
    expect(checkbox).to_be_checked()
    page.get_by_role("link", name="longlong").first.click()
    expect(page.get_by_role("alert")).to_contain_text("no such directory")
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("Deleted the job")).to_be_visible()
    expect(page.locator(".badge.failed")).to_have_count(1)
