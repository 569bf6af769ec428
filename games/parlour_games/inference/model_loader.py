"""Loads a causal language model and its tokenizer, and selects their device and dtype."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.utils import cached_file
from transformers.utils.logging import disable_progress_bar

from parlour_games.errors import ConfigurationError

disable_progress_bar()


def select_device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def select_dtype(device: torch.device, half_on_cpu: bool = False) -> torch.dtype:
    """Return bfloat16 if the hardware has instructions for it, else float32: emulation is many times slower."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = half_on_cpu and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def resolve_commit(name: str, revision: str = "") -> str:
    """Return the commit of the hub model `name` at `revision` (default: its main branch), or "" for a directory.

    Raises `ConfigurationError` if there is no such model or revision.
    """
    if Path(name).is_dir():
        if revision:
            raise ConfigurationError(f"The model {name} is a directory, so it has no revision {revision}.")
        return ""
    if name.startswith(("/", ".", "~")):
        raise ConfigurationError(f"The model {name} cannot be loaded: there is no such directory on this machine.")
    try:
        config_path = cached_file(name, "config.json", revision=revision or None)
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"The model {name} cannot be loaded: {error}") from error
    if config_path is None:
        raise ConfigurationError(f"The model {name} cannot be loaded: it has no config.json.")
    return Path(config_path).parent.name


def load_model(
    name: str, device: torch.device | None = None, dtype: torch.dtype | None = None, revision: str = ""
) -> tuple[Any, Any]:
    """Return a new copy of the model `name`, a hub id or a directory, and its tokenizer. Remote code is never run.

    The model's `hub_commit` attribute is the result of `resolve_commit(name, revision)`.
    Raises `ConfigurationError` if it cannot be loaded.
    """
    commit = resolve_commit(name, revision)
    hub_options = {"revision": commit or None, "trust_remote_code": False}
    device = device or select_device()
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, **hub_options)
        if not tokenizer.chat_template:
            raise ConfigurationError(f"{name} has no chat template. Use an instruction-tuned model.")
        model = AutoModelForCausalLM.from_pretrained(
            name, dtype=dtype or select_dtype(device), use_safetensors=True, use_kernels=False, **hub_options
        )
    except (OSError, ValueError, SafetensorError) as error:
        raise ConfigurationError(f"The model {name} cannot be loaded: {error}") from error
    if getattr(model.config.get_text_config(), "attn_logit_softcapping", None):
        model.set_attn_implementation("eager")  # The default implementation silently drops the soft cap.
    model.hub_commit = commit
    return model.to(device).eval(), tokenizer
