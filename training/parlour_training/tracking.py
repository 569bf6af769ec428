"""Logging of a run's metrics to TensorBoard or Weights & Biases, through Accelerate's trackers."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from parlour_games.agents import ConfigurationError
from parlour_games.provenance import get_software_provenance
from parlour_games.serial import Json
from parlour_training.recipe import Recipe
from parlour_training.sweeps import flatten_settings

WANDB_DEFAULTS = {
    "WANDB_MODE": "offline",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_PROJECT": "parlour",
    "WANDB_CONSOLE": "off",  # It would redirect the stdout of a worker that outlives the run.
}
"""Defaults for environment variables. With them, Weights & Biases contacts no server."""


def flatten_metrics(metrics: Json) -> dict[str, float]:
    """Return the scalars of a step's `metrics`, named "train/KEY" or "held_out/KEY"."""
    held_out = metrics.get("held_out", {})
    lower, upper = held_out.get("ci") or (None, None)
    groups = {"train": metrics, "held_out": held_out | {"ci_lower": lower, "ci_upper": upper}}
    return {
        f"{group}/{key}": value
        for group, values in groups.items()
        for key, value in values.items()
        if isinstance(value, int | float)
    }


def start_tracker(name: str, run_name: str, config: Json, log_directory: Path, first_step: int) -> Any:
    """Return the started Accelerate tracker `name`, which writes under `log_directory / name`."""
    # Python 3.12 ignores `__lazy_modules__`, and a run without trackers should skip this slow import.
    from accelerate import PartialState
    from accelerate.tracking import TensorBoardTracker, WandBTracker

    PartialState()  # Accelerate's logger raises without it.
    log_directory.mkdir(parents=True, exist_ok=True)
    if name == "tensorboard":
        # `purge_step` hides the steps that a resumed run repeats.
        tracker = TensorBoardTracker(run_name, log_directory / name, purge_step=first_step)
        tracker.start()
        tracker.log({"config": f"```json\n{json.dumps(config, indent=2)}\n```"}, step=first_step)
    else:
        os.environ.update(WANDB_DEFAULTS | os.environ)
        tracker = WandBTracker(os.environ["WANDB_PROJECT"], name=run_name, dir=log_directory, config=config)
        tracker.start()
    return tracker


@contextmanager
def open_trackers(
    recipe: Recipe, run_name: str, seed: int, log_directory: Path
) -> Iterator[Callable[[int, Json], None]]:
    """Yield a function that logs (step, metrics) to each of `recipe.machine.trackers`. The first call starts them.

    Raises `ConfigurationError` if a tracker's package is not installed.
    """
    names = dict.fromkeys(recipe.machine.trackers)
    trackers: list[Any] = []
    for name in names:
        if not find_spec(name):
            raise ConfigurationError(f"machine.trackers: {name} is not installed. Install it with: pip install {name}")

    def log_metrics(step: int, metrics: Json) -> None:
        if names and not trackers:
            config = flatten_settings(
                recipe.dump_public_settings() | {"seed": seed, "parlour": get_software_provenance()}
            )
            for name in names:
                trackers.append(start_tracker(name, run_name, config, log_directory, step))
                stack.callback(trackers[-1].finish)
        for tracker in trackers:
            tracker.log(flatten_metrics(metrics), step=step)

    with ExitStack() as stack:
        yield log_metrics
