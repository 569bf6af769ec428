from django.db import migrations

BOTS = {
    "strong": "A bot that weighs the evidence, bluffs and listens.",
    "naive": "A bot that takes things at face value.",
    "random": "A bot that makes random moves and says nothing.",
}
MODELS = {
    "smollm2-135m": (
        "A very small model that runs on a CPU. It is downloaded (270 MB) when it first plays.",
        {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "style": "digest", "max_tokens": 80},
    ),
    "qwen2-5-7b": (
        "The papers' model. It needs a GPU, and is downloaded (15 GB) when it first plays.",
        {"model": "Qwen/Qwen2.5-7B-Instruct"},
    ),
}


def add(apps, schema_editor):
    agents = apps.get_model("agents", "Agent").objects
    for name, about in BOTS.items():
        agents.create(name=name, about=about, config={"kind": "bot", "model": name}, open_to_visitors=True)
    for name, (about, config) in MODELS.items():
        agents.create(name=name, about=about, config={"kind": "local", "belief": True, "intent": True, **config})


class Migration(migrations.Migration):
    dependencies = [("agents", "0001_initial")]
    operations = [migrations.RunPython(add, migrations.RunPython.noop)]
