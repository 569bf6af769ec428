"""Sequence packing: stores samples as prefix trees, so that each shared token is computed once.

One layout covers a group's common prompt, a seat's turns where one is a prefix of the next, and replies with a common
prefix. A row holds a tree in depth-first order, so each token's subtree is a contiguous range.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

Tokens = Sequence[int]


@dataclass
class PackedRow:
    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)
    """Maps each sequence's index to the indices of its tokens in the row."""

    @property
    def has_branches(self) -> bool:
        return self.positions[-1] + 1 < len(self.tokens)

    def compute_subtree_ends(self) -> np.ndarray:
        """Return, for each token, the index just after its last descendant."""
        ends = np.zeros(len(self.tokens), dtype=np.int64)
        for path in self.paths.values():
            ends[path] = np.maximum(ends[path], path[-1] + 1)
        return ends


def count_common_prefix(first: Tokens, second: Tokens) -> int:
    """Return the length of the longest common prefix of `first` and `second`."""
    length = min(len(first), len(second))
    mismatches = np.flatnonzero(np.asarray(first[:length]) != np.asarray(second[:length]))
    return int(mismatches[0]) if len(mismatches) else length


def pack_sequences(sequences: Sequence[list[int]], row_tokens: int, branch: bool = True) -> list[PackedRow]:
    """Pack `sequences` into rows of about `row_tokens` tokens.

    A sequence that is mostly in the current row may extend the row to twice the sequence's length, since a new row
    would recompute the prefix. If `branch` is false, a row holds only prefixes of one sequence.
    """
    rows: list[PackedRow] = []
    previous: list[int] = []
    path: list[int] = []
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        prefix_length = count_common_prefix(previous, sequence)
        new_token_count = len(sequence) - prefix_length
        limit = max(row_tokens, 2 * len(sequence)) if prefix_length > new_token_count else row_tokens
        is_full = bool(rows) and new_token_count > 0 and len(rows[-1].tokens) + new_token_count > limit
        if not rows or is_full or (prefix_length < len(previous) and not branch):
            rows.append(PackedRow())
            prefix_length = 0
        row, start = rows[-1], len(rows[-1].tokens)
        row.tokens += sequence[prefix_length:]
        row.positions += range(prefix_length, len(sequence))
        path = row.paths[index] = path[:prefix_length] + list(range(start, len(row.tokens)))
        previous = sequence
    return rows
