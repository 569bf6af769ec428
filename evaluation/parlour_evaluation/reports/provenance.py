"""The provenance of a report: the software that generated it, and the software and models that played its games."""

from functools import cached_property
from typing import Any

from django.db.models import QuerySet

from parlour.matches.repository import summarize_match_provenance
from parlour_games.provenance import Json, describe_mixed_components, describe_provenance


class ReportProvenance:
    """It names models and packages, so only staff may see it. Its query runs on first use."""

    def __init__(self, matches: QuerySet[Any]) -> None:
        """`matches` can be any rows with a match's `provenance`."""
        self._matches = matches

    @cached_property
    def summary(self) -> Json:
        return summarize_match_provenance(self._matches)

    @property
    def warnings(self) -> list[str]:
        return describe_mixed_components(self.summary)

    @property
    def description(self) -> str:
        """The generating software, and the components that have one value in all games. `warnings` has the others."""
        shared = [f"{name} {next(iter(values))}" for name, values in self.summary["games"].items() if len(values) == 1]
        played_with = f" Games: {', '.join(shared)}." if shared else ""
        return f"Report: {describe_provenance(self.summary['generated_by'])}.{played_with}"
