"""Recipes: the TOML configuration of a training run, apart from its seed. Validation loads no model."""

import os
import tomllib
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from parlour_games.agents import AgentSpec
from parlour_games.agents.spec import STORED_CONTEXT
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match
from parlour_games.engine.fields import match_option
from parlour_games.engine.steps import PROBE
from parlour_games.errors import InvalidInputError
from parlour_games.registry import get_game
from parlour_games.rewards import REWARDS, is_probe_reward
from parlour_training.judge import JUDGE_REWARD, Judge
from parlour_training.opponent_specs import OpponentsSpec, PlayerSpec, WeightedOpponent, list_opponents

BUILTIN_RECIPE_DIRECTORY = Path(__file__).parent / "recipes"
MAX_RECIPE_LENGTH = 100_000
MAX_STEPS = 1_000_000
DEFAULT_STEPS = 200


class InvalidRecipeError(InvalidInputError):
    """The message has one line per invalid key."""


class RecipeSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)


def create_optional_field(default: Any = None, **constraints: Any) -> Any:
    """Return a field that dumps omit while it is empty. A dump identifies a saved run, so new keys must use this."""
    return Field(default=default, exclude_if=lambda value: not value, **constraints)


class Task(RecipeSection):
    """The game, and which decisions the trained model makes. `opponents` makes all other decisions."""

    game: str
    players: int | None = None
    options: dict[str, bool | int | str] = {}
    opponents: OpponentsSpec = AgentSpec()
    trained: str = "any"
    """A role, a side or "any"."""
    seats: Literal["one", "all"] = "one"
    """Whether the model plays one of the seats that match `trained`, or all of them."""
    decisions: list[str] = []
    """Kinds of ask, such as "probe", "speak" or "vote". Empty means all."""
    moment: Literal["all", "random", "last"] = "all"
    """With "random" or "last", `opponents` plays the game and the model makes only one decision in it."""
    collection: str = ""
    """Recorded games to sample decisions from: a collection's name on the site, or else the path of its export."""
    self_play: Literal["", "shared", "separate"] = create_optional_field("")
    """The model plays every seat and all sides learn, with one adapter or one per side."""

    @property
    def size(self) -> int:
        """The number of players."""
        return self.players or get_game(self.game).default_size

    @property
    def side(self) -> str | None:
        """The side of the trained seats, or None if `trained` does not determine one."""
        game, trained = get_game(self.game), self.trained.strip().casefold()
        roles = game.cast(self.size, game.parse_options(self.size, self.options))
        return next((role.side for role in roles if trained in (role.side, role.name.casefold())), None)

    @property
    def sides(self) -> list[str]:
        """The sides that can be dealt, in the game's order."""
        game = get_game(self.game)
        dealt_sides = {role.side for role in game.cast(self.size, game.parse_options(self.size, self.options))}
        return [side for side in game.sides if side in dealt_sides]

    @property
    def has_snapshot_opponents(self) -> bool:
        return any(opponent.agent == "snapshots" for opponent in list_opponents(self.opponents))

    def select_seats(self, trained: str) -> Self:
        """Return this task without self-play, and with the model in all seats of the role or side `trained`."""
        return self.model_copy(update={"trained": trained, "seats": "all", "self_play": ""})

    def parse_trained(self, trained: str) -> str:
        """Return the role, the side or "any" that `trained` names. Raises `InvalidInputError` if there is none."""
        game = get_game(self.game)
        setup = game.setup(self.players, options=self.options)
        roles = dict.fromkeys(role.name for role in game.cast(len(setup.seats), setup.options))
        return match_option(trained, ("any", *game.sides, *roles))

    @model_validator(mode="after")
    def _validate_task(self, info: ValidationInfo) -> Self:
        if info.context == STORED_CONTEXT:
            return self
        trained = self.parse_trained(self.trained)
        if self.self_play and (trained != "any" or self.moment != "all" or self.has_snapshot_opponents):
            raise ValueError('self_play needs trained = "any", moment = "all" and opponents other than "snapshots".')
        if trained == "any" and self.seats == "all" and not self.self_play:
            raise ValueError('With seats = "all", trained must name a side or a role.')
        if self.collection and self.moment == "all":
            raise ValueError('A collection needs moment = "random" or "last".')
        return self


