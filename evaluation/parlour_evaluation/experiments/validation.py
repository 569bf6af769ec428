"""Parsing and validation of experiment plans and their agents."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from parlour_evaluation.experiments.plan import Plan
from parlour_evaluation.experiments.presets import (
    count_deals,
    get_main_sides,
    get_preset,
    list_conditions,
    list_sides_and_roles,
)
from parlour_games.agents import AgentSpec
from parlour_games.engine import InvalidInputError

MAX_CONDITIONS = 100
MAX_GAMES = 200_000


def parse_plan(settings: Mapping[str, Any]) -> Plan:
    """Return a validated plan with defaults applied. Raises `InvalidInputError` for unknown or invalid `settings`."""
    preset = get_preset(settings.get("preset"))
    for name in sorted(settings.keys() - {"preset", *preset.fields}):
        raise InvalidInputError(
            f"The preset {preset.name} has no setting {name!r}. It takes: {', '.join(preset.fields)}."
        )
    try:
        plan = Plan.model_validate(preset.defaults | dict(settings))
    except ValidationError as error:
        raise InvalidInputError(
            " ".join(f"{detail['loc'][0]}: {detail['msg']}." for detail in error.errors()[:5])
        ) from None
    game = plan.rules
    if preset.has_fixed_game and game is not (fixed_game := Plan(preset=preset.name, **preset.defaults).rules):
        raise InvalidInputError(f"{preset.title} is played in {fixed_game.title}.")
    normalized: dict[str, Any] = {name: list(dict.fromkeys(getattr(plan, name))) for name in ("agents", "efforts")}
    normalized["opponents"] = (
        list(dict.fromkeys(plan.opponents)) if "opponents" in preset.extra_fields else normalized["agents"]
    )
    normalized["players"] = list(dict.fromkeys(plan.players)) or [game.default_size]
    for player_count in normalized["players"]:
        normalized["options"] = game.parse_options(player_count, plan.options)
    plan = plan.model_copy(update=normalized | {"game": game.name, "side": plan.side or game.sides[0]})
    validate_plan(plan)
    return plan


def validate_plan(plan: Plan) -> None:
    """Raise `InvalidInputError` if the fields of `plan` are inconsistent, or exceed `MAX_CONDITIONS` or `MAX_GAMES`."""
    if not plan.agents:
        raise InvalidInputError("Name at least one agent to test.")
    if "" in (*plan.agents, *plan.opponents):
        raise InvalidInputError("The name of an agent or an opponent is empty.")
    if len(plan.players) > 1 and plan.preset != "memory":
        raise InvalidInputError("Only a memory tournament takes several numbers of players.")
    if plan.side not in (valid_sides := list_sides_and_roles(plan.rules, plan.players[0], plan.options)):
        raise InvalidInputError(f"This table has no side or role {plan.side!r}. It has: {', '.join(valid_sides)}.")
    if plan.preset == "matched":
        if len(plan.agents) != 1 or plan.base in ("", *plan.agents):
            raise InvalidInputError("Matched games need one agent, and another as its base.")
        if plan.side not in plan.rules.sides:
            raise InvalidInputError(f"A study rates one whole side: {', '.join(get_main_sides(plan.rules))}.")
    if plan.preset == "approval" and plan.options["discussion"] != "per_proposal":
        raise InvalidInputError(
            "Team approval needs a discussion of each proposal: leave the option discussion at per_proposal."
        )
    condition_count = len(list_conditions(plan))
    if condition_count > MAX_CONDITIONS or condition_count * count_deals(plan) > MAX_GAMES:
        raise InvalidInputError(
            f"This plan has {condition_count:,} conditions and {condition_count * count_deals(plan):,} games. "
            f"An experiment can have {MAX_CONDITIONS} conditions and {MAX_GAMES:,} games at most."
        )


def validate_agents(plan: Plan, specs: Mapping[str, AgentSpec]) -> None:
    """Raise `InvalidInputError` if `plan` varies a setting that has no effect on an agent under test."""
    for name in plan.agents:
        if specs[name].kind == "bot" and plan.preset == "scaffolds":
            raise InvalidInputError(f"Scaffolds are parts of a model's prompt, and {name} is a bot.")
        if specs[name].kind == "bot" and plan.preset == "memory" and plan.memory != "off":
            raise InvalidInputError(f"{name} is a bot, and keeps no notes. Choose a model, or turn memory off.")
        if specs[name].kind != "remote" and plan.efforts:
            raise InvalidInputError(f"Reasoning effort is a setting of models on a server, and {name} is not one.")
