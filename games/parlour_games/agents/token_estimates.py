"""Token count estimates that need no tokenizer, for remote models, token budgets and cost estimates."""

from parlour_games.agents.backend import Messages

BYTES_PER_TOKEN = 3
"""Below the average for English, so that estimates err high: names and JSON take more tokens than prose."""
TOKENS_PER_MESSAGE = 8
"""The overhead that a chat template adds to each message."""


def estimate_token_count(text: str) -> int:
    return len(text.encode(errors="replace")) // BYTES_PER_TOKEN


def estimate_prompt_tokens(messages: Messages) -> int:
    return sum(estimate_token_count(message["content"]) + TOKENS_PER_MESSAGE for message in messages)
