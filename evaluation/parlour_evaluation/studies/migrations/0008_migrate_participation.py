"""Move stored raters to the current stages, and pin the agent versions of stored studies."""

from importlib import import_module

from django.db import migrations
from django.db.models import F

seat_versions = import_module("parlour.matches.migrations.0004_pin_seat_versions")
ACTIVE_STAGES = ["guide", "check", "practice", "ready", "playing", "rating"]
RUNNING_STATES = ["open", "paused"]


def pin_version(agent):
    return agent and seat_versions.pin_version(agent, seat_versions.get_play_settings(agent.config))


def pin_versions(apps, schema_editor):
    for study in apps.get_model("studies", "Study").objects.all():
        study.base_version, study.rft_version = pin_version(study.base), pin_version(study.rft)
        study.save(update_fields=["base_version", "rft_version"])
        study.opponent_versions.set([pin_version(agent) for agent in study.opponents.all()])
    for run in apps.get_model("studies", "ModelRater").objects.all():
        run.agent_version = pin_version(run.agent)
        run.save(update_fields=["agent_version"])


def set_missing_paces(apps, schema_editor):
    """A running live study with a model arm and no rehearsal gets the pace of its migrated tables."""
    studies = apps.get_model("studies", "Study").objects.filter(kind="play", state__in=RUNNING_STATES, pairing=None)
    for study in studies:
        if any(agent.config.get("kind", "bot") != "bot" for agent in (study.base, study.rft)):
            apps.get_model("studies", "Pairing").objects.create(study=study, state="done")
            study.message_seconds, study.move_seconds, study.secret_seconds = 40, 20, 20
            study.save()


def get_sitting_status(sitting):
    match, closed = sitting.match, sitting.rater.study.closed
    # `opened_at` is the time of a finished match's last step.
    if match.state in ("waiting", "live") or (closed and match.opened_at and match.opened_at > closed):
        return "cut_off" if closed else "playing"
    statuses = {answer.reply.get("status", "ok") for answer in match.answers.filter(seat=sitting.seat)}
    absent = "stand_in" in statuses or match.seats.filter(name=sitting.seat, away=True).exists()
    return "left" if absent and "ok" not in statuses else "played"


def migrate_sittings(apps, schema_editor):
    for sitting in apps.get_model("studies", "Sitting").objects.select_related("match", "rater__study"):
        sitting.status, rater = get_sitting_status(sitting), sitting.rater
        sitting.save(update_fields=["status"])
        if sitting.status == "playing":
            rater.stage = "playing"
        elif sitting.status == "played" and sitting.match.state == "finished":
            rater.stage = "done" if sitting.submitted else "rating"
        else:
            # "stopped" keeps the completion code that a rater at "done" has been shown.
            rater.stage = "left" if sitting.status == "left" and rater.stage != "done" else "stopped"
        rater.held_until = None
        rater.save(update_fields=["stage", "held_until"])


def migrate_raters(apps, schema_editor):
    apps.get_model("studies", "Study").objects.update(prolific_open=F("link_open"))
    raters = apps.get_model("studies", "Rater").objects
    # The practice game came before the check, so a rater at "practice" has not passed it.
    raters.filter(stage="practice").update(stage="check")
    raters.filter(stage="rating", study__kind="play", sitting=None).update(stage="ready")
    for rater in raters.filter(stage="rating", study__kind="read").select_related("study"):
        pair_count = rater.study.pairs.filter(kept=True).count()
        expected_count = min(rater.study.games_per_rater, pair_count - pair_count % 2)
        submitted_count = rater.assignments.exclude(submitted=None).count()
        has_pending = rater.assignments.filter(submitted=None, lapsed=False).exists()
        if submitted_count and not has_pending and (rater.held_until or submitted_count >= expected_count):
            raters.filter(pk=rater.pk).update(stage="done")
    raters.filter(stage__in=ACTIVE_STAGES, study__state="closed").update(stage="stopped")
    raters.exclude(stage__in=ACTIVE_STAGES).update(held_until=None)


class Migration(migrations.Migration):
    dependencies = [("studies", "0007_participation")]
    operations = [
        migrations.RunPython(function, migrations.RunPython.noop)
        for function in (pin_versions, set_missing_paces, migrate_sittings, migrate_raters)
    ]
