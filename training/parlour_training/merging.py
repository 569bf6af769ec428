"""Merging of a checkpoint's adapter into its base model, which gives a model that needs neither PEFT nor Parlour."""

import shutil
from pathlib import Path

import torch
from peft import PeftModel

from parlour_games.agents import ConfigurationError
from parlour_games.atomic_write import write_atomically
from parlour_games.inference.model_loader import load_model
from parlour_training.lineage import LINEAGE_FILE, read_lineage
from parlour_training.model_card import MODEL_CARD_FILE, render_model_card


def merge_checkpoint(checkpoint_directory: Path, output_directory: Path, dtype_name: str = "float32") -> None:
    """Write the merged model, its tokenizer, its card and its lineage to `output_directory`, atomically.

    The sum is computed in float32 on the CPU, and stored as `dtype_name`. Raises `ConfigurationError` if the checkpoint
    is corrupt, its base model cannot be loaded, or `output_directory` exists and is not an empty directory.
    """
    lineage = read_lineage(checkpoint_directory)
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        raise ConfigurationError(f"{output_directory} already exists and is not an empty directory.")
    base, tokenizer = load_model(lineage["base"], torch.device("cpu"), torch.float32, lineage["base_revision"] or "")
    try:
        model = PeftModel.from_pretrained(base, checkpoint_directory, torch_device="cpu").merge_and_unload(
            safe_merge=True
        )
    except (ValueError, RuntimeError) as error:
        raise ConfigurationError(f"The adapter cannot be merged into {lineage['base']}: {str(error)[:300]}") from error
    with write_atomically(output_directory) as temporary_directory:
        model.to(getattr(torch, dtype_name)).save_pretrained(temporary_directory)
        tokenizer.save_pretrained(temporary_directory)
        shutil.copyfile(checkpoint_directory / LINEAGE_FILE, temporary_directory / LINEAGE_FILE)
        (temporary_directory / MODEL_CARD_FILE).write_text(render_model_card(lineage, dtype_name), encoding="utf-8")
        # safetensors creates files that only their owner can read, and a server may run as another user.
        for weights_path in temporary_directory.glob("*.safetensors"):
            shutil.copymode(temporary_directory / MODEL_CARD_FILE, weights_path)
