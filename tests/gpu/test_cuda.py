"""The CUDA paths against plain transformers. Without Django: `pytest --noconftest -o addopts= tests/gpu`."""

from itertools import product
from random import Random

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from parlour_games.agents import Prompt
from parlour_games.agents.local import LocalBackend
from parlour_training.learner import Learner, add_lora_adapter
from parlour_training.logprobs import Sample
from parlour_training.recipe import Grpo, Lora, Machine, find_recipe, parse_recipe
from parlour_training.trainer import Trainer
from tests.tiny_model import write_tiny_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

SPEECH = {"type": "object", "properties": {"message": {"type": "string"}}}
LONG_ROPE = {"rope_type": "longrope", "short_factor": [1.0] * 48, "long_factor": [4.0] * 48, "rope_theta": 1e4}
ARCHITECTURES = {
    "qwen2": {"hidden_size": 896, "num_attention_heads": 7, "num_key_value_heads": 1},
    "mistral": {"sliding_window": 100},
    "gemma3_text": {"head_dim": 256},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    "phi3": {"hidden_size": 384, "rope_parameters": LONG_ROPE, "original_max_position_embeddings": 512},
}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


def create_model(family, dtype):
    """Return a small model with an adapter that is not zero."""
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "vocab_size": 640}
    sizes |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 1, "max_position_embeddings": 8192}
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, initializer_range=0.04, **sizes | ARCHITECTURES[family])
    lora = Lora(modules=["o_proj"] if family == "qwen3_moe" else [])
    model = add_lora_adapter(AutoModelForCausalLM.from_config(config, dtype=dtype).cuda(), lora, 0)
    perturb_adapter(model)
    return model


@torch.no_grad()
def perturb_adapter(model):
    for weight in model.parameters():
        if weight.requires_grad:
            weight += 0.01 * torch.randn_like(weight)


@torch.no_grad()
def compute_plain_logprobs(backend, call):
    token_ids = torch.tensor([call.prompt_ids + call.reply_ids], device="cuda")
    logits = backend.model(token_ids).logits[0, len(call.prompt_ids) - 1 :].float().cpu()
    return [
        0 if mask is None else row.masked_fill(~torch.tensor(mask), -torch.inf).log_softmax(-1)[token].item()
        for mask, row, token in zip(backend.grammar.masks(call), logits, call.reply_ids, strict=False)
    ]


@pytest.mark.parametrize(("family", "dtype"), [*product(ARCHITECTURES, [torch.bfloat16]), ("qwen2", torch.float32)])
def test_sampled_logprobs_match_a_plain_forward_pass(tiny, family, dtype):
    backend = LocalBackend(create_model(family, dtype), AutoTokenizer.from_pretrained(tiny), keep_cache=True)
    for repeats in [9, 3], [9, 400, 400, 150, 1], [20]:  # The cache grows, and then the weights change.
        if repeats == [20]:
            perturb_adapter(backend.model)
            backend.clear_kv_cache()
        texts = ["Speak up. " * count for count in repeats]
        prompts = [Prompt([{"role": "user", "content": text}], SPEECH, seed, 24) for seed, text in enumerate(texts)]
        for completion in backend.complete(prompts):
            expected = compute_plain_logprobs(backend, completion.call)
            assert completion.call.logprobs == pytest.approx(expected, abs=1e-3 if dtype == torch.float32 else 0.08)


def test_packed_rows_give_the_gradient_of_separate_sequences():
    model, rng = create_model("qwen2", torch.bfloat16), Random(0)
    everything = np.packbits(np.ones(640, bool)).tobytes()
    prompts = [rng.choices(range(640), k=length) for length in (700, 900, 1100)]
    samples = [
        Sample(prompt, rng.choices(range(640), k=40), [-6.5] * 40, [everything] * 40, rng.gauss())
        for prompt in prompts
        for _ in range(4)
    ]

    def compute_gradient(machine, batch):
        learner = Learner(model, Grpo(kl=0.1, clip=0.99), machine)
        learner.compute_grpo_gradient(batch)
        return torch.cat([weight.grad.flatten() for weight in learner.weights.values()])

    expected = sum(compute_gradient(Machine(), [sample]) for sample in samples)
    for machine in Machine(), Machine(row_tokens=2100, recompute=True):
        assert (compute_gradient(machine, samples) - expected).norm() < 0.05 * expected.norm()


def test_running_out_of_memory_shrinks_the_rows():
    model, rng = create_model("qwen2", torch.bfloat16), Random(0)
    everything = np.packbits(np.ones(640, bool)).tobytes()
    samples = [Sample(rng.choices(range(640), k=500), [5], [-6.5], [everything], 1.0) for _ in range(64)]
    learner = Learner(model, Grpo(), Machine(row_tokens=32_000))
    torch.cuda.empty_cache()
    total_bytes = torch.cuda.mem_get_info()[1]
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 2**29) / total_bytes)
    try:
        metrics = learner.compute_grpo_gradient(samples)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert learner.memory_scale < 1
    assert metrics["computed_tokens"] > 64 * 490


@pytest.mark.parametrize("name", ["werewolf-joint-9", "avalon-reading"])
def test_paper_size_recipes_train_without_a_server(tiny, tmp_path, name):
    changes = {"agent.model": tiny, "agent.max_tokens": 64, "grpo.steps": 2, "grpo.groups": 1, "grpo.group_size": 2}
    recipe, reports = parse_recipe(find_recipe(name)[1], changes | {"evaluation.deals": 2, "snapshots.deals": 2}), []
    Trainer(recipe, 0, tmp_path).run_training("test", tmp_path / "checkpoint", reports.append)
    assert (tmp_path / "checkpoint" / "adapter_model.safetensors").exists()
    assert reports[-1].metrics["sampler_gap"] < 0.05
