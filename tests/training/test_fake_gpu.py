"""Training runs on a fake GPU, which rejects tensors that remain on the host."""

import json
import subprocess
import sys

import pytest
import torch

from parlour_training.lineage import read_lineage
from tests.training.helpers import StopTrainingError, load_flat_weights, run_training

SHORT_RUN_OVERRIDES = {
    "grpo.steps": 2,
    "grpo.group_size": 2,
    "evaluation.deals": 2,
    "agent.top_p": 0.9,
    "machine.save_every": 1,
}
WARM_START_OVERRIDES = {"warm_start.steps": 2, "warm_start.deals": 2, "agent.max_tokens": 160, "grpo.kl": 0.01}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("one-night-steering-cpu", WARM_START_OVERRIDES),
        ("werewolf-joint-6-cpu", {"machine.recompute": True}),
    ],
    ids=["a warm start", "several seats"],
)
def test_run_resumed_on_a_gpu_matches_a_cpu_run(recipe, small, tmp_path, name, changes):
    changes = SHORT_RUN_OVERRIDES | changes
    run_training(recipe(name, changes), tmp_path / "host")
    with pytest.raises(StopTrainingError):
        run_training(recipe(name, changes), tmp_path / "gpu", stop_at=2)

    command = [sys.executable, "-m", "tests.training.fake_gpu", name, "--out", str(tmp_path / "gpu")]
    command += [f"--set={key}={json.dumps(value)}" for key, value in (small | changes).items()]
    subprocess.run(command, check=True)

    host, gpu = (read_lineage(tmp_path / device / "checkpoint") for device in ("host", "gpu"))
    assert gpu["device"] == "card, float32"
    assert gpu["held_out"] == host["held_out"]
    torch.testing.assert_close(
        load_flat_weights(tmp_path / "gpu"), load_flat_weights(tmp_path / "host"), atol=1e-4, rtol=0
    )
