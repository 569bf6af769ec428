"""The packed loss and its gradient, against a reference implementation and against TRL."""

from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModelForCausalLM, Gemma3Config, LlamaConfig, MistralConfig

from parlour_games.inference.grammar import pack_mask
from parlour_games.inference.model_loader import load_model
from parlour_training.learner import Learner, NonFiniteGradientError, add_lora_adapter
from parlour_training.logprobs import Sample
from parlour_training.loss import compute_advantages, compute_token_weight
from parlour_training.packing import pack_sequences
from parlour_training.recipe import Grpo, Lora, Machine
from parlour_training.trainer import Trainer


def perturb_adapter(model, size=0.05):
    """Add noise to the adapter. A zero-initialized adapter makes the policy equal to the reference model."""
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in model.parameters():
            if weight.requires_grad:
                weight += size * torch.randn(weight.shape, generator=generator).to(weight)
    return model


def build_full_mask(model):
    return pack_mask(np.ones(model.config.vocab_size, bool))


def get_flat_gradient(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.requires_grad])


def compute_reference_loss(model, samples, grpo):
    """Return the loss of Eq. 10 and its gradient, computed per token without packing."""
    model.zero_grad()
    total = 0
    for sample in samples:
        ids = torch.tensor([sample.prompt + sample.reply], device=model.device)
        with torch.no_grad(), model.disable_adapter():
            base = model(ids).logits[0]
        logits, loss = model(ids).logits[0], 0
        for index, (token, old, bits) in enumerate(zip(sample.reply, sample.logprobs, sample.masks, strict=True)):
            allowed = (
                np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little")).tolist()
                if bits
                else [token]
            )
            position, token_index = len(sample.prompt) + index - 1, allowed.index(token)
            logprobs, reference = logits[position, allowed].log_softmax(0), base[position, allowed].log_softmax(0)
            ratio, log_ratio = (logprobs[token_index] - old).exp(), reference[token_index] - logprobs[token_index]
            surrogate = min(ratio * sample.advantage, ratio.clamp(1 - grpo.clip, 1 + grpo.clip) * sample.advantage)
            loss += (
                -surrogate
                + grpo.kl * (log_ratio.exp() - log_ratio - 1)
                + grpo.entropy * (logprobs.exp() * logprobs).sum()
            )
        (sample.weight * loss).backward()
        total += sample.weight * loss.item()
    return total, get_flat_gradient(model)


def assert_matches_reference(model, samples, grpo, machine):
    stats = Learner(model, grpo, machine).compute_grpo_gradient(samples)
    actual = get_flat_gradient(model)
    loss, expected = compute_reference_loss(model, samples, grpo)
    assert stats["loss"] == pytest.approx(loss, rel=1e-4, abs=1e-4)
    assert (actual - expected).norm() < 1e-4 * expected.norm()
    return stats


@pytest.mark.parametrize(
    "machine", [pytest.param(Machine(row_tokens=16), marks=pytest.mark.slow), Machine(row_tokens=4096, recompute=True)]
)
def test_multi_turn_multi_seat_loss_matches_reference(recipe, tmp_path, machine):
    changes = {"agent.style": "transcript", "agent.max_tokens": 40, "lora.skip": 0, "grpo.entropy": 0.1, "grpo.kl": 0.3}
    changes |= {"task.game": "one-night", "task.trained": "village", "task.players": 4, "grpo.group_size": 2}
    trainer = Trainer(recipe("avalon-joint-cpu", changes | {"task.options": {"discussion_rounds": 1}}), 0, tmp_path)
    episodes = trainer.get_rollouts(1).groups[0]
    samples = trainer.build_samples(episodes, [1.0, -0.7])
    assert len(episodes[0].seats) > 1
    assert {"speak", "vote", "probe"} <= {a.kind for a in episodes[0].answers}

    stats = assert_matches_reference(perturb_adapter(trainer.learner.model), samples, trainer.recipe.grpo, machine)

    assert stats["clipped"] > 0
    assert stats["kl"] > 0
    assert stats["computed_tokens"] < sum(len(sample.prompt) for sample in samples) / 2


