"""Sweeps, their page, and metric trackers."""

import json
import os
import sys
from unittest.mock import patch

import pytest
from django.conf import settings
from django.core.management import CommandError

from parlour.core.base_command import ResultError
from parlour_training import tracking
from parlour_training.__main__ import main
from parlour_training.jobs.models import TrainingJob
from parlour_training.jobs.sweeps import create_jobs
from parlour_training.lineage import read_lineage
from parlour_training.recipe import InvalidRecipeError, find_recipe, parse_override
from parlour_training.sweeps import expand_sweep
from tests.logs.writers import run_command

NAME, TEXT = find_recipe("avalon-reading-cpu")


def expand_arguments(*arguments):
    return expand_sweep(TEXT, dict(map(parse_override, arguments)))


@pytest.fixture
def train(db, small):
    def run_train_command(*arguments):
        overrides = small | {"grpo.steps": 1, "grpo.groups": 1, "evaluation.deals": 2}
        return run_command("train", NAME, *(f"--set={key}={value}" for key, value in overrides.items()), *arguments)

    return run_train_command


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("grpo.kl=[0, 1e-2]", [0, 0.01]),
        ("grpo.kl=0,1e-2", [0, 0.01]),
        ("grpo.kl=[0.5]", [0.5]),
        ("agent.belief=[True, false]", [True, False]),
        ("grpo.advantage=centred, standardised", ["centred", "standardised"]),
        ('agent.model=["lab/a", "lab/b"]', ["lab/a", "lab/b"]),
        ("agent.model=[lab/a,lab/b]", ["lab/a", "lab/b"]),
        ("task.options.discussion=none,per_mission", ["none", "per_mission"]),
        ('lora.modules=[["q_proj"], ["q_proj", "v_proj"]]', [["q_proj"], ["q_proj", "v_proj"]]),
        ("task.trained=good,evil", ["good", "evil"]),
        ("task.opponents=naive,strong", ["naive", "strong"]),
        # These are valid as they are.
        ("task.opponents=[naive,strong]", [["naive", "strong"]]),
        ('lora.modules=["q_proj", "v_proj"]', [["q_proj", "v_proj"]]),
        ("lora.modules=[]", [[]]),
        ("about=Short, and cheap", ["Short, and cheap"]),
    ],
)
def test_list_is_a_sweep_unless_it_is_a_valid_value(argument, expected):
    assert [overrides[argument.partition("=")[0]] for overrides in expand_arguments(argument)] == expected


def test_sweep_is_the_product_of_its_lists():
    combinations = expand_arguments("grpo.kl=[0, 1]", "grpo.steps=3", "lora.rank=[2, 4]")
    assert [tuple(overrides.values()) for overrides in combinations] == [(0, 3, 2), (0, 3, 4), (1, 3, 2), (1, 3, 4)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grpo.kl": [0, -1]}, "grpo.kl: Input should be greater"),
        ({"grpo.kl": [1, 1]}, "repeats a value"),
        ({"grpo.kl": []}, "valid number"),
        ({"grpo.lk": [0, 1]}, "no such key"),
        ({"grpo.kl": list(range(10)), "lora.rank": list(range(1, 7))}, "100 runs at most, and this one has 120"),
    ],
)
def test_invalid_sweep_saves_no_job(db, changes, message):
    with pytest.raises(InvalidRecipeError, match=message):
        create_jobs(NAME, TEXT, changes, [0, 1])
    assert not TrainingJob.objects.exists()


def test_sweep_trains_every_combination_and_pools_seeds_on_its_page(train, client, researcher):
    result = train("--set", "lora.rank=2,4", "--seeds", "0,1")
    runs = result["runs"]
    assert [(run["settings"], run["seed"]) for run in runs] == [
        ({"lora.rank": rank}, seed) for rank in (2, 4) for seed in (0, 1)
    ]
    assert [job.checkpoint.lineage["recipe"]["lora"]["rank"] for job in TrainingJob.objects.order_by("id")] == [
        2,
        2,
        4,
        4,
    ]
    assert result["checkpoint"] in [run["checkpoint"] for run in runs]
    assert client.get(result["page"]).status_code == 302
    client.force_login(researcher)
    page = client.get(result["page"])
    assert page.context["keys"] == ["lora.rank"]
    assert page.context["rows"][1]["estimates"][1][0] == f"{(runs[2]['after'] + runs[3]['after']) / 2:.3f}"
    assert result["page"] in client.get(TrainingJob.objects.first().get_absolute_url()).text


