from django.db import migrations

ARM_FIELDS = [f"{arm}{suffix}" for arm in ("base", "rft") for suffix in ("", "_version", "_games", "_withdrawals")]


class Migration(migrations.Migration):
    dependencies = [("studies", "0011_migrate_designs")]
    operations = [migrations.RemoveField("study", name) for name in ("anchors", "labels", *ARM_FIELDS)]
