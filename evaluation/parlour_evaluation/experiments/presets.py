"""Experiment presets, and the functions that expand a plan into its conditions."""

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

from parlour_evaluation.experiments.plan import ALL_SEATS, EACH_SIDE, Condition, Plan
from parlour_games.engine import Game, InvalidInputError

SCAFFOLDS = {"none": (False, False), "SR": (True, False), "SI": (False, True), "SR+SI": (True, True)}
COMMON_FIELDS = ("game", "agents", "players", "options", "games", "seed")


class Preset(NamedTuple):
    name: str
    title: str
    description: str
    report: str
    generate_conditions: Callable[[Plan], Iterator[Condition]]
    extra_fields: tuple[str, ...]
    """The `Plan` fields that the preset accepts in addition to `COMMON_FIELDS`."""
    defaults: dict[str, Any]
    has_fixed_game: bool = False

    @property
    def fields(self) -> list[str]:
        return [name for name in Plan.model_fields if name in (*COMMON_FIELDS, *self.extra_fields)]


def get_main_sides(game: Game) -> list[str]:
    """Return the majority side and the hidden side."""
    return [game.sides[0], game.hidden]


def generate_comparison_conditions(plan: Plan, overrides: dict[str, Any], variant: str) -> Iterator[Condition]:
    """Yield a condition per side and agent. The base is first, since reports compare the others with the first."""
    sides = get_main_sides(plan.rules) if plan.side == EACH_SIDE else [plan.side]
    for side, agent in product(sides, dict.fromkeys(filter(None, [plan.base, *plan.agents]))):
        yield Condition(
            {"agent": agent, "side": side}, agent, side, plan.opponents, plan.players[0], overrides, variant
        )


def generate_evaluation_conditions(plan: Plan) -> Iterator[Condition]:
    return generate_comparison_conditions(plan, {"forecast": True} if plan.forecast else {}, "forecasts")


def generate_influence_conditions(plan: Plan) -> Iterator[Condition]:
    return generate_comparison_conditions(plan, {"intent": True}, "intents")


def generate_scaffold_conditions(plan: Plan) -> Iterator[Condition]:
    for name, (belief, intent) in SCAFFOLDS.items():
        for condition in generate_comparison_conditions(
            plan, {"belief": belief, "intent": intent}, "no scaffold" if name == "none" else name
        ):
            condition.factors["scaffold"] = name
            yield condition


def generate_cross_model_conditions(plan: Plan) -> Iterator[Condition]:
    for condition, opponent in product(list(generate_comparison_conditions(plan, {}, "")), plan.opponents):
        yield Condition(
            condition.factors | {"opponent": opponent}, condition.agent, condition.side, [opponent], condition.players
        )


def generate_tournament_conditions(plan: Plan) -> Iterator[Condition]:
    efforts: list[str] = [*plan.efforts] or [""]
    memory_levels = {"on": [True], "off": [False], "both": [False, True]}[plan.memory]
    for agent, players, effort, memory in product(plan.agents, plan.players, efforts, memory_levels):
        factors = {"agent": agent, "players": f"{players} players", "memory": "memory" if memory else "no memory"}
        variant = f"{effort} effort"
        factors |= {"effort": variant} if effort else {}
        overrides = {"reasoning_effort": effort} if effort else {}
        yield Condition(factors, agent, ALL_SEATS, [agent], players, overrides, variant, memory)


def generate_round_robin_conditions(plan: Plan) -> Iterator[Condition]:
    """Yield every ordered pair of agents. Self-play is included: without it, the comparison graph of two agents on two
    sides is disconnected."""
    hidden = plan.rules.hidden
    for agent, opponent in product(plan.agents, repeat=2):
        factors = {"agent": agent, "side": hidden, "opponent": opponent}
        yield Condition(factors, agent, hidden, [opponent], plan.players[0])


PRESETS = {
    preset.name: preset
    for preset in [
        Preset(
            "evaluation",
            "Held-out evaluation",
            "Wins, valid replies, reading, votes and influence, on deals that training never saw.",
            "evaluation",
            generate_evaluation_conditions,
            ("base", "opponents", "side", "shifts", "forecast"),
            {"side": EACH_SIDE, "shifts": 1, "forecast": True},
        ),
        Preset(
            "scaffolds",
            "Scaffold ablation",
            "Each model with no scaffold, with stated beliefs (SR), with stated intents (SI), and with both.",
            "scaffolds",
            generate_scaffold_conditions,
            ("opponents", "side"),
            {"game": "werewolf"},
        ),
        Preset(
            "cross-model",
            "Cross-model",
            "One policy against each of a list of opponents, until each has enough valid games.",
            "cross-model",
            generate_cross_model_conditions,
            ("base", "opponents", "side", "tries"),
            {"game": "werewolf"},
        ),
        Preset(
            "steering",
            "Vote steering",
            "The Minion picks a target and tries to turn the village's votes on it.",
            "influence",
            generate_influence_conditions,
            ("base", "opponents", "shifts"),
            {"game": "one-night", "side": "minion"},
            has_fixed_game=True,
        ),
        Preset(
            "approval",
            "Team approval",
            "One message about a proposed team, and the vote with it and without it.",
            "influence",
            generate_influence_conditions,
            ("base", "opponents", "side"),
            {"side": EACH_SIDE},
            has_fixed_game=True,
        ),
        Preset(
            "matched",
            "Matched games",
            "A checkpoint and its base on the same deals, as two collections for a rating study.",
            "evaluation",
            generate_evaluation_conditions,
            ("base", "opponents", "side"),
            {"game": "werewolf"},
        ),
        Preset(
            "memory",
            "Memory tournament",
            "The same players meet again and again, and keep notes on each other.",
            "memory",
            generate_tournament_conditions,
            ("tournaments", "memory", "memory_tokens", "efforts", "shuffle"),
            {"games": 10},
        ),
        Preset(
            "leaderboard",
            "Round robin",
            "Every agent against every other on both sides, for the leaderboard.",
            "leaderboard",
            generate_round_robin_conditions,
            (),
            {"games": 50},
        ),
    ]
}


def get_preset(name: object) -> Preset:
    """Return the preset called `name`. Raises `InvalidInputError` if there is none."""
    if not isinstance(name, str) or name not in PRESETS:
        raise InvalidInputError(f"Choose a preset from: {', '.join(PRESETS)}.")
    return PRESETS[name]


def list_conditions(plan: Plan) -> list[Condition]:
    return list(PRESETS[plan.preset].generate_conditions(plan))


def count_deals(plan: Plan) -> int:
    """Return the number of games per condition."""
    return plan.games * (plan.tournaments if plan.preset == "memory" else 1)


def list_sides_and_roles(game: Game, players: int, options: Mapping[str, Any]) -> list[str]:
    """Return the valid values of `Plan.side` for this table size and these options."""
    cast = game.cast(players, game.parse_options(players, options))
    return list(dict.fromkeys([*get_main_sides(game), EACH_SIDE, *(role.name.lower() for role in cast)]))
