"""Views for the match archive, live matches, replays, analysis and model decisions."""

import time
from typing import Any

from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import translation
from django.utils.http import urlencode
from django.views.decorators.cache import never_cache

from parlour.accounts.access import RequestUser, researcher_required
from parlour.agents.models import Agent
from parlour.core import limits
from parlour.live.rendering import render_for_audience
from parlour.live.views import render_waiting_room
from parlour.matches import analysis
from parlour.matches.access import (
    Audience,
    can_inspect_calls,
    can_see_lies,
    get_listed_matches,
    get_match_or_404,
    get_own_matches,
    get_user_seat,
    has_restricted_views,
    resolve_audience,
)
from parlour.matches.filters import MatchFilter, get_suggested_collections
from parlour.matches.models import Match
from parlour.matches.rendering import render_board, render_log_lines, render_votes
from parlour_games.engine import Dealt, Phase, Record, View, Voted
from parlour_games.interventions.messages import list_messages
from parlour_games.transcripts.log_lines import get_seats_with_visible_reasoning, iterate_log_lines, mark_false_claims


def list_matches(request: HttpRequest) -> HttpResponse:
    matches = get_listed_matches(request.user)
    if "mine" in request.GET:
        matches = get_own_matches(request.user)
    filterset = MatchFilter(request.GET, matches.exclude(state=Match.State.WAITING))
    page = Paginator(filterset.qs.defer("setup", "meta").order_by("-id"), 30).get_page(request.GET.get("page"))
    context = {
        "form": filterset.form,
        "page": page,
        "agents": Agent.objects.available_to(request.user)[:200],
        "collections": get_suggested_collections(request.user),
    }
    return render(request, "matches/archive.html", context)


def build_position_query(request: HttpRequest) -> str:
    """Return the request's `view` and `at` as a query string, which the tabs pass on so that a replay resumes there."""
    position = {key: request.GET[key] for key in ("view", "at") if request.GET.get(key)}
    return f"?{urlencode(position)}" if position else ""


def build_match_context(request: HttpRequest, match: Match, audience: Audience) -> dict[str, Any]:
    seat_names = match.setup["seats"]
    views = [("public", "Public"), ("all", "All-seeing"), *zip(seat_names, seat_names, strict=True)]
    return {
        "match": match,
        "audience": audience,
        "seat": get_user_seat(match, request.user),
        "views": [] if has_restricted_views(match) else views,
        "inspect": can_inspect_calls(match, request.user),
        "position_query": build_position_query(request),
    }


@never_cache
def show_match(request: HttpRequest, code: str) -> HttpResponse:
    match = get_match_or_404(request.user, code)
    if match.state == Match.State.WAITING:
        return render_waiting_room(request, match)
    with translation.override(match.study_meta.language):
        return render_started_match(request, match)


def render_started_match(request: HttpRequest, match: Match) -> HttpResponse:
    audience = resolve_audience(match, request.user, request.GET.get("view"))
    context = build_match_context(request, match, audience)
    if match.is_active:
        context |= {
            "scene": render_for_audience(match, audience),
            "now": time.time(),
            "notes_length": limits.MAX_NOTES_LENGTH,
            "under": reverse("lobby"),
        }
        return render(request, "matches/live.html", context)

    record = match.load_record()
    reasoning_seats = get_seats_with_visible_reasoning(record, audience.viewer, audience.sees_identities)
    log_lines = iterate_log_lines(record, audience.viewer, reasoning_seats, audience.sees_identities)
    position = parse_replay_position(request, record, default_to_end=context["seat"] is not None)
    editable_messages = list_messages(record) if context["inspect"] else []
    what_if_urls = {
        message.position: reverse("what-if", args=[match.code, message.position]) for message in editable_messages
    }
    context |= {
        "at": position,
        "board": render_board_at(match, record, audience, position),
        "lines": render_log_lines(
            mark_false_claims(record, log_lines) if can_see_lies(audience) else log_lines,
            numbered=True,
            what_if_urls=what_if_urls,
        ),
        "guesses": analysis.score_identity_guesses(match) if match.masked_until and audience.sees_identities else None,
    }
    return render(request, "matches/replay.html", context)


def parse_replay_position(request: HttpRequest, record: Record, default_to_end: bool = False) -> int:
    """Return the number of log entries to show, from the `at` parameter.

    The default is the position after the deal or, with `default_to_end`, the end of the log.
    """
    parameter = request.GET.get("at", "")
    if parameter.isdecimal() and len(parameter) < 10:
        return min(int(parameter), len(record.log))
    if parameter == "end" or (default_to_end and parameter != "start"):
        return len(record.log)
    phase_positions = (position for position, entry in enumerate(record.log, 1) if isinstance(entry.event, Phase))
    return next(phase_positions, sum(isinstance(entry.event, Dealt) for entry in record.log))


def render_board_at(match: Match, record: Record, audience: Audience, position: int) -> str:
    events = [entry.event for entry in record.log[:position] if entry.is_visible_to(audience.viewer)]
    view = View(record.game, record.seats, record.setup.options, audience.viewer, events)
    return render_board(view, list(match.seats.all()), audience)


def show_replay_board(request: HttpRequest, code: str) -> HttpResponse:
    match = get_match_or_404(request.user, code)
    if match.is_active:
        raise Http404
    record = match.load_record()
    audience = resolve_audience(match, request.user, request.GET.get("view"))
    return HttpResponse(render_board_at(match, record, audience, parse_replay_position(request, record)))


def show_analysis(request: HttpRequest, code: str) -> HttpResponse:
    match = get_match_or_404(request.user, code)
    if match.is_active:
        return redirect(match)
    audience, record = resolve_audience(match, request.user), match.load_record()
    messages = analysis.list_messages_with_intent(record) if audience.sees_identities else []
    context = build_match_context(request, match, audience) | {
        "votes": render_votes(record.get_view()) if any(record.events(Voted)) else "",
        "rounds": analysis.build_belief_map(record, audience.sees_identities),
        "messages_sent": messages,
        # A plugin's `Game.follow` may return a share without the followers' names.
        "followed": any(message["followers"] for message in messages),
    }
    return render(request, "matches/analysis.html", context)


@researcher_required
def list_decisions(request: HttpRequest, code: str) -> HttpResponse:
    match = find_inspectable_match(request.user, code)
    answers = match.load_record().answers
    seat = request.GET.get("seat", "")
    indexes = [index for index, answer in enumerate(answers) if seat in ("", answer.seat)]
    page = Paginator(indexes, 50).get_page(request.GET.get("page"))
    calls = match.load_calls(page)
    rows = [(index, answers[index], calls.get(index)) for index in page]
    context = build_match_context(request, match, resolve_audience(match, request.user))
    return render(request, "matches/decisions.html", context | {"page": page, "rows": rows, "chosen": seat})


@researcher_required
def show_decision_call(request: HttpRequest, code: str, index: int) -> HttpResponse:
    """Render the prompt and raw reply of `record.answers[index]`. The decisions page loads it when a row is opened."""
    match = find_inspectable_match(request.user, code)
    context = build_match_context(request, match, resolve_audience(match, request.user))
    return render(request, "matches/call.html", context | {"call": match.load_calls([index]).get(index)})


def find_inspectable_match(user: RequestUser, code: str) -> Match:
    match = get_match_or_404(user, code)
    if not can_inspect_calls(match, user):
        raise PermissionDenied("Prompts and raw replies open once the game is over and its players are known.")
    return match
