"""FSDP: each process stores a shard of the frozen base model, and a layer is gathered only while it runs.

The adapter is small, so it is replicated. Every forward pass is a collective operation, and the processes have
different amounts of work, so those that finish first run dummy passes until all have finished.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FSDPModule, fully_shard
from transformers.modeling_layers import GradientCheckpointingLayer

from parlour_training import distributed


def shard_model(model: Any, device: torch.device) -> None:
    """Shard `model` onto `device` one layer at a time, so that the device never holds the whole model."""
    mesh = init_device_mesh(device.type, (torch.distributed.get_world_size(),))
    adapter_weights = {weight for weight in model.parameters() if weight.requires_grad}
    for weight in adapter_weights:
        weight.data = weight.data.to(device)
    layers = [module for module in model.modules() if isinstance(module, GradientCheckpointingLayer)]
    for module in *layers, model:
        fully_shard(module, mesh=mesh, ignored_params=adapter_weights, reshard_after_forward=True)


def is_model_sharded(model: Any) -> bool:
    return isinstance(model, FSDPModule)


def count_dummy_rows(model: Any, row_count: int) -> int:
    """Return how many dummy rows this process must add to `row_count` to match the process with the most rows."""
    return max(distributed.all_gather_items([row_count])) - row_count if is_model_sharded(model) else 0


@contextmanager
def synchronize_forward_passes(model: Any) -> Iterator[None]:
    """Equalise the processes' forward pass counts during sampling, where they are not known in advance.

    Before each pass, an all-reduce reports whether any process still has work.
    """
    if not is_model_sharded(model):
        yield
        return

    def signal_forward_pass(*hook_args: Any) -> None:
        distributed.all_reduce_any(True)

    with model.register_forward_pre_hook(signal_forward_pass, prepend=True):
        yield
    while distributed.all_reduce_any(False):
        with torch.no_grad():
            model(input_ids=torch.zeros(1, 1, dtype=torch.long, device=model.device), use_cache=False)
