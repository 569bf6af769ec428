"""The `create` and `export` actions of `parlour study`, which read and write design files."""

from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError, CommandParser
from django.urls import reverse

from parlour.core.auto_migration import apply_pending_migrations
from parlour.work.foreground import run_in_foreground
from parlour_evaluation.studies.design_file import create_study_from_design, read_design
from parlour_evaluation.studies.lifecycle import launch_study
from parlour_evaluation.studies.models import Pairing, Study
from parlour_games.engine import InvalidInputError


def add_create_arguments(parser: CommandParser) -> None:
    group = parser.add_argument_group("create")
    group.add_argument("--name", help="The study's name, in place of the one in the design file.")
    modes = group.add_mutually_exclusive_group()
    modes.add_argument("--launch", action="store_true", help="Launch the study once its games are ready.")
    modes.add_argument("--queue", action="store_true", help="Enqueue its games for the site's batch worker.")


def create_study_from_file(options: dict[str, Any]) -> dict[str, Any]:
    """Create a study from the design file `options["source"]`, and return its summary.

    Raise CommandError if the file is invalid, or if the study's games or its launch fail.
    """
    if not options["source"]:
        raise CommandError("Give a design file.")
    apply_pending_migrations()
    path = Path(options["source"])
    try:
        with path.open("rb") as file:
            study = create_study_from_design(read_design(file), options["name"])
    except OSError as error:
        raise CommandError(f"{path} cannot be read: {error.strerror}.") from error
    except InvalidInputError as error:
        raise CommandError(f"{path}: {error}") from error
    try:
        if hasattr(study, "pairing") and not options["queue"]:
            run_pairing(study.pairing)
        if options["launch"]:
            launch_study(study)
    except InvalidInputError as error:
        raise CommandError(f"Study {study.pk} remains a draft. {error}") from error
    return summarize_study(study)


def run_pairing(job: Pairing) -> None:
    """Run `job` in this process, or wait for the worker that claimed it. Raise InvalidInputError if it fails."""
    run_in_foreground(job, "game")
    if job.state != Pairing.State.DONE:
        raise InvalidInputError(f"Its games stopped after {job.done} of {job.total}. {job.error}")


def summarize_study(study: Study) -> dict[str, Any]:
    return {
        "id": study.pk,
        "name": study.name,
        "state": study.state,
        "arms": study.labels,
        "pairs": None if study.is_interactive else study.pairs.filter(kept=True).count(),
        "page": settings.PUBLIC_URL + study.get_absolute_url(),
        "link": settings.PUBLIC_URL + reverse("study-join", args=[study.link]),
    }


def format_study_summary(summary: dict[str, Any]) -> str:
    pair_text = f", with {summary['pairs']:,} pairs" if summary["pairs"] else ""
    state = "a draft" if summary["state"] == Study.State.DRAFT else summary["state"]
    return (
        f"Study {summary['id']}, {summary['name']}, is {state}{pair_text}. Arms: {', '.join(summary['arms'])}.\n"
        f"Its page: {summary['page']}\nThe raters' link: {summary['link']}"
    )
