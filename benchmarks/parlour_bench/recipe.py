"""One step of `werewolf-joint-9`, with grammars, model opponents and rewards, timed by stage. It has no peer."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from time import perf_counter
from typing import Any

import torch

from parlour_bench.grpo import describe_hardware, load_benchmark_model
from parlour_games.agents import CPU_MODEL
from parlour_training.learner import add_lora_adapter
from parlour_training.recipe import find_recipe, parse_recipe
from parlour_training.trainer import Trainer

RECIPE = "werewolf-joint-9"
GPU_CHANGES = {"agent.max_tokens": 128}
"""Random weights never end a speech. This budget leaves about 96 tokens for it, after the belief and the intent."""
CPU_CHANGES = {"agent.max_tokens": 48, "agent.style": "digest", "grpo.groups": 1, "grpo.group_size": 2}


@contextmanager
def sample_gpu_utilization() -> Iterator[list[int]]:
    """Yield a list that, after the block, holds the GPU's busy percentage for each fifth of a second."""
    percentages: list[int] = []
    if not torch.cuda.is_available():
        yield percentages
        return
    gpu_id = f"GPU-{torch.cuda.get_device_properties().uuid}"
    command = [
        "nvidia-smi",
        f"--id={gpu_id}",
        "--query-gpu=utilization.gpu",
        "--format=csv,noheader,nounits",
        "-lms=200",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as monitor:
        try:
            yield percentages
        finally:
            monitor.terminate()
            percentages += map(int, filter(str.isdecimal, monitor.communicate()[0].split()))


def run(model: str = CPU_MODEL, changes: dict[str, object] | None = None) -> dict[str, Any]:
    """`changes` replaces values of the recipe. On a GPU, `model` supplies only the tokenizer."""
    defaults = GPU_CHANGES if torch.cuda.is_available() else CPU_CHANGES
    recipe = parse_recipe(find_recipe(RECIPE)[1], {"agent.model": model, **defaults, **(changes or {})})
    base, tokenizer = load_benchmark_model(model)
    with tempfile.TemporaryDirectory() as directory:
        trainer = Trainer(recipe, 0, Path(directory), loaded=(add_lora_adapter(base, recipe.lora, 0), tokenizer))
        with sample_gpu_utilization() as percentages:
            start_time = perf_counter()
            metrics, _ = trainer.run_grpo_step(1)
            seconds = perf_counter() - start_time
    game_count = recipe.grpo.groups * recipe.grpo.group_size
    names = "rollout_seconds", "update_seconds", "sampled_tokens", "computed_tokens", "sampler_gap", "peak_memory_gb"
    return {
        "ours": round(60 * game_count / seconds, 2),
        "peer": None,
        "peer_name": None,
        "ratio": None,
        "unit": "games a minute",
        "games": game_count,
        "seconds": round(seconds, 1),
        **{name: round(metrics[name], 4) for name in names if name in metrics},
        "gpu_busy": round(fmean(percentages) / 100, 2) if percentages else None,
        "changes": defaults | (changes or {}),
        **describe_hardware(model),
    }
