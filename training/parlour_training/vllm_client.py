"""A client that loads, unloads and verifies LoRA adapters on a vLLM server. This module does not import torch."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from parlour_games.agents import AgentSpec, ConfigurationError
from parlour_games.agents.backend import Messages
from parlour_games.agents.transport import Transport, read_api_key

SERVER_SETUP_HINT = "docs/training.md says how to start a server that takes adapters."
MAX_IN_FLIGHT = 512
"""Per server. The caller's thread pool sets the effective limit."""


class VllmClient:
    """A client for a server of `model`. `base` is that model's served name. Raises `ConfigurationError` if absent."""

    def __init__(self, spec: AgentSpec, model: str) -> None:
        self.url = spec.base_url
        self._transport = Transport(spec.copy_with_changes(in_flight=MAX_IN_FLIGHT), read_api_key(spec), self.url)
        response = self._send_request("models")
        entries: list[Any] = response.get("data", []) if isinstance(response, dict) else []
        base_entries = [
            entry for entry in entries if not entry.get("parent") and model in (entry["id"], entry.get("root"))
        ]
        if not base_entries:
            raise ConfigurationError(f"{self.url} does not serve {model}. {SERVER_SETUP_HINT}")
        self.base: str = base_entries[0]["id"]
        self.context: int | None = base_entries[0].get("max_model_len")
        self.model_names: list[str] = [entry["id"] for entry in entries]

    def load_adapter(self, name: str, adapter_directory: Path) -> None:
        self.post_json("load_lora_adapter", {"lora_name": name, "lora_path": str(adapter_directory)})

    def unload_adapter(self, name: str) -> None:
        self.post_json("unload_lora_adapter", {"lora_name": name})

    def post_json(self, path: str, body: dict[str, Any]) -> Any:
        return self._send_request(path, body)

    def is_adapter_applied(self, name: str, prompts: Sequence[Messages]) -> bool:
        """Return whether the adapter `name` changes the log-probabilities by more than the noise between two calls.

        A server that ignores an adapter reports no error.
        """
        base, base_repeat, adapter = (
            [value for messages in prompts for value in self._fetch_top_logprobs(model, messages)]
            for model in (self.base, self.base, name)
        )
        noise, effect = (
            max(abs(expected - actual) for expected, actual in zip(base, other, strict=True))
            for other in (base_repeat, adapter)
        )
        return effect > 3 * noise + 1e-3

    def _fetch_top_logprobs(self, model: str, messages: Messages) -> list[float]:
        body = {"model": model, "messages": messages, "max_tokens": 1, "temperature": 0}
        (choice,) = self.post_json("chat/completions", body | {"logprobs": True, "top_logprobs": 5})["choices"]
        return sorted(token["logprob"] for token in choice["logprobs"]["content"][0]["top_logprobs"])

    def _send_request(self, path: str, body: dict[str, Any] | None = None) -> Any:
        data, failure, _ = self._transport.send_request(path, body)
        if failure:
            error = self._transport.make_error(failure)
            raise type(error)(f"{error} {SERVER_SETUP_HINT}")
        return data
