"""Progress and plan summaries of a study. They expose no score or arm, so the researcher stays blinded."""

from collections import defaultdict
from statistics import median
from typing import Any, NamedTuple

from django.db.models import F
from django.utils import timezone

from parlour.matches.models import Answer
from parlour_evaluation.studies.models import Assignment, Sitting, Study
from parlour_evaluation.studies.participation import get_unreserved_stages
from parlour_evaluation.studies.power_table import compute_power_table
from parlour_evaluation.studies.stages import ACTIVE_STAGES, Stage
from parlour_games.engine import Status
from parlour_games.serial import load_reply

RECENT_GAME_COUNT = 10


class FormQuality(NamedTuple):
    duration_seconds: float | None
    has_check: bool
    failed_check: bool


def summarize_progress(study: Study) -> dict[str, Any]:
    """Return the study's rating and rater counts, with a row per rater. Finalises ended live games first."""
    study.finalize_ended_games()
    forms_by_rater: dict[int, list[FormQuality]] = defaultdict(list)
    forms = Sitting.objects.filter(status=Sitting.Status.PLAYED) if study.is_interactive else Assignment.objects.all()
    # Rows rather than model instances, which take seconds to build for 100,000 forms.
    columns = ("rater", "opened", "submitted", "check_asked", "answers__attention")
    rows = forms.filter(rater__study=study).exclude(submitted=None).values_list(*columns)
    for rater_id, opened, submitted, asked, answered in rows:
        duration_seconds = (submitted - opened).total_seconds() if submitted and opened else None
        forms_by_rater[rater_id].append(FormQuality(duration_seconds, asked is not None, answered != asked))
    raters, now = list(study.raters.all()), timezone.now()
    included = [rater for rater in raters if not rater.excluded]
    unreserved_stages = get_unreserved_stages(study)
    active = [rater for rater in included if rater.stage in ACTIVE_STAGES]
    included_forms = [form for rater in included for form in forms_by_rater[rater.pk]]
    return {
        "ratings": len(included_forms),
        "wanted": study.size if study.is_interactive else study.get_kept_items().count() * study.ratings_per_game,
        "consented": sum(rater.consented is not None for rater in raters),
        "finished": sum(rater.stage == Stage.DONE for rater in included),
        "screened": sum(rater.stage == Stage.SCREENED for rater in raters),
        "stopped": sum(rater.stage == Stage.STOPPED for rater in included),
        "left": sum(rater.stage == Stage.LEFT for rater in included),
        "playing": sum(rater.stage == Stage.PLAYING for rater in included),
        "in_progress": sum(
            rater.stage in unreserved_stages or bool(rater.held_until and rater.held_until >= now) for rater in active
        ),
        "excluded": sum(bool(rater.excluded) for rater in raters),
        "withdrawals": study.withdrawals,
        **summarize_rating_quality(included_forms),
        "recent_stand_ins": count_recent_fallback_moves(study),
        "raters": [
            {
                "id": rater.pk,
                "name": str(rater),
                "link": rater.get_absolute_url() if rater.label else "",
                "stage": rater.get_stage_display(),
                "payment": rater.payment.value,
                "failed_tries": rater.failed_tries,
                "excluded": rater.excluded,
                "ratings": len(forms_by_rater[rater.pk]),
                **summarize_rating_quality(forms_by_rater[rater.pk]),
            }
            for rater in raters
        ],
    }


def count_recent_fallback_moves(study: Study) -> int:
    """Count stand-in moves for timed-out models in the last `RECENT_GAME_COUNT` games, pooled over all arms."""
    sittings = Sitting.objects.filter(rater__study=study).order_by("-id")
    match_ids = list(sittings.values_list("match", flat=True)[:RECENT_GAME_COUNT])
    answers = Answer.objects.filter(match__in=match_ids).exclude(seat=F("match__sitting__seat"))
    return sum(load_reply(reply).status is Status.STAND_IN for reply in answers.values_list("reply", flat=True))


def summarize_rating_quality(forms: list[FormQuality]) -> dict[str, Any]:
    durations = [form.duration_seconds for form in forms if form.duration_seconds is not None]
    return {
        "median_seconds": round(median(durations), 1) if durations else None,
        "checks": sum(form.has_check for form in forms),
        "failed_checks": sum(form.failed_check for form in forms),
    }


def summarize_plan(study: Study) -> dict[str, Any]:
    """Return the planned rating and rater counts, and the power table."""
    is_paired = (
        not study.is_interactive and hasattr(study, "pairing") and study.pairing.state == study.pairing.State.DONE
    )
    pair_count = study.pairs.filter(kept=True).count() if is_paired else study.size
    return {
        "pairs": pair_count,
        "ratings": study.count_planned_ratings(pair_count),
        "games_each": study.count_games_per_rater(pair_count),
        "raters": study.count_required_raters(pair_count),
        "least_raters": study.count_planned_ratings(1),
        "power": compute_power_table(study, pair_count),
    }
