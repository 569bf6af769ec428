"""Experiment pages: list, creation form, detail, progress polling, and the cancel, resume and publish actions."""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_POST

from parlour.accounts.access import researcher_required
from parlour.live.forms import parse_size_parameter
from parlour.matches import repository
from parlour.matches.models import Match
from parlour_evaluation.experiments.creation import (
    create_experiment,
    get_default_budget,
    load_agent_specs,
    prepare_plan,
)
from parlour_evaluation.experiments.forms import BudgetForm, ExperimentForm, compute_plan_digest
from parlour_evaluation.experiments.models import Experiment
from parlour_evaluation.experiments.plan import Plan
from parlour_evaluation.experiments.presets import PRESETS, list_conditions
from parlour_evaluation.reports.registry import REPORTS
from parlour_evaluation.reports.rendering import build_report_context
from parlour_games.engine import InvalidInputError
from parlour_games.registry import GAMES


@researcher_required
def list_experiments(request: HttpRequest) -> HttpResponse:
    page = Paginator(Experiment.objects.all(), 30).get_page(request.GET.get("page"))
    has_active = any(experiment.active for experiment in page)
    return render(request, "experiments/index.html", {"page": page, "presets": PRESETS.values(), "polling": has_active})


@researcher_required
def show_experiment_form(request: HttpRequest) -> HttpResponse:
    """Show a cost estimate on the first POST, and start the experiment on a POST with the matching digest.

    The query parameters `preset`, `game`, `size`, `side`, `agent` (repeatable) and `base` set initial values.
    """
    preset = PRESETS.get(request.GET.get("preset", "evaluation"))
    if preset is None:
        raise Http404
    default_game = Plan(preset=preset.name, **preset.defaults).rules
    game = default_game if preset.has_fixed_game else GAMES.get(request.GET.get("game", ""), default_game)
    initial: dict[str, Any] = {"agents": request.GET.getlist("agent"), "base": request.GET.get("base")}
    if "size" in request.GET:
        initial["players"] = [parse_size_parameter(game, request.GET)]
    if "side" in request.GET:
        initial["side"] = request.GET["side"].lower()
    form = ExperimentForm(preset, game, request.POST or None, initial=initial)
    context: dict[str, Any] = {"form": form, "preset": preset, "presets": PRESETS.values(), "game": game}
    if form.is_valid():
        try:
            plan, cost = prepare_plan(form.get_plan_settings())
            digest = compute_plan_digest(form.get_plan_settings(), plan)
            if request.POST.get("start") == digest:
                experiment = create_experiment(plan, cost, owner=request.user, **form.get_job_fields())
                experiment.enqueue()
                return redirect(experiment)
            budget = form.get_job_fields().get("budget") or get_default_budget(plan, cost)
            exceeds_budget = cost.tokens > (budget or cost.tokens)
            context |= {"digest": digest, "budget": budget, "was_stale": "start" in request.POST}
            has_local_model = any(spec.kind == "local" for spec in load_agent_specs(plan).values())
            context |= {
                "cost": cost,
                "conditions": list_conditions(plan),
                "over": exceeds_budget,
                "local": has_local_model,
            }
        except InvalidInputError as error:
            form.add_error(None, str(error))
    return render(request, "experiments/new.html", context | {"games": [] if preset.has_fixed_game else GAMES.values()})


def describe_settings(experiment: Experiment) -> list[tuple[str, Any]]:
    """Return a (label, value) row for each non-empty setting of the experiment's preset."""
    settings = experiment.settings | {"game": experiment.plan.rules.title}
    default_options = experiment.plan.rules.parse_options(experiment.plan.players[0], {})
    settings["options"] = [
        f"{key} = {value}" for key, value in settings["options"].items() if value != default_options.get(key)
    ]
    labels = {name: str(version) for name, version in experiment.get_versions().items()}
    settings |= {key: [labels.get(name, name) for name in settings[key]] for key in ("agents", "opponents")}
    settings["base"] = labels.get(settings["base"], settings["base"])
    rows = []
    for name in experiment.preset.fields:
        value = settings[name]
        text = ", ".join(map(str, value)) if isinstance(value, list) else value
        if isinstance(value, bool):
            text = "yes" if value else "no"
        if text != "":
            rows.append((Plan.model_fields[name].title or name.replace("_", " ").capitalize(), text))
    return rows


@researcher_required
def show_experiment(request: HttpRequest, pk: int) -> HttpResponse:
    experiment = get_object_or_404(Experiment, pk=pk)
    plan, matches, report = experiment.plan, experiment.collection.matches.all(), REPORTS[experiment.preset.report]
    context: dict[str, Any] = {
        "experiment": experiment,
        "settings": describe_settings(experiment),
        "budget_form": BudgetForm(initial={"budget": experiment.budget}),
        "unpublished": matches.exclude(visibility=Match.Visibility.PUBLIC).exists(),
    }
    if experiment.arms:
        arm_parameters = {f"{arm}_games": name for arm, name in experiment.arms.items()}
        query = {"source": "collections", "game": plan.game, "side": plan.side, **arm_parameters}
        context["study"] = f"{reverse('study-new')}?{urlencode(query)}"
    if experiment.done and not experiment.active:
        report_url = reverse("report", args=[experiment.collection_id, report.name])
        context |= build_report_context(report, matches, {"game": plan.game}, report_url)
    return render(request, "experiments/detail.html", context | {"report": report})


@researcher_required
def poll_experiment_progress(request: HttpRequest, pk: int) -> HttpResponse:
    experiment = get_object_or_404(Experiment, pk=pk)
    if not experiment.active:
        return HttpResponse(headers={"HX-Refresh": "true"})
    return render(request, "experiments/progress.html", {"experiment": experiment})


@require_POST
@researcher_required
def handle_experiment_action(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    experiment, form = get_object_or_404(Experiment, pk=pk), BudgetForm(request.POST)
    try:
        if action == "cancel":
            experiment.cancel()
        elif action == "publish":
            messages.success(
                request, f"{repository.publish_matches(experiment.collection.matches.all()):,} games are now public."
            )
        elif action != "resume":
            raise Http404
        elif form.is_valid():
            experiment.resume_with_budget(form.cleaned_data["budget"])
        else:
            messages.error(request, "A budget is a whole number of tokens above 0.")
    except InvalidInputError as error:
        messages.error(request, str(error))
    return redirect(experiment)