class Lora(RecipeSection):
    rank: int = Field(default=16, ge=1, le=512)
    alpha: float = Field(default=32, gt=0)
    modules: list[str] = []
    """Names of linear layers, such as "q_proj". Empty means all."""
    skip: float = Field(default=0, ge=0, lt=1)
    """The fraction of layers, from the input, that get no adapter. The backward pass skips them."""


class Stage(RecipeSection):
    """The optimiser settings of one training stage."""

    steps: int = Field(default=DEFAULT_STEPS, ge=1, le=MAX_STEPS)
    minutes: float | None = create_optional_field(gt=0, le=1_000_000)
    """A budget of training time. The stage ends at this or at `steps`, which then has no limit by default."""
    learning_rate: float = Field(default=1e-5, gt=0, le=1)
    warmup: int = Field(default=3, ge=1)
    decay: float = Field(default=0, ge=0, le=1)
    """The final fraction of the steps, over which the learning rate decays linearly to 0."""
    max_grad_norm: float = Field(default=1, gt=0)

    @property
    def initial_step_estimate(self) -> int:
        """The step count to assume until a step has been timed."""
        return min(self.steps, DEFAULT_STEPS) if self.minutes else self.steps

    @model_validator(mode="before")
    @classmethod
    def _remove_default_step_limit(cls, data: Any) -> Any:
        return {"steps": MAX_STEPS} | data if isinstance(data, dict) and data.get("minutes") else data


class WarmStart(Stage):
    """Supervised steps before GRPO, in which the model imitates a teacher in the trained seats."""

    teacher: PlayerSpec = AgentSpec()
    deals: int = Field(default=8, ge=1, le=1024)


class Supervised(WarmStart):
    """A supervised stage that ends in a checkpoint. If GRPO follows, that checkpoint is its KL reference."""

    collection: str = ""
    """Recorded games to imitate in place of `teacher`, named as in `Task.collection`."""
    side: str = ""
    """Imitate all seats of this role or side, or of "any". By default, the trained seats."""
    result: Literal["any", "won", "lost"] = "any"
    decisions: list[str] = []
    """The kinds of ask to imitate. By default, those that GRPO would train on."""

    @model_validator(mode="after")
    def _validate_source(self) -> Self:
        if self.collection and self.teacher != AgentSpec():
            raise ValueError("Give a teacher or a collection, not both.")
        return self


class Snapshots(RecipeSection):
    count: int = Field(default=4, ge=0, le=50)
    """Snapshots per stage, evenly spaced. GRPO has one more, of its initial weights. 0 disables snapshots."""
    deals: int = Field(default=100, ge=2, le=100_000)
    """Validation deals, which each snapshot plays against each fixed opponent."""
    select: Literal["best", "last"] = "best"
    """Which snapshot a stage ends with."""
    pool: int = Field(default=4, ge=1, le=51)
    """The number of latest snapshots that the opponent "snapshots" draws from."""
    cross_play_deals: int = Field(default=20, ge=0, le=100_000)
    """Deals per pair of snapshots, in self-play or with the opponent "snapshots"."""


class Grpo(Stage):
    steps: int = Field(default=DEFAULT_STEPS, ge=0, le=MAX_STEPS)
    """0 omits GRPO, and is the default in a recipe with `[supervised]` and no `[grpo]`."""
    groups: int = Field(default=8, ge=1, le=1024)
    group_size: int = Field(default=8, ge=2, le=1024)
    clip: float = Field(default=0.2, gt=0, lt=1)
    kl: float = Field(default=0.01, ge=0)
    entropy: float = Field(default=0, ge=0)
    advantage: Literal["standardised", "centred"] = "standardised"
    normalise: Literal["episodes", "length", "tokens"] = "episodes"
    overlap: bool = False
    """With `machine.servers`: collect the next step's rollouts during this update, with weights one step stale."""


