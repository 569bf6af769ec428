"""Reading and verifying a checkpoint's lineage file (`parlour.json`). This module does not import torch."""

import json
import re
from hashlib import file_digest
from pathlib import Path

from parlour_games.agents import AgentSpec, ConfigurationError
from parlour_games.serial import Json

CHECKPOINT_FORMAT = 1
LINEAGE_FILE = "parlour.json"
WEIGHTS_FILE = "adapter_model.safetensors"
MIN_SPEECH_TEMPERATURE = 0.5
START_ADAPTER = "start"
"""The name, and the directory suffix, of the copy of the adapter that a run started from."""
SFT_ADAPTER = "sft"
"""The name, and the directory suffix, of the supervised stage's checkpoint in a run that continues with GRPO."""


def get_side_adapter_name(side: str) -> str:
    """Return the name, and the directory suffix, of the adapter of `side` in self-play with separate adapters."""
    return "side-" + re.sub(r"\W+", "-", side)


def prevent_greedy_speech(spec: AgentSpec) -> AgentSpec:
    """Return `spec` with speech at temperature 1, as in training, if it would otherwise be near-greedy, which loops."""
    is_greedy = spec.speech_temperature is None and spec.temperature < MIN_SPEECH_TEMPERATURE
    return spec.copy_with_changes(speech_temperature=1) if is_greedy else spec


def compute_weights_digest(directory: Path) -> str:
    with (directory / WEIGHTS_FILE).open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def read_lineage(directory: Path) -> Json:
    """Return the lineage of the checkpoint in `directory`.

    Raises `ConfigurationError` if it is incomplete, has another format version or fails its SHA-256 check.
    """
    try:
        lineage = json.loads((directory / LINEAGE_FILE).read_text(encoding="utf-8"))
        if lineage["format"] != CHECKPOINT_FORMAT:
            raise ConfigurationError(
                f"{directory} has format {lineage['format']}, and this Parlour reads {CHECKPOINT_FORMAT}."
            )
        if lineage["sha256"] != compute_weights_digest(directory):
            raise ConfigurationError(f"The weights in {directory} have changed since they were saved.")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ConfigurationError(f"{directory} is not a complete checkpoint: {error}") from None
    return lineage


def load_agent_spec(directory: Path) -> AgentSpec:
    """Return the checkpoint's agent as it was evaluated, with the prompts, scaffolds and grammar of its training."""
    lineage = read_lineage(directory)
    revision = lineage.get("base_revision") or ""  # The adapter fits only the weights that it was trained on.
    spec = prevent_greedy_speech(AgentSpec(**lineage["recipe"]["agent"]))
    return spec.copy_with_changes(adapter=str(directory), revision=revision)


def summarize_lineage(lineage: Json) -> Json:
    """Return a run's results on its main metric. "chance" is None if the metric has no chance level."""
    metric, held_out = lineage["metric"], lineage["held_out"]
    first_stage = "sft" if "supervised" in lineage["recipe"] else "warm_start"

    def get_estimates(name: str) -> dict[str, Json]:
        estimates = {key: held_out.get(name, {}).get(key, {}) for key in ("before", "after", "gain")}
        if grpo_scores := lineage.get("grpo_alone", {}).get(name):
            estimates |= {first_stage: grpo_scores["before"], "grpo_gain": grpo_scores["gain"]}
        return estimates

    estimates = get_estimates(metric)
    sides = {name.removeprefix("side."): get_estimates(name) for name in held_out if name.startswith("side.")}
    return {
        "metric": metric,
        "chance": held_out.get(f"chance.{metric}", {}).get("after", {}).get("mean"),
        **{key: estimate.get("mean") for key, estimate in estimates.items()},
        **{f"{key}_ci": estimate.get("ci") for key, estimate in estimates.items()},
        "deals": estimates["after"].get("deals", 0),
        "seed": lineage["seed"],
        **({"speech": lineage["speech"]} if "speech" in lineage else {}),
        **({"sides": sides} if sides else {}),
    }
