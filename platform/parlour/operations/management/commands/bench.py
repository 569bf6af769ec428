"""`parlour bench`: run a benchmark from `parlour_bench`."""

from importlib import import_module
from typing import Any

from django.core.management import CommandError, CommandParser

from parlour.core.base_command import ParlourCommand

BENCHMARKS = {
    "engine": "parlour_bench.engine",
    "fanout": "parlour_bench.fanout",
    "tables": "parlour_bench.tables",
    "pages": "parlour_bench.pages",
    "rollout": "parlour_bench.rollout",
    "grpo": "parlour_bench.grpo",
    "recipe": "parlour_bench.recipe",
}


class Command(ParlourCommand):
    help = "Measure Parlour and a peer side by side. A ratio above 1 means that Parlour is faster."
    result_keys = ("ours", "peer", "peer_name", "ratio")
    needs_database = False

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("what", type=str.lower, choices=BENCHMARKS)

    def run(self, **options: Any) -> dict[str, Any]:
        try:
            return import_module(BENCHMARKS[options["what"]]).run()
        except ModuleNotFoundError as error:
            raise CommandError(f"This benchmark needs {error.name}: pip install '.[train,server,bench]'") from error
