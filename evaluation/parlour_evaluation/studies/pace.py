"""Run-time extension of an interactive study's step time limits, so that slow models do not time out."""

from dataclasses import replace
from math import ceil
from typing import Any

from django.db import transaction
from django.db.models import QuerySet

from parlour.matches.models import Match
from parlour.matches.study_meta import StudyMeta
from parlour.work.celery import enqueue_task
from parlour_evaluation.studies.models import MAX_STEP_SECONDS, PACE_CATEGORIES, Study
from parlour_evaluation.studies.pace_calibration import SAFETY_FACTOR

MAX_EXTENSION_FACTOR = 3
"""Cap on a time limit, as a multiple of the planned one. A slower model is presumed unavailable and not awaited."""


def get_active_matches(study: Study) -> QuerySet[Match]:
    return Match.objects.filter(sitting__rater__study=study, state__in=Match.ACTIVE_STATES)


def preload_local_models(study: Study) -> None:
    """Enqueue model loading, which the time limits exclude. Skip it while a game runs, which it would delay."""
    if get_active_matches(study).exists():
        return
    for version in study.agent_versions:
        if version.kind == "local":
            enqueue_task("parlour.live.tasks.preload_model", version.pk, queue="models")


@transaction.atomic
def extend_step_time_limit(match: Match, kind: str, seconds: float, **kwargs: Any) -> None:
    """Raise the time limit of step category `kind` after a step took `seconds`.

    It applies to every table of all arms, so that the late step looks like the first at the new limit.
    """
    study = Study.objects.select_for_update(of=["self"]).filter(raters__sitting__match=match).first()
    if study is None or not study.pace or study.state == Study.State.CLOSED:
        return
    new_limit = min(ceil(SAFETY_FACTOR * seconds), MAX_EXTENSION_FACTOR * study.pace[kind], MAX_STEP_SECONDS)
    if new_limit <= seconds:  # No allowed limit would have sufficed, as after an outage of the site.
        return
    if new_limit > study.current_pace[kind]:
        study.set_state(study.state, widened=study.widened | {kind: new_limit})
    for pk, meta in get_active_matches(study).values_list("pk", "meta"):
        study_meta = StudyMeta.from_meta(meta)
        if study_meta.pace[kind] < new_limit:
            extended = replace(study_meta, pace=study_meta.pace | {kind: new_limit})
            get_active_matches(study).filter(pk=pk).update(meta=meta | extended.to_meta())


def get_longest_time_limits(study: Study) -> dict[str, int]:
    """Return the longest time limit per step category, over the plan and all of the study's games."""
    match_paces = Match.objects.filter(sitting__rater__study=study).values_list("meta__pace", flat=True)
    paces = [study.pace, *filter(None, match_paces)]
    return {category: max(pace[category] for pace in paces) for category in PACE_CATEGORIES} if study.pace else {}
