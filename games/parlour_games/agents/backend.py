"""The `Backend` protocol that local and remote models implement, and its request and response types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from parlour_games.engine import Call
from parlour_games.inference.lark_grammar import Schema

Messages = list[dict[str, str]]


@dataclass(slots=True)
class Prompt:
    """A completion request: the messages, the reply's JSON schema and the sampling parameters."""

    messages: Messages
    schema: Schema
    seed: int = 0
    max_tokens: int = 256
    temperature: float = 1.0
    top_p: float = 1.0
    thinking_tokens: int = 0
    """The part of `max_tokens` for a thought before the JSON."""

    def create_call(self, raw: str, **call_fields: Any) -> Call:
        """Return the `Call` that records this prompt and the reply text `raw`."""
        return Call(self.messages, raw, schema=self.schema, max_tokens=self.max_tokens, **call_fields)


@dataclass(slots=True)
class Completion:
    """A model's reply. `call.error` is set if the back end detected a failure, such as a refusal."""

    call: Call
    seconds: float
    thought: str = ""
    """Reasoning text that the server returned separately from the reply."""
    is_truncated: bool = False
    """Whether generation stopped at the token limit."""


class Backend(Protocol):
    @property
    def context(self) -> int:
        """The context length: the maximum number of prompt and reply tokens together."""

    def count(self, messages: Messages) -> int:
        """Return the token count of `messages`, or an estimate of it."""

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        """Return one completion per prompt, in order."""
