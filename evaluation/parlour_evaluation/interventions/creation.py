"""Validates and saves an intervention, on a collection or on one message."""

from collections.abc import Mapping
from typing import Any

from django.db import transaction

from parlour.agents.models import Agent
from parlour.matches import repository
from parlour.matches.models import Match
from parlour_evaluation.experiments.models import validate_budget
from parlour_evaluation.interventions.models import Intervention
from parlour_evaluation.interventions.plan import InterventionPlan, parse_plan
from parlour_evaluation.interventions.selection import build_pair, check_replay
from parlour_evaluation.reports.base import filter_reportable_matches
from parlour_games.engine import InvalidInputError
from parlour_games.interventions.messages import Message
from parlour_games.registry import get_game


@transaction.atomic
def create_intervention(collection: str, settings: Mapping[str, Any], **job_fields: Any) -> Intervention:
    """Save an intervention on the collection's present games. The caller runs it. Raises `InvalidInputError`."""
    plan, source = parse_plan(settings), repository.get_collection(collection)
    matches = filter_reportable_matches(source.matches.all())
    if plan.game:
        matches = matches.filter(game=get_game(plan.game).name)
    games = sorted(matches.order_by().values_list("game", flat=True).distinct())
    if len(games) != 1:
        raise InvalidInputError(
            f"{source} has several games. Choose one of: {', '.join(games)}."
            if games
            else f"{source} has no ended game{f' of {plan.game}' if plan.game else ''}."
        )
    intervention = save_intervention(plan.model_copy(update={"game": games[0]}), source.name, **job_fields)
    intervention.matches.set(matches.values_list("pk", flat=True))
    return intervention


@transaction.atomic
def create_what_if(match: Match, message: Message, settings: Mapping[str, Any], **job_fields: Any) -> Intervention:
    """Save an intervention on `message` of `match`. The caller runs it. Raises `InvalidInputError`."""
    check_replay(message.record)
    intervention = save_intervention(parse_plan({**settings, "game": match.game}), "", total=1, **job_fields)
    build_pair(intervention, match, message).save()
    return intervention


def save_intervention(
    plan: InterventionPlan, source: str, budget: int | None = None, **job_fields: Any
) -> Intervention:
    agents = {name: Agent.objects.get_by_name(name) for name in plan.agent_names}
    if plan.writer and agents[plan.writer].kind == "bot":
        raise InvalidInputError(f"The writer must be a model, and {plan.writer} is a bot.")
    if validate_budget(budget) is None and any(agent.kind == "remote" for agent in agents.values()):
        raise InvalidInputError("A model on a server needs a budget in tokens. Each message costs up to three games.")
    intervention = Intervention.objects.create(source=source, settings=plan.model_dump(), budget=budget, **job_fields)
    intervention.versions.set([agent.pin_version() for agent in agents.values()])
    return intervention


def resume_intervention(intervention: Intervention, budget: int | None) -> None:
    """Requeue a failed or cancelled intervention, with a new `budget` if one is given."""
    if validate_budget(budget):
        intervention.as_queryset().update(budget=budget)
    intervention.resume()
    intervention.refresh_from_db()
