"""Signal receiver that blocks publishing the matches of a running study."""

from typing import Any

from django.db.models import QuerySet

from parlour.matches.models import Match
from parlour_evaluation.studies.models import Study
from parlour_games.engine import InvalidInputError


def block_publishing_rated_matches(matches: QuerySet[Match], **kwargs: Any) -> None:
    """Raise InvalidInputError if an open or paused study rates any of `matches`: a public replay reveals the arm."""
    running_studies = Study.objects.filter(state__in=[Study.State.OPEN, Study.State.PAUSED])
    paired_study = running_studies.filter(pairs__kept=True, pairs__items__match__in=matches).first()
    if study := paired_study or running_studies.filter(raters__sitting__match__in=matches).first():
        raise InvalidInputError(f"Some of these games are being rated blind in “{study}”. Close that study first.")
