"""`--vllm-servers`, with a mock of vLLM as the program."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from parlour_games.agents import ConfigurationError
from parlour_training.vllm_launcher import run_rollout_servers

MOCK_PROGRAM = """#!{python}
import json, os, sys
if "--version" in sys.argv:
    sys.exit(print("0.36.0"))
with open({log!r}, "w") as log:
    json.dump({{"arguments": sys.argv, "gpus": os.environ["CUDA_VISIBLE_DEVICES"], "pid": os.getpid()}}, log)
sys.path.insert(0, {root!r})
from tests.training.vllm_mock import create_mock_server
create_mock_server(sys.argv[2], int(sys.argv[sys.argv.index("--port") + 1])).serve_forever()
"""


def write_program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


@pytest.mark.slow
def test_one_command_starts_a_server_trains_and_stops_it(small, tmp_path):
    log_path, root = tmp_path / "server.json", str(Path(__file__).parents[2])
    program = write_program(tmp_path / "vllm", MOCK_PROGRAM.format(python=sys.executable, log=str(log_path), root=root))
    changes = small | {"grpo.steps": 1, "grpo.groups": 1, "grpo.group_size": 2, "evaluation.deals": 2}
    command = [sys.executable, "-m", "parlour_training", "avalon-reading-cpu", "--out", tmp_path / "run"]
    command += [f"--set={key}={json.dumps(value)}" for key, value in changes.items()]
    command += ["--vllm-servers", "1", "--vllm", program]
    result = subprocess.run(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": "98,99"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert Path(json.loads(result.stdout)["checkpoint"]).is_dir()
    server = json.loads(log_path.read_text())
    assert server["gpus"] == "99"
    assert "--enable-lora" in server["arguments"]
    assert not psutil.pid_exists(server["pid"])


def test_server_that_exits_is_reported(recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "98,99")
    program = write_program(tmp_path / "vllm", "#!/bin/sh\necho 0.36.0\n")
    with pytest.raises(ConfigurationError, match="did not start"), run_rollout_servers(recipe(), 1, program):
        pass


def test_trainer_needs_a_gpu_of_its_own(recipe, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    with pytest.raises(ConfigurationError, match="must leave a GPU"), run_rollout_servers(recipe(), 2, "vllm"):
        pass
