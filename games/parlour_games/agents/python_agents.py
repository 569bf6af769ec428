"""Agents written in Python: the bot levels, and the entry points of the group `parlour.agents`."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from parlour_games.bots import BOT_LEVELS, BotPolicy
from parlour_games.engine import InvalidInputError, Policy, Reply, Request
from parlour_games.plugins import Registry
from parlour_games.registry import GAMES

AGENT_NAME_PATTERN = re.compile(r"[a-z0-9_-]{1,40}")


def validate_agent(name: str, create_policy: object) -> None:
    if not callable(create_policy):
        raise TypeError(f"Expected a class or function that returns a Policy, got {type(create_policy).__name__}")
    if not AGENT_NAME_PATTERN.fullmatch(name):
        raise ValueError("The name must consist of lowercase letters, digits, hyphens and underscores")


AGENTS = Registry[Callable[[], Policy]](
    "Python agent", "parlour.agents", {level: partial(BotPolicy, level) for level in BOT_LEVELS}, validate_agent
)


def list_game_bot_levels() -> list[str]:
    return list(dict.fromkeys([*BOT_LEVELS, *(level for game in GAMES.values() for level in game.bots)]))


def list_bot_levels() -> list[str]:
    """Return the valid values of `AgentSpec.model` for the kind "bot": the games' levels and the plugins' agents."""
    return list(dict.fromkeys([*list_game_bot_levels(), *AGENTS]))


def is_bot_level(name: str) -> bool:
    """Return whether `name` is the level of a game's bots, and therefore not a plugin's agent, installed or missing."""
    return name in BOT_LEVELS or (not AGENTS.get_plugin(name) and name in list_game_bot_levels())


class PluginPolicy:
    """Runs a plugin's policy. Its exceptions and illegal replies become a `PluginError` that names the plugin."""

    batched = True

    def __init__(self, name: str) -> None:
        self.name = name
        create_policy = AGENTS.require(name)
        with AGENTS.attribute_errors(name):
            self.policy = create_policy()

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        with AGENTS.attribute_errors(self.name):
            replies = list(self.policy.answer(requests))
        if len(replies) != len(requests) or not all(isinstance(reply, Reply) for reply in replies):
            raise AGENTS.create_error(self.name, "must return one Reply per request")
        for request, reply in zip(requests, replies, strict=True):
            try:
                request.ask.field.parse_value(reply.move)
            except InvalidInputError as error:
                reason = f"made an illegal move ({request.ask.kind}): {str(error).rstrip('.')}"
                raise AGENTS.create_error(self.name, reason) from None
        return replies


def create_python_policy(name: str) -> Policy:
    """Return the policy of a bot level or of a plugin's agent. Raise `PluginError` if that is missing or broken."""
    return BotPolicy(name) if is_bot_level(name) else PluginPolicy(name)
