"""Rendering of a game's own template, with the generic frame as the fallback."""

import logging
from collections.abc import Mapping
from typing import Any

from django.template.loader import render_to_string

from parlour_games.registry import GAMES

logger = logging.getLogger(__name__)


def render_game_template(game_name: str, frame: str, context: Mapping[str, Any]) -> str:
    """Render `games/GAME_NAME.html`, which extends the template `frame`.

    Render `frame` itself if the game has no template, if its plugin is missing, or if its plugin's template raises:
    the home page has every game's emblem, and must not depend on a plugin.
    """
    context = {**context, "frame": frame}
    try:
        return render_to_string([f"games/{game_name}.html", frame] if game_name in GAMES else frame, context)
    except Exception:
        if not (plugin := GAMES.get_plugin(game_name)):
            raise
        logger.exception("The template games/%s.html of the plugin %s failed.", game_name, plugin)
        return render_to_string(frame, context)
