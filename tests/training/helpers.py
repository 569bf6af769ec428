import torch
from safetensors.torch import load_file

from parlour_training.lineage import WEIGHTS_FILE
from parlour_training.trainer import Trainer

SHORT_GAME = {
    "agent.max_tokens": 8,
    "agent.templates": {"digest.user": "$question"},
    "task": {
        "game": "one-night",
        "players": 4,
        "options": {"discussion_rounds": 1},
        "decisions": ["vote"],
        "opponents": "random",
    },
    "grpo.steps": 2,
    "grpo.groups": 1,
    "grpo.entropy": 0.1,
    "grpo.learning_rate": 0.05,
    "evaluation.deals": 2,
    "snapshots": {"count": 2, "deals": 2, "cross_play_deals": 1, "select": "last"},
}
"""Overrides of `avalon-outcome-cpu` for whole games in which the model makes one short decision per seat."""


class StopTrainingError(Exception):
    pass


def run_training(recipe, output_directory, seed=0, stop_at=None, recorded=()):
    reports = []

    def record_progress(progress):
        if progress.step == stop_at:
            raise StopTrainingError
        reports.append(progress)

    trainer = Trainer(recipe, seed, output_directory, recorded)
    trainer.run_training("test", output_directory / "checkpoint", record_progress)
    return trainer, reports


def load_flat_weights(output_directory):
    return torch.cat(
        [weight.flatten() for weight in load_file(output_directory / "checkpoint" / WEIGHTS_FILE).values()]
    )
