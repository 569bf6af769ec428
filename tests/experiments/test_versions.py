"""An experiment runs what was estimated, with the agent versions and the budget that it was created with."""

from threading import Event
from time import monotonic

import pytest

from parlour.agents.editing import delete_agent
from parlour_evaluation.experiments.models import Experiment
from tests.agents.helpers import build_error_response, respond_with_valid_json
from tests.experiments.helpers import (
    SHORT_GAME_SETTINGS,
    create_test_experiment,
    get_matches_by_trial,
    get_report_rows,
    run_test_experiment,
)
from tests.logs.writers import run_command

pytestmark = pytest.mark.django_db
SETTINGS = {"agents": ["model"], "side": "village", "shifts": 0, "games": 2, **SHORT_GAME_SETTINGS}


def edit_model(agent):
    agent.config |= {"model": "edited"}
    agent.save()


@pytest.mark.parametrize("change_agent", [edit_model, delete_agent])
def test_changing_an_agent_in_mid_experiment_has_no_effect(remote, endpoint, change_agent):
    agent = remote()
    experiment = create_test_experiment("evaluation", **SETTINGS)
    experiment.on_progress = lambda: experiment.done and experiment.cancel()
    experiment.claim_and_run()
    change_agent(agent)
    experiment.on_progress = None
    experiment.resume_with_budget(None)
    experiment.claim_and_run()
    assert experiment.state == "done"
    assert experiment.done == 2
    assert {body["model"] for body in endpoint.bodies} == {"scripted"}
    assert list(get_report_rows(experiment, "wins")) == ["model, village"]


def test_versions_of_one_agent_are_separate_players(remote):
    agent = remote()
    run_test_experiment("evaluation", **SETTINGS)
    edit_model(agent)
    assert list(get_report_rows(run_test_experiment("evaluation", **SETTINGS), "wins")) == ["model v2, village"]
    ranking = run_command("report", "leaderboard")["tables"]["village"]["rows"]
    assert {row["player"] for row in ranking} == {"model", "model v2", "strong"}


def test_games_with_forecasts_count_as_the_agents(remote, admin_client):
    agent = remote()
    experiment = run_test_experiment("evaluation", **SETTINGS)
    assert {seat.match for seat in agent.seats.all()} == set(get_matches_by_trial(experiment).values())
    assert {seat.label for seat in agent.seats.all()} == {"model"}
    assert admin_client.get("/api/v1/matches/?agent=model").json()["count"] == 2


def test_only_a_run_on_a_remote_model_has_a_default_budget(remote):
    remote()
    experiment = create_test_experiment("evaluation", **SETTINGS)
    assert experiment.budget == 3 * experiment.cost_estimate.tokens
    assert create_test_experiment("evaluation", budget=50, **SETTINGS).budget == 50
    assert create_test_experiment("evaluation", **SETTINGS | {"agents": ["smollm2-135m"]}).budget is None


@pytest.mark.parametrize("changed", ["form", "agent"])
def test_start_with_a_stale_estimate_queues_nothing(remote, admin_client, changed):
    agent, url = remote(), "/experiments/new/?game=one-night&agent=model"
    form = admin_client.get(url).context["form"]
    data = {field.name: field.value() for field in form if field.value() not in (None, False)}
    data |= {"games": 1, "players": 3, "shifts": 0, "option_discussion_rounds": 1}
    data["start"] = admin_client.post(url, data).context["digest"]
    if changed == "form":
        data["games"] = 1000
    else:
        edit_model(agent)
    response = admin_client.post(url, data)
    assert not Experiment.objects.exists()
    assert "Nothing was started" in response.text
    assert response.context["cost"].games == 2 * data["games"]


@pytest.mark.parametrize("hangs_on", ["move", "reflection"])
def test_cancel_frees_the_worker_while_the_server_hangs(remote, endpoint, monkeypatch, hangs_on):
    remote()
    is_hanging, is_released = Event(), Event()

    def respond_or_hang(body):
        if hangs_on == "reflection" and "self_assessment" not in str(body):
            return respond_with_valid_json(body)
        is_hanging.set()
        is_released.wait(40)
        return build_error_response(503, "Overloaded")

    endpoint.script = respond_or_hang
    experiment = create_test_experiment(
        "memory", agents=["model"], memory="on", games=1, tournaments=1, **SHORT_GAME_SETTINGS
    )
    get_owned_row = experiment._filter_owned

    def cancel_once_hanging():
        """Only the job's thread can write inside the test's transaction, so cancel when it next reads its row."""
        if is_hanging.is_set():
            experiment.cancel()
        return get_owned_row()

    monkeypatch.setattr(experiment, "_filter_owned", cancel_once_hanging)
    start_time = monotonic()
    experiment.claim_and_run()
    is_released.set()
    assert experiment.state == "cancelled"
    assert monotonic() - start_time < 30
