"""The vLLM command line for `parlour serve`, and the check of vLLM's version."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path

from parlour_games.errors import ConfigurationError

LORA_RANKS = (16, 32, 64, 128, 256, 320, 512)
"""The supported values of vLLM's --max-lora-rank."""
MAX_LORAS = 8
MIN_VERSION = (0, 12)
INSTALL_COMMAND = "uv venv --python 3.14 ~/vllm && uv pip install --python ~/vllm 'vllm>=0.36'"
VERSION_TIMEOUT_SECONDS = 120
MIDDLEWARE_DIRECTORY = Path(__file__).with_name("vllm_middleware")
AUTH_MIDDLEWARE = "parlour_vllm_auth.ApiKeyMiddleware"
REASONING_PARSERS = {
    r"deepseek-r1|qwq": "deepseek_r1",
    r"deepseek-v3\.[12]": "deepseek_v3",
    r"deepseek-v4(?!\.)": "deepseek_v4",
    r"qwen3(?!.*(instruct|coder|base))": "qwen3",
    r"gemma-?4": "gemma4",
    r"gpt-oss": "openai_gptoss",
    r"glm-4\.[56]": "glm45",
    r"olmo-3.*think": "olmo3",
}
"""Parser names by model name pattern. A parser on a non-reasoning model would disable the reply grammar."""


def find_reasoning_parser(model: str) -> str:
    return next((parser for pattern, parser in REASONING_PARSERS.items() if re.search(pattern, model.lower())), "")


def make_reasoning_arguments(parser: str) -> list[str]:
    """Return the arguments that enable `parser`. As for local models, reasoning is off by default; a request enables it
    with `reasoning_effort`."""
    return ["--reasoning-parser", parser, "--default-chat-template-kwargs", json.dumps({"enable_thinking": False})]


def read_version(program: str) -> str:
    """Read the package metadata in the environment of `program` if it has one, as an old vLLM can fail on import."""
    site_packages = [str(path) for path in Path(program).resolve().parent.parent.glob("lib/python*/site-packages")]
    for distribution in distributions(name="vllm", path=site_packages):
        return distribution.version
    try:
        result = subprocess.run([program, "--version"], capture_output=True, text=True, timeout=VERSION_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ConfigurationError(f"`{program} --version` failed: {error}") from None
    return "".join(re.findall(r"(?im)^(?:vllm )?v?(\d+\.\d+\S*)$", result.stdout)[-1:])


def check_version(program: str) -> None:
    """Raise `ConfigurationError` if the vLLM executable `program` is older than `MIN_VERSION`."""
    version = read_version(program)
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    # A build from a source tree without tags reports version 0.1.dev.
    if numbers and numbers < MIN_VERSION and not version.startswith("0.1.dev"):
        raise ConfigurationError(
            f"{program} is vLLM {version}, which is too old: Parlour needs {'.'.join(map(str, MIN_VERSION))} or later. "
            f"Current releases need Python below 3.15. Install one with: {INSTALL_COMMAND}"
        )


def find_program(name: str) -> str:
    """Return the path of the vLLM executable `name`. Raises `ConfigurationError` if it is missing or too old."""
    if (program := shutil.which(name)) is None:
        raise ConfigurationError(
            f"{name} was not found. vLLM needs its own environment, with Python below 3.15: "
            f"{INSTALL_COMMAND}, then pass --vllm ~/vllm/bin/vllm."
        )
    check_version(program)
    return program


def build_serve_arguments(
    model: str, adapters: Mapping[str, str], host: str, port: int, gpus: int = 1, context: int | None = None
) -> list[str]:
    """Return the arguments of the `vllm` command. `adapters` maps served model names to adapter directories."""
    arguments = [
        "serve", model,
        "--host", host,
        "--port", str(port),
        "--tensor-parallel-size", str(gpus),
        "--load-format", "safetensors",
        # The model's own sampling defaults would otherwise apply on top of an agent's.
        "--generation-config", "vllm",
        "--enable-prefix-caching",
        "--enable-prompt-tokens-details",
        # A small model can otherwise use all of `max_tokens` on JSON whitespace.
        "--structured-outputs-config", json.dumps({"backend": "guidance", "disable_any_whitespace": True}),
    ]  # fmt: skip
    if context:
        arguments += ["--max-model-len", str(context)]
    if adapters:
        arguments += build_lora_arguments(len(adapters), max(map(read_lora_rank, adapters.values())))
        arguments += ["--lora-modules", *(json.dumps({"name": name, "path": path}) for name, path in adapters.items())]
    return arguments


def build_lora_arguments(adapter_count: int, max_rank: int) -> list[str]:
    supported_rank = next((rank for rank in LORA_RANKS if rank >= max_rank), max_rank)
    return ["--enable-lora", "--max-loras", str(min(adapter_count, MAX_LORAS)), "--max-lora-rank", str(supported_rank)]


def read_lora_rank(adapter_directory: str) -> int:
    return json.loads(Path(adapter_directory, "adapter_config.json").read_bytes())["r"]
