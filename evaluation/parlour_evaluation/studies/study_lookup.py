"""Lookup of a study by the number or name that a command or a recipe gives."""

from parlour.core.name_lookup import find_by_name
from parlour_evaluation.studies.models import Study
from parlour_games.engine import InvalidInputError


def find_study(name: str) -> Study:
    """Return the study with this id or name. Raise InvalidInputError unless exactly one matches."""
    is_number = name.isdecimal() and len(name) < 10
    studies = list(Study.objects.filter(pk=name)) if is_number else find_by_name(Study.objects.all(), name)
    if len(studies) != 1:
        raise InvalidInputError(
            "Several studies have that name; give a number." if studies else "There is no such file or study."
        )
    return studies[0]
