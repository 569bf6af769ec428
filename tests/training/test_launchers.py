"""Two-process training with real launchers. They bind all interfaces, so they run in a loopback-only namespace."""

import json
import os
import shlex
import subprocess
import sys

import pytest
import torch

from tests.training.helpers import load_flat_weights, run_training

PROGRAM = """
import os, pathlib
from parlour_training import __main__, trainer

def run_training(self, *args, original=trainer.Trainer.run_training):
    base = [weight for weight in self.learner.model.parameters() if not weight.requires_grad]
    local_count = sum(getattr(weight, "_local_tensor", weight).numel() for weight in base)
    pathlib.Path("fraction-" + os.environ["RANK"]).write_text(str(local_count / sum(weight.numel() for weight in base)))
    original(self, *args)

trainer.Trainer.run_training = run_training
__main__.main()
"""
"""The training CLI, patched to write the fraction of the base weights that each rank holds."""
TORCHRUN_PREFIX = "torch.distributed.run --nnodes 2 --master-addr 127.0.0.1 --node-rank"
LAUNCHERS = {
    "accelerate": ["accelerate.commands.launch --multi_gpu --num_processes 2"],
    "torchrun on two nodes": [f"{TORCHRUN_PREFIX} 0", f"{TORCHRUN_PREFIX} 1"],
}


def run_isolated(script, **options):
    """Run `script` in new network and PID namespaces, so that its child processes exit with it."""
    unshare = "unshare --map-root-user --net --pid --mount-proc --kill-child"
    command = f"exec {unshare} sh -ec {shlex.quote(f'ip link set lo up; {script}')}"
    return subprocess.run(command, shell=True, capture_output=True, text=True, timeout=600, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "shard"),
    [("accelerate", "false"), ("torchrun on two nodes", "true")],
)
def test_two_processes_without_django_match_a_single_process(recipe, small, tmp_path, launcher, shard):
    """Three deals are split between two processes, so the ranks run different numbers of passes."""
    if run_isolated("true").returncode:
        pytest.skip("Needs unshare, ip, and permission to create a network namespace")
    changes = {"grpo.steps": 2, "grpo.groups": 3, "grpo.normalise": "tokens", "grpo.kl": 0.1, "evaluation.deals": 3}
    changes |= {"warm_start.steps": 1, "warm_start.deals": 3, "task.moment": "all", "machine.row_tokens": 64}
    _, reports = run_training(recipe(changes=changes), tmp_path / "one")
    (tmp_path / "django.py").write_text("raise ImportError('There is no Django here.')")
    (tmp_path / "program.py").write_text(PROGRAM)
    program = ["program.py", "avalon-reading-cpu", "--out", "two"]
    program += [f"--set={key}={json.dumps(value)}" for key, value in (small | changes).items()]
    program += [f"--set=machine.{key}={shard}" for key in ("shard", "recompute")]
    lines = [
        shlex.join([sys.executable, "-m", *launch_command.split(), *program]) for launch_command in LAUNCHERS[launcher]
    ]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}

    process = run_isolated(" & ".join(lines) + "; wait", env=env, cwd=tmp_path)

    assert process.returncode == 0, process.stderr
    assert {"checkpoint", "metric", "chance", "before", "after"} <= json.loads(process.stdout).keys()
    assert [float(path.read_text()) for path in tmp_path.glob("fraction-*")] == [0.5 if shard == "true" else 1] * 2
    logged = [json.loads(line) for line in (tmp_path / "two" / "metrics.jsonl").read_text().splitlines()]
    for key in "reward", "loss", "gradient_norm", "entropy":
        assert [row[key] for row in logged[2:]] == pytest.approx([r.metrics[key] for r in reports[2:]], rel=1e-4)
    assert torch.allclose(load_flat_weights(tmp_path / "two"), load_flat_weights(tmp_path / "one"), atol=1e-5)
