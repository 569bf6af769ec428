from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("training", "0002_pin_checkpoint_versions")]

    operations = [
        migrations.AddField(
            model_name="step",
            name="group",
            field=models.JSONField(
                blank=True, help_text="The episodes of the step's first deal, with rewards.", null=True
            ),
        ),
    ]
