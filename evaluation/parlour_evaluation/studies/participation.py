"""Raters' reservations, consent and submissions. Every change happens under the study's row lock.

Consent reserves the rater's games, or a live seat, until `Rater.held_until`. Each request renews the reservation.
"""

from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from parlour_evaluation.studies import assignment, interactive
from parlour_evaluation.studies.models import PROLIFIC_RESERVATION_TIMEOUT, Rater, Study, release_reservations
from parlour_evaluation.studies.stages import ACTIVE_STAGES, Stage


def has_vacancy(study: Study) -> bool:
    return interactive.has_vacancy(study) if study.is_interactive else assignment.has_capacity(study)


def get_unreserved_stages(study: Study) -> tuple[str, ...]:
    """Return the active stages that need no reservation, because the rater is seated or has rated every game."""
    seated_stages = (Stage.PLAYING, Stage.RATING) if study.is_interactive else ()
    return *seated_stages, Stage.POST_QUESTIONNAIRE


def release_expired_reservations(study: Study) -> None:
    """Release expired reservations. While other games are free, Prolific raters keep theirs for `hold_minutes`."""
    now = timezone.now()
    expired = study.raters.filter(held_until__lt=now)
    if not study.is_interactive:
        total_quota = study.get_kept_items().count() * study.ratings_per_game
        free_count = total_quota - assignment.get_active_assignments(study).count()
        if free_count >= study.count_games_per_rater(study.pairs.filter(kept=True).count()):
            cutoff = now + PROLIFIC_RESERVATION_TIMEOUT - timedelta(minutes=study.hold_minutes)
            expired = expired.filter(Q(prolific_pid="") | Q(held_until__lt=cutoff))
    release_reservations(expired)


@transaction.atomic
def renew_reservation(rater: Rater) -> bool:
    """Renew the rater's reservation, or make one. Return False if they need one and the study is full."""
    study = rater.study
    if rater.stage not in ACTIVE_STAGES:
        return True
    study.lock_and_check_state()
    rater.reload_state()
    is_unreserved = rater.stage in get_unreserved_stages(study)
    if study.state != Study.State.OPEN or rater.stage not in ACTIVE_STAGES or rater.excluded or is_unreserved:
        return True
    if rater.held_until is None:
        release_expired_reservations(study)
        if not (interactive.has_vacancy(study) if study.is_interactive else assignment.assign_games(rater)):
            return False
    rater.update_columns(held_until=rater.compute_reservation_expiry())
    return True


@transaction.atomic
def record_consent(rater: Rater) -> None:
    """Move to the guide with a reservation. If the study is full, the rater stays at `CONSENT`."""
    rater.study.lock_and_check_state(Study.State.OPEN)
    if has_vacancy(rater.study) and rater.transition_to(Stage.GUIDE, consented=timezone.now()):
        renew_reservation(rater)


@transaction.atomic
def store_answers(rater: Rater, forms: QuerySet, answers: dict[str, Any], *, final: bool) -> bool:
    """Replace the draft of the form in `forms`, or submit it. Return False if `forms` has no unsubmitted form.

    The last submission moves the rater to their next stage in the same transaction.
    """
    rater.study.lock_and_check_state(Study.State.OPEN, Study.State.PAUSED)
    rater.reload_state()
    if rater.stage != Stage.RATING or rater.excluded:
        return False
    updated_count = forms.filter(submitted=None).update(answers=answers, submitted=timezone.now() if final else None)
    if updated_count and final and not rater.pending_assignments.exists():
        rater.transition_to(Stage.POST_QUESTIONNAIRE if rater.study.post_questionnaire else Stage.DONE)
    return bool(updated_count)
