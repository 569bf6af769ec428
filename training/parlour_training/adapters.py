"""The named LoRA adapters of the model in training: the policy, and frozen copies of it. All have the same shape."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file

from parlour_games.agents import ConfigurationError
from parlour_training.lineage import WEIGHTS_FILE

POLICY_ADAPTER = "default"
"""The adapter that is active outside `use_adapter`."""
NO_ADAPTER = ""

SideAdapters = Mapping[str, str]
"""The name of the adapter that plays each side."""


@contextmanager
def use_adapter(model: Any, name: str) -> Iterator[None]:
    """Activate the adapter `name` inside the block, or disable all adapters if it is `NO_ADAPTER`."""
    if name == NO_ADAPTER:
        with model.disable_adapter():
            yield
    elif name == (previous_name := model.active_adapter):
        yield
    else:
        model.set_adapter(name)
        try:
            yield
        finally:
            model.set_adapter(previous_name)


def get_adapter_weights(model: Any, name: str) -> dict[str, torch.Tensor]:
    """Return the weights of the adapter `name`, by the parameter names of `POLICY_ADAPTER`."""
    return {
        key.replace(f".{name}.", f".{POLICY_ADAPTER}."): weight.detach()
        for key, weight in model.named_parameters()
        if ".lora_" in key and key.split(".")[-2] == name
    }


def add_adapter(model: Any, name: str) -> None:
    """Add an inactive adapter `name` with the policy's configuration, unless it exists."""
    if name not in model.peft_config:
        with torch.random.fork_rng(devices=[]):
            model.add_adapter(name, deepcopy(model.peft_config[POLICY_ADAPTER]))
        model.eval()


def copy_adapter(model: Any, source: str, destination: str) -> None:
    """Copy the weights of the adapter `source` to `destination`, which is added if necessary."""
    add_adapter(model, destination)
    source_weights = get_adapter_weights(model, source)
    for key, weight in get_adapter_weights(model, destination).items():
        weight.copy_(source_weights[key])


def load_adapter(model: Any, name: str, directory: Path) -> None:
    """Load the weights in `directory` as the adapter `name`. Raises `ConfigurationError` unless all of them match."""
    add_adapter(model, name)
    try:
        result = set_peft_model_state_dict(model, load_file(directory / WEIGHTS_FILE), name)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise ConfigurationError(f"The adapter in {directory} cannot be loaded: {str(error)[:300]}") from error
    missing_keys = [key for key in result.missing_keys if ".lora_" in key and key.split(".")[-2] == name]
    if mismatched_keys := missing_keys + result.unexpected_keys:
        raise ConfigurationError(f"The adapter in {directory} does not match agent.model at {mismatched_keys[0]}.")
    if not all(weight.isfinite().all() for weight in get_adapter_weights(model, name).values()):
        raise ConfigurationError(f"The adapter in {directory} has weights that are not finite.")


def load_start_adapter(base: Any, directory: Path) -> Any:
    """Return `base` with a trainable copy of the adapter in `directory`, which `read_start` must have accepted."""
    config = LoraConfig.from_pretrained(str(directory))
    config.inference_mode, config.lora_dropout, config.task_type = False, 0.0, "CAUSAL_LM"
    try:
        model = get_peft_model(base, config).eval()
    except (ValueError, TypeError) as error:
        raise ConfigurationError(
            f"The adapter in {directory} does not match agent.model: {str(error)[:300]}"
        ) from error
    load_adapter(model, POLICY_ADAPTER, directory)
    return model
