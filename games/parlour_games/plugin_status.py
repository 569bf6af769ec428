"""The load status of every installed plugin."""

from typing import NamedTuple

from parlour_games.agents.python_agents import AGENTS
from parlour_games.logs.formats import FORMATS
from parlour_games.plugins import Registry, discover_plugins
from parlour_games.registry import GAMES
from parlour_games.rewards import REWARDS

REGISTRIES: list[Registry] = [GAMES, REWARDS, FORMATS, AGENTS]


class PluginStatus(NamedTuple):
    group: str
    name: str
    distribution: str
    version: str
    error: str
    """Why the entry point fails to load, or "" if it loads."""


def list_plugin_statuses() -> list[PluginStatus]:
    """Load every entry point, and return their statuses, sorted by distribution."""
    registries = {registry.group: registry for registry in REGISTRIES}
    statuses = []
    for plugin in discover_plugins():
        group, name = plugin.entry_point.group, plugin.entry_point.name
        error = (
            registries[group].get_error(plugin)
            if group in registries
            else f"The plugin {plugin} uses the unknown group {group}. Choose from: {', '.join(registries)}."
        )
        statuses.append(PluginStatus(group, name, plugin.distribution, plugin.version, error))
    return sorted(statuses, key=lambda status: (status.distribution, status.group))
