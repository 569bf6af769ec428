"""Rollouts against a mock of vLLM."""

import threading

import pytest
from django.core.management import CommandError, call_command

from parlour.agents.models import Agent
from parlour_games.agents import BackendUnavailableError, ConfigurationError
from parlour_training.jobs.models import TrainingJob
from parlour_training.recipe import find_recipe
from parlour_training.trainer import Trainer
from tests.training.helpers import SHORT_GAME
from tests.training.vllm_mock import create_mock_server


@pytest.fixture
def server(tiny):
    with create_mock_server(tiny) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def train(recipe, server, tmp_path):
    def run_training(name="avalon-reading-cpu", changes=None, report=None):
        served = {"machine.servers": [f"http://127.0.0.1:{server.server_port}/v1"], "machine.in_flight": 2}
        served |= {"grpo.groups": 1, "grpo.kl": 0.01, "grpo.learning_rate": 0.05, "grpo.entropy": 0.1, "lora.skip": 0}
        reports = []
        Trainer(recipe(name, served | (changes or {})), 0, tmp_path).run_training(
            "t", tmp_path / "out", report or reports.append
        )
        return [report.metrics for report in reports[1:]]

    return run_training


@pytest.mark.parametrize("name", ["avalon-reading-cpu", "avalon-approval-cpu"])
def test_each_step_samples_from_the_latest_weights_with_the_same_masks(train, server, name):
    steps = train(name, {"grpo.steps": 3, "agent.max_tokens": 24})
    assert all(step["sampler_gap"] < 1e-4 for step in steps)
    assert steps[-1]["base_gap"] > 0.01
    assert [step["sampled_after_step"] for step in steps] == [0, 1, 2]
    assert len(server.paths) == 1 + 3
    assert not server.adapters


def test_thoughts_are_sampled_and_scored_under_the_same_masks(train):
    (step,) = train(changes={"grpo.steps": 1, "grpo.group_size": 2, "agent.max_tokens": 64, "agent.thinking_tokens": 6})
    assert step["sampler_gap"] < 1e-4
    assert step["reply_tokens"] > 20


def test_small_token_budget_does_not_truncate_choices(train):
    (step,) = train("avalon-forecast-cpu", {"grpo.steps": 1, "grpo.group_size": 2, "agent.max_tokens": 8})
    assert step["format"] == 0
    assert step["reply_tokens"] > 8


def test_base_and_snapshot_opponents_are_sampled_on_the_server(train, server):
    changes = SHORT_GAME | {"task": SHORT_GAME["task"] | {"opponents": ["base", "snapshots"]}, "grpo.steps": 1}
    changes |= {
        "grpo.groups": 2,
        "grpo.group_size": 2,
        "evaluation.opponents": "random",
        "snapshots": {"deals": 2, "cross_play_deals": 0, "count": 1},
    }
    train("avalon-outcome-cpu", changes)
    assert server.name in server.sampled_models
    assert any("grpo-snapshot-0" in name for name in server.sampled_models)
    assert not server.adapters


def test_overlap_samples_from_weights_one_step_behind(train, server):
    steps = train(changes={"grpo.overlap": True})
    assert [step["sampled_after_step"] for step in steps] == [0, 0, 1, 2]
    assert steps[1]["base_gap"] < 1e-4 < steps[1]["sampler_gap"]
    assert not server.adapters


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("base later", "not applying the adapter"),
        ("name", "not from the adapter"),
        ("no grammar", "keep to the grammar"),
    ],
)
def test_faulty_server_stops_the_run(train, server, fault, message):
    server.fault = fault
    with pytest.raises(ConfigurationError, match=message):
        train()
    assert not server.adapters


def test_ignored_adapter_is_detected_at_a_tiny_learning_rate(train, server):
    server.fault = "base"
    with pytest.raises(ConfigurationError, match="not applying the adapter"):
        train(changes={"grpo.learning_rate": 1e-7, "grpo.steps": 1})
    assert not server.adapters


def test_interrupt_with_pending_prefetch_unloads_adapters(train, server):
    def interrupt_training(progress):
        if progress.step:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(changes={"grpo.overlap": True, "grpo.group_size": 12}, report=interrupt_training)
    assert not server.adapters


def test_load_command_registers_a_checkpoint_only_if_the_adapter_is_applied(db, server, small, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    (job,) = TrainingJob.objects.create_from_recipe(*find_recipe("avalon-reading-cpu"), small, [0])
    job.claim_and_run()
    url, server.fault = f"http://127.0.0.1:{server.server_port}/v1", "base"
    for arguments, message in [
        ((job, url), "as the base does"),
        ((job, "here"), "full address"),
        (("strong", url), "not a"),
    ]:
        with pytest.raises(CommandError, match=message):
            call_command("load", *map(str, arguments))
    assert not server.adapters
    assert not Agent.objects.filter(name__endswith="-vllm").exists()

    server.fault, server.paths = "", []
    call_command("load", str(job), url)
    call_command("load", str(job), url)

    served = Agent.objects.get_by_name(f"{job}-vllm").spec
    assert [served.model] == list(server.adapters)
    assert served.templates == job.recipe.agent.templates
    assert served.reasoning_effort == "none"


def test_wrong_model_or_unreachable_server_is_reported(train, server):
    server.name = "other"
    with pytest.raises(ConfigurationError, match="does not serve"):
        train()
    server.shutdown()
    server.server_close()
    with pytest.raises(BackendUnavailableError, match="cannot be reached"):
        train()
