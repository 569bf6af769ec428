"""History navigation, a live study with a model arm, and a model rater, in a browser against real processes."""

import json
import secrets
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from parlour_evaluation.stats.ratings import SCALES
from parlour_evaluation.studies.rubric import build_comprehension_checks
from tests.agents.helpers import build_chat_response, get_first_valid_value
from tests.processes import ClusterSite, wait_until
from tests.studies.test_browser import press, qualify, score

SHORTEST_GAME = {"game": "spyfall", "side": "locals", "players": 3}
SHORTEST_OPTIONS = {"turn_budget": 1, "rounds": 1, "final_vote": "plurality"}


@pytest.fixture(scope="module", params=["sqlite", pytest.param("cluster", marks=pytest.mark.slow)])
def server(request, tmp_path_factory):
    if request.param == "sqlite":
        yield request.getfixturevalue("site")
        return
    with ClusterSite(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
    assert "Traceback" not in cluster.log, cluster.log


def post_json(admin, url, **data):
    token = next(cookie["value"] for cookie in admin.context.cookies() if cookie["name"] == "csrftoken")
    response = admin.request.post(url, data=data, headers={"X-CSRFToken": token})
    assert response.ok, response.text()
    return response.json()


def create_draft(server, admin, **fields):
    """Create a draft study, wait until its pairing job is done, and open its page."""
    server.log_in(admin)
    defaults = {"name": secrets.token_hex(4), "base": "naive", "rft": "strong", "opponents": ["naive"], "size": 2}
    fields = defaults | SHORTEST_GAME | {"options": SHORTEST_OPTIONS, "completion_code": "C0DE42"} | fields
    pk = post_json(admin, f"{server.url}/api/v1/studies/", **fields)["id"]
    url = f"{server.url}/api/v1/studies/{pk}/"
    wait_until(lambda: admin.request.get(url).json()["pairing"] == "done", 120, poll_seconds=0.5)
    admin.goto(f"{server.url}/studies/{pk}/")


def launch_study(admin):
    press(admin, "Launch")
    expect(admin.get_by_role("button", name="Pause")).to_be_visible()
    return admin.locator("#open-link").inner_text()


def close_study(admin):
    admin.reload()
    admin.get_by_text("Close the study", exact=True).click()
    press(admin, "Close and show the results")


def create_model_agent(server, endpoint):
    name, config = f"heron-{secrets.token_hex(3)}", endpoint.build_spec().model_dump()
    code = f"from parlour.agents.models import Agent\nAgent.objects.create(name={name!r}, config={config!r})"
    subprocess.run([sys.executable, "-m", "django", "shell", "--no-imports", "-c", code], env=server.env, check=True)
    return name


def pass_comprehension_check(page, link):
    page.goto(link)
    press(page, "I agree")
    press(page, "On to three questions")
    for check in build_comprehension_checks("read", "locals"):
        page.get_by_role("radio", name=check.options[check.correct_index].removesuffix(" locals")).check()
    press(page, "Check my answers")


def play_turn(page):
    """Answer the question on screen, if any. Return whether the game is over."""
    page.evaluate("""() => {
        const form = document.querySelector("form.ask");
        if (form?.querySelector("textarea")) form.querySelector("textarea").value = "Is it warm here?";
        form?.querySelector("button")?.click();
    }""")
    return page.get_by_role("link", name="Back to the study").count() > 0


def test_browser_back_does_not_fill_a_later_form(site, new_page):
    admin, page = new_page(), new_page()
    create_draft(site, admin, game="avalon", side="good", players=5, options={"discussion": "none"}, size=4)
    qualify(page, launch_study(admin), lambda page: None)
    page.get_by_label("Comment").fill("About game 1")
    score(page, 5)
    for _ in range(2):  # To game 1, then to the practice game.
        page.go_back()
        expect(page.get_by_role("heading", name="That page is finished")).to_be_visible()
    page.get_by_role("link", name="Carry on").click()
    expect(page.get_by_role("heading", name="Game 2 of 4")).to_be_in_viewport()
    expect(page.locator(":checked")).to_have_count(0)
    expect(page.get_by_label("Comment")).to_have_value("")

    page.get_by_label("Comment").fill(("x" * 199 + "\n") * 9 + "x" * 200)
    score(page, 2)
    expect(page.get_by_role("heading", name="Game 3 of 4")).to_be_visible()

    with page.expect_response("**/heartbeat/") as heartbeat:
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    assert heartbeat.value.status == 204

    page.get_by_role("link", name="Withdraw").click()
    press(page, "Delete my data")
    expect(page.get_by_role("heading", name="You have withdrawn")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="You have withdrawn")).to_be_visible()


def test_live_study_with_a_model_arm(server, new_page, endpoint, accessible):
    def respond_with_model_name(body):
        reply = json.dumps(get_first_valid_value(body["response_format"]["json_schema"]["schema"]))
        return build_chat_response(reply.replace("Hello.", f"I am {model}, by OpenAI."))

    admin, model = new_page(), create_model_agent(server, endpoint)
    endpoint.script = respond_with_model_name
    create_draft(server, admin, kind="play", rft=model)
    link = launch_study(admin)
    endpoint.bodies.clear()
    pages = [new_page(), new_page(viewport={"width": 375, "height": 700})]
    for page, url in zip(pages, (server.url, server.other_url), strict=True):
        pass_comprehension_check(page, link.replace(server.url, url))
    for page in pages:
        press(page, "Take my seat")
        expect(page.get_by_label("Your role")).to_be_visible()
    wait_until(lambda: all([play_turn(page) for page in pages]), 180, poll_seconds=0.2)  # noqa: C419
    for page, points in zip(pages, (2, 4), strict=True):
        table_html = page.content()
        page.get_by_role("link", name="Back to the study").first.click()
        expect(page.get_by_role("heading", name="Score your teammates")).to_be_visible()
        assert [word for word in (model, "OpenAI", "naive") if word in table_html + page.content()] == []
        score(page, points)
        expect(page.get_by_text("C0DE42")).to_be_visible()
    assert endpoint.bodies
    close_study(admin)
    expect(admin.locator(".methods")).to_contain_text(f"1 played with naive and 1 played with {model}")
    expect(admin.locator(".methods")).to_contain_text("It rests on 2 ratings")
    accessible(admin)


def test_model_rater_results_are_shown_after_closing(server, new_page, endpoint):
    admin, model = new_page(), create_model_agent(server, endpoint)
    replies = iter(["Splendid!"])
    endpoint.script = lambda body: build_chat_response(next(replies, json.dumps(dict.fromkeys(SCALES, 4))))
    create_draft(server, admin)
    launch_study(admin)
    admin.get_by_text("Add a model").click()
    admin.get_by_label("Model", exact=True).select_option(model)
    press(admin, "Have it rate")
    expect(admin.locator("#models")).to_contain_text("4 of 4 games, 1 without a rating", timeout=90_000)
    admin.goto(admin.url.replace(server.url, server.other_url))
    close_study(admin)
    expect(admin.get_by_role("heading", name=f"Rated by {model}")).to_contain_text("model-labelled")
    expect(admin.get_by_text("3 games rated")).to_be_visible()
