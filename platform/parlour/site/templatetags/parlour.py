"""Built-in template tags and filters, available in every template."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from django import template
from django.contrib.humanize.templatetags.humanize import intcomma
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.http import urlencode
from django.utils.timesince import timeuntil

from parlour.matches.game_templates import render_game_template
from parlour_games.engine import Game, Move, format_list

register = template.Library()
register.filter("listing", format_list)
register.filter("intcomma", intcomma)


@register.filter("percent")
def format_percent(fraction: float | None, digits: int = 0) -> str:
    return f"{fraction:z.{digits}%}" if isinstance(fraction, int | float) else "–"


@register.filter("time_left")
def format_time_left(end: datetime) -> str:
    """Format the time until `end` in one unit, with a minimum of one minute."""
    now = timezone.now()
    return timeuntil(max(end, now + timedelta(minutes=1)), now, depth=1)


@register.filter("lookup")
def get_item(mapping: Any, key: Any) -> Any:
    return mapping.get(key)


@register.filter("upto")
def build_range(count: int) -> range:
    """Return the integers from 1 to `count`, inclusive."""
    return range(1, count + 1)


@register.filter("words")
def format_identifier(identifier: str) -> str:
    return str(identifier).replace("_", " ")


@register.simple_tag(name="icon")
@cache
def render_icon(name: str) -> str:
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', static("art.svg"), name)


@register.simple_tag(name="portrait")
@cache
def render_portrait(index: int) -> str:
    """Render the portrait of the seat with the 0-based `index`."""
    markup = '<svg class="portrait hue-{0}" aria-hidden="true"><use href="{1}#face-{0}"/></svg>'
    return format_html(markup, index % 12, static("art.svg"))


@register.simple_tag(name="emblem")
def render_emblem(game: Game | str) -> str:
    """Render the icon of `game`, which its board template defines."""
    name = game if isinstance(game, str) else game.name
    return render_game_template(name, "matches/emblem.html", {})


@register.simple_tag(takes_context=True, name="section")
def render_navigation_link(context: template.Context, path: str, label: str, query: str = "") -> str:
    """Render a navigation link, marked as current if the context's `under`, or the request path, starts with `path`."""
    is_current = "request" in context and (context.get("under") or context["request"].path).startswith(path)
    markup = '<a href="{}" aria-current="page">{}</a>' if is_current else '<a href="{}">{}</a>'
    return format_html(markup, path + query, label)


@register.simple_tag(takes_context=True, name="way_back")
def build_next_query(context: template.Context) -> str:
    """Return the `?next=` query string that redirects to the current page after login or sign-up."""
    request = context.get("request")
    if request is None or (request.method != "GET" and "next" not in request.GET):
        return ""
    is_auth_page = request.path in (reverse("login"), reverse("signup"))
    next_url = request.GET.get("next", "/") if is_auth_page else request.get_full_path()
    return "" if next_url == "/" else f"?{urlencode({'next': next_url})}"


@register.filter("stance")
def classify_ballot(ballot: str) -> str:
    """Return "yes" or "no" for a ballot on a motion, and "" for a ballot that names a player."""
    return {"approve": "yes", "yes": "yes", "reject": "no", "no": "no"}.get(ballot, "")


@register.filter("sizes")
def format_player_counts(counts: Sequence[int]) -> str:
    """Format `counts` as a range, or as a list such as `6 or 9`."""
    is_contiguous = len(counts) > 2 and counts[-1] - counts[0] == len(counts) - 1
    return f"{counts[0]}–{counts[-1]}" if is_contiguous else format_list(map(str, counts), "or")


@register.filter("plain")
def format_move(move: Move) -> str:
    return ", ".join(move) if isinstance(move, tuple | list) else str(move)
