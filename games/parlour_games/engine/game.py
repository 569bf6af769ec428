"""Game definitions: the `Game` interface, roles, options, seat names and the `Setup` of a match."""

from __future__ import annotations

import re
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from typing import TYPE_CHECKING, Any, NamedTuple

from parlour_games.engine.board import Board
from parlour_games.engine.events import COMMON_EVENTS, Ended, Event
from parlour_games.engine.fields import match_option
from parlour_games.engine.view import Projection
from parlour_games.errors import InvalidInputError

if TYPE_CHECKING:
    from parlour_games.engine.record import Answer, Record
    from parlour_games.engine.steps import Play
    from parlour_games.engine.table import Table


Options = Mapping[str, Any]

DEFAULT_SEAT_NAMES = ("Alice", "Bob", "Carol", "Dave", "Erin", "Frank", "Grace", "Henry", "Iris", "Jack", "Kate", "Leo")
# Seat names appear unquoted in prompts and among the options of a choice, so they must not be markup or a move.
SEAT_NAME_PATTERN = re.compile(r"\w(?:[\w .'-]{0,22}\w)?")
RESERVED_NAMES = frozenset({"abstain", "nobody", "none", "pass", "all", "game", "approve", "reject", "yes", "no"})
BOOLEAN_VALUES = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}


def sanitize_seat_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return valid, unique seat names. A duplicate or reserved name gets a number; an invalid one is `Player N`."""
    used_names, seat_names = set(RESERVED_NAMES), []
    for number, name in enumerate(names, 1):
        preferred = [name, f"{name} {number}"] if SEAT_NAME_PATTERN.fullmatch(name) else []
        candidates = chain(preferred, (f"Player {suffix}" for suffix in count(number)))
        name = next(
            candidate
            for candidate in candidates
            if SEAT_NAME_PATTERN.fullmatch(candidate) and candidate.casefold() not in used_names
        )
        used_names.add(name.casefold())
        seat_names.append(name)
    return tuple(seat_names)


class Role(NamedTuple):
    name: str
    side: str
    about: str
    """One or two sentences for the role card, in the second person."""


def format_role_lines(roles: Iterable[Role]) -> list[str]:
    """Return one line of rules text per distinct role, with its count, side and description."""
    return [f"- {role.name} ({total}, {role.side}): {role.about}" for role, total in Counter(roles).items()]


def split_list_option(text: str) -> tuple[str, ...]:
    """Split a list option at whitespace, commas and semicolons."""
    return tuple(re.findall(r"[^\s,;]+", text))


def parse_role_list(text: str, roles: Mapping[str, Role], title: str) -> tuple[Role, ...]:
    """Return the roles that `text` lists. Raise `InvalidInputError`, citing the game's `title`, for an unknown one."""
    for name in split_list_option(text):
        if name not in roles:
            raise InvalidInputError(f"{title} has no role {name!r}. Give 'table', or a list from: {', '.join(roles)}.")
    return tuple(roles[name] for name in split_list_option(text))


@dataclass(frozen=True)
class Option:
    """A game option: a boolean, an integer in a range, one of `choices`, or free text if `choices` is empty."""

    name: str
    default: bool | int | str
    help: str
    choices: range | tuple[str, ...] = ()

    def parse_value(self, raw: object) -> bool | int | str:
        """Convert `raw` to this option's type. Raise `InvalidInputError` if it is not a valid value."""
        text = (",".join(map(str, raw)) if isinstance(raw, list | tuple) else str(raw)).strip().lower()
        if isinstance(self.default, bool):
            if text in BOOLEAN_VALUES:
                return BOOLEAN_VALUES[text]
            expected = "true or false"
        elif isinstance(self.choices, range):
            if text.isascii() and text.isdigit() and len(text) < 10 and int(text) in self.choices:
                return int(text)
            expected = f"a whole number from {self.choices[0]} to {self.choices[-1]}"
        elif self.choices:
            if text.replace("-", "_") in self.choices:
                return text.replace("-", "_")
            expected = f"one of: {', '.join(self.choices)}"
        else:
            if len(text) <= 300:
                return text
            expected = "300 characters at most"
        raise InvalidInputError(f"The option {self.name} must be {expected}; got {text[:40]!r}.")


