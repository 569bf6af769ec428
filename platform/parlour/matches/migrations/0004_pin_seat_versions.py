"""Give each stored seat of an agent the version that played it."""

from collections import defaultdict
from itertools import batched

from django.db import migrations
from django.db.models import Q

from parlour_games.agents import AgentSpec

CONNECTION = {"base_url", "api_key_env", "in_flight", "timeout", "retries"}
# The settings that an experiment's condition can override.
OVERRIDABLE = {"belief", "intent", "odds", "forecast", "reasoning_effort"}
DEFAULTS = AgentSpec().model_dump(exclude=CONNECTION)


def get_play_settings(config):
    return {name: config.get(name, default) for name, default in DEFAULTS.items()}


def pin_version(agent, settings):
    versions = list(agent.versions.all())
    for version in versions:
        if get_play_settings(version.config) == settings:
            return version
    connection = {name: agent.config[name] for name in CONNECTION & agent.config.keys()}
    if settings["kind"] != agent.config.get("kind", "bot"):
        # The record holds no address, and a remote model needs one to be valid.
        connection = {"base_url": "http://unknown.invalid"} if settings["kind"] == "remote" else {}
    return agent.versions.create(number=len(versions) + 1, config=settings | connection, created=agent.created)


def pin_seat_versions(apps, schema_editor):
    seats = apps.get_model("matches", "Seat").objects.order_by()
    for agent in apps.get_model("agents", "Agent").with_deleted.all():
        current = get_play_settings(agent.config)
        if current["kind"] == "bot":
            if seats.filter(agent=agent).exists():
                seats.filter(agent=agent).update(agent_version=pin_version(agent, current))
            continue
        # An experiment stored a seat with overrides under a label only. Imported games have the key `kinds`.
        relabelled = Q(agent=None, label__startswith=f"{agent.name} (", match__source_key__startswith="experiment:")
        found = seats.filter(Q(agent=agent) | (relabelled & ~Q(match__meta__has_key="kinds")))
        groups = defaultdict(list)
        for pk, agent_id, label, configs in found.values_list("pk", "agent", "label", "match__meta__agents").iterator():
            recorded = get_play_settings((configs or {}).get(label, current))
            overrides = {} if agent_id else {n: recorded[n] for n in sorted(OVERRIDABLE) if recorded[n] != current[n]}
            settings = recorded | {name: current[name] for name in overrides}
            groups[repr((settings, overrides))].append((pk, settings, overrides))
        for group in groups.values():
            _, settings, overrides = group[0]
            fields = {"agent": agent, "agent_version": pin_version(agent, settings)}
            for batch in batched((pk for pk, _, _ in group), 500, strict=False):
                seats.filter(pk__in=batch).update(**fields, **({"overrides": overrides} if overrides else {}))


class Migration(migrations.Migration):
    dependencies = [("matches", "0003_agent_versions")]
    operations = [migrations.RunPython(pin_seat_versions, migrations.RunPython.noop)]
