"""Adds the LoRA adapter, computes gradients over packed rows, and steps the optimiser."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.pytorch_utils import Conv1D

from parlour_games.agents import ConfigurationError
from parlour_games.inference.fast_layers import FastLayers
from parlour_games.inference.model_loader import load_model, select_device, select_dtype
from parlour_training import distributed, memory
from parlour_training.adapters import NO_ADAPTER, load_start_adapter, use_adapter
from parlour_training.logprobs import LogprobScorer, Sample, create_dummy_row, pack_samples
from parlour_training.loss import compute_token_loss, estimate_kl_divergence
from parlour_training.recipe import Grpo, Lora, Machine, Recipe, Stage
from parlour_training.sharding import count_dummy_rows, is_model_sharded, shard_model

MIN_MEMORY_SCALE = 0.05


class NonFiniteGradientError(Exception):
    """The gradient was not finite, so the step was not taken."""


def build_lora_config(model: Any, lora: Lora) -> LoraConfig:
    layer_count = model.config.get_text_config().num_hidden_layers
    head = model.get_output_embeddings()
    linears = {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D) and module is not head
    }
    # A multimodal model's vision tower has layers of the same names, which never see text.
    text_modules = set(model.get_decoder().modules())
    other_modalities = [name for name, module in linears.items() if module not in text_modules]
    names = sorted({name.rpartition(".")[2] for name, module in linears.items() if module in text_modules})
    for unknown in sorted(set(lora.modules) - set(names)):
        raise ConfigurationError(f"lora.modules: This model has no layer {unknown!r}. Choose from: {', '.join(names)}.")
    return LoraConfig(
        task_type="CAUSAL_LM",
        r=lora.rank,
        lora_alpha=lora.alpha,
        target_modules=lora.modules or names,
        exclude_modules=other_modalities or None,
        layers_to_transform=list(range(int(lora.skip * layer_count), layer_count)) if lora.skip else None,
    )


def add_lora_adapter(model: Any, lora: Lora, seed: int) -> Any:
    """Return `model` with a new LoRA adapter, which is initialised to have no effect."""
    with torch.random.fork_rng(devices=[]):  # PEFT initialises on the CPU. The default would initialise every GPU.
        torch.manual_seed(seed % 2**64)
        return get_peft_model(model, build_lora_config(model, lora)).eval()


def load_trainable_model(recipe: Recipe, seed: int, start_directory: Path | None = None) -> tuple[Any, Any]:
    """Return the recipe's model on this process's device, with a new or loaded adapter, and its tokenizer."""
    device, is_sharded = select_device(), recipe.machine.shard and distributed.is_distributed()
    dtype = select_dtype(device, recipe.machine.bfloat16)
    base, tokenizer = load_model(
        recipe.agent.model, torch.device("cpu") if is_sharded else device, dtype, recipe.agent.revision
    )
    model = load_start_adapter(base, start_directory) if start_directory else add_lora_adapter(base, recipe.lora, seed)
    if is_sharded:
        shard_model(model, device)
    return model, tokenizer


class Learner:
    """Trains the adapter that is active when it is created and called. Dropout stays off, as it was when sampling."""

    def __init__(self, model: Any, grpo: Grpo, machine: Machine, fast_layers: FastLayers | None = None) -> None:
        self.model = model
        self.fast_layers = fast_layers or FastLayers(model)
        self.reference_adapter = NO_ADAPTER
        """The adapter of the KL reference."""
        self.memory_scale = 1.0
        """Scales the row size. It is reduced after each out-of-memory error in the update."""
        self._decoder_layers = [
            module for module in model.get_decoder().modules() if isinstance(module, GradientCheckpointingLayer)
        ]
        self.grpo = grpo
        self.machine = machine
        self.weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self.optimiser = torch.optim.AdamW(self.weights.values(), betas=(0.9, 0.99), weight_decay=0)

    def compute_grpo_gradient(self, samples: Sequence[Sample], with_reference: bool = True) -> dict[str, float]:
        """Store the GRPO loss's gradient in each weight's `grad`, and return the step's statistics."""
        with_reference = with_reference or self.grpo.kl > 0

        def compute_loss_terms(scorer: LogprobScorer) -> list[Tensor]:
            old_logprobs, advantage, weight = scorer.targets
            if with_reference:
                with torch.no_grad(), use_adapter(self.model, self.reference_adapter):
                    reference_logprobs, _ = scorer()
            logprobs, entropy = scorer(entropy_gradient=self.grpo.entropy > 0)
            if not with_reference:
                reference_logprobs = logprobs.detach()
            loss = weight * compute_token_loss(
                logprobs, old_logprobs, reference_logprobs, entropy, advantage, self.grpo
            )
            clipped = ((logprobs - old_logprobs).exp() - 1) * advantage.sign() > self.grpo.clip
            gaps = (logprobs - old_logprobs).abs(), (reference_logprobs - old_logprobs).abs()
            kl_divergence = estimate_kl_divergence(logprobs, reference_logprobs)
            return [loss, scorer.length, scorer.is_sampled, kl_divergence, entropy, clipped, *gaps]

        loss, computed_tokens, sampled_count, *sums = self._run_backward(samples, compute_loss_terms, 8)
        names = "kl", "entropy", "clipped", "sampler_gap", "base_gap"
        means = {name: total / max(sampled_count, 1) for name, total in zip(names, sums, strict=True)}
        if not with_reference:
            del means["kl"], means["base_gap"]
        return {"loss": loss, "computed_tokens": computed_tokens, **means}

    def compute_imitation_gradient(self, samples: Sequence[Sample]) -> dict[str, float]:
        """Store the gradient of the weighted cross-entropy of `samples` in each weight's `grad`."""
        loss, computed_tokens = self._run_backward(
            samples, lambda scorer: [-scorer.targets.weight * scorer()[0], scorer.length], 2
        )
        return {"imitation_loss": loss, "computed_tokens": computed_tokens}

    def step_optimiser(self, step_number: int, stage: Stage | None = None) -> dict[str, float]:
        """Apply the stored gradient. `step_number` counts from 1 in each stage, and step 1 resets the optimiser.

        Raises `NonFiniteGradientError`, and changes no weight, if the gradient is not finite.
        """
        stage = stage or self.grpo
        if step_number == 1:
            self.optimiser.state.clear()
        decay_factor = (stage.steps - step_number + 1) / max(stage.decay * stage.steps, 1)
        rate = self.optimiser.param_groups[0]["lr"] = stage.learning_rate * min(
            1, step_number / stage.warmup, decay_factor
        )
        norm = torch.nn.utils.clip_grad_norm_(self.weights.values(), stage.max_grad_norm)
        if not norm.isfinite():
            raise NonFiniteGradientError(f"The gradient at step {step_number} is not finite. Lower the learning rate.")
        self.optimiser.step()
        self.optimiser.zero_grad()
        return {"learning_rate": rate, "gradient_norm": norm.item()}

    def choose_row_tokens(self) -> int:
        capacity = memory.estimate_token_capacity(self.model)
        default = min(capacity, memory.MAX_ROW_TOKENS) if capacity else memory.CPU_ROW_TOKENS
        return int((self.machine.row_tokens or default) * self.memory_scale)

    def get_state_dict(self) -> dict[str, Any]:
        weights = {name: weight.detach() for name, weight in self.weights.items()}
        return {"weights": weights, "optimiser": self.optimiser.state_dict()}

    def load_state(self, state: dict[str, Any]) -> None:
        with torch.no_grad():
            for name, weight in self.weights.items():
                weight.copy_(state["weights"][name])
        # A saved state can hold more weights than are trained: those of a vision tower.
        saved, indices = state["optimiser"], {name: index for index, name in enumerate(state["weights"])}
        saved["param_groups"][0]["params"] = trained_indices = [indices[name] for name in self.weights]
        saved["state"] = {index: saved["state"][index] for index in trained_indices if index in saved["state"]}
        self.optimiser.load_state_dict(saved)

    def _run_backward(
        self, samples: Sequence[Sample], terms: Callable[[LogprobScorer], list[Tensor]], count: int
    ) -> list[float]:
        """Return the sums of `count` terms over all rows and processes, and backpropagate the first."""
        while True:
            try:
                totals = self._accumulate_gradient(samples, terms, count)
                break
            except torch.OutOfMemoryError:
                # Under FSDP each pass is a collective operation, so a single rank cannot retry.
                if is_model_sharded(self.model) or self.memory_scale < MIN_MEMORY_SCALE:
                    raise
                self.memory_scale *= 0.7
        distributed.all_reduce_sum([weight.grad for weight in self.weights.values()])
        distributed.all_reduce_sum([totals])
        return totals.tolist()

    def _accumulate_gradient(
        self, samples: Sequence[Sample], terms: Callable[[LogprobScorer], list[Tensor]], count: int
    ) -> Tensor:
        for weight in self.weights.values():
            weight.grad = torch.zeros_like(weight)
        totals = torch.zeros(count, dtype=torch.float64, device=self.model.device)
        capacity = memory.estimate_token_capacity(self.model)
        capacity = capacity and int(capacity * self.memory_scale)
        rows = pack_samples(self.model, samples, self.choose_row_tokens())
        dummy_rows = [create_dummy_row(self.model)] * count_dummy_rows(self.model, len(rows))
        with self.fast_layers.apply_patches():
            for index, (row, row_samples) in enumerate(rows + dummy_rows):
                scorer = LogprobScorer(row, row_samples, self.model)
                with scorer.prepare_model(), self._recompute_layers(len(row.tokens), capacity):
                    sums = [term.sum().double() for term in terms(scorer)]
                    sums[0].backward()
                if index < len(rows):
                    totals += torch.stack(sums).detach()
        return totals

    @contextmanager
    def _recompute_layers(self, row_length: int, token_capacity: int | None) -> Iterator[None]:
        """Gradient checkpointing. transformers' own switch needs training mode, which would turn dropout on."""
        layers = self._decoder_layers
        if not self.machine.recompute:
            layers = layers[: memory.count_recomputed_layers(len(layers), row_length, token_capacity)]
        for layer in layers:
            layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
        try:
            yield
        finally:
            for layer in layers:
                del layer.forward
