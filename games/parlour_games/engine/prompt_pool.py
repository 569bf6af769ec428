"""Deduplicated storage for the prompts of one match.

Each prompt repeats the transcript, so plain copies grow quadratically with the game. A pool is a trie of chunks: lines
of text, or runs of token ids. A sequence is the index of its last node, and each distinct chunk is stored once.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, NamedTuple

Chunk = str | tuple[int, ...]
ROOT = 0
MAX_TOKEN_CHUNK = 1024
MAX_LENGTH = 2**27
"""Characters or tokens of a loaded sequence. Without a limit, a small file could describe one that exhausts memory."""


def split_token_ids(ids: Sequence[int]) -> Iterator[Chunk]:
    """Split where a hash of two adjacent ids is 0, so that the same text gives the same chunks at any offset."""
    boundaries = [index for index, (left, right) in enumerate(pairwise(ids), 1) if (31 * left + right) % 127 == 0]
    for start, stop in pairwise([0, *boundaries, len(ids)]):
        for offset in range(start, stop, MAX_TOKEN_CHUNK):
            yield tuple(ids[offset : min(offset + MAX_TOKEN_CHUNK, stop)])


class Node(NamedTuple):
    parent: int
    chunk: Chunk
    length: int
    """The length of the whole sequence that ends at this node."""


class PromptPool:
    def __init__(self) -> None:
        self.nodes = [Node(ROOT, "", 0)]
        self.children: dict[tuple[int, Chunk], int] = {}
        self.first_node: dict[Chunk, int] = {}

    def append_node(self, parent: int, chunk: Chunk) -> int:
        index = len(self.nodes)
        if (first_index := self.first_node.setdefault(chunk, index)) < index:
            chunk = self.nodes[first_index].chunk
        self.nodes.append(Node(parent, chunk, self.nodes[parent].length + len(chunk)))
        self.children[parent, chunk] = index
        return index

    def add_chunks(self, chunks: Iterable[Chunk]) -> int:
        """Add a sequence, and return its last node."""
        node = ROOT
        for chunk in chunks:
            node = self.children.get((node, chunk)) or self.append_node(node, chunk)
        return node

    def get_chunks(self, node: int) -> list[Any]:
        chunks = []
        while node != ROOT:
            node, chunk, _ = self.nodes[node]
            chunks.append(chunk)
        return chunks[::-1]

    def dump_delta(self, chunks: Iterable[Chunk]) -> dict[str, Any]:
        """Add a sequence, and return its new nodes as JSON. A chunk that an earlier node has is that node's index."""
        start = len(self.nodes)
        last_node = self.add_chunks(chunks)
        added_nodes = self.nodes[start:]
        entries = [(index, self.first_node[node.chunk], node.chunk) for index, node in enumerate(added_nodes, start)]
        return {
            "prefix": added_nodes[0].parent if added_nodes else last_node,
            "chunks": [first_index if first_index < index else chunk for index, first_index, chunk in entries],
        }

    def load_delta(self, delta: dict[str, Any], chunk_type: type) -> int:
        """The inverse of `dump_delta`: return the last node. Deltas must be loaded in the order of their dumps."""

        def check_node(index: Any) -> int:
            in_range = type(index) is int and 0 <= index < len(self.nodes)
            if not in_range or (index != ROOT and not isinstance(self.nodes[index].chunk, chunk_type)):
                raise ValueError(f"a prompt refers to node {index!r}, which no earlier prompt defines")
            return index

        node = check_node(delta["prefix"])
        for item in delta["chunks"]:
            if chunk_type is str and isinstance(item, str):
                chunk: Chunk = item
            elif chunk_type is tuple and isinstance(item, list | tuple) and all(type(token) is int for token in item):
                chunk = tuple(item)
            else:
                chunk = self.nodes[check_node(item)].chunk
            node = self.append_node(node, chunk)
        if self.nodes[node].length > MAX_LENGTH:
            raise ValueError(f"a prompt is longer than {MAX_LENGTH:,} characters or tokens")
        return node


def map_content(messages: Iterable[dict[str, Any]], convert: Callable[[Any], Any]) -> list[dict[str, Any]]:
    """Return copies of `messages` with `convert` applied to each `content`."""
    return [
        {key: convert(value) if key == "content" else value for key, value in message.items()} for message in messages
    ]


class PooledPrompt(NamedTuple):
    """A prompt in which each message's `content`, and `ids`, are nodes of `pool`."""

    pool: PromptPool
    messages: list[dict[str, Any]]
    ids: int | None

    @classmethod
    def create(cls, pool: PromptPool, messages: list[dict[str, str]], ids: list[int] | None) -> "PooledPrompt":
        nodes = map_content(messages, lambda text: pool.add_chunks(text.splitlines(keepends=True)))
        return cls(pool, nodes, None if ids is None else pool.add_chunks(split_token_ids(ids)))

    @classmethod
    def load(cls, data: dict[str, Any], pool: PromptPool) -> "PooledPrompt":
        messages = map_content(data["messages"], lambda delta: pool.load_delta(delta, str))
        return cls(pool, messages, None if data["ids"] is None else pool.load_delta(data["ids"], tuple))

    def dump(self, target: PromptPool) -> dict[str, Any]:
        """Return as JSON what this prompt adds to `target`, the pool of the prompts dumped before it."""

        def dump_node(node: int) -> dict[str, Any]:
            return target.dump_delta(self.pool.get_chunks(node))

        messages = map_content(self.messages, dump_node)
        return {"messages": messages, "ids": None if self.ids is None else dump_node(self.ids)}

    def build_messages(self) -> list[dict[str, str]]:
        return map_content(self.messages, lambda node: "".join(self.pool.get_chunks(node)))

    def build_ids(self) -> list[int] | None:
        return None if self.ids is None else list(chain.from_iterable(self.pool.get_chunks(self.ids)))
