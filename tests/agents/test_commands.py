"""`parlour agent`, `parlour serve`, the form's presets, and the arguments and grammars passed to vLLM."""

import asyncio
import json
import random
import runpy
from io import StringIO
from itertools import pairwise

import httpx2
import pytest
from django.core.management import CommandError, call_command

from parlour.agents.forms import AgentForm
from parlour.agents.models import Agent
from parlour_games.agents import vllm
from parlour_games.agents.presets import PRESETS
from parlour_games.agents.reply_schema import build_object_schema
from parlour_games.inference.budgeted_grammar import BudgetedLarkGrammar, repair_final_escape
from tests.agents.helpers import build_chat_response, build_error_response
from tests.agents.test_pages import build_form_data

pytestmark = pytest.mark.django_db


def run_command(*args):
    call_command(*map(str, args), "--json", stdout=(output := StringIO()))
    return json.loads(output.getvalue())


def test_agent_is_added_listed_and_tried(endpoint):
    added = run_command("agent", "add", "Mine", "--kind", "remote", "--model", "m", "--base-url", endpoint.url)
    assert added["name"] == "mine"
    assert added in run_command("agent", "list")["agents"]
    assert run_command("agent", "try", "mine", "--game", "werewolf")["valid_rate"] == 1


@pytest.mark.parametrize(
    ("response", "message"),
    [(build_error_response(402, "Top up"), "Top up"), (build_chat_response(""), "no valid reply")],
)
def test_failed_trial_is_a_command_error(endpoint, response, message):
    endpoint.script = lambda body: response
    run_command("agent", "add", "mine", "--model", "m", "--base-url", endpoint.url)
    with pytest.raises(CommandError, match=message):
        run_command("agent", "try", "mine")


@pytest.mark.parametrize("preset", PRESETS)
def test_options_override_a_preset(preset):
    run_command("agent", "add", "mine", "--preset", PRESETS[preset].title, "--model", "m", "--max-tokens", "99")
    spec = Agent.objects.get_by_name("mine").settings
    assert spec.kind == "remote"
    assert spec.base_url == PRESETS[preset].base_url
    assert spec.max_tokens == 99


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("add strong --model m", "already exists"),
        ("add a/b --model m", "name:"),
        ("add mine", "--model is required"),
        ("add mine --model m --kind remote", "address"),
        ("add mine --model m --temperature hot", "temperature:"),
        ("add mine --model m --reasoning-effort high", "needs a remote agent"),
        ("try", "Name the agent"),
        ("try strong --model m", "add` only"),
    ],
)
def test_invalid_agent_arguments(arguments, message):
    with pytest.raises(CommandError, match=message):
        run_command("agent", *arguments.split())
    assert not Agent.objects.filter(name="mine").exists()


def test_stored_local_agent_with_reasoning_effort_loads():
    agent = Agent.objects.create(name="old", config={"kind": "local", "model": "m", "reasoning_effort": "high"})
    assert agent.settings.reasoning_effort == "high"


def test_form_applies_a_preset_without_javascript(admin_user):
    data = build_form_data(admin_user, name="mine", kind="remote", model="m", preset="mistral", in_flight=3)
    form = AgentForm(admin_user, Agent(config={}), data)
    assert form.is_valid()
    spec = form.agent.settings
    assert spec.api_key_env == "MISTRAL_API_KEY"
    assert spec.max_tokens == 4096
    assert spec.in_flight == 3


@pytest.mark.parametrize(
    ("arguments", "is_for_training", "expected"),
    [
        ("Qwen/Qwen3-8B", "0", "qwen3"),
        ("Qwen/Qwen3-8B", "1", None),
        ("Qwen/Qwen3-8B --reasoning-parser none", "0", None),
        ("Qwen/Qwen3-4B-Instruct-2507", "0", None),
        ("deepseek-ai/DeepSeek-R1-0528-Qwen3-8B", "0", "deepseek_r1"),
        ("org/custom --reasoning-parser gemma4", "0", "gemma4"),
    ],
)
def test_serve_chooses_a_reasoning_parser(monkeypatch, arguments, is_for_training, expected):
    monkeypatch.setenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING", is_for_training)
    command = run_command("serve", *arguments.split(), "--print")["command"]
    assert dict(pairwise(command)).get("--reasoning-parser") == expected


def test_host_among_vllm_arguments_needs_a_key(monkeypatch):
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    with pytest.raises(CommandError, match="VLLM_API_KEY"):
        call_command("serve", "org/base", "--print", "--", "--host=0.0.0.0")


@pytest.mark.parametrize(
    ("path", "key", "expected"),
    [("/invocations", "", 401), ("/tokenize", "wrong", 401), ("/invocations", "secret", 200), ("/health", "", 200)],
)
def test_served_routes_require_the_key(monkeypatch, path, key, expected):
    monkeypatch.setenv("VLLM_API_KEY", "secret")
    result = run_command("serve", "org/base", "--print")
    module, name = dict(pairwise(result["command"]))["--middleware"].split(".")
    directory = result["environment"]["PYTHONPATH"].split(":")[0]

    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body"})

    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(runpy.run_path(f"{directory}/{module}.py")[name](app)))
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    assert asyncio.run(client.post(f"http://127.0.0.1{path}", headers=headers)).status_code == expected


def write_program(directory, script):
    program = directory / "bin/vllm"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    return program


def test_serve_and_doctor_name_an_old_version(tmp_path):
    program = write_program(tmp_path, "echo 'INFO 1.5 starting'; echo 0.8.3")
    with pytest.raises(CommandError, match=r"vLLM 0\.8\.3, which is too old"):
        run_command("serve", "org/base", "--vllm", program)
    with pytest.raises(CommandError) as caught:
        run_command("doctor", "--vllm", program)
    assert "vLLM 0.8.3" in caught.value.result["problems"]["vllm"][0]


def test_version_of_a_broken_installation_is_read_from_metadata(tmp_path):
    metadata = tmp_path / "lib/python3.15/site-packages/vllm-0.8.3.dist-info/METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Name: vllm\nVersion: 0.8.3\n")
    assert vllm.read_version(str(write_program(tmp_path, "exit 1"))) == "0.8.3"


@pytest.mark.parametrize("budget", [8, 40])
def test_vllm_grammar_closes_every_text_within_the_request_limit(budget):
    llguidance = pytest.importorskip("llguidance")
    schema = build_object_schema({"note": {"type": "string"}, "message": {"type": "string", "maxLength": 2000}})
    lark, tokenizer = BudgetedLarkGrammar(schema, budget), llguidance.LLTokenizer("byte")
    for seed in range(50):
        rng, matcher, reply = random.Random(seed), llguidance.LLMatcher(tokenizer, lark.text), bytearray()
        while not matcher.is_accepting():
            allowed = [byte for byte in range(128) if matcher.validate_tokens([byte])]
            # Simulate a model that never closes a string unless forced to.
            reply.append(rng.choice([byte for byte in allowed if byte in b"n\\"] or allowed))
            matcher.consume_token(reply[-1])
        assert len(reply) < lark.max_tokens
        assert list(json.loads(repair_final_escape(reply.decode()))) == ["note", "message"]
