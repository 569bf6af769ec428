import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0004_agent_versions'),
        ('matches', '0002_origin'),
    ]

    operations = [
        migrations.AddField(
            model_name='seat',
            name='agent_version',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='seats', to='agents.agentversion'),
        ),
        migrations.AddField(
            model_name='seat',
            name='overrides',
            field=models.JSONField(blank=True, help_text="Settings that differed from `agent_version`'s.", null=True),
        ),
    ]
