"""`parlour restore`: load a backup file."""

from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from parlour.core.base_command import ParlourCommand
from parlour.operations.backups import restore_backup


class Command(ParlourCommand):
    help = "Load a backup into this installation, on either SQLite or Postgres."
    needs_database = False  # The backup's manifest determines which migrations to apply first.

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)
        parser.add_argument("--replace", action="store_true", help="Overwrite this installation's data.")

    def run(self, **options: Any) -> dict[str, Any]:
        try:
            with options["file"].open("rb") as file:
                return restore_backup(file, options["replace"])
        except OSError as error:
            raise CommandError(error) from error
