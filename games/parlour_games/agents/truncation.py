"""Detection of servers that truncate a long prompt without an error, as Ollama and LM Studio do."""

from collections.abc import Callable

from parlour_games.agents.backend import Messages

TRUNCATING_SERVERS = {"library", "ollama", "organization_owner"}
"""Values of `owned_by` in the model list."""
MIN_CONTEXT = 128
"""A lower `prompt_tokens` is a placeholder or excludes cached tokens: no context is that small."""
MAX_BYTES_PER_TOKEN = 5
PADDING = " ok" * 16
TOLERANCE_TOKENS = 5


def count_bytes(messages: Messages) -> int:
    return sum(len(message["content"].encode()) for message in messages)


class TruncationDetector:
    """A prompt was truncated if appending text to it does not change the reported `prompt_tokens`.

    That test costs a request, so it runs only for a suspicious count. With `always_verify` it also runs for each
    prompt that is larger than all verified ones.
    """

    def __init__(self, always_verify: bool) -> None:
        self._always_verify = always_verify
        self._largest_intact = 0, 0
        """The byte count and token count of the largest prompt that was read in full."""
        self._token_caps: set[int] = set()
        self._is_usage_constant = False

    def is_truncated(self, messages: Messages, token_count: int, count_tokens: Callable[[Messages], int]) -> bool:
        """`count_tokens` sends messages to the server and returns its `prompt_tokens`."""
        if token_count < MIN_CONTEXT or self._is_usage_constant:
            return False
        if token_count in self._token_caps:
            return True
        byte_count = count_bytes(messages)
        if self._is_suspicious(byte_count, token_count):
            *earlier_messages, last_message = messages
            padded_count = count_tokens(
                [*earlier_messages, last_message | {"content": last_message["content"] + PADDING}]
            )
            if abs(padded_count - token_count) < TOLERANCE_TOKENS:
                self._is_usage_constant = count_tokens([{"role": "user", "content": "Reply in JSON."}]) == token_count
                if not self._is_usage_constant:
                    self._token_caps.add(token_count)
                    return True
        self._largest_intact = max(self._largest_intact, (byte_count, token_count))
        return False

    def _is_suspicious(self, byte_count: int, token_count: int) -> bool:
        intact_bytes, intact_tokens = self._largest_intact
        if byte_count <= intact_bytes and token_count < intact_tokens:
            return byte_count > 1.5 * token_count * intact_bytes / intact_tokens  # Ollama cuts to half its context.
        is_round = any((token_count + TOLERANCE_TOKENS) % unit <= 2 * TOLERANCE_TOKENS for unit in (512, 1000))
        max_ratio = 1.05 * intact_bytes / intact_tokens if intact_tokens else MAX_BYTES_PER_TOKEN
        is_stalled = token_count == intact_tokens and byte_count > intact_bytes + 20
        return self._always_verify or is_round or is_stalled or byte_count > max_ratio * token_count
