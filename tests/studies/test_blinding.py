"""No response that a rater can fetch reveals the arm of a game."""

import json
import re
from collections import deque
from html import unescape
from urllib.parse import urljoin, urlsplit

import pytest
from django.db.models import Case, Value, When
from django.urls import URLResolver, get_resolver

from parlour.agents.models import Agent
from parlour.matches.models import CallLog, Match, Seat, Transcript
from parlour_evaluation.studies.models import Item, Study
from parlour_games.transcripts.redaction import redact_terms
from tests.agents.helpers import build_chat_response, get_first_valid_value
from tests.site.helpers import play_until
from tests.studies.raters import RaterClient, create_open_study

IDENTIFYING_TEXT_PATTERN = re.compile("plain-arm|tuned-arm|zebrafish|okapi|qwen|SECRET THOUGHT", re.I)
REQUEST_TOKEN_PATTERN = re.compile(r'[A-Za-z0-9]{64}|name="ticket"\s+value="\w+"')
LIVE_ARMS = [("base", "plain-arm", "naive"), ("rft", "tuned-arm", "strong")]


def respond_with_model_name(body):
    """Return a reply that has the model's name in its message and in its reasoning."""
    reply = get_first_valid_value(body["response_format"]["json_schema"]["schema"])
    text = json.dumps(reply).replace("Hello.", f"As {body['model']}, made from QWEN-2.5, I trust Bob.")
    return build_chat_response(text, reasoning_content=f"SECRET THOUGHT of {body['model']}")


@pytest.fixture
def model_arm_fields(db, endpoint):
    endpoint.script = respond_with_model_name
    base = endpoint.build_spec(model="lab/Zebrafish-7B", intent=True)
    rft = endpoint.build_spec(model="okapi_step90", intent=True, belief=True)
    return {
        "base": Agent.objects.create(name="plain-arm", config=base.model_dump()),
        "rft": Agent.objects.create(name="tuned-arm", config=rft.model_dump()),
        "options": {"discussion": "per_mission"},
        "size": 2,
    }


def iterate_routes(patterns=None, prefix="/"):
    for pattern in patterns or get_resolver().url_patterns:
        route = prefix + str(pattern.pattern).strip("^$")
        yield from iterate_routes(pattern.url_patterns, route) if isinstance(pattern, URLResolver) else [route]


def crawl_site(rater_client, study):
    """Return (status, body) by URL for every route, filled with known or guessable IDs, and each linked page."""
    ids = ["1", rater_client.rater.token, study.link, "avalon", "archive.zip", "rating"]
    parameter_pattern = re.compile(r"\(\?P<\w+>[^)]*\)|<[\w:]+>")
    study_routes = [parameter_pattern.sub(str(study.pk), route, 1) for route in iterate_routes() if "studies" in route]
    url_queue = deque(
        {parameter_pattern.sub(identifier, route) for route in (*iterate_routes(), *study_routes) for identifier in ids}
    )
    url_queue += [
        f"{page}?{query}" for page in ("/matches/", "/api/v1/matches/") for query in ("mine", "agent=tuned-arm")
    ]
    pages = {}
    while url_queue:
        if (url := url_queue.popleft()) in pages or "logout" in url:
            continue
        response = rater_client.client.get(url)
        pages[url] = response.status_code, REQUEST_TOKEN_PATTERN.sub("", response.getvalue().decode(errors="replace"))
        for link in re.findall(r'(?:href|hx-get)="([^"#]+)"', pages[url][1]):
            target = urljoin(url, unescape(link))
            if not urlsplit(target).netloc and not target.startswith("/static/") and "?" not in url:
                url_queue.append(target)
    return pages


def assert_no_identifying_text(pages):
    for url, (_, text) in pages.items():
        assert "tuned-arm" in url or not (leak := IDENTIFYING_TEXT_PATTERN.search(text)), (
            url,
            text[leak.start() - 80 : leak.end()],
        )


def rotate_arms(study):
    """Rotate the arms and their agents, and overwrite the private data of their matches."""
    arms = list(study.arms.all())
    rotated_arms = list(zip(arms, arms[1:] + arms[:1], strict=True))
    items = Item.objects.filter(pair__study=study)
    for old, new in rotated_arms:
        items.filter(arm=old.name).update(arm=f"!{new.name}")
    for old, new in rotated_arms:
        items.filter(arm=f"!{new.name}").update(arm=new.name)
        study.arms.filter(pk=new.pk).update(agent_version=old.agent_version, label="other")
    agent_cases = [
        When(agent=old.agent_version.agent, then=Value(new.agent_version.agent_id)) for old, new in rotated_arms
    ]
    Seat.objects.filter(agent__in=[arm.agent_version.agent for arm in arms]).update(
        agent=Case(*agent_cases), label="other"
    )
    Study.objects.update(name="Renamed")
    Match.objects.filter(study_items__isnull=False).update(meta={}, lineup="\nother\n")
    CallLog.objects.all().delete()
    for transcript in Transcript.objects.all():
        transcript.answers = [answer | {"seconds": 99, "thought": "other"} for answer in transcript.answers]
        transcript.save()


