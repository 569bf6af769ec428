import django.core.validators
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):

    dependencies = [
        ('agents', '0004_agent_versions'),
        ('matches', '0007_pool_prompts'),
        ('studies', '0009_model_rater_version'),
    ]

    operations = [
        migrations.AddField(
            model_name='assignment',
            name='right_item',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, related_name='+', to='studies.item'),
        ),
        migrations.AddField(
            model_name='rater',
            name='post_answers',
            field=models.JSONField(blank=True, default=dict, help_text='To the questionnaire after the games.'),
        ),
        migrations.AddField(
            model_name='rater',
            name='pre_answers',
            field=models.JSONField(blank=True, default=dict, help_text='To the questionnaire before the games.'),
        ),
        migrations.AddField(
            model_name='study',
            name='arm_role',
            field=models.CharField(choices=[('teammates', 'Teammates'), ('opponents', 'Opponents')], default='teammates', help_text='What the arm is to a live participant.', max_length=9),
        ),
        migrations.AddField(
            model_name='study',
            name='language',
            field=models.CharField(default='en', help_text="Of raters' pages.", max_length=15),
        ),
        migrations.AddField(
            model_name='study',
            name='mark_labels',
            field=models.JSONField(blank=True, default=list, help_text='The labels that raters can put on a message.'),
        ),
        migrations.AddField(
            model_name='study',
            name='post_questionnaire',
            field=models.JSONField(blank=True, default=list, help_text='Asked once, after the games.'),
        ),
        migrations.AddField(
            model_name='study',
            name='pre_questionnaire',
            field=models.JSONField(blank=True, default=list, help_text='Asked once, before the games.'),
        ),
        migrations.AddField(
            model_name='study',
            name='preference_prompt',
            field=models.CharField(blank=True, max_length=300, verbose_name='question about the two games'),
        ),
        migrations.AddField(
            model_name='study',
            name='questions',
            field=models.JSONField(blank=True, default=list, help_text='Asked about each game or comparison.'),
        ),
        migrations.AddField(
            model_name='study',
            name='right_practice',
            field=models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='matches.match'),
        ),
        migrations.AlterField(
            model_name='item',
            name='arm',
            field=models.CharField(help_text='The name of its arm.', max_length=100),
        ),
        migrations.AlterField(
            model_name='rater',
            name='stage',
            field=models.CharField(choices=[('consent', 'invited'), ('guide', 'reading the guide'), ('check', 'at the comprehension check'), ('pre_questionnaire', 'at the opening questionnaire'), ('practice', 'practising'), ('ready', 'waiting for a table'), ('playing', 'playing'), ('rating', 'rating'), ('post_questionnaire', 'at the closing questionnaire'), ('done', 'finished'), ('stopped', 'could not finish'), ('screened', 'failed the comprehension check'), ('left', 'left before any move')], default='consent', max_length=18),
        ),
        migrations.AlterField(
            model_name='sitting',
            name='arm',
            field=models.CharField(help_text='The name of its arm.', max_length=100),
        ),
        migrations.AlterField(
            model_name='study',
            name='games_per_rater',
            field=models.PositiveSmallIntegerField(default=6, help_text='A multiple of the number of arms.', validators=[django.core.validators.MinValueValidator(2), django.core.validators.MaxValueValidator(200)]),
        ),
        migrations.AlterField(
            model_name='study',
            name='kind',
            field=models.CharField(choices=[('read', 'Raters read games'), ('compare', 'Raters compare two games side by side'), ('play', 'Participants play live')], default='read', max_length=7),
        ),
        migrations.AlterField(
            model_name='study',
            name='shown_parts',
            field=models.JSONField(default=list, help_text='The private parts that all arms have.'),
        ),
        migrations.CreateModel(
            name='Arm',
            fields=[
                ('id', models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name='ID')),
                ('index', models.PositiveSmallIntegerField()),
                ('name', models.CharField(help_text='Its key in results and exports.', max_length=100)),
                ('label', models.TextField(help_text='The name of its agent version or collection.')),
                ('withdrawals', models.PositiveIntegerField(blank=True, default=0, null=True)),
                ('agent_version', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.PROTECT, related_name='+', to='agents.agentversion')),
                ('collection', models.ForeignKey(blank=True, null=True, on_delete=django.db.models.deletion.SET_NULL, related_name='+', to='matches.collection')),
                ('study', models.ForeignKey(db_index=False, on_delete=django.db.models.deletion.CASCADE, related_name='arms', to='studies.study')),
            ],
            options={
                'ordering': ['index'],
                'constraints': [models.UniqueConstraint(fields=('study', 'name'), name='one_arm_per_name')],
            },
        ),
    ]
