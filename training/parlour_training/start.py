"""Validation of the adapter that a run starts from. This module does not import torch."""

import json
import re
from collections.abc import Set
from pathlib import Path

from parlour_games.agents import ConfigurationError
from parlour_games.serial import Json
from parlour_training.lineage import LINEAGE_FILE, WEIGHTS_FILE, compute_weights_digest, read_lineage

CONFIG_FILE = "adapter_config.json"
TRAINED_GAMES_FILE = "trained_games.txt"
"""The hashes of the recorded games that a checkpoint or its ancestors were trained on, one per line."""
MAX_CONFIG_BYTES = 1_000_000
UNSUPPORTED_KEYS = "modules_to_save", "trainable_token_indices", "layer_replication", "target_parameters", "lora_bias"
HUB_ID_PATTERN = re.compile(r"\w[\w.-]*/([\w.-]+)")


def read_adapter_config(directory: Path) -> Json:
    """Return the PEFT configuration in `directory`. Raises `ConfigurationError` unless it is that of a LoRA adapter."""
    try:
        if not all((directory / name).is_file() for name in (CONFIG_FILE, WEIGHTS_FILE)):
            raise ConfigurationError(
                f"start: {directory} is not a checkpoint, or a directory with {CONFIG_FILE} and {WEIGHTS_FILE}."
            )
        with (directory / CONFIG_FILE).open("rb") as file:
            config = json.loads(file.read(MAX_CONFIG_BYTES))
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigurationError(f"start: {directory / CONFIG_FILE} cannot be read: {error}") from None
    if not isinstance(config, dict) or config.get("peft_type") != "LORA":
        raise ConfigurationError(f'start: {directory / CONFIG_FILE} must have "peft_type": "LORA".')
    # These change the base model's own weights, so disabling the adapter would not give the base model.
    unsupported = [key for key in UNSUPPORTED_KEYS if config.get(key)]
    unsupported += ["bias"] if config.get("bias", "none") != "none" else []
    if config.get("init_lora_weights", True) not in (True, False, "gaussian"):
        unsupported.append("init_lora_weights")
    if unsupported:
        raise ConfigurationError(f"start: {directory / CONFIG_FILE} sets {unsupported[0]}, which is not supported.")
    return config


def read_start(directory: Path, model: str) -> Json:
    """Return the lineage entry of the adapter in `directory`: its digest, its rank and, for a checkpoint, its origin.

    Raises `ConfigurationError` if it is not a plain LoRA adapter, is corrupt, or names a hub model other than `model`.
    """
    config = read_adapter_config(directory)
    entry = {"sha256": compute_weights_digest(directory), "rank": config.get("r")}
    base = str(config.get("base_model_name_or_path"))
    if (directory / LINEAGE_FILE).exists():
        lineage = read_lineage(directory)
        entry |= {key: lineage[key] for key in ("recipe_name", "seed", "base_revision", "start") if key in lineage}
        entry |= {key: value for key, value in lineage["recipe"].items() if key == "judge"}
    # A local directory's name does not identify its weights, so only hub ids are compared.
    base_id, model_id = HUB_ID_PATTERN.fullmatch(base), HUB_ID_PATTERN.fullmatch(model)
    if base_id and model_id and base_id[1].casefold() != model_id[1].casefold():
        raise ConfigurationError(f"start: The adapter was trained on {base}, but agent.model is {model}.")
    return entry


def write_trained_games(directory: Path, hashes: Set[bytes]) -> None:
    if hashes:
        (directory / TRAINED_GAMES_FILE).write_text("\n".join(sorted(map(bytes.hex, hashes))), encoding="ascii")


def read_trained_games(directory: Path) -> set[bytes]:
    path = directory / TRAINED_GAMES_FILE
    return set(map(bytes.fromhex, path.read_text(encoding="ascii").split())) if path.exists() else set()
