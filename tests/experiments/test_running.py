from itertools import count
from random import Random

import pytest

from parlour.agents.models import Agent
from parlour_evaluation.experiments.models import Experiment
from parlour_evaluation.experiments.presets import list_conditions
from parlour_evaluation.experiments.schedule import TrialSchedule
from parlour_evaluation.experiments.validation import parse_plan
from parlour_games.engine import InvalidInputError
from tests.agents.helpers import build_error_response, respond_with_valid_json
from tests.experiments.helpers import (
    SHORT_GAME_SETTINGS,
    create_test_experiment,
    get_matches_by_trial,
    run_test_experiment,
)

pytestmark = pytest.mark.django_db
MODEL_SETTINGS = {"agents": ["model"], "side": "village", "shifts": 0, **SHORT_GAME_SETTINGS}


def get_transcripts(experiment):
    return {key: match.transcript.events for key, match in get_matches_by_trial(experiment).items()}


def resume_and_run(experiment, budget=None):
    experiment.resume_with_budget(budget)
    experiment.on_progress = None
    assert experiment.claim_and_run()


def test_cancel_and_resume_give_the_same_games_as_an_uninterrupted_run():
    settings = {"agents": ["strong"], "base": "naive", "games": 3}
    experiment = create_test_experiment("evaluation", **settings)
    experiment.on_progress = lambda: experiment.done == 5 and experiment.cancel()
    experiment.claim_and_run()
    assert experiment.state == "cancelled"
    assert experiment.done == 5
    assert len(get_matches_by_trial(experiment)) == 5
    resume_and_run(experiment)
    assert experiment.state == "done"
    assert experiment.done == 12
    assert get_transcripts(experiment) == get_transcripts(run_test_experiment("evaluation", **settings))
    with pytest.raises(InvalidInputError, match="this one is done"):
        experiment.resume_with_budget(None)


def test_worker_that_lost_its_lease_stores_no_more_games():
    experiment = create_test_experiment("evaluation", agents=["strong"], side="good", games=6, shifts=0)

    def requeue_after_two_games():
        if experiment.done == 2:
            experiment.as_queryset().update(state="queued")
            experiment.on_progress = None

    experiment.on_progress = requeue_after_two_games
    experiment.claim_and_run()
    assert len(get_matches_by_trial(experiment)) == 2
    assert Experiment.objects.get().claim_and_run()
    assert sorted(get_matches_by_trial(experiment)) == [(0, deal) for deal in range(6)]


def test_budget_stops_a_run_and_a_larger_budget_resumes_it(remote, endpoint):
    remote(in_flight=2)
    experiment = create_test_experiment("evaluation", budget=400, games=8, **MODEL_SETTINGS)
    experiment.claim_and_run()
    assert experiment.state == "failed"
    assert "budget of 400 tokens" in experiment.error
    assert 400 <= 16 * len(endpoint.bodies) <= 400 + 2 * 16
    assert 400 <= experiment.tokens <= 16 * len(endpoint.bodies)
    assert 2 <= experiment.done == len(get_matches_by_trial(experiment)) < 8
    with pytest.raises(InvalidInputError, match="larger budget"):
        experiment.resume_with_budget(400)
    resume_and_run(experiment, 10**6)
    assert experiment.state == "done"
    assert len(get_matches_by_trial(experiment)) == 8


def test_budget_is_enforced_when_the_server_reports_no_usage(remote, endpoint):
    remote()
    endpoint.script = lambda body: (200, {"choices": respond_with_valid_json(body)[1]["choices"]})
    assert "budget" in run_test_experiment("evaluation", budget=3000, games=8, **MODEL_SETTINGS).error


def test_cost_estimate_is_close_to_actual_usage(remote, endpoint, dry_run_games, monkeypatch):
    monkeypatch.setattr("parlour_evaluation.experiments.cost_estimation.TARGET_DRY_RUN_GAMES", dry_run_games)
    remote()
    experiment = create_test_experiment("evaluation", games=8, **MODEL_SETTINGS | {"shifts": 1})
    assert not endpoint.bodies
    experiment.claim_and_run()
    sent_tokens = sum(
        len(message["content"].encode()) / 3 + 8 for body in endpoint.bodies for message in body["messages"]
    )
    assert experiment.cost_estimate.calls == pytest.approx(len(endpoint.bodies), rel=0.1)
    assert experiment.cost_estimate.prompt_tokens == pytest.approx(sent_tokens, rel=0.15)
    assert experiment.tokens == 16 * len(endpoint.bodies)


