"""Runs any causal model of transformers, one sequence at a time, with the model's own attention and cache."""

from collections.abc import Iterator, Sequence
from inspect import signature
from typing import Any

import torch
from torch import Tensor
from transformers.generation.utils import ALL_CACHE_NAMES


def supports_packing(model: Any) -> bool:
    """Whether `model` mixes tokens only by plain attention, so that several sequences can share a row.

    Recurrent and convolutional layers, soft-capping and attention sinks need the unpacked path.
    """
    config = model.config.get_text_config()
    return (
        model.is_backend_compatible()
        and set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
        and not getattr(config, "attn_logit_softcapping", None)
        and not any(hasattr(module, "sinks") for module in model.modules())
    )


def compute_selected_logits(model: Any, token_ids: Tensor, indices: Tensor, **inputs: Any) -> tuple[Tensor, Any]:
    """Return the logits at `indices` of the one row of `token_ids`, and the model's whole output."""
    base = model.get_base_model() if hasattr(model, "get_base_model") else model
    if "logits_to_keep" in signature(type(base).forward).parameters:
        output = model(input_ids=token_ids, logits_to_keep=indices, **inputs)
        return output.logits[0], output
    output = model(input_ids=token_ids, **inputs)
    return output.logits[0, indices], output


class UnpackedSequence:
    """One sequence, and the model's cache of it."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._token_ids: list[int] = []
        self._cache_inputs: dict[str, Any] = {}

    @property
    def length(self) -> int:
        return len(self._token_ids)

    def compute_next_logits(self, token_ids: Sequence[int]) -> Tensor:
        """Append `token_ids`, and return the logits that follow them, as (1, vocabulary)."""
        for chunk in self._split_tokens(token_ids):
            self._token_ids += chunk
            inputs = torch.tensor([chunk if self._cache_inputs else self._token_ids], device=self._model.device)
            last_index = torch.tensor([inputs.shape[1] - 1], device=inputs.device)
            logits, output = compute_selected_logits(
                self._model, inputs, last_index, use_cache=True, **self._cache_inputs
            )
            self._cache_inputs = {name: output[name] for name in ALL_CACHE_NAMES if name in output}
        return logits

    def _split_tokens(self, token_ids: Sequence[int]) -> Iterator[list[int]]:
        # Recurrent layers continue from their cached state only when they are given a single token.
        return ([token_id] for token_id in token_ids) if self._cache_inputs else iter([list(token_ids)])