class Evaluation(RecipeSection):
    metric: str = ""
    """The score that is reported. By default, the first reward."""
    deals: int = Field(default=200, ge=2, le=100_000)
    every: int = Field(default=0, ge=0)
    """Steps between evaluations. There is always one before training and one after."""
    speech_samples: int = Field(default=8, ge=0, le=1000, exclude_if=lambda count: count == 8)
    """If the model says nothing in held-out deals, the number of messages that it is asked for after training."""
    opponents: OpponentsSpec | None = create_optional_field()
    """The fixed opponents of held-out and validation deals. By default, those of the task, without its snapshots."""

    @model_validator(mode="after")
    def _validate_opponents(self) -> Self:
        if self.opponents and any(opponent.agent == "snapshots" for opponent in list_opponents(self.opponents)):
            raise ValueError('opponents must be fixed, so it cannot include "snapshots".')
        return self


class Machine(RecipeSection):
    """Hardware and performance settings. A run can resume after they are changed."""

    row_tokens: int | None = Field(default=None, ge=16, le=1_000_000)
    """Tokens per forward pass. The default is 1,024 on a CPU, and is computed from the free memory on a GPU."""
    recompute: bool = False
    """Gradient checkpointing in every layer. A GPU otherwise uses it only for a row that would not fit."""
    shard: bool = False
    """Under torchrun, shard the base model across the processes (FSDP), for a model too large for one GPU."""
    bfloat16: bool = False
    """Use bfloat16 on a CPU that supports it: about twice as fast, and less precise. A GPU always uses it."""
    save_every: int = Field(default=10, ge=1)
    servers: list[str] | None = Field(default=None, max_length=64)
    """URLs of vLLM rollout servers, by default from PARLOUR_TRAIN_SERVERS. With none, the trainer samples locally."""
    api_key_env: str = ""
    in_flight: int = Field(default=64, ge=1, le=512)
    """The maximum number of concurrent requests per server."""
    trackers: list[Literal["tensorboard", "wandb"]] = []
    """Where else each step's metrics are logged. A string of comma-separated names is accepted too."""

    @field_validator("trackers", mode="before")
    @classmethod
    def _split_trackers(cls, value: object) -> object:
        return value.lower().replace(",", " ").split() if isinstance(value, str) else value

    def get_server_specs(self) -> list[AgentSpec]:
        settings: dict[str, Any] = {"kind": "remote", "api_key_env": self.api_key_env, "timeout": 600}
        urls = (
            os.environ.get("PARLOUR_TRAIN_SERVERS", "").replace(",", " ").split()
            if self.servers is None
            else self.servers
        )
        return [AgentSpec(base_url=url, **settings) for url in urls]

    @model_validator(mode="after")
    def _validate_servers(self) -> Self:
        self.get_server_specs()
        return self