@pytest.mark.parametrize(
    ("error_response", "cause"),
    [
        (build_error_response(401, "Bad key"), "refused the key in TEST_API_KEY"),
        (build_error_response(404, "No such model"), "No such model"),
    ],
)
def test_invalid_key_or_model_fails_the_run_immediately(remote, endpoint, monkeypatch, error_response, cause):
    agent = remote(api_key_env="TEST_API_KEY", in_flight=1)
    experiment = run_test_experiment("evaluation", games=50, **MODEL_SETTINGS)
    assert "TEST_API_KEY is not set" in experiment.error
    monkeypatch.setenv("TEST_API_KEY", "not-a-real-key")
    endpoint.script = lambda body: error_response
    resume_and_run(experiment)
    assert experiment.state == "failed"
    assert cause in experiment.error
    assert get_matches_by_trial(experiment) == {}
    assert len(endpoint.bodies) < 50
    endpoint.script = respond_with_valid_json
    Agent.objects.filter(pk=agent.pk).update(config=agent.config | {"model": "mended"})
    experiment.on_progress = lambda: experiment.done and experiment.cancel()
    experiment.resume_with_budget(None)
    experiment.claim_and_run()
    assert experiment.done == 1
    assert endpoint.bodies[-1]["model"] == "mended"


def test_transient_outage_changes_no_game(remote, endpoint):
    remote()
    baseline, call_counter, outage_messages = (
        run_test_experiment("evaluation", games=4, **MODEL_SETTINGS),
        count(),
        set(),
    )
    endpoint.script = lambda body: (
        build_error_response(503, "Overloaded")
        if next(call_counter) in (0, 1, 9, 20)
        else respond_with_valid_json(body)
    )
    experiment = create_test_experiment("evaluation", games=4, **MODEL_SETTINGS)
    experiment.on_progress = lambda: outage_messages.add(experiment.outage)
    experiment.claim_and_run()
    assert experiment.state == "done"
    assert experiment.outage == ""
    assert any("Overloaded" in outage for outage in outage_messages)
    assert get_transcripts(experiment) == get_transcripts(baseline)
    assert not any(match.meta["trial"]["faults"] for match in get_matches_by_trial(experiment).values())


def test_persistent_outage_fails_the_run_and_stores_no_game(remote, endpoint):
    remote()
    endpoint.script = lambda body: build_error_response(503, "Overloaded")
    experiment = run_test_experiment("evaluation", games=2, **MODEL_SETTINGS)
    assert "Resume when the server is back" in experiment.error
    assert get_matches_by_trial(experiment) == {}
    endpoint.script = respond_with_valid_json
    resume_and_run(experiment)
    assert experiment.state == "done"
    assert experiment.done == 2


@pytest.mark.parametrize("seed", range(30))
def test_schedule_gives_the_same_games_after_any_interruption(seed):
    rng = Random(seed)
    settings = (
        {"preset": "memory", "tournaments": 2} if seed % 2 else {"preset": "cross-model", "opponents": ["a", "b"]}
    )
    plan = parse_plan(settings | {"agents": ["x"], "games": 4})
    conditions = list_conditions(plan)
    valid = {(condition, deal): rng.random() < 0.5 for condition in range(2) for deal in range(12)}
    stored, running = {}, []
    schedule = TrialSchedule(plan, conditions, stored)
    while (key := schedule.claim_next_trial()) or running:
        if key:
            assert key not in stored
            assert key not in running
            assert not conditions[key[0]].memory or key[1] % 4 == 0 or (key[0], key[1] - 1) in stored
            running.append(key)
        if rng.random() < 0.1:
            schedule, running = TrialSchedule(plan, conditions, stored), []
        elif rng.random() < 0.5:
            key = running.pop(rng.randrange(len(running)))
            stored[key] = valid[key]
            schedule.mark_finished(key, valid[key])
    expected_keys = {key for key in valid if sum(valid[key[0], deal] for deal in range(key[1])) < 4}
    assert set(stored) == ({key for key in valid if key[1] < 8} if seed % 2 else expected_keys)
