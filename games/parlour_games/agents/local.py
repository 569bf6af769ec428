"""The local back end: grammar-constrained sampling from a transformers model in this process."""

import json
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from random import Random
from typing import Any

import torch
from jinja2 import TemplateError

from parlour_games.agents.backend import Completion, Messages, Prompt
from parlour_games.engine import Call
from parlour_games.errors import PromptTooLongError
from parlour_games.inference.grammar import Grammar, GrammarState
from parlour_games.inference.model_runner import CacheNamespace, ModelRunner
from parlour_games.inference.rope import get_long_rope_threshold
from parlour_games.inference.scheduler import GenerationState, generate_replies
from parlour_games.inference.thinking import add_thought_to_schema

DEFAULT_CACHE_BYTES = 4 * 2**30
DEFAULT_CONTEXT = 32_768
"""For a model whose configuration states no limit, such as a state-space model."""


def get_cache_bytes(default: int = DEFAULT_CACHE_BYTES) -> int:
    """Return the KV cache's size limit in bytes: from PARLOUR_KV_CACHE_GB if it is set, else `default`."""
    gigabytes = os.environ.get("PARLOUR_KV_CACHE_GB")
    return int(float(gigabytes) * 2**30) if gigabytes else default


class LocalBackend:
    """Samples from a model, which may be wrapped by PEFT and may be in training.

    With `keep_cache`, the KV cache persists between calls: call `clear_kv_cache` whenever the weights change.
    `cache_bytes` limits its size. Log-probabilities are computed after the grammar mask and before temperature, as in
    vLLM; a forced token's is 0.
    """

    def __init__(self, model: Any, tokenizer: Any, *, keep_cache: bool = False, cache_bytes: int | None = None) -> None:
        config = model.config.get_text_config()
        self.model = model
        self.tokenizer = tokenizer
        self.keep_cache = keep_cache
        commit = getattr(model, "hub_commit", "")
        self.provenance = {"model": model.config.name_or_path} | ({"revision": commit} if commit else {})
        self.grammar = Grammar(tokenizer, config.vocab_size)
        self.runner = ModelRunner(model, cache_bytes or get_cache_bytes())
        self.context = min(
            getattr(config, "max_position_embeddings", DEFAULT_CONTEXT), self.runner.cache.capacity * 3 // 4
        )
        self._long_rope_threshold = get_long_rope_threshold(model)
        self._encode_cached = lru_cache(1024)(self._encode_json)

    def clear_kv_cache(self) -> None:
        self.runner.clear_kv_cache()

    def encode_messages(self, messages: Messages, enable_thinking: bool = False) -> list[int]:
        """Return the token ids of `messages` after applying the chat template."""
        return list(self._encode_cached(json.dumps(messages), enable_thinking))

    def encode_prompt(self, prompt: Prompt) -> tuple[Prompt, list[int]]:
        """Return `prompt`, with its thought added to its schema if it has `thinking_tokens`, and its token ids."""
        prompt_ids = self.encode_messages(prompt.messages, prompt.thinking_tokens > 0)
        if prompt.thinking_tokens:
            schema = add_thought_to_schema(prompt.schema, self.tokenizer, prompt_ids, prompt.thinking_tokens)
            return replace(prompt, schema=schema), prompt_ids
        return prompt, prompt_ids

    def _encode_json(self, messages_json: str, enable_thinking: bool) -> list[int]:
        messages = json.loads(messages_json)
        options = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": enable_thinking}
        try:
            text = self.tokenizer.apply_chat_template(messages, **options)
        except TemplateError:  # Some models have no system role.
            merged = [{"role": "user", "content": "\n\n".join(message["content"] for message in messages)}]
            text = self.tokenizer.apply_chat_template(merged, **options)
        return self.tokenizer.encode(text, add_special_tokens=False, verbose=False)

    def count(self, messages: Messages) -> int:
        return len(self._encode_cached(json.dumps(messages), False))

    def needs_long_rope(self, prompt_length: int, request: Prompt | Call) -> bool:
        """Return whether the prompt plus its longest reply exceeds the LongRoPE threshold. Also used in training."""
        if self._long_rope_threshold is None or request.schema is None:
            return False
        return (
            prompt_length + self.grammar.create_state(request.schema, request.max_tokens).limit
            > self._long_rope_threshold
        )

    def complete(self, prompts: Sequence[Prompt], adapter: str = "") -> list[Completion]:
        """Return one completion per prompt. Raises `PromptTooLongError` if one exceeds the context length.

        `adapter` names the weights that the caller has activated, so that each adapter has its own prefix cache.
        """
        cache = self.runner.cache
        encoded = [self.encode_prompt(prompt) for prompt in prompts]
        prompts = [prompt for prompt, _ in encoded]
        while True:
            grammar_states = [self.grammar.create_state(prompt.schema, prompt.max_tokens) for prompt in prompts]
            states = [
                self._create_state(*pair, state, adapter) for pair, state in zip(encoded, grammar_states, strict=True)
            ]
            try:
                generate_replies(self.runner, states)
                break
            except torch.OutOfMemoryError:
                # Retry with a smaller cache, and so smaller batches. Sampling is seeded, so the replies are the same.
                if not self.runner.is_packed or cache.capacity * 3 // 4 <= self.context:
                    raise
                cache.capacity = max(cache.capacity * 2 // 3, self.context * 4 // 3)
        if not self.keep_cache:
            self.clear_kv_cache()
        return [self._create_completion(*triple) for triple in zip(prompts, grammar_states, states, strict=True)]

    def _create_state(
        self, prompt: Prompt, prompt_ids: list[int], grammar_state: GrammarState, adapter: str
    ) -> GenerationState:
        # Prompts are truncated by `count`, and a chat template can add a few tokens to enable thinking.
        required_tokens = self.count(prompt.messages) + prompt.max_tokens
        if required_tokens > self.context or len(prompt_ids) + grammar_state.limit > self.runner.cache.capacity:
            raise PromptTooLongError(
                f"The prompt and its reply need {required_tokens:,} tokens; there is room for {self.context:,}."
            )
        namespace = CacheNamespace(adapter, self.needs_long_rope(len(prompt_ids), prompt))
        return GenerationState(
            prompt_ids, grammar_state, namespace, prompt.temperature, prompt.top_p, Random(prompt.seed)
        )

    def _create_completion(self, prompt: Prompt, grammar_state: GrammarState, state: GenerationState) -> Completion:
        call = prompt.create_call(
            self.grammar.decode_tokens(grammar_state.ids),
            prompt_ids=state.prompt_ids,
            reply_ids=grammar_state.ids,
            logprobs=[state.logprobs.get(index, 0.0) for index in range(len(grammar_state.ids))],
            prompt_tokens=len(state.prompt_ids),
            cached_tokens=state.cached_token_count,
            reply_tokens=len(grammar_state.ids),
            provenance=self.provenance,
        )
        self.grammar.record_masks(call, grammar_state)
        return Completion(call, state.seconds)
