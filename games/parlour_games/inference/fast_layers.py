"""Faster `forward` methods for a model's layers, which the sampler and the trainer both use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from peft.tuners import lora
from torch import Tensor
from torch.nn import functional
from torch.utils.weak import WeakIdKeyDictionary

from parlour_games.inference import onednn

MIN_ONEDNN_WEIGHT_SIZE = 2**16
"""A weight with fewer elements gains nothing from oneDNN."""
MAX_ONEDNN_MODEL_BYTES = 4 * 2**30
"""Reordered weights are a second copy, so a larger model does not use oneDNN."""


class FastLayers:
    """Replaces LoRA layers, and frozen linear layers on x86. Skips sharded weights."""

    def __init__(self, model: Any) -> None:
        self._model = model
        model_bytes = sum(weight.nbytes for weight in model.parameters())
        use_onednn = (
            onednn.is_supported(model, (torch.float32, torch.bfloat16)) and model_bytes <= MAX_ONEDNN_MODEL_BYTES
        )
        layers = [layer for layer in model.modules() if type(getattr(layer, "weight", None)) is torch.nn.Parameter]
        layers = [layer for layer in layers if "forward" not in vars(layer)]
        linears = [layer for layer in layers if use_onednn and type(layer) is torch.nn.Linear]
        self._linears = [layer for layer in linears if layer.weight.numel() >= MIN_ONEDNN_WEIGHT_SIZE]
        self._converted: dict[Callable[[Tensor], Tensor], Any] = {}

    @contextmanager
    def apply_patches(self) -> Iterator[None]:
        """Use the faster methods inside the block."""
        patches: dict[Any, Callable[..., Tensor]] = {
            layer: self._apply_linear for layer in self._linears if not layer.weight.requires_grad
        }
        patches |= {layer: self._apply_lora for layer in self._model.modules() if is_plain_lora(layer)}
        for layer, forward in patches.items():
            layer.forward = partial(forward, layer)
        try:
            yield
        finally:
            for layer in patches:
                del layer.forward

    def _apply_linear(self, layer: Any, inputs: Tensor) -> Tensor:
        weight = self._convert_weight(layer.weight, onednn.reorder_weight)
        if not inputs.requires_grad:
            return onednn.apply_linear(weight, layer.bias, inputs)
        transposed = self._convert_weight(layer.weight, onednn.reorder_transposed_weight)
        return onednn.FrozenLinear.apply(weight, layer.bias, inputs, transposed)

    def _apply_lora(self, layer: Any, inputs: Tensor) -> Tensor:
        """Add the adapter's product in place, in the base's dtype: two kernels where PEFT uses six.

        The adapter is not merged into the base, since a small update would be lost to bfloat16 rounding.
        """
        rows = inputs.reshape(-1, inputs.shape[-1])
        outputs = layer.base_layer(rows)
        for name in () if layer.disable_adapters else layer.active_adapters:
            if name in layer.lora_A:
                down, up = (
                    self._cast_weight(layer.lora_A[name].weight, rows),
                    self._cast_weight(layer.lora_B[name].weight, rows),
                )
                outputs.addmm_(functional.linear(rows, down), up.T, alpha=layer.scaling[name])
        return outputs.view(*inputs.shape[:-1], -1)

    def _cast_weight(self, weight: Tensor, inputs: Tensor) -> Tensor:
        if inputs.dtype == torch.bfloat16 != weight.dtype and not torch.is_grad_enabled():
            return self._convert_weight(weight, Tensor.bfloat16)
        return weight.to(inputs.dtype)

    def _convert_weight(self, weight: Tensor, convert: Callable[[Tensor], Tensor]) -> Tensor:
        """Return `convert(weight)`, cached until the weight changes or is deleted."""
        if convert not in self._converted:
            self._converted[convert] = WeakIdKeyDictionary()
        cache, version = self._converted[convert], (weight.data_ptr(), weight._version)
        entry = cache.get(weight)
        if entry is None or entry[0] != version:
            entry = cache[weight] = version, convert(weight)
        return entry[1]


def is_plain_lora(layer: Any) -> bool:
    """Whether `layer` adds only B·A·x to its base: no DoRA or other variant, no bias, no active dropout."""
    if type(layer) is not lora.Linear or "forward" in vars(layer):
        return False
    return not (layer.training or layer.merged or layer.lora_variant or any(layer.lora_bias.values()))
