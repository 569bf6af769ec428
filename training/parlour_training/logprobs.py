"""Computes the log-probabilities of sampled replies, under the grammar masks that they were sampled with."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from parlour_games.inference.grammar import pack_mask
from parlour_games.inference.rope import force_long_rope
from parlour_games.inference.sampling import unpack_masks
from parlour_games.inference.unpacked_runner import compute_selected_logits, supports_packing
from parlour_training.packing import PackedRow, pack_sequences

MASKED_LOGIT = -1e9
"""The logit of a masked token. Unlike minus infinity, it keeps the entropy's gradient finite."""


@dataclass(slots=True)
class Sample:
    """One reply, as the token ids that were sampled."""

    prompt: list[int]
    reply: list[int]
    logprobs: list[float]
    masks: list[bytes | None]
    """For each token of the reply, the allowed tokens as `pack_mask` gives them; None where it was forced."""
    advantage: float = 0.0
    weight: float = 1.0
    long_rope: bool = False
    """Whether it was sampled with a LongRoPE model's long scaling."""

    def get_input_ids(self) -> list[int]:
        """Return the tokens before the last sampled one. Forced tokens after it need no forward pass."""
        choices = [index for index, mask in enumerate(self.masks) if mask]
        return self.prompt + self.reply[: max(choices, default=0)]


def pack_samples(model: Any, samples: Sequence[Sample], row_tokens: int) -> list[tuple[PackedRow, list[Sample]]]:
    """Return each row with its samples. Rows do not branch if the model needs its own mask or has recurrent state."""
    window = getattr(model.config.get_text_config(), "sliding_window", None)
    packed = []
    for long_rope in False, True:
        group = [sample for sample in samples if sample.long_rope == long_rope]
        sequences = [sample.get_input_ids() for sample in group]
        fits_window = not window or window >= max(map(len, sequences), default=0)
        rows = pack_sequences(sequences, row_tokens, branch=fits_window and supports_packing(model))
        packed += [(row, [group[index] for index in row.paths]) for row in rows]
    return packed


def create_dummy_row(model: Any) -> tuple[PackedRow, list[Sample]]:
    """Return a row of zero weight, which keeps the FSDP ranks' forward pass counts equal."""
    full_mask = pack_mask(np.ones(model.config.get_text_config().vocab_size, bool))
    return pack_samples(model, [Sample([0], [0], [0.0], [full_mask], weight=0)], 1)[0]


class TokenTargets(NamedTuple):
    """The sampling log-probability, advantage and loss weight of each reply token in a row."""

    logprob: Tensor
    advantage: Tensor
    weight: Tensor


class LogprobScorer:
    """The tensors for one row, which serve the policy and the reference alike."""

    def __init__(self, row: PackedRow, samples: Sequence[Sample], model: Any) -> None:
        self.model = model
        device = model.device
        self.length = torch.tensor(len(row.tokens), device=device)
        targets = [(logprob, sample.advantage, sample.weight) for sample in samples for logprob in sample.logprobs]
        self.targets = TokenTargets(*torch.tensor(targets, dtype=torch.float64, device=device).view(-1, 3).T)
        # A choice is a (row index, mask) pair. Only choices get logits, and samples with a common prefix share them.
        choices: dict[tuple[int, bytes], int] = {}
        self.choice_indices = torch.tensor(
            [
                choices.setdefault((path[len(sample.prompt) + index - 1], mask), len(choices)) if mask else -1
                for path, sample in zip(row.paths.values(), samples, strict=True)
                for index, mask in enumerate(sample.masks)
            ],
            dtype=torch.long,
            device=device,
        )
        self.token_ids = torch.tensor([token for sample in samples for token in sample.reply], device=device)
        self.is_sampled = self.choice_indices >= 0
        self.allowed = unpack_masks([mask for _, mask in choices], model.config.get_text_config().vocab_size, device)
        self.inputs: dict[str, Any] = {
            "token_ids": torch.tensor([row.tokens], device=device),
            "indices": torch.tensor([row_index for row_index, _ in choices], dtype=torch.long, device=device),
        }
        self._long_rope = samples[0].long_rope
        if row.has_branches:
            self.inputs["position_ids"] = torch.tensor([row.positions], device=device)
            self.inputs["attention_mask"] = build_tree_mask(row, device, model.dtype)

    @contextmanager
    def prepare_model(self) -> Iterator[None]:
        """Must enclose the forward passes and the backward pass, which may recompute layers."""
        with force_long_rope(self.model, self._long_rope):
            yield

    def __call__(self, entropy_gradient: bool = False) -> tuple[Tensor, Tensor]:
        """Return each reply token's log-probability and entropy. Both are 0 at a forced token."""
        logits, _ = compute_selected_logits(self.model, **self.inputs, use_cache=False)
        dtype = torch.promote_types(logits.dtype, torch.float32)
        logprobs = logits.where(self.allowed, MASKED_LOGIT).log_softmax(-1, dtype=dtype)
        entropy_logprobs = logprobs if entropy_gradient else logprobs.detach()
        entropy = -(entropy_logprobs.exp() * entropy_logprobs).sum(-1)
        choice, zeros = self.choice_indices[self.is_sampled], logprobs.new_zeros(len(self.token_ids))
        return (
            zeros.masked_scatter(self.is_sampled, logprobs[choice, self.token_ids[self.is_sampled]]),
            zeros.masked_scatter(self.is_sampled, entropy[choice]),
        )


def build_tree_mask(row: PackedRow, device: Any, dtype: Any) -> Tensor:
    """Return the additive attention mask under which each token of `row` attends to itself and its ancestors."""
    indices = torch.arange(len(row.tokens), device=device)
    subtree_ends = torch.as_tensor(row.compute_subtree_ends(), device=device)
    visible = (indices[:, None] >= indices) & (indices[:, None] < subtree_ends)
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, torch.finfo(dtype).min)[None, None]
