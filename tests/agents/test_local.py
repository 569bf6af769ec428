import json
import shutil
from pathlib import Path
from random import Random

import jsonschema
import pytest

from parlour_games.agents import CPU_MODEL, AgentSpec, ConfigurationError, LanguagePolicy, Prompt, make_policy
from parlour_games.agents.freeform import Question, ask_json
from parlour_games.agents.reply_schema import build_field_schema, build_object_schema
from parlour_games.batch import play, play_many
from parlour_games.bots import BotPolicy
from parlour_games.engine import Status, Subset
from parlour_games.engine.game import DEFAULT_SEAT_NAMES
from parlour_games.measures.validity import count_valid_replies
from parlour_games.registry import GAMES
from tests.agents.helpers import create_match, find_request

torch = pytest.importorskip("torch", reason="local models need the train extra")

from peft import LoraConfig, get_peft_model  # noqa: E402

from parlour_bench import rollout, rollout_peers  # noqa: E402
from parlour_games.agents.local import LocalBackend  # noqa: E402
from parlour_games.agents.shared_models import load_frozen_backend  # noqa: E402
from parlour_games.inference.model_loader import load_model  # noqa: E402
from tests.agents.reference_generation import generate_with_transformers  # noqa: E402

SPEECH_SCHEMA = build_object_schema({"message": {"type": "string"}})


def build_local_spec(model, **settings):
    return AgentSpec(**{"kind": "local", "model": model, "max_tokens": 32, **settings})


def build_prompt(text, schema=SPEECH_SCHEMA, **settings):
    return Prompt([{"role": "user", "content": text}], schema, **{"max_tokens": 24, **settings})


def collect_calls(*matches):
    return [answer.reply.call for match in matches for answer in match.answers if answer.reply.call]


def compute_reference_logprobs(backend, call):
    """Return the reply's log-probabilities from one uncached forward pass under its grammar masks."""
    with torch.no_grad():
        logits = backend.model(torch.tensor([call.prompt_ids + call.reply_ids])).logits[0, len(call.prompt_ids) - 1 :]
    return [
        0 if mask is None else row.masked_fill(~torch.tensor(mask), -torch.inf).log_softmax(-1)[token].item()
        for mask, row, token in zip(backend.grammar.masks(call), logits, call.reply_ids, strict=False)
    ]


def add_random_lora(model, seed=0):
    torch.manual_seed(seed)
    return get_peft_model(model, LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False))


@pytest.fixture(scope="module")
def backend(tiny):
    return load_frozen_backend(tiny)


@pytest.mark.parametrize("game", GAMES)
def test_random_weights_make_only_valid_moves(tiny, game):
    policy = make_policy(build_local_spec(tiny, style="digest", belief=True, intent=True, odds=True, forecast=True))
    match = create_match(game=game)
    play(match, dict.fromkeys(match.seats, BotPolicy("random")) | dict.fromkeys(match.seats[:2], policy))
    valid, counted = count_valid_replies(match, match.seats[:2])
    assert valid == counted > 0


def test_recorded_logprobs_match_a_masked_forward_pass(tiny, backend):
    policy = LanguagePolicy(build_local_spec(tiny, belief=True, intent=True, temperature=0.7, max_tokens=48), backend)
    matches = [create_match(seed) for seed in range(3)]
    list(play_many([(m, dict.fromkeys(m.seats, policy)) for m in matches], until=lambda match: match.number == 10))
    for call in collect_calls(*matches)[::3]:
        assert call.logprobs == pytest.approx(compute_reference_logprobs(backend, call), abs=1e-3)
        assert backend.tokenizer.decode(call.reply_ids) == call.raw
    call.reply_ids = call.reply_ids[:-1]
    with pytest.raises(ValueError, match="not sampled under"):
        backend.grammar.masks(call)


@pytest.mark.parametrize("cache_tokens", [1_000_000, 2400], ids=["no-eviction", "evicting"])
def test_cached_greedy_replies_match_uncached_and_cache_stays_within_capacity(tiny, cache_tokens):
    backend = LocalBackend(*load_model(tiny), keep_cache=True, cache_bytes=cache_tokens * 256)
    policy = LanguagePolicy(build_local_spec(tiny, temperature=0), backend)
    matches = [create_match(seed) for seed in range(3)]
    list(play_many([(m, dict.fromkeys(m.seats, BotPolicy()) | {"Bob": policy}) for m in matches]))
    calls = collect_calls(*matches)
    assert all(generate_with_transformers(backend, call) == call.reply_ids for call in calls[::3])
    assert len(backend.runner.cache) <= backend.runner.cache.allocated_count <= cache_tokens
    if cache_tokens > 2400:
        assert sum(call.cached_tokens for call in calls) > 0.88 * sum(call.prompt_tokens for call in calls)


