"""Constrained decoding: token masks that keep a reply valid JSON and within its token budget.

The sampler and the trainer step through the same `GrammarState`, so a reply is scored under its sampling masks.
"""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np
from llguidance import LLMatcher
from llguidance.hf import from_tokenizer
from numpy.typing import NDArray

from parlour_games.errors import ConfigurationError
from parlour_games.inference.lark_grammar import (
    FREE_TEXT_MARKER,
    THOUGHT_KEY,
    LarkGrammar,
    Schema,
    encode_json,
    get_thought_limit,
)

Mask = NDArray[np.bool_]

MAX_TOKENS_PER_CHARACTER = 3
"""The most tokens needed to complete a partly written UTF-8 character."""
MIN_FREE_TEXT_BYTES = 80
"""Only free text allows more single-byte tokens than this."""
ESCAPE = re.compile(rb"\\.")


class SampledReply(Protocol):
    """The fields of a recorded model call that determine its masks."""

    schema: Schema | None
    max_tokens: int
    reply_ids: list[int] | None


class TokenMask(NamedTuple):
    """The tokens that are allowed at one position. Free text repeats a few masks, so they are cached."""

    allowed: Mask
    bits: bytes
    """`allowed`, as `pack_mask` returns it."""
    only_token: int | None
    is_free_text: bool


def pack_mask(mask: Mask) -> bytes:
    """Return `mask` with one bit per token, least significant bit first."""
    return np.packbits(mask, bitorder="little").tobytes()


class Grammar:
    """Compiles schemas for one tokenizer. Construction takes about a second. `vocab_size` is the logits' width."""

    def __init__(self, tokenizer: Any, vocab_size: int) -> None:
        self.vocab_size = vocab_size
        self.vocabulary = from_tokenizer(tokenizer, n_vocab=max(vocab_size, len(tokenizer)))
        self.token_bytes = [self.vocabulary.decode_bytes([token_id]) for token_id in range(vocab_size)]
        self.single_bytes = np.array([len(token) == 1 for token in self.token_bytes])
        self.quote_token_id = self.token_bytes.index(b'"')
        self._compile = lru_cache(1024)(self._compile_uncached)
        self.read_mask = lru_cache(256)(self._unpack_mask)
        self.mask_log: dict[tuple, list[bytes | None]] | None = None
        """If set, keeps the masks of each sampled reply, so that the trainer need not compute them again."""

    def create_state(self, schema: Schema, max_tokens: int) -> "GrammarState":
        """Return the state at the start of a reply. Raises `ConfigurationError` if `schema` is unsupported."""
        matcher, longest_structure = self._compile(encode_json(schema))
        return GrammarState(self, matcher.deep_copy(), longest_structure, schema, max_tokens)

    def masks(self, call: SampledReply) -> list[Mask | None]:
        """Return the mask of each token of `call`'s reply, or None where the token was forced.

        Raises `ValueError` if the reply was not sampled under this grammar.
        """
        if call.schema is None or (reply_ids := call.reply_ids) is None:
            raise ValueError("Only a call with a schema and token ids has masks.")
        state = self.create_state(call.schema, call.max_tokens)
        masks: list[Mask | None] = [None] * len(reply_ids)
        while state.mask is not None and (index := len(state.ids)) < len(masks) and state.mask[reply_ids[index]]:
            masks[index] = state.mask
            state.append_token(reply_ids[index])
        if state.ids != reply_ids:
            raise ValueError("This reply was not sampled under this grammar.")
        return masks

    def record_masks(self, call: SampledReply, state: "GrammarState") -> None:
        if self.mask_log is not None:
            self.mask_log[get_log_key(call)] = [state.choice_bits.get(index) for index in range(len(state.ids))]

    def get_recorded_masks(self, call: SampledReply) -> list[bytes | None] | None:
        return self.mask_log.get(get_log_key(call)) if self.mask_log else None

    def decode_tokens(self, token_ids: Sequence[int]) -> str:
        return self.vocabulary.decode_str(list(token_ids))

    def _compile_uncached(self, schema_json: str) -> tuple[LLMatcher, str]:
        lark = LarkGrammar(json.loads(schema_json))
        matcher = LLMatcher(self.vocabulary, LLMatcher.grammar_from_lark(lark.text), log_level=0)
        if matcher.is_error():
            raise ConfigurationError(f"The reply's schema does not compile to a grammar: {matcher.get_error()}")
        return matcher, lark.longest_structure

    def _unpack_mask(self, bits: bytes) -> TokenMask:
        allowed = np.unpackbits(np.frombuffer(bits, np.uint8), count=self.vocab_size, bitorder="little").view(bool)
        only_token = None if np.count_nonzero(allowed) > 1 else int(allowed.argmax())
        is_free_text = int(np.count_nonzero(allowed & self.single_bytes)) > MIN_FREE_TEXT_BYTES
        return TokenMask(allowed, pack_mask(allowed), only_token, is_free_text)


