"""An experiment that 0.2.0 left unfinished resumes with one report row per condition."""

from importlib import import_module

import pytest
from django.apps import apps

from parlour_evaluation.reports.models import Duel
from tests.experiments.helpers import SHORT_GAME_SETTINGS, create_test_experiment, get_report_rows

pytestmark = pytest.mark.django_db
migration = import_module("parlour_evaluation.experiments.migrations.0005_label_unfinished_trials")


def downgrade_trial_tags(experiment):
    """Rewrite the stored games as 0.2.0 wrote them: unversioned agent names, no `base`, and stale scores."""
    for match in experiment.collection.matches.all():
        tag = match.meta["trial"]
        tag["factors"] = [[factor, value.removesuffix(" v2")] for factor, value in tag["factors"]]
        del tag["base"]
        match.save(update_fields=["meta"])
    Duel.objects.update(version=4)


def test_resumed_experiment_groups_old_and_new_games_of_an_edited_agent(remote):
    agent = remote()
    agent.pin_version()
    agent.config |= {"temperature": 0.3}
    agent.save()
    experiment = create_test_experiment(
        "evaluation", agents=["naive"], base="model", side="village", shifts=0, games=2, **SHORT_GAME_SETTINGS
    )
    experiment.on_progress = lambda: experiment.done == 3 and experiment.cancel()
    experiment.claim_and_run()
    downgrade_trial_tags(experiment)

    migration.label_unfinished_trials(apps, None)
    experiment.on_progress = None
    experiment.resume_with_budget(None)
    experiment.claim_and_run()

    game_counts = {name: cells["Games"].value for name, cells in get_report_rows(experiment, "wins").items()}
    assert experiment.state == "done"
    assert game_counts == {"model v2, village": 2, "naive, village": 2}
    assert {match.meta["trial"]["base"] for match in experiment.collection.matches.all()} == {"model v2"}
