"""`parlour backup`: write the database and the checkpoints to one file."""

from pathlib import Path
from typing import Any

from django.core.management import CommandError, CommandParser

from parlour.core.base_command import ParlourCommand
from parlour.operations.backups import create_backup


class Command(ParlourCommand):
    help = "Save the database and the checkpoints to one new file. The site can keep running."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path)

    def run(self, **options: Any) -> dict[str, Any]:
        path = options["file"]
        if path.exists():
            raise CommandError(f"{path} exists already, and a backup overwrites nothing.")
        try:
            return create_backup(path)
        except OSError as error:
            raise CommandError(f"Could not write {path}: {error.strerror}.") from error
