from django.db import migrations


def add_rehearsals(apps, schema_editor):
    """A live draft with models needs one to be launched. It may cost money, so it waits until someone starts it."""
    for study in apps.get_model("studies", "Study").objects.filter(kind="play", state="draft", pairing=None):
        if any(agent.config.get("kind", "bot") != "bot" for agent in (study.base, study.rft, *study.opponents.all())):
            apps.get_model("studies", "Pairing").objects.create(study=study, owner=study.owner, state="cancelled")


class Migration(migrations.Migration):
    dependencies = [("studies", "0002_pace")]
    operations = [migrations.RunPython(add_rehearsals, migrations.RunPython.noop)]
