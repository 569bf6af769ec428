"""Attention over a packed batch: the new tokens of many sequences in one row, with their prefixes in the KV cache."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AttentionInterface

from parlour_games.inference import onednn
from parlour_games.inference.kv_cache import PrefixCache

IMPLEMENTATION_NAME = "parlour_packed"
MAX_GATHERED_KEYS = {"cpu": 4096, "cuda": 262_144}
"""Per attention call, for up to `SHORT_SPAN_TOKENS` queries each. A CPU gains nothing from more."""
SHORT_SPAN_TOKENS = 16


class Span(NamedTuple):
    """Tokens to compute, and the cache slots of their whole sequence, which ends with them."""

    slots: NDArray[np.int32]
    token_ids: Sequence[int]


class PackedBatch(NamedTuple):
    """The inputs of one forward pass."""

    token_ids: Tensor
    positions: Tensor
    write_slots: Tensor
    logit_indices: Tensor
    cache: PrefixCache
    plan: "GatherPlan"

    def compute_logits(self, model: Any) -> Tensor:
        inputs = {"input_ids": self.token_ids[None], "position_ids": self.positions[None]}
        return model(**inputs, use_cache=False, logits_to_keep=self.logit_indices, packed_batch=self).logits[0]


class PaddedBlock:
    """Spans of similar shape, whose attention is one padded call."""

    def __init__(self, spans: list[tuple[int, Span]], device: Any) -> None:
        sizes = np.array([(start, len(span.token_ids), len(span.slots)) for start, span in spans])
        starts, query_counts, key_counts = sizes.T[:, :, None]
        self.shape = len(spans), int(query_counts.max()), int(key_counts.max())
        # Padding repeats a real token, so that no unwritten slot is read.
        offsets = np.minimum(np.arange(self.shape[1]), query_counts - 1)
        slots = [span.slots.take(np.arange(self.shape[2]), mode="clip") for _, span in spans]
        self.query_indices = torch.as_tensor((starts + offsets).ravel(), device=device)
        self.slots = torch.as_tensor(np.concatenate(slots), device=device)
        self._positions = torch.as_tensor(key_counts - query_counts + offsets, device=device)
        self._masks: dict[int | None, Tensor] = {}

    def get_mask(self, window: int | None, group_size: int, dtype: Any) -> Tensor:
        if window not in self._masks:
            distance = self._positions[:, None, :, None] - torch.arange(self.shape[2], device=self.slots.device)
            hidden = (distance < 0) | (distance >= (window or self.shape[2]))
            bias = torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, -torch.inf)
            self._masks[window] = bias.repeat(1, 1, group_size, 1) if self.shape[1] > 1 else bias
        return self._masks[window]


class GatherPlan:
    """Copies each sequence's keys out of the cache and calls torch's attention."""

    def __init__(self, spans: list[Span], device: Any) -> None:
        starts = np.cumsum([0, *(len(span.token_ids) for span in spans[:-1])]).tolist()
        max_keys = MAX_GATHERED_KEYS.get(device.type, MAX_GATHERED_KEYS["cpu"])
        groups: list[list[tuple[int, Span]]] = []
        for start, span in sorted(zip(starts, spans, strict=True), key=lambda pair: get_shape(pair[1]), reverse=True):
            query_count, key_count = get_shape(groups[-1][0][1]) if groups else (-1, 0)
            cost_per_span = key_count * max(1, query_count // SHORT_SPAN_TOKENS)
            if query_count != get_shape(span)[0] or (len(groups[-1]) + 1) * cost_per_span > max_keys:
                groups.append([])
            groups[-1].append((start, span))
        self.blocks = [PaddedBlock(group, device) for group in groups]

    def compute_attention(
        self, query: Tensor, keys: Tensor, values: Tensor, scale: float, window: int | None
    ) -> Tensor:
        head_count, kv_head_count = query.shape[1], keys.shape[1]
        group_size = head_count // kv_head_count
        output = values.new_empty(len(query), head_count, values.shape[2])
        for block in self.blocks:
            span_count, query_count, key_count = block.shape
            use_onednn = span_count == 1 and query_count > SHORT_SPAN_TOKENS and onednn.is_supported(query)
            queries = query[block.query_indices].view(span_count, query_count, head_count, -1).transpose(1, 2)
            # Query heads that share a KV head become extra rows, so that its keys are read once.
            attended = (onednn.compute_attention if use_onednn else torch.nn.functional.scaled_dot_product_attention)(
                queries.reshape(span_count, kv_head_count, group_size * query_count, -1),
                keys.index_select(0, block.slots).view(span_count, key_count, kv_head_count, -1).transpose(1, 2),
                values.index_select(0, block.slots).view(span_count, key_count, kv_head_count, -1).transpose(1, 2),
                attn_mask=block.get_mask(window, group_size, query.dtype),
                scale=scale,
            )
            attended = attended.reshape(span_count, head_count, query_count, -1)
            output[block.query_indices] = attended.transpose(1, 2).flatten(0, 1)
        return output


def get_shape(span: Span) -> tuple[int, int]:
    """Return the span's query count, rounded up to a power of two, and its key count."""
    return 1 << (len(span.token_ids) - 1).bit_length(), len(span.slots)


def attend_packed(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, *, packed_batch: PackedBatch, **options: Any
) -> tuple[Tensor, None]:
    """The attention function that transformers calls in each layer."""
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    keys, values = packed_batch.cache.write_layer(module.layer_idx, packed_batch.write_slots, key, value)
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    return packed_batch.plan.compute_attention(query, keys, values, scale, options.get("sliding_window"))[None], None


AttentionInterface.register(IMPLEMENTATION_NAME, attend_packed)


@contextmanager
def use_attention(model: Any, implementation: str) -> Iterator[None]:
    """Switch `model` to a registered attention function inside the block."""
    previous = model.config._attn_implementation
    model.config._attn_implementation = implementation
    try:
        yield
    finally:
        model.config._attn_implementation = previous
