"""The `parlour experiment` command: run a preset, or list, show, cancel or resume experiments."""

import shlex
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction
from typing import Any, get_origin

from django.core.management import CommandError, CommandParser

from parlour.core.argument_types import parse_key_value, parse_positive_int
from parlour.core.base_command import ParlourCommand, ResultError
from parlour.core.name_lookup import find_by_name
from parlour.work.foreground import run_in_foreground
from parlour_evaluation.experiments.api import ExperimentSerializer
from parlour_evaluation.experiments.creation import create_experiment, get_default_budget, prepare_plan
from parlour_evaluation.experiments.models import Experiment
from parlour_evaluation.experiments.plan import CostEstimate, Plan
from parlour_evaluation.experiments.presets import PRESETS, Preset
from parlour_evaluation.reports import formats
from parlour_evaluation.reports.base import generate_report
from parlour_evaluation.reports.registry import REPORTS

FLAG_NAMES = {"agents": "agent", "opponents": "opponent", "efforts": "effort", "options": "set"}
ACTIONS = {
    "list": "List the experiments.",
    "show": "Print an experiment's state, and its report so far.",
    "cancel": "Stop an experiment, keeping the games that have ended.",
    "resume": "Play the games that an experiment is missing.",
}


def add_plan_arguments(parser: ArgumentParser, preset: Preset) -> None:
    for name in preset.fields:
        field_info = Plan.model_fields[name]
        default = preset.defaults.get(name, field_info.default)
        argument_kwargs: dict[str, Any] = {"metavar": FLAG_NAMES.get(name, name).upper()}
        if name == "options":
            argument_kwargs = {"type": parse_key_value, "action": "append", "metavar": "OPTION=VALUE"}
        elif field_info.annotation is bool:
            argument_kwargs = {"action": BooleanOptionalAction}
        elif get_origin(field_info.annotation) is list:
            argument_kwargs |= {"action": "extend", "nargs": "+"}
        default_text = " ".join(default) if isinstance(default, list) else default
        help_text = field_info.description
        if default_text not in ("", {}):
            help_text = f"{help_text} Default: {default_text}."
        parser.add_argument(
            f"--{FLAG_NAMES.get(name, name).replace('_', '-')}", dest=name, help=help_text, **argument_kwargs
        )


def format_cost(cost: CostEstimate, budget: int | None) -> str:
    if not cost.calls:
        return f"{cost.games:,} games: no model calls."
    return (
        f"{cost.games:,} games: about {cost.calls:,} model calls with {cost.prompt_tokens:,} prompt tokens, and "
        f"{cost.reply_tokens:,} in replies of full length, if models play and talk as long as bots do."
        + (f" The run stops at its budget of {budget:,} tokens." if budget else "")
    )


def format_state(data: dict[str, Any]) -> str:
    """Return a one-line status from `data`, a serialized experiment."""
    counts = f"{data['done']:,} of {data['total']:,} games, {data['tokens']:,} tokens"
    return f"{data['name']} is {data['state']}: {counts}. {data['error']}".strip()


class Command(ParlourCommand):
    help = "Run an experiment and print its report, or manage those that exist."
    subcommands = (*PRESETS, *ACTIONS)

    def add_arguments(self, parser: CommandParser) -> None:
        subparsers = parser.add_subparsers(dest="action", required=True, metavar="PRESET|ACTION")
        for name, help_text in ({preset.name: preset.description for preset in PRESETS.values()} | ACTIONS).items():
            subparser = subparsers.add_parser(name, help=help_text, description=help_text)
            if name in PRESETS:
                add_plan_arguments(subparser, PRESETS[name])
                subparser.add_argument("--name", default="", help="Also the name of the experiment's collection.")
                subparser.add_argument("--priority", type=int, default=0, help="Higher goes first.")
                subparser.add_argument("--estimate", action="store_true", help="Only print the cost estimate.")
            elif name != "list":
                subparser.add_argument("name")
            if name in PRESETS or name == "resume":
                subparser.add_argument(
                    "--budget", type=parse_positive_int, metavar="TOKENS", help="Stop at this many tokens."
                )
                subparser.add_argument("--queue", action="store_true", help="Enqueue it for the site's batch worker.")
            subparser.add_argument("--json", action="store_true", default=SUPPRESS, help="Print one JSON object.")

    def run(self, **options: Any) -> dict[str, Any]:
        action = options["action"]
        if action == "list":
            experiments = list(ExperimentSerializer(Experiment.objects.all(), many=True).data)
            self.text = "\n".join(map(format_state, experiments)) or "There are no experiments yet."
            return {"experiments": experiments}
        if action in PRESETS:
            settings = {name: options[name] for name in PRESETS[action].fields if options[name] is not None}
            plan, cost = prepare_plan(settings | {"preset": action, "options": dict(options["options"] or ())})
            budget = options["budget"] or get_default_budget(plan, cost)
            self.text = format_cost(cost, budget)
            if options["estimate"]:
                return cost._asdict() | {"tokens": cost.tokens, "budget": budget}
            experiment = create_experiment(plan, cost, options["name"], budget, priority=options["priority"])
            self.stderr.write(f"{experiment.name}. {self.text}", style_func=str)
        else:
            experiment = self.apply_action(action, options)
        if options.get("queue"):
            experiment.enqueue()
        elif action in PRESETS or action == "resume":
            self.run_to_completion(experiment)
        return self.build_result(experiment)

    def apply_action(self, action: str, options: dict[str, Any]) -> Experiment:
        experiments = find_by_name(Experiment.objects.all(), options["name"])
        if len(experiments) != 1:
            raise CommandError(f"There is no experiment called {options['name']!r}. See `parlour experiment list`.")
        [experiment] = experiments
        if action == "cancel":
            experiment.cancel()
        elif action == "resume" and (options["budget"] or not experiment.active):
            # If its process was killed, the state is still RUNNING. It is reclaimed when its lease expires.
            experiment.resume_with_budget(options["budget"] or experiment.budget)
        experiment.refresh_from_db()
        return experiment

    def run_to_completion(self, experiment: Experiment) -> None:
        """Run `experiment` in this process, or poll it if a worker claimed it first. Raises `ResultError` if it fails
        or is cancelled."""
        run_in_foreground(
            experiment,
            "game",
            lambda: experiment.outage or (f"{experiment.tokens:,} tokens" if experiment.tokens else ""),
        )
        if experiment.state != Experiment.State.DONE:
            state = format_state(dict(ExperimentSerializer(experiment).data))
            message = f"{state}\nTo resume: parlour experiment resume {shlex.quote(experiment.name)}"
            self.text = ""
            raise ResultError(message, dict(ExperimentSerializer(experiment).data) | {"results": None})

    def build_result(self, experiment: Experiment) -> dict[str, Any]:
        result = dict(ExperimentSerializer(experiment).data) | {"results": None}
        self.text = "\n".join([format_state(result), *(f"{arm}: {name}" for arm, name in experiment.arms.items())])
        if experiment.collection.matches.exists():
            report = REPORTS[experiment.preset.report]
            generated_report = generate_report(
                report, experiment.collection.matches.all(), {"game": experiment.plan.game}
            )
            self.text += f"\n\n{formats.format_report_text(generated_report.result)}"
            result["results"] = generated_report.to_json()
        return result

    def format_result(self, result: dict[str, Any]) -> str:
        return self.text
