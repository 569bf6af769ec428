import json
from itertools import count

from parlour.agents.models import Agent
from parlour_evaluation.stats.ratings import SCALES
from parlour_evaluation.studies.results import compute_results
from tests.agents.helpers import build_chat_response
from tests.studies.raters import RaterClient, create_open_study


def run_model_rater(client, study, config):
    Agent.objects.create(name="judge", config=config)
    client.post(f"/studies/{study.pk}/models/", {"agent": "judge"})
    run = study.model_raters.get()
    run.claim_and_run()
    assert run.state == "done", run.error
    return run


def test_model_ratings_are_reported_separately_and_compared_with_human_ratings(admin_client, endpoint):
    same_family_agent = Agent.objects.create(name="kin", config=endpoint.build_spec(model="acme/Heron-2B").model_dump())
    study = create_open_study(
        opponents=[Agent.objects.get_by_name("naive"), same_family_agent], options={"discussion": "none"}
    )
    for _ in range(2):
        RaterClient(study).pass_comprehension_check().submit_all_ratings(lambda item: 2 + 2 * item.won)
    endpoint.bodies.clear()
    call_counter = count()

    def respond_with_scores(body):
        won = "The good side wins" in body["messages"][1]["content"]
        return build_chat_response(
            json.dumps(dict.fromkeys(SCALES, 3 + 2 * won)) if next(call_counter) else "Splendid!"
        )

    endpoint.script = respond_with_scores
    run_model_rater(admin_client, study, endpoint.build_spec(model="heron-70b").model_dump())
    sent_messages = json.dumps([body["messages"] for body in endpoint.bodies])
    assert "[ROLES]" in sent_messages
    assert not [word for word in ("naive", "strong", "rft", "Heron") if word in sent_messages]
    study.close()
    results = compute_results(study)
    [model] = results["model_raters"]
    assert results["ratings"] == 8
    assert results["raters"] == 2
    assert model["analysis"]["ratings"] == 7
    assert model["failures"] == 1
    assert model["agreement"]["games"] == 7
    assert model["agreement"]["scales"]["overall"]["bias"] == 1
    assert model["without_own_family"]["without"] == ["kin"]
    assert model["without_own_family"]["ratings"] <= 4
    assert (
        compute_results(study, ["kin"])["model_raters"][0]["analysis"]["scales"]
        == model["without_own_family"]["scales"]
    )
    page = admin_client.get(f"/studies/{study.pk}/results/").text
    assert "model-labelled" in page
    assert "Without heron opponents" in page


def test_local_model_gives_valid_scores_with_constrained_decoding(admin_client, tiny):
    study = create_open_study(size=2, options={"discussion": "none"})
    run = run_model_rater(admin_client, study, {"kind": "local", "model": tiny})
    assert len(run.scores) == 4
    assert {score for scores in run.scores.values() for score in scores} <= {1, 2, 3, 4, 5}


def test_game_over_the_context_limit_is_a_failure_and_is_not_truncated(admin_client, endpoint):
    run = run_model_rater(admin_client, create_open_study(size=2), endpoint.build_spec(context=600).model_dump())
    assert list(run.failures.values()) == ["too long for the model"] * 4
    assert not endpoint.bodies
