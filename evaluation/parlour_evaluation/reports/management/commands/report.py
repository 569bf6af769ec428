"""The `parlour report` command: print a report on a collection as text, JSON, CSV, LaTeX or SVG."""

from argparse import SUPPRESS
from typing import Any

from django.core.management import CommandParser

from parlour.core.base_command import ParlourCommand
from parlour.matches import repository
from parlour.matches.models import Match
from parlour_evaluation.reports import formats, leaderboard
from parlour_evaluation.reports.base import COMMON_OPTIONS, ReportOptions, generate_report
from parlour_evaluation.reports.registry import REPORTS
from parlour_games.provenance import describe_mixed_components


class Command(ParlourCommand):
    help = "Print a report on a collection. An experiment's games are in a collection of the same name."
    subcommands = REPORTS
    result_keys = ("tables", "chance", "reference", "descriptors")

    def add_arguments(self, parser: CommandParser) -> None:
        subparsers = parser.add_subparsers(dest="report", required=True, metavar="REPORT")
        for report in REPORTS.values():
            subparser = subparsers.add_parser(report.name, help=report.description, description=report.description)
            subparser.add_argument("--collection", required=report is not leaderboard.REPORT, metavar="NAME")
            for name in (*COMMON_OPTIONS, *report.option_names):
                subparser.add_argument(f"--{name.replace('_', '-')}", help=ReportOptions.model_fields[name].description)
            subparser.add_argument("--table", metavar="KEY", help="Only this table. Its key follows its title.")
            subparser.add_argument(
                "--format", type=str.lower, choices=formats.FORMATS, help="Format of --table, or of the first table."
            )
            subparser.add_argument("--json", action="store_true", default=SUPPRESS, help="Print one JSON object.")

    def run(self, **options: Any) -> dict[str, Any]:
        collection_name = options["collection"]
        matches = (
            Match.objects.all() if collection_name is None else repository.get_collection(collection_name).matches.all()
        )
        generated_report = generate_report(REPORTS[options["report"]], matches, options)
        result, table_key, format_name = generated_report.to_json(), options["table"], options["format"]
        if table_key or format_name:
            self.text = formats.FORMATS[format_name or "text"].formatter(
                generated_report.get_table(table_key or next(iter(result["tables"]), ""))
            )
            for warning in describe_mixed_components(result["provenance"]):
                self.stderr.write(formats.sanitize_line(warning))
        else:
            self.text = formats.format_report_text(generated_report.result)
        return result

    def format_result(self, result: dict[str, Any]) -> str:
        return self.text
