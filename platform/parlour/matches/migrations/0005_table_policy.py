from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('matches', '0004_pin_seat_versions'),
    ]

    operations = [
        migrations.AddField(
            model_name='match',
            name='policy',
            field=models.CharField(choices=[('standard', 'Standard'), ('blind', 'Blind')], default='standard', max_length=10),
        ),
    ]
