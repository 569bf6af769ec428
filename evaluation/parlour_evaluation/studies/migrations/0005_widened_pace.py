from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("studies", "0004_withdrawals_by_arm")]
    operations = [
        migrations.AddField(
            "study",
            "widened",
            models.JSONField(blank=True, default=dict, help_text="The steps that now last longer than planned."),
        ),
    ]
