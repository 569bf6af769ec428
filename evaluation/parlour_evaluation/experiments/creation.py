"""Experiment creation: plan preparation, the default token budget, and saving an experiment with its collections."""

import secrets
from collections.abc import Mapping
from typing import Any

from django.db import IntegrityError, transaction

from parlour.agents.models import Agent
from parlour.core.name_lookup import find_by_name
from parlour.matches import repository
from parlour.matches.models import Collection
from parlour_evaluation.experiments.models import (
    DEFAULT_BUDGET_FACTOR,
    MAX_BUDGET,
    MAX_NAME_LENGTH,
    PRIORITY_RANGE,
    Experiment,
    validate_budget,
)
from parlour_evaluation.experiments.plan import CostEstimate, Plan
from parlour_evaluation.experiments.validation import parse_plan, validate_agents
from parlour_games.agents import AgentSpec
from parlour_games.engine import InvalidInputError

# Lazy, since every command imports this module and few need a dry run.
lazy from parlour_evaluation.experiments.cost_estimation import estimate_cost


def load_agent_specs(plan: Plan) -> dict[str, AgentSpec]:
    """Return the validated spec of each agent in `plan`. Uses stored settings, so that no checkpoint is fetched."""
    specs = {name: Agent.objects.get_by_name(name).settings for name in plan.agent_names}
    validate_agents(plan, specs)
    return specs


def prepare_plan(settings: Mapping[str, Any]) -> tuple[Plan, CostEstimate]:
    """Return a validated plan with a seed, and its cost estimate. Raises `InvalidInputError` for invalid `settings`."""
    plan = parse_plan(settings)
    # Estimate before drawing the random seed, so that equal settings give equal estimates.
    cost = estimate_cost(plan, load_agent_specs(plan))
    return plan.model_copy(update={"seed": plan.seed or secrets.token_hex(8)}), cost


def get_default_budget(plan: Plan, cost: CostEstimate) -> int | None:
    """Return the default token budget, or None if no agent is remote: only remote models cost money."""
    has_remote = any(spec.kind == "remote" for spec in load_agent_specs(plan).values())
    return min(DEFAULT_BUDGET_FACTOR * cost.tokens, MAX_BUDGET) if has_remote and cost.tokens else None


def create_experiment(
    plan: Plan, cost: CostEstimate, name: str = "", budget: int | None = None, **job_fields: Any
) -> Experiment:
    """Save an experiment with its collections. The caller enqueues or runs it.

    Raises `InvalidInputError` if `name` is in use, or if `name`, `budget` or `priority` is invalid.
    """
    name = name.strip() or f"{plan.preset}-{plan.game}-{secrets.token_hex(3)}"
    if len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InvalidInputError(f"A name can have {MAX_NAME_LENGTH} printable characters at most.")
    if job_fields.get("priority", 0) not in PRIORITY_RANGE:
        raise InvalidInputError(f"A priority is from {PRIORITY_RANGE[0]} to {PRIORITY_RANGE[-1]}.")
    budget = validate_budget(budget) or get_default_budget(plan, cost)
    experiment_fields = {"settings": plan.model_dump(), "estimate": cost._asdict(), "budget": budget}
    experiment = Experiment(name=name, total=cost.games, **experiment_fields, **job_fields)
    collection_names = name, *experiment.arms.values()
    duplicate_name_error = InvalidInputError(
        f"A collection or an experiment is called {name!r} already. Choose another name."
    )
    if any(find_by_name(Collection.objects.all(), collection_name) for collection_name in collection_names):
        raise duplicate_name_error
    try:
        with transaction.atomic():
            for collection_name in collection_names:
                Collection.objects.create(name=collection_name)
            experiment.collection = repository.get_collection(name)
            experiment.save()
            experiment.versions.set([Agent.objects.get_by_name(name).pin_version() for name in plan.agent_names])
    except IntegrityError:
        raise duplicate_name_error from None
    return experiment
