"""Field-level permissions and validation for editing agents, shared by the views, the API and the command line."""

from collections.abc import Mapping
from typing import Any

import pydantic
from django.core.exceptions import ValidationError
from django.utils import timezone

from parlour.accounts.access import RequestUser
from parlour.agents.models import CONNECTION_SETTINGS, Agent
from parlour_games.agents import AgentSpec
from parlour_games.engine import InvalidInputError


def get_locked_fields(user: RequestUser, agent: Agent) -> dict[str, str]:
    """Return the fields that `user` cannot change, each mapped to the reason. `agent` may be unsaved."""
    locked = {"adapter": "Only training makes a checkpoint."}
    if agent.is_checkpoint:
        locked |= dict.fromkeys(["kind", "model"], "A checkpoint belongs to its base model.")
    if agent.pk:
        locked["name"] = "Commands and links refer to an agent by its name, so it stays."
    if agent.is_builtin:
        reason = (
            "A plugin defines this agent."
            if agent.is_plugin
            else "Commands and tables use this bot by default. Change a copy."
        )
        locked |= dict.fromkeys(AgentSpec.model_fields, reason)
    if not user.is_superuser:
        admin_fields = (
            AgentSpec.model_fields.keys()
            if agent.open_to_visitors
            else {"kind", "model", "revision", *CONNECTION_SETTINGS}
        )
        locked = dict.fromkeys([*admin_fields, "open_to_visitors"], "Only an admin can change this.") | locked
    return locked


def copy_agent(agent: Agent) -> Agent:
    return Agent(about=agent.about, config=agent.config)


def apply_agent_changes(
    user: RequestUser, agent: Agent, fields: Mapping[str, Any], settings: Mapping[str, Any]
) -> None:
    """Apply the model `fields` and the `AgentSpec` `settings` to `agent` without saving, or raise `ValidationError`."""
    current_values = dict(agent.settings) | {"name": agent.name, "open_to_visitors": agent.open_to_visitors}
    new_values = {**settings, **fields}
    # A hidden field is rejected even if its value is unchanged, so that the value cannot be found by guessing.
    hidden_fields = set() if user.is_superuser else {"base_url", "api_key_env"}
    locked = {name: reason for name, reason in get_locked_fields(user, agent).items() if name in new_values}
    permission_errors = {
        name: reason
        for name, reason in locked.items()
        if name in hidden_fields or new_values[name] != current_values[name]
    }
    if permission_errors:
        raise ValidationError(permission_errors)
    try:
        spec = AgentSpec.model_validate({**agent.config, **settings})
    except pydantic.ValidationError as error:
        errors = {str(detail["loc"][0]) if detail["loc"] else "__all__": detail["msg"] for detail in error.errors()}
        raise ValidationError({name: text.removeprefix("Value error, ") for name, text in errors.items()}) from None
    if (spec.kind, spec.reasoning_effort) != (current_values["kind"], current_values["reasoning_effort"]):
        try:
            spec.check_reasoning_effort()
        except ValueError as error:
            raise ValidationError({"reasoning_effort": str(error)}) from None
    agent.config = spec.model_dump()
    for name, value in fields.items():
        setattr(agent, name, value.lower() if name == "name" else value)
    agent.full_clean()


def delete_agent(agent: Agent) -> None:
    """Soft-delete `agent`. Its versions remain, so results are unchanged and running jobs and tables continue."""
    if agent.is_builtin and agent.is_plugin:
        raise InvalidInputError(f"{agent} cannot be deleted while its plugin is installed.")
    if agent.is_builtin:
        raise InvalidInputError(f"{agent} cannot be deleted: commands and tables use this bot by default.")
    Agent.objects.filter(pk=agent.pk).update(deleted_at=timezone.now())