@dataclass(frozen=True, eq=False)
class Game:
    """The definition of a game: its metadata, rules, board, bots and measures."""

    name: str
    title: str
    blurb: str
    how_to_play: tuple[str, ...]
    sizes: Sequence[int]
    default_size: int
    sides: tuple[str, ...]
    """The names of the sides, with the uninformed majority first."""
    hidden: str
    """The side whose members the other players must identify."""
    cast: Callable[[int, Options], tuple[Role, ...]]
    """Return the roles in play, which are public. Raise `InvalidInputError` if the options and player count conflict.
    """
    play: Callable[[Table], Play[Ended]]
    rules_text: Callable[[int, Options], str]
    """Return the rules for a model's prompt, given the player count and options."""
    options: tuple[Option, ...] = ()
    events: tuple[type[Event], ...] = ()
    board: type[Board] = Board
    bots: Mapping[str, type[Projection]] = field(default_factory=dict)
    """The `bots.Bot` subclass for each level. A missing level uses `Bot` itself, which plays at random."""
    follow: Callable[[Record, Answer], FollowResult | tuple[float, bool] | None] | None = None
    """Return the `FollowResult` of a speech with an intent, or only its first two fields. None if nobody could react.
    The default suits games in which the intent is a player to vote out."""
    goods: Callable[[Record, str], dict[str, float]] | None = None
    """Return a seat's intermediate outcomes by name, each from 0 to 1, where higher is better for its side."""
    extra_scores: Callable[[Record], Iterable[tuple[str, str, float]]] | None = None
    """Return additional scores for this game's reports, as (seat, name, score)."""
    evidence: type[Projection] | None = None
    """The `measures.evidence.Evidence` subclass for the reference reader, or None if the game has no such reader."""
    team_ballots: tuple[str, ...] = ()
    """The ballots for and against a team, if the game votes on teams and not on players. Vote pledges use them."""
    get_save: Callable[[Event], tuple[str, str] | None] | None = None
    """Return (protector, protected seat) if the event protects a player, else None. Claims of a save use it."""
    by_points: bool = False
    """Whether the winners are the players with most points, who need not be on the winning side."""
    round_name: str = "round"
    """The game's term for the period that `Phase.round` and `Probed.round` count, such as "mission" or "lap"."""
    missing_plugin: str = ""
    """Set only on the placeholder of a stored match's game whose plugin is unavailable: a message that names it."""

    @cached_property
    def event_types(self) -> dict[str, type[Event]]:
        return {event_class.__name__: event_class for event_class in (*COMMON_EVENTS, *self.events)}

    def parse_options(self, player_count: int, raw_options: Options) -> dict[str, Any]:
        """Return every option's value. Raise `InvalidInputError` if `player_count` or `raw_options` is invalid."""
        if player_count not in self.sizes:
            raise InvalidInputError(
                f"{self.title} is for {', '.join(map(str, self.sizes))} players, not {player_count}."
            )
        definitions = {option.name: option for option in self.options}
        options = {name: option.default for name, option in definitions.items()}
        for key, raw in raw_options.items():
            try:
                name = match_option(key.replace("-", "_"), tuple(definitions))
            except InvalidInputError:
                raise InvalidInputError(
                    f"{self.title} has no option {key!r}. Choose from: {', '.join(definitions)}."
                ) from None
            options[name] = definitions[name].parse_value(raw)
        self.cast(player_count, options)
        return options

    def setup(
        self,
        players: int | Sequence[str] | None = None,
        seed: int | str | None = None,
        options: Options | None = None,
        given: Options | None = None,
    ) -> Setup:
        """Return a validated setup, or raise `InvalidInputError`. `players` is a player count or the seat names.

        If `seed` is None, a cryptographically random one is used, so that the deal is unpredictable.
        """
        players = self.default_size if players is None else players
        parsed_options = self.parse_options(players if isinstance(players, int) else len(players), options or {})
        seats = DEFAULT_SEAT_NAMES[:players] if isinstance(players, int) else tuple(players)
        if not isinstance(players, int) and sanitize_seat_names(seats) != seats:
            raise InvalidInputError(
                "Names must differ, and have up to 24 letters, digits, spaces, dots, hyphens or apostrophes."
            )
        return Setup(self, seats, secrets.token_hex(16) if seed is None else str(seed), parsed_options, given or {})


@dataclass(frozen=True)
class Setup:
    """The inputs that, with the answers, determine a match.

    `given` overrides random draws with an imported deal, leader or deck. `seed` and `given` reveal the deal, so neither
    may be sent to a viewer before the match ends.
    """

    game: Game
    seats: tuple[str, ...]
    seed: str
    options: Options
    given: Options


class FollowResult(NamedTuple):
    """How the other players reacted to one speech. `Game.follow` returns it."""

    share: float
    aimed: bool
    """Whether the intent served the speaker's side."""
    followers: tuple[str, ...] = ()
    """The seats that `share` counts."""
    succeeded: bool | None = None
    """Whether the table's decision matched the intent. If None, the plurality of the next public vote decides."""
