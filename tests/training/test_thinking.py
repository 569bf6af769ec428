"""A thought within a token budget, before the reply's JSON."""

import json
from random import Random

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from parlour_games.agents import AgentSpec, ConfigurationError, LanguagePolicy, Prompt
from parlour_games.agents.chat import build_request
from parlour_games.agents.local import LocalBackend
from parlour_games.agents.reply_schema import build_object_schema
from parlour_games.engine import Status
from parlour_games.inference.lark_grammar import THOUGHT_KEY
from parlour_games.reasoning_tags import split_thought
from tests.agents.helpers import find_request
from tests.tiny_model import CHAT_TEMPLATE
from tests.training.helpers import run_training

SPEECH_SCHEMA = build_object_schema({"message": {"type": "string"}})
MESSAGES = [{"role": "user", "content": "Speak."}]
OPENING_TEMPLATE = CHAT_TEMPLATE + "{% if enable_thinking %}<think>\n{% endif %}"
FAMILIES = {
    "plain-text": ([], CHAT_TEMPLATE, "<think>\n"),
    "qwen3": (["<think>", "</think>"], CHAT_TEMPLATE, "<think>\n"),
    "opened-by-template": (["<think>", "</think>"], OPENING_TEMPLATE, ""),
    "gemma4": (["<|channel>", "<channel|>"], CHAT_TEMPLATE, "<|channel>thought\n"),
    "gpt-oss": (
        ["<|channel|>", "<|message|>", "<|end|>", "<|start|>"],
        CHAT_TEMPLATE,
        "<|channel|>analysis<|message|>",
    ),
    "mistral": (["[THINK]", "[/THINK]"], CHAT_TEMPLATE, "[THINK]"),
}


def create_backend(tiny, family):
    special_tokens, template, _ = FAMILIES[family]
    tokenizer = AutoTokenizer.from_pretrained(tiny, chat_template=template)
    tokenizer.add_tokens(special_tokens, special_tokens=True)
    model = AutoModelForCausalLM.from_pretrained(tiny)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    return LocalBackend(model.requires_grad_(False), tokenizer)


@pytest.mark.parametrize("family", FAMILIES)
def test_thought_is_recorded_and_not_spoken(tiny, family):
    spec = AgentSpec(kind="local", model=tiny, style="digest", max_tokens=80, thinking_tokens=20)
    backend = create_backend(tiny, family)
    (reply,) = LanguagePolicy(spec, backend).answer([find_request("speak")])
    assert reply.status is Status.OK
    assert reply.call.raw.startswith(FAMILIES[family][2])
    assert reply.call.raw.count("<think>") == (FAMILIES[family][2] == "<think>\n")
    assert len(reply.thought) > 10
    assert reply.thought not in reply.move
    assert reply.call.reply_tokens <= 80
    assert len(backend.grammar.masks(reply.call)) == reply.call.reply_tokens


@pytest.mark.parametrize("family", ["plain-text", "qwen3"])
def test_any_sampled_thought_ends_and_is_followed_by_valid_json(tiny, family):
    backend, rng = create_backend(tiny, family), Random(0)
    prompt, _ = backend.encode_prompt(Prompt(MESSAGES, SPEECH_SCHEMA, max_tokens=72, thinking_tokens=12))
    thought = prompt.schema[THOUGHT_KEY]
    for _ in range(100):
        state = backend.grammar.create_state(prompt.schema, prompt.max_tokens)
        while state.mask is not None:
            state.append_token(int(rng.choice(state.mask.nonzero()[0])))
        assert len(state.ids) <= state.limit
        assert state.ids.index(thought["end_ids"][0], len(thought["start_ids"])) <= len(thought["start_ids"]) + 12
        assert json.loads(state.output_bytes).keys() == {"message"}
        assert backend.grammar.decode_tokens(state.ids).endswith(f"</think>\n\n{state.output_bytes.decode()}")


def test_grpo_trains_the_thought(recipe, tmp_path):
    changes = {"grpo.steps": 1, "agent.max_tokens": 64}
    _, (_, plain) = run_training(recipe(changes=changes), tmp_path / "plain")
    _, (_, thinking) = run_training(recipe(changes=changes | {"agent.thinking_tokens": 10}), tmp_path / "thinking")
    assert thinking.metrics["sampler_gap"] < 1e-4
    assert thinking.metrics["computed_tokens"] > plain.metrics["computed_tokens"] + 8 * 8
    assert split_thought(thinking.example.answers[0].reply.call.raw)[0]


def test_remote_budget_needs_vllm():
    spec = AgentSpec(kind="remote", model="m", base_url="http://127.0.0.1:1/v1", thinking_tokens=100)
    prompt = Prompt(MESSAGES, SPEECH_SCHEMA, thinking_tokens=100)
    assert build_request(spec, "vllm", prompt, set()).body["thinking_token_budget"] == 100
    with pytest.raises(ConfigurationError, match="needs a local agent or vLLM"):
        build_request(spec, "", prompt, set())


def test_thinking_budget_must_leave_room_for_the_answer():
    with pytest.raises(ValueError, match="max_tokens includes thinking_tokens"):
        AgentSpec(kind="local", model="m", thinking_tokens=256)
