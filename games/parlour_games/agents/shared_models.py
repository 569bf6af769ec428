"""Per-process LRU cache of local base models and their LoRA adapters. Checkpoints of one base share its weights."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any

from peft import PeftModel
from safetensors import SafetensorError

from parlour_games.agents.backend import Completion, Messages, Prompt
from parlour_games.agents.local import LocalBackend
from parlour_games.errors import ConfigurationError
from parlour_games.inference.model_loader import load_model, resolve_commit

MAX_BASE_MODELS = 2
MAX_ADAPTERS = 16


def load_frozen_backend(name: str, revision: str = "") -> LocalBackend:
    """Load the model `name` for inference only, and return a back end that is not shared."""
    model, tokenizer = load_model(name, revision=revision)
    return LocalBackend(model.requires_grad_(False), tokenizer, keep_cache=True)


class SharedBaseModel:
    """A loaded base model with its most recently used adapters."""

    def __init__(self, name: str, commit: str) -> None:
        self.backend = load_frozen_backend(name, commit)
        self.peft_model: Any = None
        self.adapters: dict[str, str] = {}
        self.adapter_counter = count()
        self.lock = Lock()

    def activate_adapter(self, adapter_directory: str) -> str:
        """Activate an adapter, loading it if necessary, and return its name. Evicts the least recently used adapter.

        Names are never reused, because they are the KV cache's namespaces.
        """
        name = self.adapters.pop(adapter_directory, None) or self.load_adapter(adapter_directory)
        self.adapters[adapter_directory] = name
        if self.peft_model.active_adapter != name:
            self.peft_model.set_adapter(name, inference_mode=True)
        if len(self.adapters) > MAX_ADAPTERS:
            self.peft_model.delete_adapter(self.adapters.pop(next(iter(self.adapters))))
        return name

    def load_adapter(self, adapter_directory: str) -> str:
        if not all(
            Path(adapter_directory, file).is_file() for file in ("adapter_config.json", "adapter_model.safetensors")
        ):
            raise ConfigurationError(
                f"{adapter_directory} must contain adapter_config.json and adapter_model.safetensors."
            )
        name = f"adapter{next(self.adapter_counter)}"
        if self.peft_model is None:
            self.peft_model = PeftModel.from_pretrained(self.backend.model, adapter_directory, adapter_name=name)
        else:
            self.peft_model.load_adapter(adapter_directory, adapter_name=name)
        self.peft_model.eval()
        return name


class SharedBackend:
    """One agent's back end on a shared base model. It activates `adapter`, or disables all adapters if that is ""."""

    def __init__(self, base: SharedBaseModel, adapter: str) -> None:
        self.base = base
        self.adapter = adapter
        self.context = base.backend.context

    def count(self, messages: Messages) -> int:
        return self.base.backend.count(messages)

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        base = self.base
        with base.lock:
            name = base.activate_adapter(self.adapter) if self.adapter else ""
            with base.peft_model.disable_adapter() if base.peft_model and not name else nullcontext():
                return base.backend.complete(prompts, name)


load_base_model = lru_cache(MAX_BASE_MODELS)(SharedBaseModel)
get_cached_commit = lru_cache(256)(resolve_commit)
"""Models are cached by commit, so that a pinned and an unpinned agent share the same weights."""
MODEL_LOAD_LOCK = Lock()


def get_shared_backend(model: str, adapter: str = "", revision: str = "") -> SharedBackend:
    """Return a back end for `model`. Raises `ConfigurationError` if `adapter` cannot be loaded onto it."""
    with MODEL_LOAD_LOCK:
        base = load_base_model(model, get_cached_commit(model, revision))
    if adapter:
        with base.lock:
            try:
                base.activate_adapter(adapter)
            except (OSError, ValueError, KeyError, RuntimeError, SafetensorError) as error:
                load_base_model.cache_clear()  # The adapter may be partially loaded.
                raise ConfigurationError(
                    f"The adapter in {adapter} is incompatible with {model}: {str(error)[:300]}"
                ) from error
    return SharedBackend(base, adapter)
