"""`parlour checkpoint`: merge a checkpoint into its base model, or push it to a hub."""

from argparse import SUPPRESS
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser

from parlour.agents.models import Agent
from parlour.core.base_command import ParlourCommand
from parlour_games.agents import ConfigurationError
from parlour_games.agents.factory import require_training_extra
lazy from parlour_training.hub import copy_adapter_files, push_directory
lazy from parlour_training.merging import merge_checkpoint


class Command(ParlourCommand):
    help = "Merge a checkpoint into its base model, or push it to a Hugging Face hub with its model card."
    subcommands = ("merge", "push")

    def add_arguments(self, parser: CommandParser) -> None:
        subparsers = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
        merge_parser = subparsers.add_parser(
            "merge", help="Write the base model with the adapter added to its weights."
        )
        push_parser = subparsers.add_parser(
            "push", help="Upload to the hub at HF_ENDPOINT, with the token in HF_TOKEN."
        )
        for subparser in merge_parser, push_parser:
            subparser.add_argument("checkpoint", help="Its agent's name, or its directory.")
            dtype_help = "Of merged weights. float32, the default, is exact. A smaller type rounds small updates away."
            subparser.add_argument("--dtype", choices=("float32", "bfloat16", "float16"), help=dtype_help)
            subparser.add_argument("--json", action="store_true", default=SUPPRESS, help="Print one JSON object.")
        merge_parser.add_argument(
            "--out", required=True, type=Path, metavar="DIRECTORY", help="It must be new or empty."
        )
        push_parser.add_argument("repository", help="Such as my-lab/avalon-reader.")
        push_parser.add_argument("--merged", action="store_true", help="Upload the merged model, not the adapter.")
        push_parser.add_argument("--public", action="store_true", help="A new repository is otherwise private.")
        push_parser.add_argument("--update", action="store_true", help="Replace the model of an existing repository.")

    def run(self, **options: Any) -> dict[str, Any]:
        directory, dtype_name = find_checkpoint_directory(options["checkpoint"]), options["dtype"] or "float32"
        try:
            require_training_extra()
            if options["action"] == "merge":
                merge_checkpoint(directory, output_directory := options["out"].expanduser().resolve(), dtype_name)
                return {"directory": str(output_directory)}
            if options["dtype"] and not options["merged"]:
                raise CommandError("--dtype needs --merged.")
            # The system's temporary directory is often in memory, and too small for a model.
            with TemporaryDirectory(prefix="upload-", dir=settings.HOME) as temporary_directory:
                upload_directory = Path(temporary_directory, "model")
                if options["merged"]:
                    merge_checkpoint(directory, upload_directory, dtype_name)
                else:
                    copy_adapter_files(directory, upload_directory)
                repository_id = options["repository"]
                return push_directory(
                    upload_directory, repository_id, public=options["public"], update=options["update"]
                )
        except ConfigurationError as error:
            raise CommandError(error) from error

    def format_result(self, result: dict[str, Any]) -> str:
        if "directory" in result:
            return f"The merged model is in {result['directory']}."
        return f"Pushed to {result['url']}, commit {result['commit']}."


def find_checkpoint_directory(name: str) -> Path:
    """Return the adapter directory of the agent `name` or, if there is no such agent, the directory `name`."""
    if not Agent.objects.filter(name=name.strip().lower()).exists() and Path(name).is_dir():
        return Path(name)
    if not (agent := Agent.objects.get_by_name(name)).is_checkpoint:
        raise CommandError(f"{agent} is not a checkpoint.")
    return Path(agent.spec.adapter)
