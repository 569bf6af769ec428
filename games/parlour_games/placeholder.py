"""Placeholders for a plugin's game and events, so that stored matches display and export without the plugin."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

from parlour_games.engine import Event, Game, Options, Role, Setup
from parlour_games.plugins import Plugin, PluginError
from parlour_games.registry import GAMES

Json = dict[str, Any]
DESCRIBED_FIELDS = ("title", "hidden", "by_points", "round_name")


def describe_plugin_game(setup: Setup, plugin: Plugin) -> Json:
    """Return what `create_placeholder_game` needs, to be stored with `setup`. All of it is public."""
    game = setup.game
    return {
        "distribution": plugin.distribution,
        "version": plugin.version,
        "sides": list(game.sides),
        "cast": [list(role) for role in game.cast(len(setup.seats), setup.options)],
        **{name: getattr(game, name) for name in DESCRIBED_FIELDS},
    }


@dataclass(frozen=True, eq=False)
class PlaceholderGame(Game):
    """A game with the default board and no rules: playing or replaying it raises `PluginError`."""

    def parse_options(self, player_count: int, raw_options: Options) -> dict[str, Any]:
        return dict(raw_options)


def create_placeholder_game(name: str, player_count: int, description: Mapping[str, Any]) -> Game:
    """Return a `PlaceholderGame` from the result of `describe_plugin_game`."""
    state = "fails to load" if GAMES.get_plugin(name) else "is not installed"
    message = (
        f"{description['title']} needs the plugin {description['distribution']}, which {state}. "
        f"This match was played with version {description['version']}."
    )

    def raise_plugin_error(*args: object) -> NoReturn:
        raise PluginError(message)

    cast = tuple(Role(*role) for role in description["cast"])
    return PlaceholderGame(
        name=name,
        blurb="",
        how_to_play=(message,),
        sizes=(player_count,),
        default_size=player_count,
        sides=tuple(description["sides"]),
        cast=lambda player_count, options: cast,
        play=raise_plugin_error,
        rules_text=raise_plugin_error,
        # The default definition of following may be wrong for this game.
        follow=lambda record, speech: None,
        missing_plugin=message,
        **{key: description[key] for key in DESCRIBED_FIELDS},
    )


class PlaceholderEvent(Event):
    """An event whose class is unavailable. It serializes to the data that it was loaded from."""

    __slots__ = ("_text",)

    def __init__(self, text: str, data: Mapping[str, Any]) -> None:
        self._text = text
        vars(self).update(data)

    def text(self) -> str:
        return self._text


@cache
def get_placeholder_event_class(kind: str) -> type[PlaceholderEvent]:
    """Return a subclass named `kind`: an event is stored under the name of its class."""
    return type(kind, (PlaceholderEvent,), {})