def test_trainer_logprobs_match_the_sampler(recipe, tmp_path):
    trainer = Trainer(recipe("avalon-approval-cpu", {"grpo.learning_rate": 0.05, "grpo.entropy": 0.1}), 0, tmp_path)
    metrics = [trainer.run_grpo_step(number)[0] for number in (1, 2, 3)]
    assert all(step["sampler_gap"] < 1e-4 for step in metrics), "rollouts must use the newest weights"
    assert metrics[-1]["base_gap"] > 0.01
    assert [step["sampled_after_step"] for step in metrics] == [0, 1, 2]


@pytest.mark.parametrize(("config_class", "extra"), [(LlamaConfig, {}), (MistralConfig, {"sliding_window": 5})])
def test_wide_layers_and_sliding_windows_match_reference(config_class, extra):
    """Layers of this size take the fast path on x86."""
    torch.manual_seed(0)
    config = config_class(vocab_size=256, hidden_size=256, intermediate_size=256, num_hidden_layers=2, **extra)
    config.num_attention_heads = config.num_key_value_heads = 32
    model, rng = perturb_adapter(add_lora_adapter(AutoModelForCausalLM.from_config(config), Lora(rank=2), 0)), Random(0)
    prompt = rng.choices(range(256), k=12)
    samples = [
        Sample(
            prompt[: rng.choice([9, 12])],
            rng.choices(range(3), k=4),
            [-5.5] * 4,
            [build_full_mask(model)] * 4,
            rng.gauss(),
        )
        for _ in range(6)
    ]
    assert_matches_reference(model, samples, Grpo(kl=0.1), Machine())


@pytest.mark.parametrize(("normalise", "advantage"), [("length", "standardised"), ("tokens", "centred")])
def test_loss_and_gradient_match_trl(tiny, tmp_path, normalise, advantage):
    pytest.importorskip("trl", reason="TRL comes with the bench extra")
    from parlour_bench.grpo import compute_dummy_reward, create_trl_trainer

    base, tokenizer = load_model(tiny)
    grpo = Grpo(group_size=4, kl=0.2, normalise=normalise, advantage=advantage)
    prompts = [[{"role": "user", "content": text}] for text in ("Who is evil?", "Name Merlin, and say why.")]
    generation_kwargs = {"min_new_tokens": 12}
    options = {"per_device_train_batch_size": 8, "max_completion_length": 12, "generation_kwargs": generation_kwargs}
    trl_trainer = create_trl_trainer(grpo, base, tokenizer, prompts, str(tmp_path), **options)
    trl_trainer.current_gradient_accumulation_steps = 1
    model = perturb_adapter(trl_trainer.model).train()
    batch = trl_trainer._generate_and_score_completions([{"prompt": text} for text in prompts for _ in range(4)])
    lengths = [3, 12, 7, 1, 9, 12, 2, 5]
    batch["completion_mask"] = batch["completion_mask"] * (torch.arange(12) < torch.tensor(lengths)[:, None]).to(
        model.device
    )
    batch["num_items_in_batch"] = batch["completion_mask"].sum()
    old = batch["old_per_token_logps"] = batch["ref_per_token_logps"].clone()
    old += 0.3 * torch.randn_like(old)
    loss = trl_trainer.compute_loss(model, batch)
    loss.backward()
    expected = get_flat_gradient(model)

    def get_unmasked_ids(name, row):
        return batch[name][row][batch[name.replace("_ids", "_mask")][row].bool()].tolist()

    rewards = [compute_dummy_reward(tokens) for tokens in batch["completion_ids"].tolist()]
    advantages = compute_advantages(rewards[:4], grpo) + compute_advantages(rewards[4:], grpo)
    full_mask, samples = build_full_mask(model), []
    for row, sample_advantage in enumerate(advantages):
        reply = get_unmasked_ids("completion_ids", row)
        weight = compute_token_weight(len(reply), 8, int(batch["num_items_in_batch"]), grpo)
        logprobs = old[row, : len(reply)].tolist()
        samples.append(
            Sample(
                get_unmasked_ids("prompt_ids", row), reply, logprobs, [full_mask] * len(reply), sample_advantage, weight
            )
        )
    stats = Learner(model.eval(), grpo, Machine()).compute_grpo_gradient(samples)

    assert advantages == pytest.approx(batch["advantages"].tolist(), rel=1e-4, abs=1e-4)
    assert stats["loss"] == pytest.approx(loss.item(), rel=1e-4, abs=1e-4)
    assert (get_flat_gradient(model) - expected).norm() < 1e-4 * expected.norm()
    assert stats["clipped"] > 0


