"""Starts vLLM rollout servers on some of this machine's GPUs, for the duration of a training run."""

__lazy_modules__ = ["torch"]

import os
import socket
import subprocess
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from parlour_games.agents import ConfigurationError, vllm
from parlour_training.recipe import Recipe

HOST = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 3600
"""A server may have to download its model."""


def add_launcher_arguments(parser: ArgumentParser) -> None:
    help_text = "Start N vLLM servers for rollouts, each on one of the last N GPUs, and train on the others."
    parser.add_argument("--vllm-servers", type=int, default=0, metavar="N", help=help_text)
    parser.add_argument("--vllm", default="vllm", metavar="PROGRAM", help="The vLLM executable.")


def list_gpu_ids() -> list[str]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.replace(",", " ").split() if visible is not None else [*map(str, range(torch.cuda.device_count()))]


@contextmanager
def run_rollout_servers(recipe: Recipe, server_count: int, program: str) -> Iterator[int]:
    """Start the servers, set their URLs in this process's environment, and yield the training GPU count.

    It must be entered before CUDA is initialised. Raises `ConfigurationError` if a server cannot start.
    """
    gpu_ids = list_gpu_ids()
    if not 0 < server_count < len(gpu_ids):
        raise ConfigurationError(
            f"--vllm-servers {server_count} must leave a GPU for the trainer, and {len(gpu_ids)} are visible."
        )
    if recipe.machine.servers is not None:
        raise ConfigurationError("Remove machine.servers from the recipe, or leave out --vllm-servers.")
    program = vllm.find_program(program)
    with ExitStack() as stack:
        processes = {}
        for gpu_id, port in zip(gpu_ids[-server_count:], find_free_ports(server_count), strict=True):
            environment = {"VLLM_NO_USAGE_STATS": "1"} | os.environ
            environment |= {"CUDA_VISIBLE_DEVICES": gpu_id, "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
            environment.pop("VLLM_API_KEY", None)
            command = [program, *build_rollout_server_arguments(recipe, port)]
            processes[port] = stack.enter_context(subprocess.Popen(command, env=environment, stdout=sys.stderr))
            stack.callback(processes[port].terminate)
        for port, process in processes.items():
            wait_until_serving(process, port)
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpu_ids[:-server_count])
        os.environ["PARLOUR_TRAIN_SERVERS"] = " ".join(f"http://{HOST}:{port}/v1" for port in processes)
        yield len(gpu_ids) - server_count


def build_rollout_server_arguments(recipe: Recipe, port: int) -> list[str]:
    rank = vllm.read_lora_rank(recipe.start) if os.path.isdir(recipe.start) else recipe.lora.rank
    arguments = vllm.build_serve_arguments(recipe.agent.model, {}, HOST, port, context=recipe.agent.context)
    arguments += vllm.build_lora_arguments(vllm.MAX_LORAS, rank)
    return arguments + (["--revision", recipe.agent.revision] if recipe.agent.revision else [])


def find_free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def wait_until_serving(process: subprocess.Popen, port: int) -> None:
    """vLLM binds its port early, but accepts connections only once its model is loaded."""
    deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((HOST, port)) == 0:
                return
        time.sleep(0.2)
    raise ConfigurationError(f"The vLLM server for port {port} did not start. Its output is above.")
