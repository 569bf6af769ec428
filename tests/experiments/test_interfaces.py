"""The command, the API and the pages."""

import re
from importlib.resources import files
from pathlib import Path

import pytest
from django.core.management import CommandError

from parlour.matches.models import Match
from parlour_evaluation.experiments.creation import load_agent_specs
from parlour_evaluation.experiments.execution import ExperimentExecution
from parlour_evaluation.experiments.management.commands.experiment import Command
from parlour_evaluation.experiments.models import Experiment
from parlour_evaluation.experiments.presets import PRESETS
from parlour_evaluation.experiments.validation import parse_plan
from tests.experiments.helpers import SHORT_GAME_SETTINGS, create_test_experiment, run_test_experiment
from tests.logs.writers import run_command

pytestmark = pytest.mark.django_db
API_URL = "/api/v1/experiments/"


def test_experiment_command_plays_and_reports():
    flags = "--agent", "strong", "naive", "--side", "Evil", "--games", 2, "--set", "discussion=none", "--no-forecast"
    assert run_command("experiment", "evaluation", *flags, "--estimate")["games"] == 4
    assert not Experiment.objects.exists()
    result = run_command("experiment", "evaluation", *flags, "--name", "first")
    assert result["state"] == "done"
    assert result["plan"]["options"]["discussion"] == "none"
    assert [row["agent"] for row in result["results"]["tables"]["wins"]["rows"]] == ["strong", "naive"]
    assert result["results"] == run_command("report", "evaluation", "--collection", "first")
    assert "first is done: 4 of 4 games" in run_command("experiment", "list", text=True)
    with pytest.raises(CommandError, match="called 'first' already"):
        run_command("experiment", "evaluation", *flags, "--name", "first")
    with pytest.raises(CommandError, match="no experiment called"):
        run_command("experiment", "show", "second")


def test_budget_error_shows_the_resume_command(remote):
    remote()
    flags = "--agent", "model", "--games", 2, "--name", "my run"
    with pytest.raises(CommandError, match=r"budget of 20 tokens[\s\S]*parlour experiment resume 'my run'"):
        run_command("experiment", "steering", *flags, "--budget", 20)
    assert run_command("experiment", "resume", "my run", "--budget", 100_000)["done"] == 2


def test_api_estimates_starts_cancels_and_resumes(client, researcher):
    client.force_login(researcher)

    def post_json(path, data=None):
        return client.post(API_URL + path, data or {}, content_type="application/json")

    body = {"plan": {"preset": "scaffolds", "agents": ["qwen2-5-7b"], "players": [6], "games": 1}, "budget": 50}
    cost = post_json("estimate/", body).json()
    assert cost["games"] == 4
    assert cost["calls"] > 0
    assert cost["tokens"] - cost["prompt_tokens"] == pytest.approx(256 * cost["calls"], abs=128)
    created = post_json("", body).json()
    assert created["state"] == "queued"
    assert created["budget"] == 50
    assert created["report"] == "scaffolds"
    assert post_json("estimate/", {"plan": created["plan"]}).json()["tokens"] > 0
    assert post_json(f"{created['id']}/resume/").status_code == 400
    assert post_json(f"{created['id']}/cancel/").json()["state"] == "cancelled"
    assert post_json(f"{created['id']}/resume/", {"budget": -1}).status_code == 400
    resumed = post_json(f"{created['id']}/resume/", {"budget": None}).json()
    assert resumed["state"] == "queued"
    assert resumed["budget"] is None
    for invalid_body in ({}, {"plan": []}, {"plan": {"preset": "x"}}, body | {"budget": 0}, body | {"priority": 999}):
        assert post_json("", invalid_body).status_code == 400
    assert Experiment.objects.count() == 1
    assert client.get("/api/v1/schema/").status_code == 200


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_form_starts_with_its_initial_values(client, researcher, preset):
    client.force_login(researcher)
    url = f"/experiments/new/?preset={preset}&agent=qwen2-5-7b&base=smollm2-135m"
    page = client.get(url)
    assert 'value="qwen2-5-7b" selected' in page.text or "checked" in page.text
    data = {field.name: field.value() for field in page.context["form"] if field.value() not in (None, False)}
    data |= {"games": 1, **({"shifts": 0} if "shifts" in PRESETS[preset].extra_fields else {})}
    response = client.post(url, data | {"start": client.post(url, data).context["digest"]}, follow=True)
    plan = Experiment.objects.get().plan
    assert plan.agents == ["qwen2-5-7b"]
    assert plan.base == "smollm2-135m" * ("base" in PRESETS[preset].extra_fields)
    assert "Waiting for the batch worker" in response.text


def test_invalid_form_keeps_its_input(client, researcher):
    client.force_login(researcher)
    url = "/experiments/new/?preset=scaffolds"
    data = {
        field.name: field.value() for field in client.get(url).context["form"] if field.value() not in (None, False)
    }
    page = client.post(url, data | {"agents": "strong", "name": "Mine", "start": ""})
    assert "strong is a bot" in page.text
    assert 'value="Mine"' in page.text