@pytest.mark.parametrize("recompute", [False, True])
def test_bfloat16_gradient_is_close_to_float32(tiny, recompute):
    gradients = []
    for dtype in torch.float32, torch.bfloat16:
        model = perturb_adapter(add_lora_adapter(load_model(tiny, dtype=dtype)[0], Lora(), 0), 0.01)
        samples = [Sample([5, 6, 7], [8, n], [-6.0] * 2, [build_full_mask(model)] * 2, n - 1.5) for n in range(4)]
        Learner(model, Grpo(clip=0.99), Machine(recompute=recompute)).compute_grpo_gradient(samples)
        gradients.append(get_flat_gradient(model))
    assert gradients[1].dtype == torch.float32
    assert torch.cosine_similarity(*gradients, dim=0) > 0.98


def test_non_finite_gradient_leaves_weights_unchanged(tiny):
    learner = Learner(perturb_adapter(add_lora_adapter(load_model(tiny)[0], Lora(), 0)), Grpo(), Machine())
    before = {name: weight.clone() for name, weight in learner.weights.items()}
    learner.compute_grpo_gradient([Sample([5, 6], [7], [-6.0], [build_full_mask(learner.model)], float("nan"))])
    with pytest.raises(NonFiniteGradientError):
        learner.step_optimiser(1)
    assert all(torch.equal(weight, before[name]) for name, weight in learner.weights.items())


def test_advantages_are_standardised_or_centred():
    assert compute_advantages([0, 1, 2], Grpo()) == pytest.approx([-1, 0, 1], abs=1e-3)
    assert compute_advantages([0, 2, 4], Grpo(advantage="centred")) == [-2, 0, 2]
    assert compute_advantages([0.1] * 7, Grpo()) == pytest.approx([0] * 7, abs=1e-9)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=8), max_size=12), st.integers(1, 100), st.booleans())
def test_packed_token_attends_only_to_its_own_prefix(sequences, size, branch):
    rows = pack_sequences(sequences, size, branch)
    assert sorted(index for row in rows for index in row.paths) == list(range(len(sequences)))
    for row in rows:
        ends = row.compute_subtree_ends()
        assert branch or not row.has_branches
        for index, path in row.paths.items():
            assert [row.tokens[row_index] for row_index in path] == sequences[index]
            for position, row_index in enumerate(path):
                assert row.positions[row_index] == position
                assert [key_index for key_index in range(row_index + 1) if row_index < ends[key_index]] == path[
                    : position + 1
                ]
    if branch and size > 96:
        prefixes = {tuple(sequence[: n + 1]) for sequence in sequences for n in range(len(sequence))}
        assert sum(len(row.tokens) for row in rows) == len(prefixes)


def test_benchmark_runs_both_trainers(tiny):
    pytest.importorskip("trl", reason="TRL comes with the bench extra")
    from parlour_bench.grpo import Workload, run

    result = run(tiny, Workload(2, 100, 4, 1, ((8, False),)), games=False)
    assert result["ratio"] == pytest.approx(result["ours"] / result["peer"], rel=0.05)


@pytest.mark.slow
def test_benchmark_runs_continuous_batching_and_whole_games(tiny):
    pytest.importorskip("trl", reason="TRL comes with the bench extra")
    from parlour_bench.grpo import Workload, run

    result = run(tiny, Workload(2, 100, 4, 1, ((8, True),)))
    assert result["whole_games"]["tokens_merged"] < result["whole_games"]["tokens_apart"] / 3


@pytest.mark.parametrize("skip", [0, 0.5])
def test_vision_tower_gets_no_adapter(skip):
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = sizes | {"vocab_size": 64, "num_key_value_heads": 1, "head_dim": 16}
    config = Gemma3Config(text_config=text, vision_config=sizes | {"image_size": 32}, mm_tokens_per_image=4)
    model = add_lora_adapter(AutoModelForCausalLM.from_config(config), Lora(skip=skip), 0)
    trained = [name for name, weight in model.named_parameters() if weight.requires_grad]
    assert len(trained) == 2 * 7 * 2 * (1 - skip)
    assert all("language_model" in name for name in trained)