def get_log_key(call: SampledReply) -> tuple:
    return encode_json(call.schema), call.max_tokens, *(call.reply_ids or ())


class GrammarState:
    """A partial reply. It appends forced tokens itself, and stops at each choice with `mask` set, or None at the end.

    Free text is closed when it has used its share of `max_tokens`. Keys and choices are never truncated, so a reply is
    complete even if `max_tokens` is too small for them. It never has more than `limit` tokens.
    """

    def __init__(
        self, grammar: Grammar, matcher: LLMatcher, longest_structure: str, schema: Schema, max_tokens: int
    ) -> None:
        self.ids: list[int] = []
        self.mask: Mask | None = None
        self.mask_bits: bytes | None = None
        self.choice_bits: dict[int, bytes] = {}
        """The packed mask of each choice so far, by its index in `ids`."""
        self.output_bytes = b""
        """The JSON so far, without any thought."""
        suffixes = longest_structure.split(FREE_TEXT_MARKER)[1:]
        text_limit = max_tokens + MAX_TOKENS_PER_CHARACTER * len(suffixes) if suffixes else 0
        self.limit = get_thought_limit(schema) + len(longest_structure.encode()) + text_limit
        self._thought_end_ids: list[int] = schema[THOUGHT_KEY]["end_ids"] if THOUGHT_KEY in schema else []
        """The delimiter that ends the thought. It is empty once the JSON has started."""
        self._grammar = grammar
        self._matcher = matcher
        self._max_tokens = max_tokens
        self._reserved_token_counts = [
            len(grammar.vocabulary.tokenize_str(suffix)) + MAX_TOKENS_PER_CHARACTER for suffix in suffixes
        ]
        """The tokens needed for the structure after each free text that has not started."""
        self._text_quote_count = -1
        self._text_token_limit = 0
        self._consume_forced_tokens()

    def append_token(self, token_id: int) -> None:
        self._consume_tokens([token_id])
        self._consume_forced_tokens()

    def _consume_tokens(self, token_ids: list[int]) -> None:
        if not self._matcher.consume_tokens(token_ids):
            raise ConfigurationError(f"The grammar does not work with this tokenizer: {self._matcher.get_error()}")
        for token_id in token_ids:
            self.ids.append(token_id)
            if not self._thought_end_ids:
                self.output_bytes += self._grammar.token_bytes[token_id]
            elif self.ids[-len(self._thought_end_ids) :] == self._thought_end_ids:
                self._thought_end_ids = []

    def _consume_forced_tokens(self) -> None:
        while not self._matcher.is_accepting():
            if forced_ids := self._matcher.compute_ff_tokens():
                self._consume_tokens(forced_ids)
                continue
            mask = self._apply_text_budget(self._grammar.read_mask(self._matcher.compute_bitmask()))
            if mask.only_token is None:
                self.mask, self.mask_bits = mask.allowed, mask.bits
                self.choice_bits[len(self.ids)] = mask.bits
                return
            self._consume_tokens([mask.only_token])
        self.mask = self.mask_bits = None

    def _apply_text_budget(self, mask: TokenMask) -> TokenMask:
        """Return `mask`, or only the tokens that close the current free text if it has reached its limit."""
        grammar, reserved_counts = self._grammar, self._reserved_token_counts
        # The count of quotes before a free text identifies it.
        quote_count = ESCAPE.sub(b"", self.output_bytes).count(b'"')
        if quote_count % 2 and quote_count != self._text_quote_count and mask.is_free_text:
            remaining_token_count = self._max_tokens - len(self.ids) - sum(reserved_counts)
            self._text_quote_count = quote_count
            self._text_token_limit = len(self.ids) + remaining_token_count // max(len(reserved_counts), 1)
            del reserved_counts[:1]
        if quote_count != self._text_quote_count or len(self.ids) < self._text_token_limit:
            return mask
        if mask.allowed[grammar.quote_token_id]:
            return grammar.read_mask(pack_mask(np.arange(grammar.vocab_size) == grammar.quote_token_id))
        return grammar.read_mask(pack_mask(mask.allowed & grammar.single_bytes))
