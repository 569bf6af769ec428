"""Data parallelism under torchrun: each process plays part of the deals, and all apply the same gradient."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
from torch import distributed


@contextmanager
def init_process_group() -> Iterator[None]:
    """Initialise the process group for the duration of the block, if WORLD_SIZE is above 1."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # Collectives wait for the slowest process's rollouts, which can far exceed NCCL's 10-minute default timeout.
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=timedelta(hours=6))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def is_distributed() -> bool:
    return distributed.is_initialized()


def is_main_process() -> bool:
    """Return whether this process has rank 0, and so writes files and reports progress."""
    return not is_distributed() or distributed.get_rank() == 0


def get_local_indices(count: int) -> range:
    """Return this process's contiguous slice of `range(count)`."""
    if not is_distributed():
        return range(count)
    rank, world_size = distributed.get_rank(), distributed.get_world_size()
    return range(count * rank // world_size, count * (rank + 1) // world_size)


def all_gather_items[T](items: Sequence[T]) -> list[T]:
    """Return the concatenation of every process's `items` in rank order, which matches `get_local_indices`."""
    if not is_distributed():
        return list(items)
    items_by_rank: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(items_by_rank, items)
    return [item for rank_items in items_by_rank for item in rank_items]


def all_reduce_any(value: bool) -> bool:
    """Return whether `value` is true in any process."""
    flag = torch.tensor(int(value), device="cuda" if torch.cuda.is_available() else "cpu")
    all_reduce_sum([flag])
    return bool(flag)


def all_reduce_sum(tensors: Sequence[torch.Tensor]) -> None:
    """Replace each tensor by its sum over the processes."""
    if is_distributed():
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        distributed.all_reduce(flat)
        for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(total.view_as(tensor))


def wait_at_barrier() -> None:
    """Block until every process has called this function."""
    if is_distributed():
        distributed.barrier()
