from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("studies", "0012_remove_two_arm_fields")]
    operations = [
        migrations.AddField(
            "arm",
            "speech",
            models.JSONField(blank=True, default=dict, help_text="`summarize_speech` of its games or rehearsals."),
        )
    ]
