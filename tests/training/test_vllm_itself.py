"""Tests against real vLLM. Set PARLOUR_TEST_VLLM to the executable of a CPU build, which supports float32."""

import json
import os
import sys
from io import StringIO

import httpx2
import pytest
from django.core.management import call_command

from parlour.agents.models import Agent
from parlour_games.agents import make_policy
from parlour_games.agents.example_requests import collect_example_requests
from parlour_games.registry import GAMES
from parlour_training.jobs.models import TrainingJob
from parlour_training.recipe import find_recipe
from tests.processes import LocalSite, ManagedProcess, find_free_port
from tests.tiny_model import write_tiny_model
from tests.training.helpers import run_training

VLLM_EXECUTABLE = os.environ.get("PARLOUR_TEST_VLLM")
pytestmark = pytest.mark.skipif(not VLLM_EXECUTABLE, reason="PARLOUR_TEST_VLLM is not set")


@pytest.fixture(scope="module")
def server_overrides(tmp_path_factory):
    """Start vLLM, and yield recipe overrides that sample from it and use a high learning rate."""
    directory, port = tmp_path_factory.mktemp("vllm"), find_free_port()
    model = write_tiny_model(directory / "model", head_dim=32)  # The minimum that vLLM supports.
    with (directory / "model" / "chat_template.jinja").open("a") as template:  # Mimic a reasoning model's template.
        template.write("{% if enable_thinking is false %}<think></think>{% endif %}")
    url = f"http://127.0.0.1:{port}/v1"
    command = [sys.executable, "-m", "parlour", "serve", model, "--vllm", VLLM_EXECUTABLE, "--port", str(port)]
    command += ["--", "--enable-lora", "--dtype=float32", "--enforce-eager"]
    env = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1", "VLLM_HOST_IP": "127.0.0.1", "VLLM_CPU_KVCACHE_SPACE": "1"}

    def is_ready():
        try:
            return httpx2.get(f"{url}/models", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    with ManagedProcess(command, is_ready, env=LocalSite(directory / "home", **env).env):
        steps = {"grpo.steps": 3, "grpo.groups": 1, "grpo.kl": 0.01, "grpo.learning_rate": 0.05, "grpo.entropy": 0.1}
        yield steps | {"agent.model": model, "machine.servers": [url], "lora.skip": 0}


@pytest.mark.parametrize("name", ["avalon-reading-cpu", "avalon-approval-cpu"])
def test_logprobs_match_the_latest_weights(server_overrides, recipe, tmp_path, name):
    _, (_, *steps) = run_training(recipe(name, server_overrides), tmp_path)
    assert all(step.metrics["sampler_gap"] < 1e-3 for step in steps)
    assert steps[-1].metrics["base_gap"] > 0.01


def test_served_checkpoint_matches_local_inference(db, server_overrides, small, settings, tmp_path):
    settings.MEDIA_ROOT = tmp_path
    changes = small | server_overrides | {"agent.max_tokens": 8}
    (job,) = TrainingJob.objects.create_from_recipe(*find_recipe("avalon-reading-cpu"), changes, [0])
    job.claim_and_run()
    call_command("load", str(job), *server_overrides["machine.servers"], "--json", stdout=(out := StringIO()))
    requests = [
        request
        for game in GAMES.values()
        for request in collect_example_requests(game)
        if request.ask.field.widget != "text"
    ]

    def collect_choices(name):
        return [reply.call.raw for reply in make_policy(Agent.objects.get_by_name(name).spec).answer(requests)]

    assert (
        collect_choices(json.loads(out.getvalue())["agent"])
        == collect_choices(str(job))
        != collect_choices(f"{job}-base")
    )
