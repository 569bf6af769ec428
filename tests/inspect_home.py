"""Print, as JSON, the row counts and page status codes of the site at PARLOUR_HOME. Run by test_stored.py."""

import json

import django


def inspect_home():
    from django.apps import apps
    from django.test import Client

    from parlour.accounts.models import User
    from parlour.agents.models import Agent, AgentVersion
    from parlour.matches.models import Match, Seat
    from parlour_evaluation.experiments.models import Experiment
    from parlour_evaluation.studies.models import Rater, Study
    from parlour_training.jobs.models import Checkpoint, TrainingJob

    models = Agent, AgentVersion, Experiment, Study, Rater, Checkpoint, TrainingJob
    paths = [row.get_absolute_url() for model in models for row in model.objects.all()]
    paths += [f"/studies/{study.pk}/files/archive.zip" for study in Study.objects.filter(state="closed")]
    for match in Match.objects.filter(calllog__isnull=False):
        paths += [match.get_absolute_url() + tab for tab in ("", "analysis/", "decisions/")]
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.get(username="admin"))
    return {
        "row_counts": {model._meta.label_lower: model._base_manager.count() for model in apps.get_models()},
        "statuses": {path: client.get(path, follow=True).status_code for path in paths},
        "seats_without_version": Seat.objects.filter(agent__isnull=False, agent_version=None).count(),
        "relabelled_seats": [
            [str(seat.agent_version), seat.overrides] for seat in Seat.objects.filter(label="hosted (forecasts)")
        ],
    }


if __name__ == "__main__":
    django.setup()
    print(json.dumps(inspect_home()))
