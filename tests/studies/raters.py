"""Study factories, and a test client that takes a rater through the study's pages."""

import re
from html import unescape
from itertools import cycle

from django.test import Client
from django.utils.text import slugify

from parlour.agents.models import Agent
from parlour_evaluation.studies.creation import ArmSource, create_study
from parlour_evaluation.studies.lifecycle import launch_study
from tests.site.helpers import collapse_whitespace

CORRECT_CHECK_ANSWERS = {"q1": 1, "q2": 2, "q3": 0}


def create_arms(*names):
    """Return an arm for each of `names`, played by a new bot called `agent-NAME`."""
    levels = cycle(("naive", "strong", "random"))
    return [
        ArmSource(name, Agent.objects.create(name=f"agent-{slugify(name)}", config={"model": next(levels)}))
        for name in names
    ]


def create_draft_study(**fields):
    get_agent = Agent.objects.get_by_name
    defaults = {"name": "Bots", "game": "avalon", "size": 4, "ratings_per_game": 1, "games_per_rater": 4}
    arms = (
        {}
        if "base_games" in fields
        else {"opponents": [get_agent("naive")]}
        if "arms" in fields
        else {"base": get_agent("naive"), "rft": get_agent("strong"), "opponents": [get_agent("naive")]}
    )
    if "arms" in fields:
        defaults |= dict.fromkeys(("size", "games_per_rater"), len(fields["arms"]))
    study = create_study(**defaults | arms | fields)
    if hasattr(study, "pairing"):
        study.pairing.claim_and_run()
        assert study.pairing.state == "done", study.pairing.error
    study.refresh_from_db()
    return study


def create_open_study(**fields):
    study = create_draft_study(**fields)
    if study.state == "draft":
        launch_study(study)
    return study


def build_answers(html, score=3):
    """Return `score` for each scale in `html`, and the first option, or some text, for each other required question."""
    answers = {}
    for classes, question in re.findall(r'class="question\b([^"]*)">(.*?)</(?:fieldset|textarea)>', html, re.S):
        name, value = re.search(r'name="(\w+)"(?:\s+value="([^"]*)")?', question).groups()
        if name not in ("attention", "guess", "comment"):
            answers[name] = score if "scale" in classes else unescape(value or "Some text.")
    return answers


def build_rating_data(html, score=3, **overrides):
    """Return POST data for the rating form in `html`, with `score` on each scale and a correct attention check."""
    attention_check = re.search(r'id="id_attention_helptext"[^<\d]*(\d)', html)
    code = re.search(r'name="code"\s+value="(\w*)"', html)[1]
    return {
        "step": "rating",
        "code": code,
        **build_answers(html, score),
        "attention": attention_check[1] if attention_check else "",
        **overrides,
    }


class RaterClient:
    def __init__(self, study, query=""):
        self.client = Client()
        self.url = self.client.post(f"/join/{study.link}/{query}", {"agree": ""}).url
        self.rater = study.raters.get(token=self.url.split("/")[2])

    def get_page(self):
        return collapse_whitespace(self.client.get(self.url).text)

    def post_step(self, step, **data):
        return self.client.post(self.url, {"step": step, **data})

    def complete_introduction(self):
        self.post_step("guide")
        return self

    def pass_comprehension_check(self, **pre_answers):
        """Also complete the opening questionnaire and the practice, if the study has them."""
        study = self.rater.study
        self.complete_introduction().post_step("check", **CORRECT_CHECK_ANSWERS, **{"try": 0})
        if study.pre_questionnaire:
            self.post_step("pre_questionnaire", **build_answers(self.get_page(), 1) | pre_answers)
        answers = {
            question.name: question.points[0] if question.points else next(iter(question.options), "Some text.")
            for question in study.game_questions
        }
        self.post_step("practice", choice="tie", **answers)
        return self

    def submit_rating(self, score=3, **overrides):
        return self.post_step(**build_rating_data(self.get_page(), score, **overrides))

    def submit_all_ratings(self, score=lambda item: 3, choose=lambda left, right: "left", **overrides):
        """Submit every form, with `score(item)` on each scale or `choose(left, right)`, then the questionnaire."""
        while 'id="scores"' in (html := self.get_page()):
            assignment = self.rater.assignments.get(code=build_rating_data(html)["code"])
            choice = {"choice": choose(assignment.item, assignment.right_item)} if assignment.right_item else {}
            self.post_step(**build_rating_data(html, score(assignment.item), **choice | overrides))
        if 'value="post_questionnaire"' in html:
            self.post_step("post_questionnaire", **build_answers(html, 1))
            return self.get_page()
        return html
