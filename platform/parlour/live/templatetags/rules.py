"""The `get_rules` template tag, which describes a game's rules under a table's options."""

from django import template

from parlour.live.rules import RulesDescription, describe_rules
from parlour_games.engine import Game, Options

register = template.Library()


@register.simple_tag
def get_rules(game: Game, player_count: int | None, options: Options | None) -> RulesDescription:
    """An undefined `player_count` or `options` takes the game's default."""
    return describe_rules(game, player_count or game.default_size, options or {})
