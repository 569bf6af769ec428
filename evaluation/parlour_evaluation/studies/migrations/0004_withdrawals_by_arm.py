from django.db import migrations, models


def mark_unknown(apps, schema_editor):
    """Nothing says in which arm these studies' withdrawals were, and a zero would say that there were none."""
    studies = apps.get_model("studies", "Study").objects.filter(kind="play", withdrawals__gt=0)
    studies.update(base_withdrawals=None, rft_withdrawals=None)


class Migration(migrations.Migration):
    dependencies = [("studies", "0003_rehearse_drafts")]
    operations = [
        migrations.AddField("study", "base_withdrawals", models.PositiveIntegerField(blank=True, default=0, null=True)),
        migrations.AddField("study", "rft_withdrawals", models.PositiveIntegerField(blank=True, default=0, null=True)),
        migrations.RunPython(mark_unknown, migrations.RunPython.noop),
    ]
