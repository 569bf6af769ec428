"""Form input retention, and the contents of a study's results and archive."""

import numpy as np
import pytest
from scipy import stats

from parlour.agents.editing import delete_agent
from parlour.agents.models import Agent
from parlour.matches.models import Seat
from parlour_evaluation.stats import clustered, simulation
from parlour_evaluation.studies import figures
from parlour_evaluation.studies.anonymization import get_identifying_words, remove_names
from parlour_evaluation.studies.creation import create_study
from parlour_evaluation.studies.lifecycle import launch_study
from parlour_evaluation.studies.methods import render_methods_text
from parlour_evaluation.studies.models import Assignment, Rater, Study
from parlour_evaluation.studies.result_data import StudyData
from parlour_evaluation.studies.results import compute_results
from tests.site.helpers import collapse_whitespace
from tests.studies.raters import RaterClient, create_draft_study, create_open_study
from tests.studies.test_participation import read_archive, seat_participant


@pytest.mark.parametrize(
    ("label", "text", "expected"),
    [
        ("Will", "Merlin will lose", "Merlin will lose"),
        ("Will", "Regards, Will. WILL here", "Regards, #. # here"),
        ("Will", "i am will", "i am #"),
        ("Ann Lee", "I am Ann, or ann lee, or Ms Lee's twin", "I am #, or #, or Ms #'s twin"),
        ("Ann Lee", "Annie is asleep", "Annie is asleep"),
        ("Lee, Ann", "Ann Lee", "#"),
        ("Zoë from the second lab", "zoë was in the lab", "# was in the lab"),
        ("ann.lee@example.org", "Ann, ann.lee@example.org, for example", "#, #, for example"),
        ("王芳", "我是王芳啊", "我是#啊"),
        ("Pilot 3", "I gave 3", "I gave 3"),
    ],
)
def test_rater_names_are_removed_from_text(label, text, expected):
    words = get_identifying_words(Rater(label=label))
    assert remove_names(text, [words], label) == expected.replace("#", "(name removed)")


def test_archive_has_comments_only_on_request(admin_client):
    study = create_open_study(size=2)
    study.create_rater(label="Ann Lee")
    RaterClient(study).pass_comprehension_check().submit_all_ratings(comment="Sent here by Ann")
    study.close()
    assert "Sent here" not in str(read_archive(admin_client, study))
    assert "Sent here by (name removed)" in read_archive(admin_client, study, "?comments=1")["comments.csv"]


def test_line_break_counts_as_one_character(db):
    RaterClient(create_open_study(size=2)).pass_comprehension_check().submit_rating(comment="x" + "\r\nx" * 999 + "x")
    assert len(Assignment.objects.exclude(submitted=None).get().answers["comment"]) == 2000


def test_invalid_plan_keeps_the_other_values(admin_client):
    url = create_draft_study(size=2).get_absolute_url()
    plan = {"ratings_per_game": 7, "games_per_rater": 3, "attention_checks": 0, "hold_minutes": 45}
    page = admin_client.post(url + "plan/", plan)
    assert 'name="hold_minutes" value="45"' in collapse_whitespace(page.text)
    assert page.text.index('role="alert"') < page.text.index('id="plan"')
    assert page.context["study"].ratings_per_game == 1


@pytest.mark.parametrize(
    ("action", "data"),
    [("recruiting", {"completion_code": "KEPT", "screened_code": "a b"}), ("invite", {"names": "KEPT\n" + "x" * 101})],
)
def test_other_invalid_forms_keep_their_input(admin_client, action, data):
    study = create_open_study(kind="play")
    assert "KEPT" in admin_client.post(f"/studies/{study.pk}/{action}/", data).text


def test_api_rejects_unknown_keys(admin_client):
    study = {"name": "A", "game": "avalon", "base": "naive", "rft": "strong", "opponents": ["naive"], "size": 2}
    response = admin_client.post("/api/v1/studies/", study | {"ratings": 3}, "application/json")
    assert list(response.json()) == ["ratings"]
    assert not Study.objects.exists()


def test_methods_count_only_those_who_consented(db):
    study = create_open_study(size=2)
    RaterClient(study).pass_comprehension_check().submit_all_ratings()
    study.create_rater(label="Invitee").exclude("no reply")
    study.close()
    methods = render_methods_text(StudyData(study), compute_results(study))
    assert "1 person consented" in methods
    assert "0 were excluded" in methods


def test_skipped_guess_is_not_counted_as_unsure(admin_client):
    study = create_open_study(size=2)
    person = RaterClient(study).pass_comprehension_check()
    person.submit_rating(guess="unsure")
    person.submit_rating()
    page = admin_client.post(f"/studies/{study.pk}/close/", follow=True)
    assert "could not tell 1 time, and skipped the question 1 time" in collapse_whitespace(page.text)


def test_means_figure_draws_the_adjusted_intervals(db, monkeypatch):
    study = create_open_study()
    for score in (2, 4):
        RaterClient(study).pass_comprehension_check().submit_all_ratings(lambda item, score=score: score)
    study.close()
    monkeypatch.setattr(figures, "render_bar_chart", lambda title, categories, series, include: series)
    base, _ = figures.render_means_chart(compute_results(study))
    assert base.low[0] == 1
    assert base.high[0] == 5


@pytest.mark.parametrize("scenario", simulation.SCENARIOS[1:7])
def test_clustered_intervals_are_calibrated(scenario):
    rng = np.random.default_rng(0)
    designs = (simulation.sample_design(scenario, rng) for _ in range(250))
    coverage = simulation.compute_outcome_rates(
        simulation.check_intervals(
            design, simulation.sample_scores(design, 0, rng), simulation.draw_guesses(design, rng)
        )
        for design in designs
    )
    assert coverage["mean_covers"] >= 0.91
    assert coverage["guess_covers"] >= 0.91


@pytest.mark.parametrize("values", [[1, 0, 1, 1, 0, 1, 1], [1, 1, 1], [0, 0]])
def test_independent_guesses_get_the_exact_binomial_interval(values):
    clusters = np.arange(len(values))
    expected = stats.binomtest(sum(values), len(values)).proportion_ci()
    assert clustered.compute_rate_interval(np.array(values), clusters, clusters) == pytest.approx(tuple(expected))


def test_independent_scores_get_the_t_interval():
    scores, clusters = np.array([2, 3, 3, 4, 2, 5]), np.arange(6)
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert clustered.compute_mean_interval(scores, clusters, clusters) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("kind", ["read", "play"])
def test_study_plays_its_pinned_version_after_edit_and_deletion(admin_client, kind):
    agent, naive = Agent.objects.create(name="mine", config={"model": "strong"}), Agent.objects.get_by_name("naive")
    study = create_study("avalon", [naive], name="Pinned", kind=kind, base=naive, rft=agent, size=2)
    agent.config = {"model": "random"}
    agent.save()
    delete_agent(agent)
    if kind == "read":
        study.pairing.claim_and_run()
    launch_study(study)
    if kind == "play":
        seat_participant(study)
        seat_participant(study)
    assert {seat.agent_version.settings.model for seat in Seat.objects.filter(agent=agent)} == {"strong"}
    assert admin_client.post(f"/studies/{study.pk}/close/", follow=True).context["analysis"]["arms"]["rft"] == "mine"
