"""`parlour plugins`: list the installed plugins' entry points and their load errors."""

from typing import Any

from parlour.core.base_command import ParlourCommand, ResultError
from parlour_games.plugin_status import list_plugin_statuses


class Command(ParlourCommand):
    help = "List the games, rewards, log formats and agents of the installed plugins, and why any fails to load."
    needs_database = False
    result_keys = ("plugins",)

    def run(self, **options: Any) -> dict[str, Any]:
        statuses = list_plugin_statuses()
        result = {"plugins": [status._asdict() for status in statuses]}
        if errors := [status.error for status in statuses if status.error]:
            raise ResultError("\n".join(errors), result)
        return result

    def format_result(self, result: dict[str, Any]) -> str:
        rows = [
            [f"{row['distribution']} {row['version']}", row["group"], row["name"], "failed" if row["error"] else "ok"]
            for row in result["plugins"]
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
        return "\n".join(lines) or "No plugin is installed."
