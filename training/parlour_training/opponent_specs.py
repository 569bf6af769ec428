"""Opponent configuration: the recipe types that specify the trained model's opponents."""

from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationInfo, WrapValidator

from parlour_games.agents import AgentSpec
from parlour_games.agents.python_agents import AGENTS, list_bot_levels

MAX_OPPONENTS = 20

OwnWeights = Literal["base", "start", "snapshots"]
"""The run's own model: with no adapter, with the adapter that the run started from, or with a recent snapshot."""
OWN_WEIGHTS: tuple[OwnWeights, ...] = get_args(OwnWeights)

PlayerSpec = Annotated[AgentSpec, BeforeValidator(lambda value: {"model": value} if isinstance(value, str) else value)]
"""An `AgentSpec`, or a string that names a bot level."""


def parse_opponent(value: object, info: ValidationInfo) -> AgentSpec | OwnWeights:
    if not isinstance(value, str):
        return AgentSpec.model_validate(value, context=info.context)
    if value in OWN_WEIGHTS:
        return value
    if value not in list_bot_levels() and not AGENTS.get_plugin(value):
        raise ValueError(
            f"A bot's level is one of: {', '.join(list_bot_levels())}. "
            f"An opponent can also be {', '.join(OWN_WEIGHTS)}, a table of agent settings, or an agent of the site."
        )
    return AgentSpec(model=value)


# These validators choose the union's member themselves, so that an error is reported once and under its own key.
class WeightedOpponent(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)

    agent: Annotated[AgentSpec | OwnWeights, WrapValidator(lambda value, _, info: parse_opponent(value, info))]
    weight: float = Field(default=1, gt=0, le=1e6)


OPPONENT_LIST = TypeAdapter[list[WeightedOpponent]](
    Annotated[list[WeightedOpponent], Field(min_length=1, max_length=MAX_OPPONENTS)]
)


def parse_opponents(value: object, info: ValidationInfo) -> AgentSpec | OwnWeights | list[WeightedOpponent]:
    if not isinstance(value, list):
        return parse_opponent(value, info)
    items = [{"agent": item} if isinstance(item, str) else item for item in value]
    return OPPONENT_LIST.validate_python(items, context=info.context)


OpponentsSpec = Annotated[
    AgentSpec | OwnWeights | list[WeightedOpponent], WrapValidator(lambda value, _, info: parse_opponents(value, info))
]
"""One opponent, or a weighted mix. A string in the mix has weight 1."""


def list_opponents(opponents: OpponentsSpec) -> list[WeightedOpponent]:
    return opponents if isinstance(opponents, list) else [WeightedOpponent.model_construct(agent=opponents)]


def get_opponent_names(opponents: Sequence[WeightedOpponent]) -> list[str]:
    """Return a distinct display name for each of `opponents`."""
    counts: Counter[str] = Counter()
    names = []
    for opponent in opponents:
        agent = opponent.agent
        counts[name := agent if isinstance(agent, str) else agent.adapter or agent.model] += 1
        names.append(name if counts[name] == 1 else f"{name} ({counts[name]})")
    return names
