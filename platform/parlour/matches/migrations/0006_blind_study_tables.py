"""Give stored study games the blind policy, and replace `meta["paced"]` with the pace that it stood for."""

from django.db import migrations

DEFAULT_PACE = {"message": 40, "move": 20, "secret": 20}


def migrate_study_tables(apps, schema_editor):
    matches = apps.get_model("matches", "Match").objects
    matches.filter(has_people=True, meta__has_key="return_to").update(policy="blind")
    for match in matches.filter(state__in=("waiting", "live"), meta__has_key="paced"):
        if match.meta.pop("paced") and not match.meta.get("pace"):
            match.meta["pace"] = DEFAULT_PACE
        match.save(update_fields=["meta"])


class Migration(migrations.Migration):
    dependencies = [("matches", "0005_table_policy")]
    operations = [migrations.RunPython(migrate_study_tables, migrations.RunPython.noop)]