class Recipe(RecipeSection):
    about: str = Field(default="", max_length=500)
    agent: AgentSpec
    task: Task
    reward: dict[str, float] = {}
    judge: Judge | None = create_optional_field()
    """The model rater that computes the reward `judge`."""
    start: str = create_optional_field("", max_length=500)
    """The directory of a checkpoint or PEFT adapter to continue. Its configuration replaces `lora`."""
    lora: Lora = Lora()
    warm_start: WarmStart | None = None
    supervised: Supervised | None = create_optional_field()
    grpo: Grpo = Grpo()
    snapshots: Snapshots | None = create_optional_field()
    evaluation: Evaluation = Evaluation()
    machine: Machine = Machine()

    @property
    def stages(self) -> dict[str, Stage]:
        """The stages that run, in order, by table name."""
        stages = {"warm_start": self.warm_start, "supervised": self.supervised, "grpo": self.grpo}
        return {name: stage for name, stage in stages.items() if stage and stage.steps}

    @property
    def warm_steps(self) -> int:
        """The number of steps before GRPO. It is an estimate if they have a time budget."""
        return self.steps - self.grpo.initial_step_estimate

    @property
    def steps(self) -> int:
        """The total step count of the stages, which share one step numbering. With a time budget, an estimate."""
        return sum(stage.initial_step_estimate for stage in self.stages.values())

    @property
    def has_time_budget(self) -> bool:
        return any(stage.minutes for stage in self.stages.values())

    @property
    def has_cross_play(self) -> bool:
        """Whether the model trains against itself, so that its snapshots are compared with each other."""
        return bool(self.task.self_play) or self.task.has_snapshot_opponents

    @property
    def snapshot_settings(self) -> Snapshots | None:
        """`snapshots`, or the defaults if the model trains against itself and there is no such table."""
        settings = self.snapshots or (Snapshots() if self.has_cross_play else None)
        return settings if settings and settings.count else None

    @property
    def fixed_opponents(self) -> list[WeightedOpponent]:
        """The opponents of held-out and validation deals."""
        opponents = list_opponents(self.evaluation.opponents or self.task.opponents)
        return [opponent for opponent in opponents if opponent.agent != "snapshots"] or list_opponents("start")

    @property
    def metric(self) -> str:
        return self.evaluation.metric or next(iter(self.reward), "win")

    @property
    def scores(self) -> list[str]:
        """The names of the rewards and of the evaluation metric."""
        return list(dict.fromkeys([*self.reward, self.metric]))

    @property
    def trains_probes(self) -> bool:
        """Whether probe replies are in the loss. A probe does not affect the game, so it needs a probe reward."""
        return any(map(is_probe_reward, self.reward))

    def dump_public_settings(self) -> dict[str, Any]:
        """Return the settings that affect the result, without `machine`, server URLs or API key variables."""
        is_excluded = {"lora": bool(self.start), "warm_start": not self.warm_start, "machine": True}
        settings = self.model_dump(mode="json", exclude={name for name in is_excluded if is_excluded[name]})
        return {name: table if name == "agent" else remove_server_keys(table) for name, table in settings.items()}

    @model_validator(mode="before")
    @classmethod
    def _omit_grpo_after_supervised(cls, data: Any) -> Any:
        return {"grpo": {"steps": 0}} | data if isinstance(data, dict) and data.get("supervised") is not None else data

    @field_validator("start")
    @classmethod
    def _expand_start(cls, start: str) -> str:
        return os.path.expanduser(start)

    @field_validator("agent", mode="before")
    @classmethod
    def _validate_agent(cls, value: object) -> object:
        if not isinstance(value, dict):
            return value
        if "model" not in value or value.get("kind", "local") != "local" or value.get("adapter"):
            raise ValueError(
                "Give the model to train as a hub id or a directory, with no kind and no adapter. "
                "To continue an adapter, set the top-level key start."
            )
        # Store an absolute path: the checkpoint will be loaded from other working directories.
        path = os.path.expanduser(str(value["model"]))
        return value | {"kind": "local"} | ({"model": os.path.abspath(path)} if os.path.isdir(path) else {})

    @field_validator("reward")
    @classmethod
    def _validate_reward_weights(cls, weights: dict[str, float], info: ValidationInfo) -> dict[str, float]:
        for name, weight in weights.items():
            if info.context != STORED_CONTEXT:
                REWARDS.require(name)
            if weight <= 0:
                raise ValueError(f"The weight of {name} must be above 0. Penalties are subtracted for you.")
        return weights

    @model_validator(mode="after")
    def _validate_stages(self) -> Self:
        if self.warm_start and self.supervised:
            raise ValueError("Give [supervised] or [warm_start], not both.")
        if not self.grpo.steps and not self.supervised:
            raise ValueError("grpo.steps can be 0 only in a recipe with [supervised].")
        if self.grpo.steps and not self.reward:
            raise ValueError("reward: GRPO needs at least one reward, such as win = 1.")
        if self.task.has_snapshot_opponents and not self.snapshot_settings:
            raise ValueError('The opponent "snapshots" needs snapshots.count above 0.')
        if self.supervised and self.supervised.side:
            try:
                self.task.parse_trained(self.supervised.side)
            except InvalidInputError as error:
                raise ValueError(f"supervised.side: {error}") from None
        return self

    @model_validator(mode="after")
    def _validate_judge(self) -> Self:
        if (JUDGE_REWARD in self.scores) != bool(self.judge):
            raise ValueError("The reward judge and the table [judge] need each other.")
        if judge := self.judge:
            task = self.task
            judge.check_task(task.game, task.size, task.options, None if task.self_play else task.side)
        return self

    @model_validator(mode="after")
    def _validate_reward_requirements(self, info: ValidationInfo) -> Self:
        if info.context == STORED_CONTEXT:
            return self
        opponents = [opponent.agent for opponent in list_opponents(self.task.opponents) + self.fixed_opponents]
        for spec in self.agent, *opponents, *(stage.teacher for stage in (self.warm_start, self.supervised) if stage):
            if isinstance(spec, AgentSpec):
                spec.check_reasoning_effort()
        if self.metric not in REWARDS:
            raise ValueError(f"evaluation.metric must be one of: {', '.join(REWARDS)}.")
        for name in self.scores:
            kind, scaffold = REWARDS[name].decision, REWARDS[name].scaffold
            if kind and self.task.decisions and kind not in self.task.decisions:
                raise ValueError(f'The score {name} needs "{kind}" among task.decisions.')
            if REWARDS[name].game not in ("", get_game(self.task.game).name):
                raise ValueError(f"The score {name} is only for {REWARDS[name].game}.")
            if scaffold and not getattr(self.agent, scaffold):
                raise ValueError(f"The score {name} needs agent.{scaffold} = true.")
        if self.task.decisions == [PROBE] and self.grpo.steps and not self.trains_probes:
            names = sorted(filter(is_probe_reward, REWARDS))
            raise ValueError(f"Training only on probes needs one of these rewards: {', '.join(names)}.")
        return self


