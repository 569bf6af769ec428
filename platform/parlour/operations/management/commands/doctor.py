"""`parlour doctor`: diagnose the database, broker, storage, processes and dependencies."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.conf import settings
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.core.management import CommandParser

from parlour.accounts.models import User
from parlour.agents.models import Agent
from parlour.core.auto_migration import apply_pending_migrations
from parlour.core.base_command import ParlourCommand, ResultError
from parlour.operations.deployment_checks import list_security_errors
from parlour.operations.ports import LOOPBACK
from parlour.operations.status import list_service_statuses
from parlour.work.celery import app
from parlour_games.agents import ConfigurationError
from parlour_games.agents.factory import require_training_extra
from parlour_games.agents.vllm import check_version
from parlour_games.plugin_status import list_plugin_statuses

MIN_FREE_BYTES = 2e9


def check_database() -> list[str]:
    apply_pending_migrations()
    return []


def check_admin_exists() -> Iterator[str]:
    if not User.objects.filter(is_superuser=True).exists():
        yield "There is no admin. `parlour up` makes one, and so does `parlour createsuperuser`."


def check_broker() -> Iterator[str]:
    with app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
    if os.environ.get("DATABASE_URL") and not settings.REDIS_URL:
        yield "DATABASE_URL is set and REDIS_URL is not, so workers on other machines would get no work."


def check_storage() -> Iterator[str]:
    default_storage.delete(default_storage.save("doctor", ContentFile(b"")))
    if (free_bytes := shutil.disk_usage(settings.HOME).free) < MIN_FREE_BYTES:
        yield f"Only {free_bytes / 1e9:.1f} GB are free under {settings.HOME}. Make room, or move PARLOUR_HOME."


def check_processes() -> Iterator[str]:
    if missing_commands := [f"`{service.command}`" for service in list_service_statuses() if not service.processes]:
        yield f"Not running: {', '.join(missing_commands)}. `parlour up` starts them all."


def check_training_extra() -> Iterator[str]:
    try:
        require_training_extra()
    except ConfigurationError as error:
        yield str(error)


def check_vllm(program: str | None) -> Iterator[str]:
    """vLLM is optional, so its absence is a problem only if `program` names it."""
    names = [program] if program else ["vllm", "~/vllm/bin/vllm"]
    paths = {path for name in names if (path := shutil.which(os.path.expanduser(name)))}
    if program and not paths:
        yield f"{program} was not found."
    for path in sorted(paths):
        try:
            check_version(path)
        except ConfigurationError as error:
            yield str(error)


def check_api_keys() -> Iterator[str]:
    for agent in Agent.objects.filter(config__kind="remote"):
        if (name := agent.settings.api_key_env) and not os.environ.get(name):
            yield f"The agent {agent} needs {name} in the workers' environment."


def run_check(check: Callable[[], Iterable[str]], hint: str) -> list[str]:
    """Return the messages of `check` or, if it raises, the first line of the error followed by `hint`."""
    try:
        return list(check())
    except Exception as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        return [f"{cause}. {hint}"]


class Command(ParlourCommand):
    help = "Diagnose this installation, and print each failed check with a suggested fix."
    needs_database = False
    result_keys = ("ok", "problems")

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--vllm", help="The vLLM program to check. Default: vllm on PATH, and ~/vllm/bin/vllm.")

    def run(self, **options: Any) -> dict[str, Any]:
        problems = {
            "database": run_check(check_database, "Check DATABASE_URL, and that the server is running."),
            "broker": run_check(check_broker, "Check REDIS_URL, and that the server is running."),
            "storage": run_check(check_storage, "Check PARLOUR_STORAGE, and that this user may write there."),
            "models": list(check_training_extra()),
            "plugins": [status.error for status in list_plugin_statuses() if status.error],
            "vllm": list(check_vllm(options["vllm"])),
            "address": list_security_errors(LOOPBACK),
        }
        if not problems["database"]:
            problems |= {
                "admin": list(check_admin_exists()),
                "processes": list(check_processes()),
                "keys": list(check_api_keys()),
            }
        failed_checks = [name for name, messages in problems.items() if messages]
        result = {"ok": not failed_checks, "problems": problems}
        if failed_checks:
            raise ResultError(f"Failed checks: {', '.join(failed_checks)}.", result)
        return result

    def format_result(self, result: dict[str, Any]) -> str:
        return "\n".join(f"{name:<11}{' '.join(messages) or 'ok'}" for name, messages in result["problems"].items())
