"""Saving a checkpoint: a PEFT adapter directory with a lineage file (`parlour.json`) and a model card."""

import json
import shutil
from collections.abc import Set
from importlib.metadata import version
from pathlib import Path
from typing import Any

from parlour_games.atomic_write import write_atomically
from parlour_games.provenance import get_software_provenance
from parlour_games.serial import Json
from parlour_training.evaluation import Scores, compare_scores
from parlour_training.lineage import CHECKPOINT_FORMAT, LINEAGE_FILE, WEIGHTS_FILE, compute_weights_digest
from parlour_training.model_card import MODEL_CARD_FILE, render_model_card
from parlour_training.recipe import Recipe
from parlour_training.start import write_trained_games


def save_adapter(output_directory: Path, model: Any, weights: dict[str, Any] | None = None) -> None:
    """Save the LoRA adapter of `model` in PEFT's format, with `weights` in place of its own if given."""
    model.save_pretrained(
        output_directory, selected_adapters=["default"], save_embedding_layers=False, state_dict=weights
    )
    # safetensors creates the file readable only by its owner, and a server may run as another user.
    shutil.copymode(output_directory / "adapter_config.json", output_directory / WEIGHTS_FILE)


def save_checkpoint(
    output_directory: Path,
    model: Any,
    name: str,
    recipe: Recipe,
    seed: int,
    held_out: dict[str, list[Scores]],
    details: Json | None = None,
    weights: dict[str, Any] | None = None,
    trained_games: Set[bytes] = frozenset(),
) -> None:
    """Write the checkpoint atomically. `held_out` has per-deal scores under "before", "after" and optionally "warm".

    `details` is added to the lineage. `trained_games` has the hashes of the recorded games that were trained on.
    """
    with write_atomically(output_directory) as temporary_directory:
        save_adapter(temporary_directory, model, weights)
        write_trained_games(temporary_directory, trained_games)
        lineage = {
            "format": CHECKPOINT_FORMAT,
            "base": recipe.agent.model,
            "base_revision": getattr(model, "hub_commit", "") or None,
            "provenance": get_software_provenance(),
            "recipe_name": name,
            "recipe": recipe.dump_public_settings(),
            "seed": seed,
            "metric": recipe.metric,
            "held_out": compare_scores(held_out["before"], held_out["after"]),
            **({"grpo_alone": compare_scores(held_out["warm"], held_out["after"])} if "warm" in held_out else {}),
            **(details or {}),
            "sha256": compute_weights_digest(temporary_directory),
            "device": f"{model.device.type}, {str(model.dtype).removeprefix('torch.')}",
            "versions": {library: version(library) for library in ("torch", "transformers", "peft", "llguidance")},
        }
        (temporary_directory / LINEAGE_FILE).write_text(json.dumps(lineage, indent=1), encoding="utf-8")
        (temporary_directory / MODEL_CARD_FILE).write_text(render_model_card(lineage), encoding="utf-8")
