"""`parlour study`: create a study or export its design, analyse ratings, or export them for training."""

from typing import Any

from django.core.management import CommandParser

from parlour.core.base_command import ParlourCommand
from parlour_evaluation.stats.ratings import Json
from parlour_evaluation.studies import analysis_command, design_command
from parlour_evaluation.studies.design_file import export_design, format_design


def normalize_action(word: str) -> str:
    return word.lower().replace("analyse", "analyze")


def export_study_design(options: dict[str, Any]) -> Json:
    return export_design(analysis_command.load_study(options["source"]))


ACTIONS = {
    "create": (design_command.create_study_from_file, design_command.format_study_summary),
    "export": (export_study_design, format_design),
    **analysis_command.ACTIONS,
}


class Command(ParlourCommand):
    help = (
        "Create a study from a design file, or export a study's design; analyse a closed study, its archive or a "
        "ratings file; export a closed study's preferences or judge for training; or calibrate the analysis."
    )
    needs_database = False
    result_keys = ("pairs", "ratings", "scales", "arms", "skipped", "contrasts", "strengths")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("action", type=normalize_action, choices=list(ACTIONS))
        parser.add_argument("source", nargs="?", metavar="STUDY_OR_FILE", help="A file, or a study's number or name.")
        design_command.add_create_arguments(parser)
        analysis_command.add_arguments(parser)

    def run(self, **options: Any) -> Json:
        run_action, self.format_action_result = ACTIONS[options["action"]]
        return run_action(options)

    def format_result(self, result: Json) -> str:
        return self.format_action_result(result)
