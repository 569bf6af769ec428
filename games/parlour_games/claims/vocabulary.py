"""The seats, roles and sides that a claim can name in one game, and their English synonyms."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

from parlour_games.engine import Game, InvalidInputError, Options, Role

ROLE_SYNONYMS = {
    "Werewolf": ("wolf",),
    "Villager": ("vanilla", "townie", "civilian"),
    "Seer": ("prophet", "oracle"),
    "Guard": ("bodyguard",),
    "Liberal": ("lib",),
    "Percival": ("percy",),
}
SIDE_SYNONYMS = {"wolves": ("(?:were)?wol(?:f|ves)",), "spy": ("spies",), "liberal": ("lib",)}
HIDDEN_SIDE_WORDS = ("evil", "bad", "red", "scum", "guilty", "traitor")
MAJORITY_SIDE_WORDS = ("good", "green", "clean", "innocent", "town", "village", "villager", "human", "loyal")


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The terms of one table. `get_vocabulary` caches instances, so that they can be hashed by identity."""

    seats: tuple[str, ...]
    roles: tuple[Role, ...]
    majority_side: str
    hidden_side: str
    team_ballots: tuple[str, ...]
    """The ballots for and against a team. Empty in a game whose ballots name a player."""

    @cached_property
    def roles_by_word(self) -> dict[str, Role]:
        """Each role by its case-folded name and by each of its synonyms."""
        return {word: role for role in self.roles for word in (role.name.casefold(), *ROLE_SYNONYMS.get(role.name, ()))}

    @cached_property
    def role_pattern(self) -> str:
        return "|".join(map(re.escape, self.roles_by_word))

    @cached_property
    def hidden_side_pattern(self) -> str:
        return build_side_pattern(self.hidden_side, HIDDEN_SIDE_WORDS)

    @cached_property
    def majority_side_pattern(self) -> str:
        return build_side_pattern(self.majority_side, MAJORITY_SIDE_WORDS)

    def get_side(self, is_hidden: bool) -> str:
        return self.hidden_side if is_hidden else self.majority_side


def build_side_pattern(side: str, generic_words: tuple[str, ...]) -> str:
    words = (re.escape(side.casefold().removesuffix("s")), *SIDE_SYNONYMS.get(side, ()), *generic_words)
    return f"(?:{'|'.join(words)})s?"


@cache
def list_default_roles(game: Game) -> tuple[Role, ...]:
    """Return the roles that `game` deals under its default options, at any table size."""
    options = {option.name: option.default for option in game.options}
    roles: list[Role] = []
    for size in game.sizes:
        with suppress(InvalidInputError):  # This size needs other options.
            roles += game.cast(size, options)
    return tuple(dict.fromkeys(roles))


@lru_cache(maxsize=256)
def create_vocabulary(game: Game, seats: tuple[str, ...], cast: tuple[Role, ...]) -> Vocabulary:
    roles = tuple(dict.fromkeys((*list_default_roles(game), *cast)))
    return Vocabulary(seats, roles, game.sides[0], game.hidden, game.team_ballots)


def get_vocabulary(game: Game, seats: tuple[str, ...], options: Options) -> Vocabulary:
    """Return the vocabulary of a table. It includes default roles that are not in play, since a bluff can name them."""
    return create_vocabulary(game, seats, game.cast(len(seats), options))
