from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("matches", "0007_pool_prompts")]

    operations = [
        migrations.AddField(
            model_name="match",
            name="provenance",
            field=models.JSONField(
                blank=True, help_text="From `get_match_provenance`. Null if it was not recorded.", null=True
            ),
        ),
    ]
