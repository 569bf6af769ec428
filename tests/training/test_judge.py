"""A study's model rater as a reward: from the study, through a checkpoint, to a later study's warning."""

import json

import pytest

from parlour.agents.models import Agent
from parlour_evaluation.stats.ratings import SCALES
from parlour_evaluation.studies.creation import create_study
from parlour_evaluation.studies.judge_overlap import describe_judge_overlap
from parlour_evaluation.studies.models import ModelRater
from parlour_games.agents import ConfigurationError, make_policy
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match
from parlour_games.registry import GAMES
from parlour_games.rewards import Episode
from parlour_training.evaluator import score_groups
from parlour_training.jobs.models import TrainingJob
from parlour_training.judge import EpisodeRater
from parlour_training.recipe import InvalidRecipeError, parse_recipe
from tests.agents.conftest import endpoint
from tests.agents.helpers import build_chat_response
from tests.studies.raters import RaterClient, create_open_study
from tests.studies.test_model_rater import run_model_rater
from tests.studies.test_researcher_workflow import run_json_command

__all__ = ["endpoint"]

RECIPE = """
agent.model = "some/model"
reward.judge = 1
judge.scales = { overall = 3, strategy = 1 }
[task]
game = "avalon"
options.discussion = "none"
trained = "good"
decisions = ["vote"]
moment = "random"
"""


def respond_with_scores(body):
    has_won = "The good side wins" in body["messages"][1]["content"]
    return build_chat_response(json.dumps(dict.fromkeys(SCALES, 1) | {"overall": 3 + 2 * has_won}))


@pytest.fixture
def study(admin_client, endpoint):
    study = create_open_study(size=2, ratings_per_game=2, options={"discussion": "none"})
    for _ in range(4):
        RaterClient(study).pass_comprehension_check().submit_all_ratings(lambda item: 2 + 2 * item.won)
    endpoint.script = respond_with_scores
    run_model_rater(admin_client, study, endpoint.build_spec(model="heron-70b").model_dump())
    study.close()
    return study


def test_checkpoint_records_its_judge_and_a_later_study_warns(study, small, endpoint, admin_client):
    study_prompt = endpoint.bodies[0]["messages"][0]
    endpoint.bodies.clear()
    changes = small | {"judge.source": f"{study.pk}/judge", "grpo.steps": 1, "grpo.groups": 1, "evaluation.deals": 2}
    (job,) = TrainingJob.objects.create_from_recipe("judged", RECIPE, changes, [0])
    job.claim_and_run()
    assert job.state == "done", job.error
    assert [body["messages"][0] for body in endpoint.bodies] == [study_prompt] * 8
    metrics = job.steps.get(number=1).metrics
    assert metrics["reward"] == pytest.approx(0.75 * (0.5 + 0.5 * metrics["win"]))
    judge = job.checkpoint.lineage["recipe"]["judge"]
    assert judge["study"] == {"id": study.pk, "name": study.name}
    assert (
        judge["agreement"]
        == run_json_command("study", "analyze", str(study.pk))["model_raters"][0]["held_out_agreement"]
    )
    assert endpoint.url not in json.dumps(job.checkpoint.lineage)
    assert "heron-70b, a model rater" in (job.checkpoint.directory / "README.md").read_text()
    assert admin_client.get(job.get_absolute_url()).status_code == 200

    later = create_study("avalon", [Agent.objects.get_by_name("naive")], name="Later", rft=job.checkpoint.agent, size=2)
    other_judge = Agent.objects.create(name="other", config=endpoint.build_spec(model="owl").model_dump())
    same_run, other_run = (
        ModelRater.objects.create(study=later, agent_version=agent.pin_version())
        for agent in (Agent.objects.get_by_name("judge"), other_judge)
    )
    assert f"reward in the training of {job.checkpoint.agent}," in describe_judge_overlap(same_run)
    assert describe_judge_overlap(other_run) == ""
    assert "not independent evidence" in admin_client.get(f"/studies/{later.pk}/model-runs/").text


def test_judge_file_scores_episodes_and_validates_the_recipe(study, endpoint, tmp_path):
    run_json_command("study", "judge", str(study.pk), "--out", path := tmp_path / "judge.json")
    source = {"judge.source": str(path)}
    recipe = parse_recipe(RECIPE, source)
    setups = (GAMES["avalon"].setup(seed=seed, options=recipe.task.options) for seed in range(3))
    episodes = [Episode(play(Match(setup), BotPolicy()), (), [], {}) for setup in setups]
    unreadable_text = recipe.judge.rubric.build_question(episodes[0].match).text
    endpoint.script = lambda body: (
        build_chat_response("Splendid!")
        if body["messages"][1]["content"] == unreadable_text
        else respond_with_scores(body)
    )
    rater = EpisodeRater(recipe.judge, make_policy)
    [[failed, *rated]] = score_groups([episodes], recipe, rater)
    assert "judge" not in failed
    assert failed["judge_failures"] == 1
    assert failed["reward"] == pytest.approx((rated[0]["judge"] + rated[1]["judge"]) / 2)
    with pytest.raises(ConfigurationError, match="rated none of 1 games"):
        rater.rate_episodes(episodes[:1])

    for changes, message in [
        (source | {"judge.scales": ["fun"]}, "no scale 'fun'"),
        (source | {"task.trained": "evil"}, "rates the side good"),
        (source | {"task.players": 7}, "task.players to 5"),
        (source | {"reward": {"win": 1}}, "need each other"),
        (source | {"judge.agent": "x"}, "no other key"),
        ({"judge.source": str(tmp_path / "missing.json")}, "cannot be read"),
        ({"judge.source": __file__}, "not a judge file"),
    ]:
        with pytest.raises(InvalidRecipeError, match=message):
            parse_recipe(RECIPE, changes)


def test_judge_file_shows_the_server_only_to_admins(study, endpoint, client, researcher, admin_client):
    client.force_login(researcher)
    url = f"/studies/{study.pk}/files/judge.json"
    assert "base_url" in admin_client.get(url).json()["agent"]
    assert client.get(url).json()["agent"].keys().isdisjoint(("base_url", "api_key_env"))
