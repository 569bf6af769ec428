"""Command line for training without the site: `python -m parlour_training RECIPE`, optionally under torchrun."""

__lazy_modules__ = [
    "parlour_training",
    "parlour_training.trainer",
]

import json
import signal
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from parlour_games.agents import BackendUnavailableError, ConfigurationError
from parlour_games.agents.factory import require_training_extra
from parlour_games.engine import Record
from parlour_training import distributed
from parlour_training.lineage import read_lineage, summarize_lineage
from parlour_training.recipe import InvalidRecipeError, Recipe, add_arguments, find_recipe, parse_recipe
from parlour_training.sweeps import (
    Overrides,
    expand_sweep,
    get_run_directory,
    select_differing_settings,
    select_server_recipe,
)
from parlour_training.tracking import open_trackers
from parlour_training.trainer import StepReport, Trainer
from parlour_training.vllm_launcher import add_launcher_arguments, run_rollout_servers


def iter_recorded_games(path: str) -> Iterator[Record]:
    """Yield the games in the log file `path`, and report import failures on stderr."""
    # Python 3.12 ignores `__lazy_modules__`, and GPU images do not have the streaming JSON parser.
    from parlour_games.logs.reading import read_logs
    from parlour_games.logs.types import ImportFailure

    for result in read_logs([path]):
        if isinstance(result, ImportFailure):
            print(f"Skipped {result.file}: {result.reason}", file=sys.stderr)
        else:
            yield result.record


def run_training(name: str, recipe: Recipe, seed: int, output_directory: Path, settings: Overrides) -> None:
    """Train `recipe`, append each step's metrics to metrics.jsonl, and print the result with any swept `settings`."""
    checkpoint_directory = output_directory / "checkpoint"

    def report_progress(progress: StepReport) -> None:
        output_directory.mkdir(parents=True, exist_ok=True)
        with (output_directory / "metrics.jsonl").open("a", encoding="utf-8") as metrics_file:
            print(json.dumps({"step": progress.step, **progress.metrics}), file=metrics_file)
        if progress.group:
            with (output_directory / "groups.jsonl").open("a", encoding="utf-8") as groups_file:
                print(json.dumps({"step": progress.step, **progress.group}), file=groups_file)
        log_metrics(progress.step, progress.metrics)
        progress_bar.total = progress.total or progress_bar.total
        progress_bar.set_postfix(reward=progress.metrics.get("reward"), refresh=False)
        progress_bar.update(progress.step - progress_bar.n)

    with (
        open_trackers(recipe, output_directory.resolve().name, seed, output_directory) as log_metrics,
        tqdm(desc=name, total=recipe.steps, unit="step", disable=not distributed.is_main_process()) as progress_bar,
    ):
        recorded = iter_recorded_games(recipe.task.collection)
        demonstrations = iter_recorded_games(recipe.supervised.collection) if recipe.supervised else ()
        trainer = Trainer(recipe, seed, output_directory, recorded, demonstrations=demonstrations)
        trainer.run_training(name, checkpoint_directory, report_progress)
        if distributed.is_main_process():
            progress_bar.close()
            summary = summarize_lineage(read_lineage(checkpoint_directory))
            print(
                json.dumps(
                    {"checkpoint": str(checkpoint_directory), **summary} | ({"settings": settings} if settings else {})
                )
            )


def run_under_torchrun(process_count: int, arguments: list[str]) -> int:
    """Run this program with `arguments` in `process_count` processes, and return the exit status."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = [*launcher, "--nproc-per-node", str(process_count), "-m", "parlour_training", *arguments]
    with subprocess.Popen(command) as process:
        try:
            return process.wait()
        finally:
            process.terminate()


def parse_arguments() -> Namespace:
    parser = ArgumentParser("python -m parlour_training", description="Train a recipe, and print its result as JSON.")
    add_arguments(parser)
    add_launcher_arguments(parser)
    parser.add_argument("--out", type=Path, help="Output directory (runs/RECIPE-SEED). A run there is resumed.")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    try:
        require_training_extra()
        name, text = find_recipe(args.recipe)
        output_directory = args.out or Path("runs", f"{name}-{args.seed}")
        combinations = expand_sweep(text, dict(args.set))
        runs = [
            (parse_recipe(text, overrides), args.seed, get_run_directory(output_directory, settings), settings)
            for overrides, settings in zip(combinations, select_differing_settings(combinations), strict=True)
        ]
        if not (runs := [run for run in runs if not (run[2] / "checkpoint").exists()]):
            sys.exit(f"{output_directory} already holds a finished run. Give another --out or --seed.")
        if args.vllm_servers:
            recipe = select_server_recipe([run[0] for run in runs])
            signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
            with run_rollout_servers(recipe, args.vllm_servers, args.vllm) as gpu_count:
                sys.exit(run_under_torchrun(gpu_count, [*sys.argv[1:], "--vllm-servers", "0"]))
        with distributed.init_process_group():
            for run in runs:
                run_training(name, *run)
    except (InvalidRecipeError, ConfigurationError, BackendUnavailableError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command resumes from the last saved step.")


if __name__ == "__main__":
    main()
