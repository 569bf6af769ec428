from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("training", "0003_step_group")]

    operations = [
        migrations.AddField(
            model_name="trainingjob",
            name="sweep",
            field=models.PositiveIntegerField(blank=True, help_text="The id of its sweep's first job.", null=True),
        ),
    ]
