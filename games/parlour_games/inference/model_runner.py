"""Runs a transformers model over many sequences at once, computing only the tokens that the KV cache lacks."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from parlour_games.inference.fast_layers import FastLayers
from parlour_games.inference.kv_cache import PrefixCache
from parlour_games.inference.packed_attention import IMPLEMENTATION_NAME, GatherPlan, PackedBatch, Span, use_attention
from parlour_games.inference.unpacked_runner import supports_packing

MAX_PASS_TOKENS = {"cpu": 2048, "cuda": 8192}


class CacheNamespace(NamedTuple):
    """The KV cache namespace: the inputs of keys and values other than the tokens."""

    adapter: str
    long_rope: bool


class CachedSequence:
    """The cache slots of a sequence's tokens so far."""

    def __init__(self, root: int, max_length: int) -> None:
        self.last_slot = root
        self.slots = np.empty(max_length, np.int32)
        self.length = 0
        self.cached_token_count = 0
        """Tokens that were computed for another sequence or an earlier call."""

    def append_slots(self, slots: list[int]) -> None:
        if slots:
            self.slots[self.length : self.length + len(slots)] = slots
            self.length, self.last_slot = self.length + len(slots), slots[-1]


def compute_bytes_per_token(model: Any) -> int:
    """Return the size of one token's keys and values in all layers."""
    config = model.config.get_text_config()
    head_dim = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    kv_head_count = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    return 2 * config.num_hidden_layers * kv_head_count * head_dim * model.dtype.itemsize


class ModelRunner:
    """`model` may be wrapped by PEFT, and may be in training. `cache_bytes` caps its KV cache."""

    def __init__(self, model: Any, cache_bytes: int) -> None:
        self.model = model
        self.is_packed = supports_packing(model)
        """If false, the scheduler uses `UnpackedSequence` in place of `compute_next_logits` and the cache."""
        self.cache = PrefixCache(cache_bytes // compute_bytes_per_token(model) if self.is_packed else sys.maxsize)
        self.fast_layers = FastLayers(model)
        self._device = model.device
        self._max_pass_tokens = MAX_PASS_TOKENS.get(self._device.type, MAX_PASS_TOKENS["cpu"])

    def clear_kv_cache(self) -> None:
        self.cache.clear()

    @contextmanager
    def prepare_model(self) -> Iterator[None]:
        """Put the model into the state that `compute_next_logits` needs, and restore it afterwards."""
        if was_training := self.model.training:
            self.model.eval()
        attention = use_attention(self.model, IMPLEMENTATION_NAME) if self.is_packed else nullcontext()
        try:
            # A sharded model does not run in inference mode.
            with torch.no_grad(), attention, self.fast_layers.apply_patches():
                yield
        finally:
            if was_training:
                self.model.train()

    def compute_next_logits(self, feeds: Sequence[tuple[CachedSequence, Sequence[int]]]) -> Tensor:
        """Extend each sequence by its token ids, and return the logits that follow each, as (sequence, vocabulary)."""
        spans = self._allocate_spans(feeds)
        last_slots = {sequence.last_slot for sequence, _ in feeds}
        logit_rows: dict[int, int] = {}
        outputs, row_count = [], 0
        for pass_spans in self._split_into_passes(spans):
            token_ids = [token_id for span in pass_spans for token_id in span.token_ids]
            positions = [n for slots, ids in pass_spans for n in range(len(slots) - len(ids), len(slots))]
            write_slots = np.concatenate([slots[-len(ids) :] for slots, ids in pass_spans]).tolist()
            indices = {slot: index for index, slot in enumerate(write_slots) if slot in last_slots}
            logit_indices = [*indices.values()] + [0] * (len(token_ids) - len(indices))
            inputs = np.array([token_ids, positions, write_slots, logit_indices])
            outputs.append(self._run_pass(pass_spans, inputs, max(len(indices), 1)))
            logit_rows |= {slot: row_count + row for row, slot in enumerate(indices)}
            row_count += len(outputs[-1])
        rows = [logit_rows[sequence.last_slot] for sequence, _ in feeds]
        logits = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        # Indexing would make the host wait for the device.
        return logits if rows == [*range(len(logits))] else logits[rows]

    def _allocate_spans(self, feeds: Sequence[tuple[CachedSequence, Sequence[int]]]) -> list[Span]:
        """Give each token a slot, and return the spans to compute. Each comes after those that it attends to."""
        spans: list[Span] = []
        scheduled_slots: set[int] = set()
        max_span_tokens = self._max_pass_tokens // 4
        for sequence, token_ids in feeds:
            cached_slots = self.cache.match_prefix(sequence.last_slot, token_ids)
            sequence.append_slots(cached_slots)
            new_slots = self.cache.insert_tokens(sequence.last_slot, token_ids[len(cached_slots) :])
            sequence.append_slots(new_slots)
            if not new_slots and sequence.last_slot not in scheduled_slots:
                new_slots = [sequence.last_slot]  # The cache holds no logits, so the last token is computed again.
            scheduled_slots.update(new_slots)
            sequence.cached_token_count += len(token_ids) - len(new_slots)
            for remaining in range(len(new_slots), 0, -max_span_tokens):
                count = min(remaining, max_span_tokens)
                spans.append(
                    Span(sequence.slots[: sequence.length - remaining + count], token_ids[-remaining:][:count])
                )
        return spans

    def _split_into_passes(self, spans: list[Span]) -> Iterator[list[Span]]:
        pass_spans: list[Span] = []
        token_count = 0
        for span in spans:
            if token_count + len(span.token_ids) > self._max_pass_tokens:
                yield pass_spans
                pass_spans, token_count = [], 0
            pass_spans.append(span)
            token_count += len(span.token_ids)
        yield pass_spans

    def _run_pass(self, spans: list[Span], inputs: Any, logit_count: int) -> Tensor:
        token_ids, positions, write_slots, logit_indices = torch.as_tensor(inputs, device=self._device)
        plan = GatherPlan(spans, self._device)
        batch = PackedBatch(token_ids, positions, write_slots, logit_indices[:logit_count], self.cache, plan)
        return batch.compute_logits(self.model)
