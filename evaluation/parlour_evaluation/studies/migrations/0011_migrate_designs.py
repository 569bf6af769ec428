"""Store each study's two arms as rows, and its five scales as questions."""

from django.db import migrations

SCALES = {
    "overall": ("Overall value", "How good was their play as a whole?"),
    "reading": ("Social reading", "How well did they work out who was on which side?"),
    "influence": ("Social influence and coordination", "How well did they persuade others and act together?"),
    "human_like": ("Human-like play", "How much did they sound and act like people?"),
    "strategy": ("Strategic correctness", "How sound were their decisions, given what they knew?"),
}


def migrate_designs(apps, schema_editor):
    for study in apps.get_model("studies", "Study").objects.all():
        for index, name in enumerate(("base", "rft")):
            study.arms.create(
                index=index,
                name=name,
                label=study.labels[name],
                agent_version_id=getattr(study, f"{name}_version_id"),
                collection_id=getattr(study, f"{name}_games_id"),
                withdrawals=getattr(study, f"{name}_withdrawals"),
            )
        study.questions = [
            {
                "name": name,
                "type": "scale",
                "title": title,
                "prompt": prompt,
                "anchors": study.anchors[name],
                "minimum": 1,
                "required": True,
            }
            for name, (title, prompt) in SCALES.items()
        ]
        study.save(update_fields=["questions"])


class Migration(migrations.Migration):
    dependencies = [("studies", "0010_general_design")]
    operations = [migrations.RunPython(migrate_designs, migrations.RunPython.noop)]