def test_only_researchers_can_view_or_control_experiments(client, django_user_model):
    experiment = create_test_experiment("evaluation", agents=["strong"], games=1)
    experiment_url = experiment.get_absolute_url()
    get_urls = [
        "/experiments/",
        "/experiments/new/",
        experiment_url,
        f"{experiment_url}progress/",
        "/reports/",
        API_URL,
        f"{API_URL}{experiment.pk}/",
    ]
    get_urls += [f"/reports/{experiment.collection_id}/evaluation/", "/api/v1/reports/evaluation/?collection=x"]
    post_urls = [
        f"{experiment_url}cancel/",
        f"{experiment_url}publish/",
        API_URL,
        f"{API_URL}estimate/",
        f"{API_URL}{experiment.pk}/cancel/",
    ]
    for expected_statuses in ((302, 401), (403,)):
        assert all(client.get(page).status_code in expected_statuses for page in get_urls)
        assert all(client.post(page).status_code in expected_statuses for page in post_urls)
        client.force_login(django_user_model.objects.get_or_create(username="visitor")[0])
    assert Experiment.objects.get().state == "queued"


def test_publishing_puts_games_on_the_public_leaderboard(client, admin_client):
    experiment = run_test_experiment("leaderboard", agents=["naive"], games=2)
    assert "naive" not in client.get("/leaderboard/").text
    admin_client.post(f"{experiment.get_absolute_url()}publish/")
    assert "naive" in client.get("/leaderboard/").text
    assert Match.objects.filter(ever_public=True).count() == 2


def test_report_is_unchanged_after_export_and_import(tmp_path):
    name = run_test_experiment("approval", agents=["strong"], base="naive", games=3).name
    before = run_command("report", "influence", "--collection", name)
    run_command("export", "--collection", name, "--out", tmp_path / "games.jsonl")
    Match.objects.all().delete()
    assert run_command("import", tmp_path / "games.jsonl", "--collection", "back")["refused"] == []
    assert run_command("report", "influence", "--collection", "back") == before


def test_commands_in_the_papers_page_are_valid(remote):
    for name in ("model", "checkpoint", "base", "a", "b", "c"):
        remote(name)
    page = (Path(__file__).parents[2] / "docs" / "papers.md").read_text()
    commands = re.findall(r"`parlour experiment ([^`]+)`", page)
    assert len(commands) > 8
    for command in commands:
        options = vars(Command().create_parser("parlour", "experiment").parse_args(command.split()))
        settings = {name: options[name] for name in PRESETS[options["action"]].fields if options[name] is not None}
        assert load_agent_specs(parse_plan(settings | {"preset": options["action"]}))
    for recipe in re.findall(r"`parlour train ([\w-]+)", page):
        assert (files("parlour_training") / "recipes" / f"{recipe}.toml").is_file()


def test_accepted_cost_estimate_is_stored(admin_client):
    url = "/experiments/new/?game=one-night&agent=smollm2-135m"
    data = {
        field.name: field.value()
        for field in admin_client.get(url).context["form"]
        if field.value() not in (None, False)
    }
    data |= {"games": 1, "players": 3, "shifts": 0, "option_discussion_rounds": 1}
    page = admin_client.post(url, data)
    assert "Without a GPU" in page.text
    for _ in range(2):
        admin_client.post(url, data | {"start": page.context["digest"]})
    first, second = Experiment.objects.all()
    assert first.cost_estimate == second.cost_estimate == page.context["cost"]
    assert first.plan.seed != second.plan.seed


def test_eta_is_shown_before_any_game_has_ended(remote, admin_client):
    remote()
    experiment = create_test_experiment("evaluation", agents=["model"], games=2, **SHORT_GAME_SETTINGS)
    experiment.as_queryset().update(state="running")
    execution, url = ExperimentExecution(experiment), f"{experiment.get_absolute_url()}progress/"
    execution.token_budget.used_tokens = experiment.cost_estimate.tokens // 4
    execution.schedule.claim_next_trial()
    execution.schedule.claim_next_trial()
    page = admin_client.get(url).text
    assert "played at once" in page
    assert "Time left" not in page
    execution.eta_estimator.start_time -= 70 * 60
    execution.report_progress()
    assert "3\N{NO-BREAK SPACE}hours" in admin_client.get(url).text
    execution.token_budget.used_tokens *= 5
    execution.report_progress()  # Token usage exceeds the estimate, and half of the games have started.
    assert "1\N{NO-BREAK SPACE}hour" in admin_client.get(url).text
    execution.schedule.claim_next_trial()
    execution.schedule.claim_next_trial()
    execution.report_progress()
    assert "Time left" not in admin_client.get(url).text
