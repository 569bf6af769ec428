"""LongRoPE models (Phi-3, Phi-4-mini) scale positions differently in short and long sequences.

transformers chooses by the largest position in a forward pass. A packed pass holds parts of many sequences, so short
and long ones must run in separate passes, and a pass over the start of a long one must be forced to the long scaling.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch


def get_long_rope_threshold(model: Any) -> int | None:
    """Return the sequence length above which `model` uses its long scaling, or None if it has only one."""
    parameters = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    return parameters["original_max_position_embeddings"] if parameters.get("rope_type") == "longrope" else None


@contextmanager
def force_long_rope(model: Any, enabled: bool) -> Iterator[None]:
    """If `enabled`, add a position past the threshold to the rotary embedding's input, and drop it from the output."""

    def append_position(module: Any, args: tuple, kwargs: dict) -> tuple[tuple, dict]:
        positions = kwargs["position_ids"] if "position_ids" in kwargs else args[1]
        return (args[0], torch.nn.functional.pad(positions, (0, 1), value=get_long_rope_threshold(model))), {}

    def drop_position(module: Any, args: tuple, output: tuple) -> tuple:
        return tuple(tensor[:, :-1] for tensor in output)

    with ExitStack() as hooks:
        for module in model.modules() if enabled else ():
            if getattr(module, "rope_type", None) == "longrope":
                hooks.enter_context(module.register_forward_pre_hook(append_position, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(drop_position))
        yield
