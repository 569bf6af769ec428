"""App configuration, which stores the plugins' agents whenever a command opens the database."""

from django.apps import AppConfig

from parlour.core.signals import database_ready


class AgentsConfig(AppConfig):
    name = "parlour.agents"

    def ready(self) -> None:
        from parlour.agents.models import create_plugin_agents

        database_ready.connect(create_plugin_agents)
