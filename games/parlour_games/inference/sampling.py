"""Samples tokens on the device that holds the logits. Only packed masks and sampled results are transferred."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

ROWS_PER_CALL = {"cpu": 4, "cuda": 256}
"""On a CPU, the rows should fit in its cache."""


class SamplingParams(NamedTuple):
    mask_bits: bytes
    """One bit per token, least significant bit first. A set bit allows the token."""
    temperature: float
    top_p: float
    uniform_draw: float
    """From 0 to 1. Each sequence has its own generator, so the rest of the batch cannot change its sample."""


def unpack_masks(masks: Sequence[bytes], vocab_size: int, device: Any) -> Tensor:
    """Return packed masks as booleans on `device`, as (mask, vocabulary). Equal masks are transferred once."""
    distinct: dict[bytes, int] = {}
    rows = [distinct.setdefault(mask, len(distinct)) for mask in masks]
    packed = np.frombuffer(bytearray().join(distinct), np.uint8).reshape(len(distinct), -(-vocab_size // 8))
    bit_values = (1 << torch.arange(8, device=device)).to(torch.uint8)
    unpacked = (torch.from_numpy(packed).to(device, non_blocking=True)[:, :, None] & bit_values).bool().flatten(1)
    return unpacked[torch.tensor(rows, dtype=torch.long).to(device, non_blocking=True), :vocab_size]


def sample_tokens(logits: Tensor, params: Sequence[SamplingParams]) -> list[tuple[int, float]]:
    """Return a token id for each row of `logits`, and its log-probability under the mask and before temperature."""
    size = ROWS_PER_CALL[logits.device.type]
    starts = range(0, len(params), size)
    return [
        sample for start in starts for sample in sample_rows(logits[start : start + size], params[start : start + size])
    ]


def sample_rows(logits: Tensor, params: Sequence[SamplingParams]) -> list[tuple[int, float]]:
    device, vocab_size = logits.device, logits.shape[1]
    masks = [row.mask_bits for row in params]
    allowed, token_ids = unpack_masks(masks, vocab_size, device), None
    union = np.bitwise_or.reduce([np.frombuffer(mask, np.uint8) for mask in set(masks)])
    if np.count_nonzero(union) < vocab_size // 64:  # With few allowed tokens, skip the rest of the vocabulary.
        token_ids = np.flatnonzero(np.unpackbits(union, count=vocab_size, bitorder="little"))
        columns = torch.from_numpy(token_ids).to(device, non_blocking=True)
        logits, allowed = logits[:, columns], allowed[:, columns]
    logprobs = logits.where(allowed, -torch.inf).log_softmax(-1, dtype=torch.float32)

    settings = torch.tensor([row[1:] for row in params], dtype=torch.float64).to(device, non_blocking=True)
    temperature, top_p, uniform_draw = settings.T[:, :, None]
    if all(row.temperature == 1 for row in params):
        weights = logprobs.exp()
    else:  # At temperature 0, only the most likely token keeps any weight.
        weights = (logprobs / temperature.float().clamp(min=1e-30)).softmax(-1)
    if any(row.top_p < 1 for row in params):
        weights = apply_top_p(weights, top_p)
    cumulative = weights.cumsum(-1, dtype=torch.float64)
    indices = torch.searchsorted(cumulative, uniform_draw * temperature.sign() * cumulative[:, -1:], right=True)
    chosen_logprobs, chosen = logprobs.gather(-1, indices)[:, 0].tolist(), indices[:, 0].tolist()
    return list(zip(chosen if token_ids is None else token_ids[chosen].tolist(), chosen_logprobs, strict=True))


def apply_top_p(weights: Tensor, top_p: Tensor) -> Tensor:
    """Zero all but the most likely tokens of each row that make up `top_p`."""
    # Tokens below this bound sum to less than the mass that top-p discards, so they need no sorting.
    count = int((weights >= (1 - top_p.float()) / weights.shape[1]).sum(-1).max())
    ranked = weights.topk(count).values
    last = torch.searchsorted(ranked.cumsum(-1, dtype=torch.float64), top_p.contiguous()).clamp(max=count - 1)
    return weights.where(weights >= ranked.gather(-1, last), 0)
