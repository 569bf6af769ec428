"""`parlour load`: loads a checkpoint into a running vLLM server and registers it as a remote agent."""

from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser
from pydantic import ValidationError

from parlour.agents.models import Agent
from parlour.core.base_command import ParlourCommand
from parlour_games.agents import BackendUnavailableError, ConfigurationError
from parlour_games.agents.example_requests import collect_example_requests
from parlour_games.agents.prompts import preview_prompt
from parlour_games.registry import get_game
from parlour_training.lineage import read_lineage
from parlour_training.recipe import describe_validation_error
from parlour_training.vllm_client import VllmClient


class Command(ParlourCommand):
    help = "Load a checkpoint into a running vLLM, verify that its adapter is applied, and add it as a remote agent."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("checkpoint", help="Its agent's name.")
        parser.add_argument("url", help="The server's base URL, which ends in /v1.")
        parser.add_argument("--api-key-env", default="", metavar="VARIABLE", help="The API key's environment variable.")

    def run(self, **options: Any) -> dict[str, Any]:
        agent = Agent.objects.get_by_name(options["checkpoint"])
        if not agent.is_checkpoint:
            raise CommandError(f"{agent} is not a checkpoint.")
        directory = Path(agent.spec.adapter)
        try:
            endpoint = {"base_url": options["url"], "api_key_env": options["api_key_env"]}
            # The directory name is unique, even among sites that share the server.
            spec = agent.spec.copy_with_changes(kind="remote", model=directory.name, adapter="", **endpoint)
            spec = spec.copy_with_changes(revision="")  # The server reports the adapter's name, not the base's commit.
            spec = spec.copy_with_changes(reasoning_effort="medium" if spec.thinking_tokens else "none")
            game = get_game(read_lineage(directory)["recipe"]["task"]["game"])
            client = VllmClient(spec, agent.spec.model)
            if spec.model not in client.model_names:
                client.load_adapter(spec.model, directory)
            prompts = [preview_prompt(spec, request).messages for request in collect_example_requests(game)]
            if not client.is_adapter_applied(spec.model, prompts):
                client.unload_adapter(spec.model)
                raise CommandError(
                    f"{client.url} loaded the adapter, but answers as the base does. No agent was added."
                )
        except ValidationError as error:
            raise CommandError(describe_validation_error(error.errors()[0])) from None
        except (ConfigurationError, BackendUnavailableError) as error:
            raise CommandError(error) from None
        about = f"The checkpoint {agent}, on a vLLM server."
        remote_agent, _ = Agent.objects.get_or_create(
            name=f"{agent}-vllm", defaults={"about": about, "config": spec.model_dump()}
        )
        if remote_agent.spec.model != spec.model:
            raise CommandError(f"It is loaded as {spec.model}, but the name {remote_agent} belongs to another agent.")
        remote_agent.config |= spec.model_dump(include=set(endpoint))
        remote_agent.save()
        return {"agent": remote_agent.name, "model": spec.model}
