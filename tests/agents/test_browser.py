from threading import Event

from playwright.sync_api import expect

from tests.agents.helpers import respond_with_valid_json


def test_agent_trial_panel_recovers_from_polling_errors(site, new_page, accessible, endpoint):
    page = new_page()
    site.log_in(page)
    page.get_by_role("link", name="Agents").click()
    accessible(page)
    page.get_by_role("link", name="Add an agent").click()
    expect(page.get_by_label("Address")).to_be_hidden()
    page.get_by_label("Name", exact=True).fill("scripted")
    page.get_by_label("Kind").select_option("remote")
    page.get_by_label("Model", exact=True).fill("scripted")
    page.get_by_label("Address").fill(endpoint.url)
    page.get_by_text("Prompt templates").click()
    accessible(page)

    recovered, faults = Event(), [429, 502, None]
    endpoint.script = lambda body: recovered.wait(60) and respond_with_valid_json(body)

    def handle_poll(route):
        """Block the trial until polling has received a 429, a 502 and an aborted connection."""
        if not faults:
            recovered.set()
            route.continue_()
        elif status := faults.pop(0):
            route.fulfill(status=status, body="Not now.")
        else:
            route.abort()

    page.route("**/agents/scripted/trial/", handle_poll)
    page.get_by_role("button", name="Save and try it").click()
    expect(page.locator("#trial").get_by_text("Valid", exact=True)).to_have_count(3)
    assert recovered.is_set()
    accessible(page)


def test_preset_fills_in_the_server_fields(site, new_page):
    page = new_page()
    site.log_in(page)
    page.goto(f"{site.url}/agents/+new/")
    page.get_by_label("Kind").select_option("remote")
    page.get_by_label("Preset").select_option("DeepSeek")
    expect(page.get_by_label("Address")).to_have_value("https://api.deepseek.com/v1")
    expect(page.get_by_label("Key variable")).to_have_value("DEEPSEEK_API_KEY")
    expect(page.get_by_label("Reply budget")).to_have_value("4096")