def test_failed_run_does_not_stop_the_sweep(train, tiny):
    with pytest.raises(ResultError, match="1 of 2") as failure:
        train("--set", f"agent.model=[/no/such/model,{tiny}]")
    failed_run, finished_run = failure.value.result["runs"]
    assert "no such directory" in failed_run["error"]
    assert failure.value.result["checkpoint"] == finished_run["checkpoint"]


def test_form_queues_a_sweep_that_can_be_cancelled_and_resumed(admin_client, client, researcher):
    data = {
        "name": "grid",
        "seeds": "0",
        "priority": 0,
        "recipe": TEXT,
        "sweep": "grpo.kl = 0, 0.1\r\n\r\nlora.rank=[2, 4]",
    }
    page_url = admin_client.post("/training/new/", data).url
    page = admin_client.get(page_url)
    assert [row["settings"] for row in page.context["rows"]] == [["2", "0.0"], ["4", "0.0"], ["2", "0.1"], ["4", "0.1"]]
    assert admin_client.get(page_url, {"seen": page.context["seen"]}).status_code == 204
    client.force_login(researcher)
    assert client.post(f"{page_url}cancel/").status_code == 403
    for action, expected_state in ("cancel", "cancelled"), ("resume", "queued"):
        admin_client.post(f"{page_url}{action}/")
        assert set(TrainingJob.objects.values_list("state", flat=True)) == {expected_state}


def test_api_expands_lists_in_changes(admin_client):
    data = {"name": NAME, "changes": {"grpo.kl": [0, 0.1]}}
    jobs = admin_client.post("/api/v1/training/jobs/", data, content_type="application/json").json()
    assert [job["recipe"]["grpo"]["kl"] for job in jobs] == [0, 0.1]
    assert [job["sweep"] for job in jobs] == [jobs[0]["id"]] * 2


def read_tensorboard_scalars(run_directory, tag):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    return [(event.step, event.value) for event in EventAccumulator(str(run_directory)).Reload().Scalars(tag)]


def test_job_logs_its_stored_metrics_to_tensorboard(train):
    result = train("--set", "machine.trackers=tensorboard")
    job = TrainingJob.objects.get()
    run_directory = settings.HOME / "trackers/tensorboard" / job.run_name
    assert read_tensorboard_scalars(run_directory, "train/reward") == [
        (1, pytest.approx(job.steps.last().metrics["reward"]))
    ]
    expected = [(0, pytest.approx(result["before"])), (1, pytest.approx(result["after"]))]
    assert read_tensorboard_scalars(run_directory, "held_out/mean") == expected


def test_wandb_is_offline_and_reports_no_errors_by_default(recipe, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
    directories = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CACHE", "CONFIG", "DATA")}
    with patch.dict(os.environ, environment | directories, clear=True):
        with tracking.open_trackers(recipe(changes={"machine.trackers": "wandb"}), "run", 7, tmp_path) as log_metrics:
            log_metrics(1, {"reward": 0.25, "spread": {"f1": [1]}})
            wandb = sys.modules["wandb"]
            assert wandb.run.offline
            assert not wandb.env.error_reporting_enabled()
            assert wandb.run.config["seed"] == 7
            assert wandb.run.config["grpo.steps"] == 4
        wandb.teardown()
    (run_file,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    assert b"train/reward" in run_file.read_bytes()


def test_missing_tracker_package_is_named(train, monkeypatch):
    monkeypatch.setattr(tracking, "find_spec", lambda name: None)
    with pytest.raises(CommandError, match="pip install wandb"):
        train("--set", "machine.trackers=wandb")


def test_sweep_without_the_site_skips_its_finished_runs(small, tmp_path, monkeypatch, capsys):
    def run_sweep(ranks):
        overrides = small | {"grpo.steps": 1, "grpo.groups": 1, "evaluation.deals": 2, "lora.rank": ranks}
        arguments = [f"--set={key}={value}" for key, value in overrides.items()]
        monkeypatch.setattr(sys, "argv", ["parlour_training", NAME, "--out", str(tmp_path), *arguments])
        main()
        return [json.loads(line)["settings"] for line in capsys.readouterr().out.splitlines()]

    assert run_sweep("2,4") == [{"lora.rank": 2}, {"lora.rank": 4}]
    assert run_sweep("2,4,8") == [{"lora.rank": 8}]
    assert read_lineage(tmp_path / "lora.rank=8/checkpoint")["recipe"]["lora"]["rank"] == 8