def test_shared_prompt_is_prefilled_once_and_forced_tokens_skip_decoding(tiny):
    backend, input_lengths = load_frozen_backend(tiny), []
    backend.model.register_forward_pre_hook(
        lambda _, a, kw: input_lengths.append(kw["input_ids"].shape[1]), with_kwargs=True
    )
    schema = build_object_schema({"move": {"enum": ["approve", "reject"]}})
    calls = [
        completion.call
        for completion in backend.complete([build_prompt("Vote. " * 50, schema, seed=seed) for seed in range(16)])
    ]
    assert sum(input_lengths) < 1.1 * calls[0].prompt_tokens
    assert len(input_lengths) < calls[0].reply_tokens / 2
    assert [call.cached_tokens for call in calls] == [0] + [calls[0].prompt_tokens] * 15


def test_seeded_reply_is_independent_of_the_batch(backend):
    batch = [
        completion.call.raw
        for completion in backend.complete([build_prompt("Speak" + "!" * (n % 3), seed=n) for n in range(9)])
    ]
    assert len(set(batch)) == 9
    assert backend.complete([build_prompt("Speak!", seed=4)])[0].call.raw == batch[4]
    greedy, narrow = backend.complete([build_prompt("Speak", temperature=0), build_prompt("Speak", top_p=1e-6, seed=3)])
    assert greedy.call.raw == narrow.call.raw


def test_random_grammar_output_satisfies_schema_and_budget(backend):
    team = build_field_schema(Subset(("Al", "Alice", "Zoë", "O'Neil", *DEFAULT_SEAT_NAMES[1:9]), 5))
    notes = build_object_schema({name: {"type": "string"} for name in DEFAULT_SEAT_NAMES[:4]})
    score = {"type": "integer", "minimum": 1, "maximum": 5}
    rng = Random(0)
    for schema, budget in [
        (build_object_schema({"team": team}), 60),
        (SPEECH_SCHEMA, 16),
        (build_object_schema({"a": notes, "n": score}), 90),
    ]:
        for _ in range(60):
            state = backend.grammar.create_state(schema, budget)
            while state.mask is not None:
                state.append_token(int(rng.choice(state.mask.nonzero()[0])))
            jsonschema.validate(json.loads(backend.grammar.vocabulary.decode_bytes(state.ids).decode()), schema)
            assert len(state.ids) <= min(budget, state.limit)


def test_freeform_text_fields_share_the_token_budget(tiny, backend):
    schema = build_object_schema({name: {"type": "string"} for name in ("Self", "Bob", "Carol")})
    [reply] = ask_json(
        LanguagePolicy(build_local_spec(tiny, max_tokens=90), backend), [Question("Reflect.", "Well?", schema)]
    )
    assert reply.call.reply_tokens <= 90
    assert all(reply.value[name] for name in schema["required"])


def test_adapters_share_the_base_model_but_not_the_kv_cache(tiny, tmp_path):
    expected = {"": load_frozen_backend(tiny)}
    for seed in 1, 2:
        model, tokenizer = load_model(tiny)
        model = add_random_lora(model, seed)
        model.save_pretrained(tmp_path / str(seed))
        expected[str(tmp_path / str(seed))] = LocalBackend(model, tokenizer)
    policies = {adapter: make_policy(build_local_spec(tiny, adapter=adapter)) for adapter in expected}
    assert len({id(policy.backend.base) for policy in policies.values()}) == 1
    replies = set()
    for adapter in [*expected, *expected]:
        [reply] = policies[adapter].answer([find_request("speak")])
        assert reply.call.logprobs == pytest.approx(compute_reference_logprobs(expected[adapter], reply.call), abs=1e-3)
        replies.add(reply.move)
    assert len(replies) == 3


def test_backend_restores_training_mode_and_uses_updated_weights(tiny):
    model, tokenizer = load_model(tiny)
    model = add_random_lora(model).train()
    backend = LocalBackend(model, tokenizer)
    for _ in range(2):
        call = backend.complete([build_prompt("Speak")])[0].call
        assert model.training
        assert call.logprobs == pytest.approx(compute_reference_logprobs(backend, call), abs=1e-3)
        ids = torch.tensor([call.prompt_ids])
        model(ids, labels=ids).loss.backward()
        torch.optim.SGD(model.parameters(), lr=0.1).step()


@pytest.mark.parametrize(
    ("family", "extra"), [("qwen2", {}), ("qwen3", {}), ("mistral", {"sliding_window": 16}), ("gemma3_text", {})]
)
def test_logprobs_match_reference_for_other_architectures(tiny, family, extra):
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = load_model(tiny)[1]
    sizes = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 2, "head_dim": 32}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2}
    config = AutoConfig.for_model(family, vocab_size=len(tokenizer), initializer_range=0.1, **sizes, **heads, **extra)
    backend = LocalBackend(AutoModelForCausalLM.from_config(config).requires_grad_(False).eval(), tokenizer)
    for completion in backend.complete([build_prompt("Speak up. " * 9), build_prompt("Speak up. " * 400)]):
        assert completion.call.logprobs == pytest.approx(compute_reference_logprobs(backend, completion.call), abs=1e-3)


