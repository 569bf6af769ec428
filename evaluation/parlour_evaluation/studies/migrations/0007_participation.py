import django.core.validators
from django.db import migrations, models


def make_version_field():
    return models.ForeignKey("agents.agentversion", models.PROTECT, null=True, blank=True, related_name="+")


class Migration(migrations.Migration):
    dependencies = [("studies", "0006_pairing_ends"), ("matches", "0004_pin_seat_versions")]
    operations = [
        migrations.AddField("study", "base_version", make_version_field()),
        migrations.AddField("study", "rft_version", make_version_field()),
        migrations.AddField(
            "study", "opponent_versions", models.ManyToManyField("agents.agentversion", blank=True, related_name="+")
        ),
        migrations.AddField("modelrater", "agent_version", make_version_field()),
        migrations.AddField(
            model_name="sitting",
            name="status",
            field=models.CharField(
                choices=[
                    ("playing", "Playing"),
                    ("played", "Played"),
                    ("left", "Left before any move"),
                    ("cut_off", "In progress when the study closed"),
                ],
                default="playing",
                max_length=7,
            ),
        ),
        migrations.AddField(
            model_name="study",
            name="prolific_open",
            field=models.BooleanField(default=True, verbose_name="People who come from Prolific may take part"),
        ),
        migrations.AlterField(
            model_name="rater",
            name="stage",
            field=models.CharField(
                choices=[
                    ("consent", "invited"),
                    ("guide", "reading the guide"),
                    ("check", "at the comprehension check"),
                    ("practice", "practising"),
                    ("ready", "waiting for a table"),
                    ("playing", "playing"),
                    ("rating", "rating"),
                    ("done", "finished"),
                    ("stopped", "could not finish"),
                    ("screened", "failed the comprehension check"),
                    ("left", "left before any move"),
                ],
                default="consent",
                max_length=8,
            ),
        ),
        migrations.AlterField(
            model_name="study",
            name="completion_code",
            field=models.CharField(
                blank=True,
                help_text="From Prolific. Shown to those who finish, and to those whom the study stops.",
                max_length=40,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[A-Za-z0-9_-]*\\Z", "Use letters, digits, hyphens and underscores only."
                    )
                ],
            ),
        ),
        migrations.AlterField(
            model_name="study",
            name="screened_code",
            field=models.CharField(
                blank=True,
                help_text="For a failed comprehension check, or a live game left before any move. Without one, they are asked to return their submission.",
                max_length=40,
                validators=[
                    django.core.validators.RegexValidator(
                        "\\A[A-Za-z0-9_-]*\\Z", "Use letters, digits, hyphens and underscores only."
                    )
                ],
                verbose_name="screen-out code",
            ),
        ),
        migrations.CreateModel(
            name="Withdrawal",
            fields=[
                ("token_digest", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("prolific_digest", models.CharField(blank=True, max_length=64)),
                ("study", models.ForeignKey(on_delete=models.CASCADE, related_name="tombstones", to="studies.study")),
            ],
        ),
    ]
