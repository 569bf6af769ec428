"""Sizes the KV cache and the update's rows from the GPU's free memory."""

from math import ceil
from typing import Any

import torch

from parlour_games.agents.local import DEFAULT_CACHE_BYTES, get_cache_bytes

CPU_ROW_TOKENS = 1024
MIN_ROW_TOKENS, MAX_ROW_TOKENS = 256, 4096
"""The attention mask is dense, so the cost per token grows with the row."""
CACHE_SHARE, ACTIVATION_SHARE = 0.8, 0.85
"""Of the free memory. Sampling and the update never run concurrently, so each can use most of it."""


def get_free_bytes(device: torch.device) -> int:
    """Return the memory that this process can still use, counting what torch's allocator holds unused."""
    unused_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused_bytes


def choose_cache_bytes(model: Any) -> int:
    on_gpu = model.device.type == "cuda"
    return get_cache_bytes(int(CACHE_SHARE * get_free_bytes(model.device)) if on_gpu else DEFAULT_CACHE_BYTES)


def estimate_token_capacity(model: Any) -> int | None:
    """Return how many tokens' activations fit on the GPU without recomputation, or None on another device."""
    if model.device.type != "cuda":
        return None
    config = model.config.get_text_config()
    mlp_size = getattr(config, "intermediate_size", None) or 4 * config.hidden_size
    layer_bytes = (4 * mlp_size + 8 * config.hidden_size) * model.dtype.itemsize
    # About a third of a row's tokens get logits, with several float32 copies of each.
    token_bytes = config.num_hidden_layers * layer_bytes + 6 * config.vocab_size
    return max(MIN_ROW_TOKENS, int(ACTIVATION_SHARE * get_free_bytes(model.device) / token_bytes))


def count_recomputed_layers(layer_count: int, row_length: int, token_capacity: int | None) -> int:
    """Return how many layers need gradient checkpointing for a row of `row_length` tokens to fit."""
    if token_capacity is None or row_length <= token_capacity:
        return 0
    return min(layer_count, ceil(1.25 * layer_count * (1 - token_capacity / row_length)))
