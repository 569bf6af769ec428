"""`parlour intervene`: edit the messages of a collection, and print the effects."""

from typing import Any, get_args

from django.core.management import CommandParser

from parlour.core.argument_types import parse_positive_int
from parlour.core.base_command import ParlourCommand, ResultError
from parlour.work.foreground import run_in_foreground
from parlour_evaluation.interventions.api import InterventionSerializer
from parlour_evaluation.interventions.creation import create_intervention
from parlour_evaluation.interventions.plan import InterventionPlan
from parlour_evaluation.interventions.results import build_result, serialize_result
from parlour_evaluation.reports.formats import format_report_text


class Command(ParlourCommand):
    help = "Remove, replace, rewrite or reassign messages, continue the games, and print the effects against a placebo."

    def add_arguments(self, parser: CommandParser) -> None:
        for name, field in InterventionPlan.model_fields.items():
            flag = name if field.is_required() else f"--{name.replace('_', '-')}"
            default = f" Default: {field.default}." if field.default and not field.is_required() else ""
            parser.add_argument(flag, choices=get_args(field.annotation) or None, help=f"{field.description}{default}")
        parser.add_argument("--collection", required=True, help="The games to take messages from.")
        parser.add_argument("--budget", type=parse_positive_int, metavar="TOKENS", help="Needed for a remote model.")

    def run(self, **options: Any) -> dict[str, Any]:
        settings = {name: options[name] for name in InterventionPlan.model_fields if options[name] is not None}
        intervention = create_intervention(options["collection"], settings, budget=options["budget"])
        run_in_foreground(intervention, "message")
        result = build_result(intervention)
        data = dict(InterventionSerializer(intervention).data) | {"results": serialize_result(result)}
        self.text = format_report_text(result) if result.tables else ""
        if intervention.state != intervention.State.DONE:
            resume_hint = f" Its page, {intervention.get_absolute_url()}, can resume it." if intervention.total else ""
            raise ResultError(f"{intervention.error or 'The intervention was cancelled.'}{resume_hint}", data)
        return data

    def format_result(self, result: dict[str, Any]) -> str:
        return self.text or "The writer gave no valid reply, so no message was edited."
