"""`AgentSpec`: an agent's validated settings, as the site stores them. They never contain an API key."""

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from parlour_games.agents.python_agents import AGENTS, is_bot_level, list_bot_levels
from parlour_games.agents.templates import check_template

CPU_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPU_MODEL = "Qwen/Qwen2.5-7B-Instruct"
MIN_ANSWER_TOKENS = 32

# Requiring the suffix prevents sending the site's own secrets to an endpoint, and storing a pasted key.
KEY_VARIABLE_PATTERN = re.compile(r"([A-Z][A-Z0-9_]*_)?API_KEY|[A-Z][A-Z0-9_]*_TOKEN")

STORED_CONTEXT = "stored"
"""The pydantic validation context for stored settings, whose plugins need not be installed."""

Style = Literal["transcript", "digest", "summary"]


class AgentSpec(BaseModel):
    # Errors hide their input, since a key pasted into the wrong field would otherwise be printed.
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, allow_inf_nan=False)

    kind: Literal["bot", "local", "remote"] = "bot"
    model: str = Field(default="strong", min_length=1, max_length=500)
    """A bot level or a plugin's agent, a hub id or local directory, or the model's name on the server."""
    revision: str = Field(default="", max_length=200, exclude_if=lambda revision: not revision)
    """Pins `model`: a hub commit, tag or branch, or the snapshot that a server must report. Dumped only if set."""
    adapter: str = Field(default="", max_length=500)
    """A PEFT adapter directory. The same spec without it is the checkpoint's baseline."""
    base_url: str = Field(default="", max_length=500)
    api_key_env: str = Field(default="", max_length=100)
    """The name of the environment variable that holds the key."""

    style: Style = "transcript"
    styles: dict[str, Style] = Field(default={}, max_length=50)
    """Overrides of `style` by kind of ask, so that a checkpoint gets the prompts that it was trained on."""
    templates: dict[str, str] = {}
    """Replacements for entries of `templates.TEMPLATES`."""
    belief: bool = False
    """The social reading (SR) scaffold: the model states a belief before each move, and is shown its latest one."""
    intent: bool = False
    """The social influence (SI) scaffold: with each speech, the model states the choice that it wants from others."""
    odds: bool = False
    """Give a probability for each candidate with every belief."""
    forecast: bool = False
    """At each vote, predict the other players' ballots."""

    temperature: float = Field(default=1.0, ge=0, le=2)
    speech_temperature: float | None = Field(default=None, ge=0, le=2, exclude_if=lambda value: value is None)
    """Replaces `temperature` for free-text moves, so that choices can be greedy while speech does not loop."""
    top_p: float = Field(default=1.0, gt=0, le=1)
    max_tokens: int = Field(default=256, ge=8, le=131_072)
    thinking_tokens: int = Field(default=0, ge=0, exclude_if=lambda token_count: not token_count)
    """The part of `max_tokens` for a thought before the JSON. With 0, a local model does not think."""
    reasoning_effort: Literal["", "none", "minimal", "low", "medium", "high", "xhigh", "max"] = ""
    context: int = Field(default=0, ge=0, le=10_000_000)
    """The maximum number of prompt and reply tokens together. 0 means the model's own context length."""
    in_flight: int = Field(default=8, ge=1, le=512)
    """The maximum number of concurrent requests."""
    timeout: float = Field(default=120, gt=0, le=3600)
    """The total timeout of one request, in seconds."""
    retries: int = Field(default=4, ge=0, le=100)
    """The number of retries, with exponential backoff, before a failure is reported as an outage."""

    def get_style(self, kind: str) -> Style:
        return self.styles.get(kind, self.style)

    def check_reasoning_effort(self) -> None:
        """Validate new input. This is not a model validator, because stored specs with the setting must still load."""
        if self.kind != "remote" and self.reasoning_effort not in ("", "none"):
            raise ValueError(
                f"reasoning_effort={self.reasoning_effort} needs a remote agent. "
                "A local model reasons within thinking_tokens."
            )

    def copy_with_changes(self, **changes: object) -> Self:
        """Return a validated copy with `changes` applied."""
        context = None if {"kind", "model"} & changes.keys() else STORED_CONTEXT
        return self.model_validate(self.model_dump() | changes, context=context)

    def __hash__(self) -> int:
        return hash((self.kind, self.model, self.adapter, self.base_url))

    @field_validator("revision")
    @classmethod
    def _validate_revision(cls, revision: str) -> str:
        if ".." in revision or revision.startswith("-") or not revision.isprintable():
            raise ValueError("Give a commit, tag or branch on the hub, or the name of a server's snapshot.")
        return revision.strip()

    @field_validator("base_url")
    @classmethod
    def _validate_base_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if url and (parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0):
            raise ValueError("Give a full address, such as http://127.0.0.1:8001/v1.")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("The address must hold no login or query. Put the key in an environment variable.")
        return parts.geturl().rstrip("/").removesuffix("/chat/completions")

    @field_validator("api_key_env")
    @classmethod
    def _validate_api_key_env(cls, name: str) -> str:
        if name and not KEY_VARIABLE_PATTERN.fullmatch(name):
            raise ValueError("Give the name of a variable that ends in API_KEY or _TOKEN, never the key itself.")
        return name

    @field_validator("templates")
    @classmethod
    def _validate_templates(cls, templates: dict[str, str]) -> dict[str, str]:
        for name, text in templates.items():
            check_template(name, text)
        return templates

    @model_validator(mode="after")
    def _validate_kind_settings(self, info: ValidationInfo) -> Self:
        if self.kind == "bot" and info.context != STORED_CONTEXT and not is_bot_level(self.model):
            if self.model not in AGENTS and not AGENTS.get_plugin(self.model):
                levels = ", ".join(list_bot_levels())
                raise ValueError(f"A bot's level is one of: {levels}. If a plugin provides this agent, install it.")
            AGENTS.require(self.model)
        if self.kind == "bot" and self.revision:
            raise ValueError("Only a local or remote model has a revision.")
        if self.kind == "remote" and not self.base_url:
            raise ValueError("A remote model needs the address of its server.")
        if self.kind != "remote" and (self.base_url or self.api_key_env):
            raise ValueError("Only a remote model has an address and a key.")
        if self.kind != "local" and self.adapter:
            raise ValueError("Only a local model takes an adapter directory. A server offers one under a model name.")
        if self.thinking_tokens and self.thinking_tokens + MIN_ANSWER_TOKENS > self.max_tokens:
            raise ValueError(f"max_tokens includes thinking_tokens, and must exceed it by {MIN_ANSWER_TOKENS} or more.")
        if 0 < self.context <= self.max_tokens:
            raise ValueError("The context limit must be larger than the reply's budget.")
        return self
