"""Deduplicate the prompts of large call logs. Small ones are cheap to load as they are, and stay unchanged."""

from django.db import migrations
from django.db.models.functions import Length

from parlour_games import serial
from parlour_games.engine.prompt_pool import PromptPool

MIN_COMPRESSED_BYTES = 2**20


def pool_prompts(apps, schema_editor):
    logs = apps.get_model("matches", "CallLog").objects
    for pk in list(logs.alias(size=Length("calls")).filter(size__gt=MIN_COMPRESSED_BYTES).values_list("pk", flat=True)):
        source, target = PromptPool(), PromptPool()
        calls = [(n, serial.dump_pooled_call(serial.load_call(data, source), target)) for n, data in logs.get(pk=pk).calls]
        logs.filter(pk=pk).update(calls=calls)


class Migration(migrations.Migration):
    dependencies = [("matches", "0006_blind_study_tables")]
    operations = [migrations.RunPython(pool_prompts)]
