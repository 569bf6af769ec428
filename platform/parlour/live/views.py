"""Views for table creation, the waiting room and player actions."""

from functools import wraps
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import translation
from django.utils.html import escape
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from parlour.accounts.access import ViewFunction
from parlour.accounts.guests import get_or_create_request_user
from parlour.agents.models import Agent
from parlour.core.errors import LimitExceededError
from parlour.core.rate_limits import enforce_table_rate_limit
from parlour.live import lobby
from parlour.live.forms import TableForm, parse_game_parameter, parse_size_parameter, resolve_occupants
from parlour.live.moves import reclaim_seat, save_notes, submit_identity_guess, submit_move
from parlour.matches.access import get_match_or_404, get_user_seat, require_user_seat
from parlour.matches.models import Match, Seat
from parlour_games.engine import InvalidInputError
from parlour_games.registry import GAMES


def table_action(view: ViewFunction) -> ViewFunction:
    """Decorate a POST view to report `InvalidInputError` and `LimitExceededError` to the user.

    An htmx request gets the message as its response. Any other gets a flash message and a redirect.
    """

    @require_POST
    @wraps(view)
    def wrapped_view(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        try:
            return view(request, **kwargs)
        except (InvalidInputError, LimitExceededError) as error:
            if "HX-Request" in request.headers:
                return HttpResponse(escape(error), status=429 if isinstance(error, LimitExceededError) else 422)
            messages.error(request, str(error))
            return redirect("match", **kwargs) if kwargs else redirect("lobby")

    return wrapped_view


@table_action
def start_quick_game(request: HttpRequest) -> HttpResponse:
    name = request.POST.get("agent", "strong").replace("\0", "")
    agent = get_object_or_404(Agent.objects.available_to(request.user), name=name)
    game = parse_game_parameter(request.POST)
    origin, size = enforce_table_rate_limit(request), parse_size_parameter(game, request.POST)
    user = get_or_create_request_user(request)
    return redirect(lobby.create_quick_table(game, user, agent, "alone" in request.POST, size, origin=origin))


def build_table_query(request: HttpRequest, form: TableForm) -> QueryDict:
    """Return the query for the posted `game` or `size`, with the form's current values as the initial ones."""
    query = request.GET.copy()
    for field in form:
        query[field.name] = "" if field.data is None else str(field.data)
    query["game"] = request.POST.get("game", form.game.name)
    if "size" in request.POST:
        query["size"] = request.POST["size"]
    if query["game"] != form.game.name:  # Options of the same name have different defaults in different games.
        for field in form.get_option_fields():
            del query[field.name]
    return query


def show_table_form(request: HttpRequest) -> HttpResponse:
    game = parse_game_parameter(request.GET)
    size = parse_size_parameter(game, request.GET)
    agent_name = request.GET.get("agent", "strong")
    form = TableForm(game, size, request.user, agent_name, request.GET, request.POST or None)
    if "game" in request.POST or "size" in request.POST:
        return redirect(f"{request.path}?{build_table_query(request, form).urlencode()}")
    if form.is_valid():
        try:
            origin = enforce_table_rate_limit(request)
            host, cleaned_data = get_or_create_request_user(request), form.cleaned_data
            table_options = {
                "options": form.get_game_options(),
                "visibility": cleaned_data["visibility"],
                "anonymous": cleaned_data["anonymous"],
            }
            occupants = resolve_occupants(form.get_occupant_names(), host)
            return redirect(lobby.create_table(game, occupants, host=host, origin=origin, **table_options))
        except (InvalidInputError, LimitExceededError) as error:
            form.add_error(None, str(error))
    return render(request, "live/new.html", {"form": form, "game": game, "size": size, "games": GAMES.values()})


def render_waiting_room(request: HttpRequest, match: Match) -> HttpResponse:
    seats, seat = list(match.seats.all()), get_user_seat(match, request.user)
    invitation = request.GET.get("invite", "")
    is_host = match.host_id is not None and match.host_id == request.user.pk
    context = {
        "match": match,
        "seats": seats,
        "seat": seat,
        "is_host": is_host,
        "invitation": invitation,
        "may_join": is_host or lobby.can_join(match, request.user, invitation),
        "was_removed": seat is None and lobby.was_removed(match, request.user),
        "invitation_rotated": lobby.REMOVED_USER_IDS_KEY in match.meta,
        "open": sum(not (table_seat.agent_id or table_seat.user_id) for table_seat in seats),
        "unready": sum(bool(table_seat.user_id) and not table_seat.ready for table_seat in seats),
        "others_unready": any(
            table_seat.user_id and not table_seat.ready and table_seat != seat for table_seat in seats
        ),
        "under": reverse("lobby"),
        "link": (seat or is_host) and request.build_absolute_uri(f"{request.path}?invite={match.invitation}"),
    }
    return render(request, "live/waiting.html", context)


def poll_waiting_room(request: HttpRequest, code: str) -> HttpResponse:
    """Tell a polling waiting room to reload if `version` is outdated, or to redirect if the table was deleted."""
    match = Match.objects.filter(code=code).first()
    if match is None:
        messages.info(request, "That table was closed before its game began.")
        return HttpResponse(status=204, headers={"HX-Redirect": reverse("lobby")})
    is_unchanged = match.state == Match.State.WAITING and request.GET.get("version") == str(match.version)
    return HttpResponse(status=204, headers={} if is_unchanged else {"HX-Refresh": "true"})


@table_action
def handle_join(request: HttpRequest, code: str) -> HttpResponse:
    match = get_match_or_404(request.user, code)
    lobby.join_table(match, get_or_create_request_user(request), request.POST.get("invite", ""))
    return redirect(match)


@table_action
def handle_ready(request: HttpRequest, code: str) -> HttpResponse:
    lobby.set_ready(require_user_seat(request.user, code), request.POST.get("ready") == "yes")
    return redirect("match", code)


@table_action
def handle_remove_players(request: HttpRequest, code: str) -> HttpResponse:
    lobby.remove_players(get_match_or_404(request.user, code), request.user, request.POST.get("seat", ""))
    return redirect("match", code)


@table_action
def handle_fill_with_bots(request: HttpRequest, code: str) -> HttpResponse:
    lobby.fill_with_bots(get_match_or_404(request.user, code), request.user)
    return redirect("match", code)


@table_action
def handle_leave(request: HttpRequest, code: str) -> HttpResponse:
    lobby.leave_table(match := get_match_or_404(request.user, code), request.user)
    # A study participant stays on the match page, which has the return and withdrawal links.
    return redirect(match if match.policy == Match.Policy.BLIND else "lobby")


@table_action
def handle_reclaim_seat(request: HttpRequest, code: str) -> HttpResponse:
    reclaim_seat(require_user_seat(request.user, code))
    return HttpResponse(status=204)


def parse_posted_move(data: QueryDict) -> object:
    """Convert the form's `data` to the type that the ask's field parses."""
    match data.get("widget"):
        case "subset":
            return data.getlist("move")
        case "probabilities":
            return {
                option: float(probability)
                for option, probability in zip(data.getlist("option"), data.getlist("move"), strict=True)
            }
    # Browsers count a line break as one character for `maxlength`, and submit it as CRLF.
    return data.get("move", "").replace("\r\n", "\n")


def get_form_seat(request: HttpRequest, code: str) -> Seat:
    """Return the user's seat. A form rendered for another seat, before a login in a second tab, is rejected."""
    seat = require_user_seat(request.user, code)
    if request.POST.get("seat", seat.name) != seat.name:
        raise InvalidInputError("You have since logged in as another player. Reload the page.")
    return seat


@table_action
def handle_move(request: HttpRequest, code: str) -> HttpResponse:
    seat = get_form_seat(request, code)
    with translation.override(seat.match.study_meta.language):
        try:
            step, move = int(request.POST.get("step", "")), parse_posted_move(request.POST)
        except ValueError:
            raise InvalidInputError(_("That form was incomplete. Reload the page.")) from None
        if not submit_move(seat, step, move):
            raise InvalidInputError(_("That turn is over."))
    return HttpResponse(status=204)


@table_action
def handle_save_notes(request: HttpRequest, code: str) -> HttpResponse:
    save_notes(get_form_seat(request, code), request.POST.get("notes", ""))
    return HttpResponse("Saved.")


@table_action
def handle_identity_guess(request: HttpRequest, code: str) -> HttpResponse:
    submit_identity_guess(get_form_seat(request, code), request.POST.getlist("people"))
    return redirect("match", code)
