"""Intervention pages: list, forms, results, and one message's continuations side by side."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from parlour.accounts.access import researcher_required
from parlour.matches.access import can_inspect_calls, get_match_or_404
from parlour.matches.rendering import render_log_lines
from parlour_evaluation.experiments.forms import BudgetForm
from parlour_evaluation.interventions.creation import create_intervention, create_what_if, resume_intervention
from parlour_evaluation.interventions.forms import InterventionForm, WhatIfForm
from parlour_evaluation.interventions.models import CONTROL, EDITED, PLACEBO, Intervention, Pair
from parlour_evaluation.interventions.results import MEASURE_TITLES, build_result
from parlour_evaluation.reports.rendering import build_table_context, build_table_response
from parlour_evaluation.reports.tables import PERCENT
from parlour_games import serial
from parlour_games.engine import OMNISCIENT, InvalidInputError, Record
from parlour_games.interventions.messages import list_messages
from parlour_games.transcripts.log_lines import iterate_log_lines

BRANCH_TITLES = {CONTROL: "Original message", EDITED: "Edited message", PLACEBO: "Placebo"}


@researcher_required
def list_interventions(request: HttpRequest) -> HttpResponse:
    form = InterventionForm(request.POST or None, initial={"collection": request.GET.get("collection")})
    if form.is_valid():
        try:
            intervention = create_intervention(
                form.cleaned_data["collection"],
                form.get_settings(),
                budget=form.cleaned_data["budget"],
                owner=request.user,
            )
            intervention.enqueue()
            return redirect(intervention)
        except InvalidInputError as error:
            form.add_error(None, str(error))
    page = Paginator(Intervention.objects.prefetch_related("versions__agent"), 15).get_page(request.GET.get("page"))
    return render(request, "interventions/index.html", {"form": form, "page": page})


@researcher_required
def show_what_if_form(request: HttpRequest, code: str, position: int) -> HttpResponse:
    match = get_match_or_404(request.user, code)
    if not can_inspect_calls(match, request.user):
        raise PermissionDenied("A message can be edited once its game is over and its players are known.")
    record = match.load_record()
    message = next((message for message in list_messages(record) if message.position == position), None)
    if message is None:
        raise Http404
    form = WhatIfForm(request.POST or None, message)
    if form.is_valid():
        try:
            intervention = create_what_if(
                match, message, form.get_settings(), budget=form.cleaned_data["budget"], owner=request.user
            )
        except InvalidInputError as error:
            form.add_error(None, str(error))
        else:
            # Bots finish in a fraction of a second, and the batch worker may be busy for hours.
            if all(not version.runs_in_worker for version in intervention.get_versions().values()):
                intervention.claim_and_run()
            else:
                intervention.enqueue()
            return redirect(intervention)
    lines = [line for line in iterate_log_lines(record, OMNISCIENT) if line.at < position][-6:]
    context = {"form": form, "match": match, "position": position, "lines": render_log_lines(lines)}
    return render(request, "interventions/what_if.html", context)


@researcher_required
def show_intervention(request: HttpRequest, pk: int) -> HttpResponse:
    intervention = get_object_or_404(Intervention, pk=pk)
    if "HX-Request" in request.headers:
        if intervention.active:
            return render(request, "interventions/detail.html#progress", {"intervention": intervention})
        return HttpResponse(headers={"HX-Refresh": "true"})
    pairs = intervention.pairs.filter(outcomes__isnull=False).defer("events", "outcomes", "provenance")
    if not intervention.source and (pair := pairs.first()):
        return redirect(pair)
    result = build_result(intervention)
    if "format" in request.GET:
        table = next((table for table in result.tables if table.key == request.GET.get("table")), None)
        if table is None or request.GET["format"] not in ("csv", "latex"):
            raise Http404
        return build_table_response(table, request.GET["format"], f"intervention-{pk}")
    context = {
        "intervention": intervention,
        "result": result,
        "sections": [build_table_context(table, "?") for table in result.tables],
        "page": Paginator(pairs, 20).get_page(request.GET.get("page")),
        "budget_form": BudgetForm(initial={"budget": intervention.budget}),
    }
    return render(request, "interventions/detail.html", context)


@researcher_required
def show_pair(request: HttpRequest, pk: int, pair_id: int) -> HttpResponse:
    pair = get_object_or_404(Pair.objects.filter(outcomes__isnull=False), intervention=pk, pk=pair_id)
    assert pair.events and pair.outcomes
    setup = serial.load_setup(pair.match.setup)
    branches: list[dict[str, Any]] = []
    for name in CONTROL, PLACEBO if PLACEBO in request.GET and PLACEBO in pair.events else EDITED:
        record = Record(setup, [serial.load_entry(setup.game, data) for data in pair.events[name]], [])
        outcomes = ((title, pair.outcomes[name][measure]) for measure, title in MEASURE_TITLES.items())
        branches.append(
            {
                "title": BRANCH_TITLES[name],
                "ended": record.ended,
                "lines": render_log_lines(iterate_log_lines(record, OMNISCIENT)),
                "outcomes": [(title, PERCENT.format_value(value)) for title, value in outcomes if value is not None][
                    :-1
                ],
            }
        )
    context = {
        "pair": pair,
        "intervention": pair.intervention,
        "branches": branches,
        "shows_placebo": PLACEBO in request.GET,
    }
    return render(request, "interventions/pair.html", context)


@require_POST
@researcher_required
def handle_intervention_action(request: HttpRequest, pk: int, action: str) -> HttpResponse:
    intervention, form = get_object_or_404(Intervention, pk=pk), BudgetForm(request.POST)
    if action == "cancel":
        intervention.cancel()
    elif action != "resume":
        raise Http404
    elif form.is_valid():
        resume_intervention(intervention, form.cleaned_data["budget"])
    else:
        messages.error(request, "A budget is a whole number of tokens above 0.")
    return redirect(intervention)