def test_missing_or_unsafe_weights_raise_configuration_error(tiny, tmp_path):
    pickled = Path(shutil.copytree(tiny, tmp_path / "pickled"))
    (pickled / "model.safetensors").rename(pickled / "pytorch_model.bin")
    for settings, message in [
        ({"model": str(tmp_path / "absent")}, "cannot be loaded"),
        ({"model": str(pickled)}, "safetensors"),
        ({"model": tiny, "adapter": str(tmp_path)}, r"adapter_model\.safetensors"),
    ]:
        with pytest.raises(ConfigurationError, match=message):
            make_policy(build_local_spec(**settings))


@pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")
def test_rollout_benchmark_gives_llama_server_no_more_work(tiny):
    result = rollout.run(tiny, (1, 16))
    assert 0 < result["peer_reply_tokens"] <= result["reply_tokens"]
    assert result["ratio"] == pytest.approx(result["ours"] / result["peer"], rel=0.05)


def test_continuous_batching_peer_writes_replies_of_the_recorded_length(tiny, backend):
    games = rollout.list_recorded_steps(
        rollout.play_games(LanguagePolicy(build_local_spec(tiny, style="digest"), backend), 1)
    )
    with rollout_peers.start_continuous_batching(load_model(tiny)[0], num_blocks=32, max_batch_tokens=256) as peer:
        replies = rollout_peers.replay_games(peer, games)
    assert len(replies) == sum(map(len, games[0]))
    assert all(len(reply) == request.call.reply_tokens for request, reply in replies)


def test_smollm2_makes_valid_moves():
    policy, match = (
        make_policy(build_local_spec(CPU_MODEL, temperature=0, belief=True, intent=True, max_tokens=48)),
        create_match(1),
    )
    leader = match.step.asks[0].seat
    play(match, dict.fromkeys(match.seats, BotPolicy()) | {leader: policy}, until=lambda m: m.number == 7)
    replies = {answer.kind: answer.reply for answer in match.answers if answer.seat == leader}
    assert list(replies) == ["propose", "speak", "vote"]
    assert all(reply.status is Status.OK for reply in replies.values())
    assert all(reply.belief for reply in replies.values())
    assert len(replies["speak"].move.split()) > 2
    assert replies["speak"].intent in ("approve", "reject")
    assert replies["vote"].call.cached_tokens > 0.6 * replies["vote"].call.prompt_tokens


def test_long_rope_sequences_keep_their_own_scaling_when_packed(tiny):
    from transformers import AutoModelForCausalLM, Phi3Config

    from parlour_training.learner import Learner, add_lora_adapter
    from parlour_training.recipe import Grpo, Lora, Machine
    from parlour_training.sampler import create_samples

    rope = {"rope_type": "longrope", "short_factor": [1.0] * 8, "long_factor": [4.0] * 8, "rope_theta": 1e4}
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"vocab_size": 640, "max_position_embeddings": 8192, "original_max_position_embeddings": 2500}
    config = Phi3Config(rope_parameters=rope, initializer_range=0.2, pad_token_id=1, **sizes)
    model = add_lora_adapter(AutoModelForCausalLM.from_config(config), Lora(), 0)
    backend = LocalBackend(model, load_model(tiny)[1])
    calls = [
        completion.call
        for completion in backend.complete([build_prompt("Speak up. " * count) for count in (9, 600, 20)])
    ]
    assert [call.prompt_tokens > 2500 for call in calls] == [False, True, False]
    for call in calls:
        assert call.logprobs == pytest.approx(compute_reference_logprobs(backend, call), abs=1e-3)
    (samples,) = create_samples([calls], backend, backend.grammar.masks)
    assert Learner(model, Grpo(), Machine(row_tokens=10_000)).compute_grpo_gradient(samples)["sampler_gap"] < 1e-4


def test_out_of_memory_shrinks_the_cache_without_changing_replies(tiny):
    backend, prompts = load_frozen_backend(tiny), [build_prompt("Speak", seed=seed) for seed in range(3)]
    expected, capacity = (
        [completion.call.raw for completion in backend.complete(prompts)],
        backend.runner.cache.capacity,
    )

    def fail_once(*args):
        hook.remove()
        raise torch.OutOfMemoryError

    hook = backend.model.register_forward_pre_hook(fail_once)
    assert [completion.call.raw for completion in backend.complete(prompts)] == expected
    assert backend.runner.cache.capacity < capacity
