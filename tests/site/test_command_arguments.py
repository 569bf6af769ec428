"""Command-line arguments: subcommand position, case-insensitive names and file extensions."""

from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from parlour.core.base_command import move_subcommand_first
from parlour.matches.models import Collection
from parlour_evaluation.reports.management.commands.report import Command
from parlour_evaluation.reports.registry import REPORTS
from tests.logs.writers import run_command
from tests.studies.raters import RaterClient, create_open_study


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--collection first Reading", "reading --collection first"),
        ("--collection evaluation reading", "reading --collection evaluation"),
        ("--json reading --collection evaluation", "reading --json --collection evaluation"),
        ("reading --collection Reading", "reading --collection Reading"),
    ],
)
def test_subcommand_may_follow_options(arguments, expected):
    assert move_subcommand_first(arguments.split(), REPORTS) == expected.split()


def test_missing_subcommand_error_lists_choices(capsys):
    with pytest.raises(SystemExit):
        Command().run_from_argv(["parlour", "report", "--collection", "first"])
    assert f"name one of: {', '.join(REPORTS)}" in capsys.readouterr().err


def test_collection_lookup_is_case_insensitive_and_prefers_exact_match(db, admin_client, tmp_path):
    def count_exported(name):
        return run_command("export", "--collection", name, "--out", tmp_path / "games.jsonl")["exported"]

    for name in ("été", "Été"):
        run_command("play", "one-night", "--seed", 1, "--collection", name)
    assert count_exported("ÉTÉ") == admin_client.get("/api/v1/matches/?collection=ÉTÉ").json()["count"] == 2
    with pytest.raises(CommandError, match="already"):
        run_command("experiment", "evaluation", "--agent", "strong", "--games", 1, "--name", "Été")
    Collection.objects.create(name="Été")
    assert count_exported("été") == 2
    assert count_exported("Été") == 0
    with pytest.raises(CommandError, match="any of the collections été, Été"):
        count_exported("ÉTÉ")


def test_study_and_experiment_lookup_is_case_insensitive(db):
    study = create_open_study(name="My study", size=2)
    RaterClient(study).pass_comprehension_check().submit_all_ratings()
    study.close()
    assert run_command("study", "Analyse", "my study")["ratings"] == 2
    run_command("experiment", "evaluation", "--agent", "strong", "--games", 1, "--name", "Mine", "--queue")
    assert run_command("experiment", "cancel", "mine")["state"] == "cancelled"


@pytest.mark.parametrize(("name", "expects_warning"), [("first.csv", True), ("first.jsonl", False)])
def test_export_warns_about_misleading_extension(db, tmp_path, name, expects_warning):
    Collection.objects.create(name="first")
    call_command("export", collection="first", out=tmp_path / name, stdout=StringIO(), stderr=(stderr := StringIO()))
    assert ("JSON Lines" in stderr.getvalue()) == expects_warning
