"""Experiment configuration (`Plan`), conditions and cost estimates. The form, command and API derive from `Plan`."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from parlour_games.engine import Game
from parlour_games.registry import get_game

EACH_SIDE, ALL_SEATS = "each", "all"
"""Special `side` values: the majority and the hidden side as separate conditions, and all seats at once."""

NormalizedName = Annotated[
    str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=100, pattern=r"^[^\x00]*$")
]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


class Plan(BaseModel):
    """An experiment's settings. Each preset accepts a subset of these fields and can override their defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    preset: str = Field(description="The kind of experiment.")
    game: str = Field("avalon", description="The game to play.")
    agents: list[NormalizedName] = Field([], max_length=20, description="The agents under test.")
    base: NormalizedName = Field("", description="The agent to compare with, such as a checkpoint's base.")
    opponents: list[NormalizedName] = Field(
        ["strong"], min_length=1, max_length=20, description="They hold the other seats."
    )
    side: NormalizedName = Field(
        "", title="Plays as", description="The side or role whose seats the agent under test holds."
    )
    players: list[int] = Field([], max_length=10, description="The size of the table.")
    options: dict[str, Any] = Field({}, max_length=50, description="The game's house rules.")
    games: int = Field(100, ge=1, le=100_000, description="Games for each condition.")
    tries: int = Field(3, ge=1, le=20, description="Give up on an opponent after this many times as many games.")
    shifts: int = Field(
        0, ge=0, le=50, title="Forked messages", description="Messages per game to replay unsaid, for the follow shift."
    )
    forecast: bool = Field(False, title="Vote forecasts", description="Ask models to predict the others' votes.")
    tournaments: int = Field(3, ge=1, le=100, description="Tournaments for each condition. An interval needs two.")
    memory: Literal["on", "off", "both"] = Field("both", description="With memory, without it, or both.")
    memory_tokens: int = Field(1000, ge=50, le=100_000, description="How long a player's notes may get.")
    efforts: list[ReasoningEffort] = Field(
        [], max_length=7, title="Reasoning efforts", description="For models on a server."
    )
    shuffle: bool = Field(True, title="Shuffle seats", description="Seat order alone moves who is picked for teams.")
    seed: str = Field("", pattern=r"^[\w./-]{0,60}$", description="The same seed gives the same deals.")

    @property
    def rules(self) -> Game:
        return get_game(self.game)

    @property
    def agent_names(self) -> list[str]:
        """The distinct names of the base, the agents under test and the opponents."""
        return list(dict.fromkeys(filter(None, [self.base, *self.agents, *self.opponents])))


@dataclass(frozen=True)
class Condition:
    """One cell of the experimental design. Game N has the same deal, seats and opponent in every condition."""

    factors: dict[str, str]
    """The level of each factor, as displayed in reports."""
    agent: str
    side: str
    opponents: list[str]
    """Rotated round-robin by deal index."""
    players: int
    overrides: dict[str, Any] = field(default_factory=dict)
    """Overrides of the agent's `AgentSpec` fields."""
    variant: str = ""
    """A short label for `overrides`."""
    memory: bool = False

    @property
    def name(self) -> str:
        return ", ".join(self.factors.values())


class CostEstimate(NamedTuple):
    games: int
    calls: int
    prompt_tokens: int
    reply_tokens: int
    """Assumes that every reply uses its full `max_tokens`."""

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.reply_tokens
