"""The forms of an intervention on a collection, and of one on a single message."""

from typing import Any, get_args

from django import forms

from parlour.agents.models import Agent, format_agent_name
from parlour.matches.models import Collection
from parlour_evaluation.experiments.forms import BudgetForm
from parlour_evaluation.interventions.plan import InterventionPlan
from parlour_games.engine import Text
from parlour_games.interventions.messages import Message
from parlour_games.registry import GAMES

MAX_LISTED_COLLECTIONS = 200


def build_plan_field(name: str) -> forms.Field:
    field = InterventionPlan.model_fields[name]
    options: dict[str, Any] = {"label": field.title, "help_text": field.description, "required": field.default != ""}
    options["initial"] = None if field.is_required() else field.default
    if name in ("listener", "hidden_listener", "writer"):
        agents = [agent for agent in Agent.objects.all() if name != "writer" or agent.kind != "bot"]
        empty_choice = {"hidden_listener": [("", "The same")], "writer": [("", "None")]}.get(name, [])
        choices = [(agent.name, format_agent_name(agent.name)) for agent in agents]
        return forms.ChoiceField(choices=empty_choice + choices, **options)
    if name == "game":
        choices = [(game.name, game.title) for game in GAMES.values()]
        return forms.ChoiceField(choices=[("", "The collection's"), *choices], **options)
    if values := get_args(field.annotation):
        return forms.ChoiceField(choices=[(value, value.capitalize()) for value in values], **options)
    if name == "text":
        return forms.CharField(widget=forms.Textarea({"rows": 3}), max_length=Text().limit, **options)
    return forms.IntegerField(**options) if field.annotation is int else forms.CharField(**options)


class PlanForm(BudgetForm):
    plan_fields: tuple[str, ...]

    def __init__(self, data: Any, **options: Any) -> None:
        super().__init__(data, **options)
        budget = self.fields.pop("budget")
        budget.help_text = "Stop at this many tokens. Needed for a model on a server."
        self.fields |= {name: build_plan_field(name) for name in self.plan_fields} | {"budget": budget}

    def get_settings(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in self.plan_fields}


class InterventionForm(PlanForm):
    plan_fields = tuple(InterventionPlan.model_fields)
    collection = forms.ChoiceField(
        choices=lambda: Collection.objects.order_by("-id").values_list("name", "name")[:MAX_LISTED_COLLECTIONS],
        help_text="The games to take messages from.",
    )


class WhatIfForm(PlanForm):
    plan_fields = ("text", "listener", "hidden_listener", "seed")

    def __init__(self, data: Any, message: Message) -> None:
        super().__init__(data, initial={"text": message.text})
        self.fields["text"].label = f"{message.answer.seat} says"
        self.fields["text"].help_text = "Leave it empty to remove the message."
        self.fields["seed"].help_text = "Both continuations use the random numbers that it gives."

    def get_settings(self) -> dict[str, Any]:
        text = Text().parse_value(self.cleaned_data["text"])
        return super().get_settings() | {"edit": "replace" if text else "remove", "text": text.replace("$", "$$")}