def remove_server_keys(value: Any) -> Any:
    """Return the JSON `value` without the server URL and API key variable of any agent in it."""
    if isinstance(value, dict):
        return {key: remove_server_keys(item) for key, item in value.items() if key not in ("base_url", "api_key_env")}
    return list(map(remove_server_keys, value)) if isinstance(value, list) else value


def parse_recipe(
    text: str, changes: Mapping[str, object] | None = None, resolve_names: Callable[[dict], dict] | None = None
) -> Recipe:
    """Parse and validate the TOML `text`. Raises `InvalidRecipeError`.

    `changes` overrides values by dotted key, such as "grpo.steps". `resolve_names` then converts the unvalidated data.
    """
    if len(text) > MAX_RECIPE_LENGTH:
        raise InvalidRecipeError(f"A recipe can have {MAX_RECIPE_LENGTH:,} characters at most.")
    try:
        data = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidRecipeError(f"This is not TOML: {error}.") from None
    for key, value in (changes or {}).items():
        *path, leaf_key = key.split(".")
        table = data
        for name in path:
            if not isinstance(table := table.setdefault(name, {}), dict):
                raise InvalidRecipeError(f"{key}: {name} is not a table.")
        table[leaf_key] = value
    recipe = validate_recipe(resolve_names(data) if resolve_names else data)
    check_decisions(recipe)
    return recipe


def validate_recipe(data: Mapping[str, Any]) -> Recipe:
    try:
        return Recipe.model_validate(data)
    except ValidationError as error:
        raise InvalidRecipeError("\n".join(map(describe_validation_error, error.errors()))) from None


