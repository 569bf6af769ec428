import shutil
from datetime import timedelta

import pytest
from django.core.cache import cache
from django.urls import get_resolver

from tests.processes import LocalSite

CHROMIUM_PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
"""In order of preference: the headless shell opens a page in a third of the CPU time."""


@pytest.fixture(autouse=True)
def clear_rate_limits():
    cache.clear()


@pytest.fixture(autouse=True)
def disable_lease_renewal(monkeypatch):
    """A renewal runs in another thread, where it would wait 30 s for the lock that the test's transaction holds."""
    monkeypatch.setattr("parlour.work.leases.RENEWAL_INTERVAL", timedelta(hours=1))


@pytest.fixture
def researcher(django_user_model):
    return django_user_model.objects.create_user("researcher", is_staff=True)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A running site with real workers, shared across the test session."""
    with LocalSite(tmp_path_factory.mktemp("site")) as local_site:
        yield local_site
    assert "Traceback" not in local_site.log, local_site.log


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop in this thread, so a module cannot mix browser and database tests."""
    from playwright.sync_api import expect, sync_playwright

    executable = next(filter(None, map(shutil.which, CHROMIUM_PROGRAMS)), None)
    if executable is None:
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def new_page(browser):
    """Return a factory of pages with separate cookies. A script error or CSP violation fails the test.

    Animations are off by default, because rendering them without a GPU takes a third of the browser's CPU time.
    """
    contexts, errors = [], []

    def open_page(**options):
        contexts.append(browser.new_context(**{"reduced_motion": "reduce"} | options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def accessible():
    from axe_playwright_python.sync_playwright import Axe

    def assert_accessible(page):
        page.wait_for_load_state()  # After a click, the page may still be without its stylesheets.
        results = Axe().run(page)
        assert not results.violations_count, f"{page.url}\n{results.generate_report()}"

    return assert_accessible


@pytest.fixture
def installer(tmp_path, monkeypatch, settings):
    """Return a `PluginInstaller`, whose plugins are removed after the test."""
    from tests.plugins.installer import PluginInstaller

    get_resolver().check()  # Forms copy the registries on import, and must not copy a test's plugin.
    (directory := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(directory)
    yield (plugin_installer := PluginInstaller(directory, settings))
    plugin_installer.uninstall_all()
