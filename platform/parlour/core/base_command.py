"""The base class of management commands: JSON output, error reporting and SIGTERM handling."""

import errno
import io
import json
import signal
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management import BaseCommand, CommandError, CommandParser
from django.db import OperationalError, connection
from django.db.migrations.exceptions import MigrationSchemaMissing

from parlour.core.auto_migration import apply_pending_migrations
from parlour_games.engine import InvalidInputError

STORAGE_ERRNOS = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EIO}


def escape_unprintable(text: str) -> str:
    """Escape unprintable characters, so that file names and contents cannot send control sequences to the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def move_subcommand_first(arguments: list[str], subcommands: Collection[str]) -> list[str] | None:
    """Return `arguments` with the subcommand first and in lower case, as argparse requires, or None without one."""
    indexes = [index for index, argument in enumerate(arguments) if argument.lower() in subcommands]
    if not indexes:
        return None
    # An option's value, such as an agent's name, may equal a subcommand, so prefer an argument that follows no option.
    positional_indexes = [
        index
        for index in indexes
        if not index or not arguments[index - 1].startswith("-") or arguments[index - 1] == "--json"
    ]
    index = (positional_indexes or indexes)[0]
    return [arguments[index].lower(), *arguments[:index], *arguments[index + 1 :]]


@contextmanager
def translate_errors() -> Iterator[None]:
    """Convert invalid input and full, read-only or unreachable storage to `CommandError`, which prints no traceback."""
    try:
        yield
    except InvalidInputError as error:
        raise CommandError(error) from error
    except (OperationalError, MigrationSchemaMissing) as error:
        raise CommandError(f"Cannot use the database {connection.settings_dict['NAME']}: {error}") from error
    except OSError as error:
        if error.errno not in STORAGE_ERRNOS:
            raise
        raise CommandError(f"Cannot access {error.filename or 'a file'}: {error.strerror}.") from error


class SigtermInterrupt(BaseException):
    """The process received SIGTERM."""


@contextmanager
def unwind_on_sigterm() -> Iterator[None]:
    """Run `finally` blocks, which remove temporary files, before SIGTERM ends the process."""

    def raise_terminated(*args: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise SigtermInterrupt

    previous_handler = signal.signal(signal.SIGTERM, raise_terminated)
    try:
        yield
    except SigtermInterrupt:
        sys.stdout.flush()
        signal.raise_signal(signal.SIGTERM)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


class ResultError(CommandError):
    """A failure that has a result: the command prints `result` as usual, then `message` on stderr, and exits with 1."""

    def __init__(self, message: str, result: dict[str, Any]) -> None:
        super().__init__(message)
        self.result = result


class ParlourCommand(BaseCommand):
    """`run` returns a result, which is printed as one JSON object with `--json` and by `format_result` without.

    With `--json`, a failure prints one object too: `error`, and null for each of `result_keys` that has no value.
    """

    requires_system_checks = ()
    suppressed_base_arguments = {
        "--version", "--verbosity", "--settings", "--pythonpath", "--traceback", "--no-color", "--force-color"
    }  # fmt: skip
    needs_database = True
    subcommands: Collection[str] = ()
    result_keys: Collection[str] = ()
    result_printed = False
    error_message = ""

    @unwind_on_sigterm()
    def run_from_argv(self, argv: list[str]) -> None:
        self.error_message = "Invalid arguments: see stderr."  # Until `handle` is reached.
        try:
            self.parse_and_execute(argv)
        except BaseException as error:
            if "--json" in argv and not self.result_printed and not (isinstance(error, SystemExit) and not error.code):
                self.print_result(self.add_error({}, self.error_message or repr(error)), as_json=True)
            raise

    def parse_and_execute(self, argv: list[str]) -> None:
        arguments = move_subcommand_first(argv[2:], self.subcommands)
        if self.subcommands and not arguments and not {"-h", "--help"} & {*argv}:
            self._called_from_command_line = True
            self.create_parser(*argv[:2]).error(f"name one of: {', '.join(self.subcommands)}")
        super().run_from_argv(argv[:2] + (arguments or argv[2:]))

    def create_parser(self, prog_name: str, subcommand: str, **kwargs: Any) -> CommandParser:
        parser = super().create_parser(prog_name, subcommand, **kwargs)
        parser.add_argument("--json", action="store_true", help="Print the result as one JSON object.")
        return parser

    def run(self, **options: Any) -> dict[str, Any] | None:
        raise NotImplementedError

    def format_result(self, result: dict[str, Any]) -> str:
        return "\n".join(f"{key}: {value}" for key, value in result.items())

    def handle(self, *args: Any, **options: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):  # An output that has no Δ or ± must not lose the whole result.
            sys.stdout.reconfigure(errors="backslashreplace")
        self.error_message = ""
        try:
            with translate_errors():
                if self.needs_database:
                    apply_pending_migrations()
                result = self.run(**options)
        except CommandError as error:
            self.error_message = str(error)
            if isinstance(error, ResultError):
                as_json = options["json"]
                self.print_result(self.add_error(error.result, str(error)) if as_json else error.result, as_json)
            raise
        if result is not None:
            self.print_result(result, options["json"])

    def add_error(self, result: dict[str, Any], message: str) -> dict[str, Any]:
        return dict.fromkeys(self.result_keys) | result | {"error": message}

    def print_result(self, result: dict[str, Any], as_json: bool) -> None:
        self.stdout.write(json.dumps(result, allow_nan=False) if as_json else self.format_result(result))
        self.result_printed = True
