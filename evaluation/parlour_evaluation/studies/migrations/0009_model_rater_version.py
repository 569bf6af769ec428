from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("studies", "0008_migrate_participation")]
    operations = [
        migrations.RemoveConstraint("modelrater", "one_run_per_model"),
        migrations.RemoveField("modelrater", "agent"),
        migrations.AlterField(
            "modelrater", "agent_version", models.ForeignKey("agents.agentversion", models.PROTECT, related_name="+")
        ),
        migrations.AddConstraint(
            "modelrater", models.UniqueConstraint(fields=["study", "agent_version"], name="one_run_per_version")
        ),
    ]
