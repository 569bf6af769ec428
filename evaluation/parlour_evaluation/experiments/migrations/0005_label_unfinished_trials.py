"""Add version labels and the base agent to the trial tags of unfinished experiments.

Reports group games by these fields, so games stored before a resume must have the same values as those stored after it.
"""

from django.db import migrations

AGENT_FACTORS = ("agent", "opponent")


def label_unfinished_trials(apps, schema_editor):
    matches = apps.get_model("matches", "Match").objects
    for experiment in apps.get_model("experiments", "Experiment").objects.exclude(state="done"):
        versions = experiment.versions.exclude(number=1).values_list("agent__name", "number")
        labels = {name: f"{name} v{number}" for name, number in versions}
        base = experiment.settings["base"]
        stored_matches = matches.filter(source_key__startswith=f"experiment:{experiment.key}:")
        for pk, meta in list(stored_matches.values_list("pk", "meta")):
            tag = meta["trial"]
            tag["factors"] = [
                [factor, labels.get(value, value) if factor in AGENT_FACTORS else value]
                for factor, value in tag["factors"]
            ]
            tag["base"] = labels.get(base, base)
            matches.filter(pk=pk).update(meta=meta)


class Migration(migrations.Migration):
    dependencies = [("experiments", "0004_pin_versions")]
    operations = [migrations.RunPython(label_unfinished_trials, migrations.RunPython.noop)]
