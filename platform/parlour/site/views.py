"""Views for the home page, the lobby, game rules, the health check and worker status."""

from collections import Counter
from typing import Any

from django.db import Error, connection
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

from parlour.accounts.access import admin_required
from parlour.live.lobby import get_or_create_demo_table
from parlour.live.quotas import get_active_tables
from parlour.live.rendering import render_for_audience
from parlour.matches.access import get_public_matches, resolve_audience
from parlour.matches.models import Match
from parlour.operations.status import count_tables_by_status, list_active_jobs, list_service_statuses
from parlour_games.registry import GAMES


def build_lobby_context(request: HttpRequest) -> dict[str, Any]:
    public_matches = get_public_matches().order_by("-id")
    return {
        "mine": get_active_tables(request.user).order_by("-id") if request.user.is_authenticated else [],
        "open": public_matches.filter(state=Match.State.WAITING)[:20],
        "live": public_matches.filter(state=Match.State.LIVE)[:20],
    }


def show_home(request: HttpRequest) -> HttpResponse:
    """Show the home page, or answer its poll for the next demo match.

    An open page polls with `featured`, the code of its demo. Once that has ended, one poll returns its result, and the
    next, with `previous`, a new match. A result is thus shown for at least one poll interval.
    """
    demos = get_public_matches().filter(demo=True).exclude(state=Match.State.WAITING)
    featured = demos.filter(code=request.GET["featured"]).first() if "featured" in request.GET else None
    if featured and featured.is_active:
        return HttpResponse(status=204)
    featured = featured or get_or_create_demo_table()
    context = {"games": GAMES.values(), "featured": featured, **build_lobby_context(request)}
    if featured:
        finished_demos = demos.filter(state=Match.State.FINISHED).exclude(pk=featured.pk).order_by("-id")
        if "previous" in request.GET:
            finished_demos = finished_demos.filter(code=request.GET["previous"])
        context |= {
            "scene": render_for_audience(featured, resolve_audience(featured, request.user)),
            "previous": finished_demos.first(),
        }
    return render(request, "site/home.html", context)


def show_lobby(request: HttpRequest) -> HttpResponse:
    return render(request, "site/lobby.html", build_lobby_context(request))


def show_game_rules(request: HttpRequest, name: str) -> HttpResponse:
    if name not in GAMES:
        raise Http404
    game = GAMES[name]
    casts = {size: Counter(game.cast(size, game.parse_options(size, {}))) for size in game.sizes}
    context = {
        "game": game,
        "roles": dict.fromkeys(role for cast in casts.values() for role in cast),
        "casts": {size: list(cast.items()) for size, cast in casts.items()},
    }
    return render(request, "site/game.html", context)


def check_health(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return JsonResponse({"status": "the database is not answering"}, status=503)
    return JsonResponse({"status": "ok"})


@admin_required
def show_workers(request: HttpRequest) -> HttpResponse:
    context = {"services": list_service_statuses(), "jobs": list_active_jobs(), "tables": count_tables_by_status()}
    return render(request, "site/workers.html", context)


def show_csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    message = "That form was out of date, or cookies are off. Go back, reload the page and try again."
    return render(request, "403.html", {"exception": message}, status=403)
