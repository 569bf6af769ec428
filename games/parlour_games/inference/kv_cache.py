"""The KV cache: a prefix tree of tokens, with least-recently-used eviction.

A prefix that several prompts share is computed and stored once: the rules for all seats, a seat's transcript from
one turn to the next, and a prompt for all members of a group.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import torch


class PrefixCache:
    """Maps (parent slot, token id) to a slot, which is a row of each layer's key and value tensors."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.clear()

    def clear(self) -> None:
        """Drop every token, and free the tensors."""
        self.allocated_count = 0
        self._roots: dict[Hashable, int] = {}
        self._slots: dict[tuple[int, int], int] = {}
        self._edges: dict[int, tuple[int, int]] = {}
        self._free_slots: list[int] = []
        self._last_used = np.zeros(0, np.int64)
        self._batch_number = 1
        self._layers: dict[int, list[torch.Tensor]] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def get_root(self, namespace: Hashable) -> int:
        """Return the root of `namespace`. Sequences with different weights or position scaling must not share one."""
        return self._roots.setdefault(namespace, -1 - len(self._roots))

    def match_prefix(self, parent: int, token_ids: Sequence[int]) -> list[int]:
        """Return the slots of the longest prefix of `token_ids` that is cached under `parent`."""
        path = []
        for token_id in token_ids:
            slot = self._slots.get((parent, token_id))
            if slot is None:
                break
            path.append(parent := slot)
        self._mark_used(path)
        return path

    def insert_tokens(self, parent: int, token_ids: Sequence[int]) -> list[int]:
        """Return new slots for `token_ids`. The caller must have reserved them, and must write them."""
        path = [self._free_slots.pop() for _ in token_ids]
        for token_id, slot in zip(token_ids, path, strict=True):
            self._slots[parent, token_id] = slot
            self._edges[slot] = parent, token_id
            parent = slot
        self._mark_used(path)
        return path

    def _mark_used(self, slots: list[int]) -> None:
        if slots:  # A scalar index is ten times as fast as a list, and decoding adds one token at a time.
            self._last_used[slots[0] if len(slots) == 1 else slots] = self._batch_number

    def start_batch(self) -> None:
        """Until the next call, no slot that is matched or inserted is evicted."""
        self._batch_number += 1

    def reserve_slots(self, count: int) -> None:
        """Make `count` slots free, by growing up to `capacity` and then by evicting the least recently used tokens.

        A token is used whenever one of its descendants is, so no slot outlives its parent.
        """
        if len(self._free_slots) < count and self.allocated_count < self.capacity:
            size = min(self.capacity, max(2 * self.allocated_count, len(self) + count, 1024))
            self._free_slots[:0] = range(size - 1, self.allocated_count - 1, -1)
            self._last_used = np.concatenate([self._last_used, np.zeros(size - self.allocated_count, np.int64)])
            self.allocated_count = size
        if (missing_count := count - len(self._free_slots)) > 0:
            self._evict_slots(missing_count)

    def _evict_slots(self, count: int) -> None:
        occupied = self._last_used > 0
        cutoff = min(int(np.partition(self._last_used[occupied], count - 1)[count - 1]), self._batch_number - 1)
        slots = np.flatnonzero(occupied & (self._last_used <= cutoff))[::-1].tolist()
        for slot in slots:
            del self._slots[self._edges.pop(slot)]
        self._last_used[slots] = 0
        self._free_slots += slots

    def write_layer(
        self, layer: int, slots: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> list[torch.Tensor]:
        """Write `key` and `value`, each (token, head, head_dim), and return the layer's whole key and value tensors."""
        pools = self._layers.get(layer) or self._layers.setdefault(layer, [key[:0], value[:0]])
        for index, states in enumerate((key, value)):
            if len(old_pool := pools[index]) < self.allocated_count:
                pools[index] = states.new_empty(self.allocated_count, *states.shape[1:])
                pools[index][: len(old_pool)] = old_pool
            pools[index].index_copy_(0, slots, states)
        return pools
