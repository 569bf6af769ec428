"""Launching a study, and the state transitions available to the views and the API."""

from collections.abc import Callable

from django.contrib.humanize.templatetags.humanize import apnumber
from django.db import transaction
from django.utils import timezone

from parlour_evaluation.studies.models import Pairing, Study
from parlour_evaluation.studies.pair_filters import apply_pair_filters
from parlour_games.engine import InvalidInputError


@transaction.atomic
def launch_study(study: Study) -> None:
    """Freeze a draft and open it. Raise InvalidInputError if its job is unfinished or too few pairs are kept."""
    study.lock_and_check_state(Study.State.DRAFT)
    if Pairing.objects.filter(study=study).exclude(state=Pairing.State.DONE).exists():
        raise InvalidInputError(
            "The models have not been timed yet." if study.is_interactive else "The games are not ready yet."
        )
    if not study.is_interactive:
        apply_pair_filters(study)
        if study.pairs.filter(kept=True).count() < (arm_count := len(study.arm_names)):
            raise InvalidInputError(
                f"This study needs at least {apnumber(arm_count)} pairs that pass the filters and were never public."
            )
    study.set_state(Study.State.OPEN, launched=timezone.now())


STATE_TRANSITIONS: dict[str, Callable[[Study], None]] = {
    "launch": launch_study,
    "pause": Study.pause,
    "resume": Study.resume,
    "close": Study.close,
}
