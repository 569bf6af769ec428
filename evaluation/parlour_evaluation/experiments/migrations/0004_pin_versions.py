"""Pin each stored experiment to the agent versions that played in it, or else to its agents' current settings."""

from importlib import import_module

from django.db import migrations

seat_migration = import_module("parlour.matches.migrations.0004_pin_seat_versions")


def pin_versions(apps, schema_editor):
    agents = apps.get_model("agents", "Agent").with_deleted
    for experiment in apps.get_model("experiments", "Experiment").objects.all():
        plan = experiment.settings
        for agent in agents.filter(name__in=[plan["base"], *plan["agents"], *plan["opponents"]], deleted_at=None):
            version = agent.versions.filter(seats__match__source_key__startswith=f"experiment:{experiment.key}:").first()
            settings = seat_migration.get_play_settings(agent.config)
            experiment.versions.add(version or seat_migration.pin_version(agent, settings))


class Migration(migrations.Migration):
    dependencies = [("experiments", "0003_agent_versions"), ("matches", "0004_pin_seat_versions")]
    operations = [migrations.RunPython(pin_versions, migrations.RunPython.noop)]
