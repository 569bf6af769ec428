"""Architectures that cannot share a row are sampled and trained one sequence at a time."""

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from parlour_games.agents import AgentSpec, make_policy
from parlour_games.engine import Status
from parlour_games.inference.model_loader import load_model
from parlour_games.inference.unpacked_runner import supports_packing
from tests.agents.helpers import find_request
from tests.training.helpers import load_flat_weights, run_training

SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
ATTENTION = {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 16}
LINEAR_ATTENTION = {f"linear_{name}": 8 for name in ("key_head_dim", "value_head_dim")} | {
    f"linear_num_{name}_heads": 2 for name in ("key", "value")
}
ARCHITECTURES = {
    "qwen3_5_text": {**ATTENTION, **LINEAR_ATTENTION, "layer_types": ["linear_attention", "full_attention"]},
    "gpt_oss": {**ATTENTION, "num_local_experts": 2, "num_experts_per_tok": 1, "sliding_window": 16},
    "gemma2": {**ATTENTION, "attn_logit_softcapping": 0.5},
    "bloom": {},
}


def write_model(tiny, family, directory):
    tokenizer = AutoTokenizer.from_pretrained(tiny)
    config = AutoConfig.for_model(family, vocab_size=len(tokenizer), pad_token_id=1, **SIZES, **ARCHITECTURES[family])
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


@pytest.mark.parametrize("family", ARCHITECTURES)
def test_model_trains_and_its_checkpoint_plays(tiny, recipe, tmp_path, family):
    model = write_model(tiny, family, tmp_path / "model")
    changes = {"agent.model": model, "grpo.steps": 2, "grpo.groups": 1, "evaluation.deals": 2, "lora.skip": 0}
    trainer, reports = run_training(recipe(changes=changes | {"grpo.entropy": 0.1, "lora.modules": []}), tmp_path)
    assert not supports_packing(trainer.learner.model)
    assert max(report.metrics["sampler_gap"] for report in reports[1:]) < 1e-4
    assert reports[-1].metrics["gradient_norm"] > 0
    assert load_flat_weights(tmp_path).isfinite().all()
    spec = AgentSpec(kind="local", model=model, adapter=str(tmp_path / "checkpoint"), style="digest", max_tokens=24)
    assert make_policy(spec).answer([find_request("speak")])[0].status is Status.OK


def test_attention_soft_cap_is_applied(tiny, tmp_path):
    directory, token_ids = write_model(tiny, "gemma2", tmp_path), torch.arange(40)[None]
    expected = AutoModelForCausalLM.from_pretrained(directory, attn_implementation="eager")(token_ids).logits
    assert torch.allclose(load_model(directory)[0](token_ids).logits, expected, atol=1e-5)