def check_decisions(recipe: Recipe) -> None:
    """Raise `InvalidRecipeError` if a list of decisions or `agent.styles` names a kind of ask that never occurs.

    Games do not declare their kinds of ask, so up to 100 random matches are played to find them.
    """
    task, seen_kinds = recipe.task, {PROBE}
    keys_by_kind = dict.fromkeys(recipe.agent.styles, "agent.styles") | dict.fromkeys(task.decisions, "task.decisions")
    keys_by_kind |= dict.fromkeys(recipe.supervised.decisions if recipe.supervised else (), "supervised.decisions")
    game, required_kinds = get_game(task.game), set(keys_by_kind)
    for seed in range(100):
        if required_kinds <= seen_kinds:
            return
        match = play(Match(game.setup(task.players, seed, task.options)), BotPolicy("random"))
        seen_kinds.update(answer.kind for answer in match.answers)
    for kind in sorted(required_kinds - seen_kinds):
        key = keys_by_kind[kind]
        raise InvalidRecipeError(
            f"{key}: {game.title} has no decision {kind[:40]!r} here. It has: {', '.join(sorted(seen_kinds))}."
        )


def parse_override(text: str) -> tuple[str, object]:
    """Parse a KEY=VALUE argument, such as `grpo.steps=10`. A value that is not valid TOML is taken as a string."""
    key, separator, value = (part.strip() for part in text.partition("="))
    if not separator:
        raise ValueError(text)
    try:
        return key, tomllib.loads(f"value = {value.lower() if value.lower() in ('true', 'false') else value}")["value"]
    except ValueError:
        return key, value


def add_arguments(parser: ArgumentParser) -> None:
    """Add the arguments shared by `parlour train` and `python -m parlour_training`."""
    parser.add_argument("recipe", help=f"A TOML file, or one of: {', '.join(list_builtin_recipes())}.")
    parser.add_argument("--seed", type=int, default=0)
    help_text = "Change one value of the recipe, such as grpo.steps=10. A list, such as grpo.kl=0,0.01, is a sweep."
    parser.add_argument("--set", type=parse_override, action="append", default=[], metavar="KEY=VALUE", help=help_text)


def find_model(annotation: Any) -> type[BaseModel] | None:
    """Return the first pydantic model in the type `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(find_model, get_args(annotation))), None)


def describe_validation_error(error: Any) -> str:
    """Format one pydantic error as "key: message", with a suggestion for an unknown key."""
    location, message = error["loc"], error["msg"].removeprefix("Value error, ").rstrip(".") + "."
    if error["type"] == "extra_forbidden":
        section: Any = Recipe
        for key in location[:-1]:
            section = WeightedOpponent if isinstance(key, int) else find_model(section.model_fields[key].annotation)
        close_matches = get_close_matches(location[-1], section.model_fields, n=1)
        hint = (
            f"Did you mean {close_matches[0]}?" if close_matches else f"Choose from: {', '.join(section.model_fields)}."
        )
        message = f"There is no such key. {hint}"
    return f"{'.'.join(map(str, location))}: {message}" if location else message


def list_builtin_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILTIN_RECIPE_DIRECTORY.glob("*.toml"), key=lambda path: path.stem)}


def find_recipe(name: str) -> tuple[str, str]:
    """Return the name and text of the built-in recipe or TOML file `name`. Raises `InvalidRecipeError`."""
    path = list_builtin_recipes().get(name.casefold(), Path(name))
    try:
        with path.open(encoding="utf-8-sig") as file:
            return path.stem, file.read(MAX_RECIPE_LENGTH + 1)
    except FileNotFoundError:
        raise InvalidRecipeError(
            f"There is no recipe {name}. Give a TOML file, or one of: {', '.join(list_builtin_recipes())}."
        ) from None
    except UnicodeDecodeError:
        raise InvalidRecipeError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise InvalidRecipeError(f"{path} cannot be read: {error.strerror}.") from None
