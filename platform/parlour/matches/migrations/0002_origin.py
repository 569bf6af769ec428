from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("matches", "0001_initial")]
    operations = [
        migrations.AddField(
            model_name="match",
            name="origin",
            field=models.CharField(
                blank=True, help_text="Until it ends, a code for the address that set it.", max_length=16, null=True
            ),
        ),
    ]