def test_no_page_reachable_by_a_rater_reveals_the_arm(model_arm_fields, settings):
    settings.DEMO = False
    study = create_open_study(**model_arm_fields)
    rater_client = RaterClient(study).pass_comprehension_check()
    rater_client.submit_rating()
    rater_client.get_page()
    pages = crawl_site(rater_client, study)
    assert {"/matches/", "/api/v1/matches/", rater_client.url} < {
        url for url, (status, _) in pages.items() if status == 200
    }
    assert "As (name removed), made from (name removed), I trust Bob." in pages[rater_client.url][1]
    assert_no_identifying_text(pages)
    secrets = [study.seed, *Match.objects.values_list("code", flat=True)]
    assert not [url for url, (_, text) in pages.items() for secret in secrets if secret in text]
    for code in secrets[1:]:
        assert {rater_client.client.get(f"{root}/matches/{code}/").status_code for root in ("", "/api/v1")} == {404}
    rotate_arms(study)
    assert [url for url, page in crawl_site(rater_client, study).items() if page != pages[url]] == []


def test_both_arms_show_the_same_private_fields(model_arm_fields):
    rater_client = RaterClient(create_open_study(**model_arm_fields)).pass_comprehension_check()
    for _ in range(2):
        private_notes = re.findall(r'class="mind">(.*?)</p>', rater_client.get_page(), re.S)
        assert private_notes
        assert not [note for note in private_notes if "Suspects" in note or "Intent" not in note]
        rater_client.submit_rating()


def test_scores_are_hidden_from_researchers_until_the_study_closes(admin_client):
    study = create_open_study()
    rater_client = RaterClient(study).pass_comprehension_check()
    rater_client.submit_all_ratings()
    urls = [study.get_absolute_url(), f"/studies/{study.pk}/files/raters.csv", f"/api/v1/studies/{study.pk}/progress/"]
    before = [REQUEST_TOKEN_PATTERN.sub("", admin_client.get(url).text) for url in urls]
    for assignment in rater_client.rater.assignments.all():
        assignment.answers |= {"overall": 5, "guess": "rft", "comment": "changed"}
        assignment.save()
    assert before == [REQUEST_TOKEN_PATTERN.sub("", admin_client.get(url).text) for url in urls]
    for path in ("results/", "files/archive.zip", "files/table.tex", "files/means.svg"):
        assert "hidden until" in admin_client.get(f"/studies/{study.pk}/{path}", follow=True).text
    assert admin_client.get(f"/api/v1/studies/{study.pk}/results/").status_code == 403


def test_no_page_reveals_agent_names_to_a_live_participant(db, settings):
    settings.DEMO = False
    arms = {arm: Agent.objects.create(name=name, config={"model": level}) for arm, name, level in LIVE_ARMS}
    study = create_open_study(kind="play", **arms)
    rater_client = RaterClient(study).pass_comprehension_check()
    rater_client.post_step("rating")
    match = rater_client.rater.sitting.match

    def fetch_reachable_pages():
        match_urls = [f"/api/v1/{kind}/{match.code}/" for kind in ("matches", "tables")] + [match.get_absolute_url()]
        detail_urls = [f"/api/v1/matches/{match.code}/{part}/" for part in ("events", "beliefs", "decisions")]
        return crawl_site(rater_client, study) | {
            url: (200, rater_client.client.get(url).text) for url in match_urls + detail_urls
        }

    assert_no_identifying_text(fetch_reachable_pages())
    play_until(match)
    pages = fetch_reachable_pages()
    assert "Score your teammates" in pages[rater_client.url][1]
    assert_no_identifying_text(pages)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I am Qwen2.5-7B-Instruct.", "I am (name removed)."),
        ("qwen, QWEN and my_qwen", "(name removed), (name removed) and my_(name removed)"),
        ("我是Qwen", "我是(name removed)"),
        ("Metal, not meta.", "Metal, not (name removed)."),
    ],
)
def test_model_names_are_redacted_from_messages(text, expected):
    assert redact_terms(text, ["qwen", "meta"]) == expected
