"""Linear layers and attention through oneDNN, on x86 CPUs.

torch sends them to MKL, which is slow with few rows and on AMD. oneDNN, with each weight reordered for it once, gives
the same results up to rounding.
"""

import platform
from typing import Any

import torch

IS_AVAILABLE = platform.machine() in ("x86_64", "AMD64") and torch.backends.mkldnn.is_available()


def is_supported(tensor_or_model: Any, dtypes: tuple[torch.dtype, ...] = (torch.float32,)) -> bool:
    return IS_AVAILABLE and tensor_or_model.device.type == "cpu" and tensor_or_model.dtype in dtypes


def reorder_weight(weight: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._reorder_linear_weight(weight, 16)


def reorder_transposed_weight(weight: torch.Tensor) -> torch.Tensor:
    return reorder_weight(weight.T.contiguous())


def apply_linear(weight: torch.Tensor, bias: torch.Tensor | None, inputs: torch.Tensor) -> torch.Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


class FrozenLinear(torch.autograd.Function):
    """A linear layer with a gradient for its inputs only."""

    @staticmethod
    def forward(context: Any, weight: Any, bias: Any, inputs: torch.Tensor, transposed_weight: Any) -> torch.Tensor:
        context.transposed_weight = transposed_weight
        return apply_linear(weight, bias, inputs)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[None, None, torch.Tensor, None]:
        return None, None, apply_linear(context.transposed_weight, None, gradient), None


def compute_attention(query: Any, key: Any, value: Any, attn_mask: Any, scale: float) -> torch.Tensor:
    """`scaled_dot_product_attention` for a batch of one, with an additive mask that all heads share."""
    outputs = []
    for queries, keys, values in zip(query[0] * scale, key[0], value[0], strict=True):
        weights = apply_linear(keys.contiguous(), None, queries).add_(attn_mask[0, 0]).softmax(-1)
        outputs.append(apply_linear(values.contiguous().T, None, weights))
    return torch.stack(outputs)[None]
