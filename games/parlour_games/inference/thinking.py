"""Reasoning (chain of thought) before a model's JSON reply: its delimiters, and its entry in the reply schema."""

from typing import Any, NamedTuple

from parlour_games.inference.lark_grammar import THOUGHT_KEY, Schema


class ThoughtDelimiters(NamedTuple):
    start: str
    end: str


DEFAULT_DELIMITERS = ThoughtDelimiters("<think>\n", "</think>\n\n")
"""Qwen, DeepSeek, GLM, SmolLM3 and Olmo use these. A model with no delimiters of its own gets them as plain text."""
DELIMITERS_BY_TOKEN = {
    "<channel|>": ThoughtDelimiters("<|channel>thought\n", "<channel|>"),  # Gemma 4
    "<|channel|>": ThoughtDelimiters(  # gpt-oss
        "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"
    ),
    "[/THINK]": ThoughtDelimiters("[THINK]", "[/THINK]"),  # Mistral
}
"""Keyed by an added token that identifies the model family."""


def find_delimiters(tokenizer: Any) -> ThoughtDelimiters:
    added_tokens = tokenizer.get_added_vocab()
    return next((pair for token, pair in DELIMITERS_BY_TOKEN.items() if token in added_tokens), DEFAULT_DELIMITERS)


def add_thought_to_schema(schema: Schema, tokenizer: Any, prompt_ids: list[int], token_budget: int) -> Schema:
    """Return `schema` with a thought of up to `token_budget` tokens before the JSON.

    The start delimiter is left out if the chat template has already put it at the end of `prompt_ids`.
    """
    start, end = find_delimiters(tokenizer)
    is_started = tokenizer.decode(prompt_ids[-len(start) :]).rstrip().endswith(start.rstrip())
    thought = {
        "start_ids": [] if is_started else tokenizer.encode(start, add_special_tokens=False),
        "end_ids": tokenizer.encode(end, add_special_tokens=False),
        "max_tokens": token_budget,
    }
    return schema | {THOUGHT_KEY: thought}
