"""Record the settings of each stored checkpoint and its base as a version, since agents can be edited."""

from importlib import import_module

from django.db import migrations

seat_migration = import_module("parlour.matches.migrations.0004_pin_seat_versions")


def pin_versions(apps, schema_editor):
    for checkpoint in apps.get_model("training", "Checkpoint").objects.all():
        for agent in (checkpoint.agent, checkpoint.base):
            seat_migration.pin_version(agent, seat_migration.get_play_settings(agent.config))


class Migration(migrations.Migration):
    dependencies = [("training", "0001_initial"), ("matches", "0004_pin_seat_versions")]
    operations = [migrations.RunPython(pin_versions, migrations.RunPython.noop)]
