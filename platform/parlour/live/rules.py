"""A game's rules as shown to players and raters, under one table's options."""

from typing import NamedTuple

from parlour_games.engine import Game, Option, Options


class HouseRule(NamedTuple):
    label: str
    value: str
    help_text: str


class RulesDescription(NamedTuple):
    house_rules: list[HouseRule]
    """The options whose values differ from their defaults."""
    lines: list[str]


def format_option_label(option: Option) -> str:
    return option.name.replace("_", " ").capitalize()


def format_option_value(value: bool | int | str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(value).replace("_", " ")


def describe_rules(game: Game, player_count: int, options: Options) -> RulesDescription:
    """Return `game.how_to_play` under default options, and otherwise `game.rules_text`.

    `how_to_play` is a constant, so any non-default option may contradict it.
    """
    values = game.parse_options(player_count, options)
    house_rules = [
        HouseRule(format_option_label(option), format_option_value(values[option.name]), option.help)
        for option in game.options
        if values[option.name] != option.default
    ]
    lines = game.rules_text(player_count, values).splitlines() if house_rules else game.how_to_play
    return RulesDescription(house_rules, list(lines))
