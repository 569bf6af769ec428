"""Views that list, show, edit, delete and try agents."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, F, Q
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from parlour.accounts.access import admin_required, researcher_required
from parlour.agents import editing
from parlour.agents.forms import AgentForm
from parlour.agents.models import Agent, Trial
from parlour_games.agents import CPU_MODEL, GPU_MODEL
from parlour_games.agents.example_requests import collect_example_requests
from parlour_games.agents.prompts import preview_prompt
from parlour_games.agents.python_agents import list_bot_levels
from parlour_games.agents.templates import PLACEHOLDERS
from parlour_games.engine import Game, InvalidInputError
from parlour_games.registry import GAMES

MAX_COUNTED_SEATS = 10_000
"""The number of recent seats that an agent's page aggregates by default. A bot may have millions."""


def get_game_or_default(name: str | None) -> Game:
    return GAMES.get(name or "", GAMES["avalon"])


@researcher_required
def list_agents(request: HttpRequest) -> HttpResponse:
    page = Paginator(Agent.objects.all(), 50).get_page(request.GET.get("page"))
    return render(request, "agents/index.html", {"page": page})


@researcher_required
def show_agent(request: HttpRequest, name: str = "", pk: int | None = None) -> HttpResponse:
    agent = get_object_or_404(Agent.objects, name=name) if name else get_object_or_404(Agent.with_deleted, pk=pk)
    game = get_game_or_default(request.GET.get("game"))
    versions = {str(version.number): version for version in agent.versions.all()}
    if "version" in request.GET and request.GET["version"] not in versions:
        raise Http404
    current_version = agent.find_version()
    version = versions.get(request.GET.get("version", ""), current_version)
    displayed = version if version and version != current_version else agent
    unmasked_seats = agent.seats.exclude(match__masked_until__gt=timezone.now())
    finished_seats = unmasked_seats.filter(won__isnull=False)
    seat_ids = finished_seats.order_by("-id").values_list("id", flat=True)
    cutoff_id = None if "all" in request.GET else seat_ids[MAX_COUNTED_SEATS:].first()
    result_groups = finished_seats.filter(id__gt=cutoff_id or 0).values(
        "match__game", "side", number=F("agent_version__number")
    )
    result_groups = result_groups.order_by("-number", "match__game", "side")
    by_points = Q(match__game__in=[name for name, rules in GAMES.items() if rules.by_points])
    side_won = Q(side=F("match__winner")) | Q(~by_points, won=True)
    example_requests = [] if displayed.kind == "bot" else collect_example_requests(game)
    context = {
        "agent": agent,
        "shown": displayed,
        "is_current": displayed is agent and not agent.deleted_at,
        "current": current_version,
        "versions": [] if list(versions.values()) == [current_version] else list(versions.values()),
        "games": GAMES,
        "game": game,
        "trial": agent.trials.last(),
        "results": result_groups.annotate(seats=Count("id"), wins=Count("id", filter=side_won)),
        "latest": MAX_COUNTED_SEATS if cutoff_id else None,
        "previews": [(example.ask, preview_prompt(displayed.settings, example)) for example in example_requests],
    }
    return render(request, "agents/detail.html", context)


@researcher_required
def edit_agent(request: HttpRequest, name: str | None = None, copy: bool = False) -> HttpResponse:
    source = get_object_or_404(Agent.objects, name=name) if name else None
    agent = Agent(config={}) if source is None else editing.copy_agent(source) if copy else source
    form = AgentForm(request.user, agent, request.POST or None)
    if form.is_valid():
        agent.save()
        if "try" in request.POST:
            Trial.create_and_enqueue(agent, get_game_or_default(None))
        return redirect(agent)
    context = {
        "form": form,
        "source": source,
        "title": f"{'Copy' if copy else 'Edit'} {name}" if name else "Add an agent",
        "fixed": form.locked_fields.get("style"),
        "models": [GPU_MODEL, CPU_MODEL, *list_bot_levels()],
        "placeholders": PLACEHOLDERS,
    }
    return render(request, "agents/edit.html", context)


@admin_required
@require_POST
def delete_agent(request: HttpRequest, name: str) -> HttpResponse:
    agent = get_object_or_404(Agent.objects, name=name)
    try:
        editing.delete_agent(agent)
    except InvalidInputError as error:
        messages.error(request, str(error))
        return redirect(agent)
    messages.success(request, f"{name} is deleted.")
    return redirect("agents")


@researcher_required
def start_or_show_trial(request: HttpRequest, name: str) -> HttpResponse:
    agent = get_object_or_404(Agent.objects, name=name)
    if request.method != "POST":
        return render(request, "agents/trial.html", {"agent": agent, "trial": agent.trials.last()})
    game = get_game_or_default(request.POST.get("game"))
    Trial.create_and_enqueue(agent, game)
    return redirect(f"{agent.get_absolute_url()}?game={game.name}")
