"""`parlour serve`: start a vLLM server for a model and its LoRA adapters."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from typing import Any

from django.core.management import CommandError, CommandParser

from parlour.agents.models import Agent
from parlour.core.argument_types import parse_positive_int
from parlour.core.base_command import ParlourCommand
from parlour.core.limits import LOOPBACK_HOSTS
from parlour_games.agents import ConfigurationError, vllm


class Command(ParlourCommand):
    help = "Start vLLM for a model and for all of its checkpoints. Arguments after -- go to vLLM."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("model", help="A hub id, a directory, or the name of a local agent or checkpoint.")
        parser.add_argument("--host", default="127.0.0.1", help="Any other than loopback needs VLLM_API_KEY.")
        parser.add_argument("--port", type=parse_positive_int, default=8001)
        parser.add_argument("--gpus", type=parse_positive_int, default=1, help="Split the model over this many GPUs.")
        parser.add_argument("--context", type=parse_positive_int, help="Context length. Lower it to save memory.")
        parser.add_argument(
            "--reasoning-parser", metavar="NAME", help="vLLM's parser, or none. Default: by the model's name."
        )
        parser.add_argument("--vllm", default="vllm", help="The vLLM executable.")
        parser.add_argument("--print", action="store_true", help="Print the command instead of running it.")
        parser.add_argument("extra", nargs="*", default=[], help="More arguments for vLLM.")

    def run(self, **options: Any) -> dict[str, Any]:
        local_agents = Agent.objects.filter(config__kind="local")
        named_agent = local_agents.filter(name=options["model"]).first()
        model = named_agent.spec.model if named_agent else options["model"]
        checkpoints = [agent for agent in local_agents.filter(config__model=model) if agent.is_checkpoint]
        revisions = [agent.settings.revision for agent in (named_agent, *reversed(checkpoints)) if agent]
        revision = next(filter(None, revisions), "")
        adapters = {
            agent.name: agent.spec.adapter for agent in checkpoints if agent.settings.revision in ("", revision)
        }
        host, port, extra_arguments = options["host"], options["port"], options["extra"]
        overrides = parse_overrides(extra_arguments)
        has_key = bool(os.environ.get("VLLM_API_KEY"))
        if (overrides.host or host) not in LOOPBACK_HOSTS and not has_key:
            raise CommandError(
                f"Set VLLM_API_KEY before listening on {overrides.host or host}, or anyone could use the server."
            )
        try:
            arguments = vllm.build_serve_arguments(model, adapters, host, port, options["gpus"], options["context"])
        except OSError as error:
            raise CommandError(f"A checkpoint of {model} cannot be read: {error}") from error
        arguments += ["--revision", revision] if revision else []
        # The trainer's rollouts need the grammar from the first token, which a reasoning parser would delay.
        is_for_training = os.environ.get("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "").lower() in ("1", "true")
        default_parser = "none" if is_for_training else vllm.find_reasoning_parser(model) or "none"
        if (parser := options["reasoning_parser"] or default_parser) != "none" and not overrides.reasoning_parser:
            arguments += vllm.make_reasoning_arguments(parser)
        # vLLM would otherwise report the machine and the model to its maintainers.
        environment = {"VLLM_NO_USAGE_STATS": os.environ.get("VLLM_NO_USAGE_STATS", "1")}
        if has_key:
            arguments += ["--middleware", vllm.AUTH_MIDDLEWARE]
            import_paths = [str(vllm.MIDDLEWARE_DIRECTORY), os.environ.get("PYTHONPATH")]
            environment["PYTHONPATH"] = os.pathsep.join(filter(None, import_paths))
        command = [options["vllm"], *arguments, *extra_arguments]
        if options["print"]:
            return {"command": command, "environment": environment, "models": [model, *adapters]}
        try:
            program = vllm.find_program(options["vllm"])
        except ConfigurationError as error:
            raise CommandError(error) from error
        print(f"Add a remote agent at http://{host}:{port}/v1 for any of: {', '.join([model, *adapters])}", flush=True)
        return os.execve(program, command, os.environ | environment)

    def format_result(self, result: dict[str, Any]) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in result["environment"].items()]
        return " ".join([*assignments, shlex.join(result["command"])])


def parse_overrides(extra_arguments: list[str]) -> Namespace:
    """Return the options among vLLM's own arguments that take precedence over this command's."""
    parser = ArgumentParser(prog="vllm serve", add_help=False)
    parser.add_argument("--host")
    parser.add_argument("--reasoning-parser", "--reasoning_parser")
    return parser.parse_known_args(extra_arguments)[0]
