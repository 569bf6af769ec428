"""Experiment forms. The fields of a preset's form are generated from `Plan`."""

import json
from hashlib import sha256
from typing import Any, get_args

from django import forms

from parlour.agents.models import Agent
from parlour.live.forms import GameOptionsForm
from parlour_evaluation.experiments.models import DEFAULT_BUDGET_FACTOR, MAX_BUDGET, MAX_NAME_LENGTH, PRIORITY_RANGE
from parlour_evaluation.experiments.plan import EACH_SIDE, Plan, ReasoningEffort
from parlour_evaluation.experiments.presets import Preset, get_main_sides, list_sides_and_roles
from parlour_games.engine import Game

PLAYER_FIELDS = ("agents", "opponents", "base", "side")
RUN_FIELDS = ("name", "budget", "priority", "seed")


def build_choices(values: Any) -> list[tuple[Any, Any]]:
    return [(value, value) for value in values]


def build_multiple_choice_field(values: Any, **field_kwargs: Any) -> forms.Field:
    widget = forms.CheckboxSelectMultiple(attrs={"class": "ticks"})
    return forms.MultipleChoiceField(choices=build_choices(values), widget=widget, **field_kwargs)


def compute_plan_digest(settings: dict[str, Any], plan: Plan) -> str:
    """Return a hash of all inputs to an estimate: the form's `settings`, and those of the agents in `plan`."""
    agents = [Agent.objects.get_by_name(name).play_settings for name in plan.agent_names]
    return sha256(json.dumps([settings, agents], sort_keys=True).encode()).hexdigest()


class BudgetForm(forms.Form):
    budget = forms.IntegerField(
        min_value=1, max_value=MAX_BUDGET, required=False, help_text="Stop at this many tokens. Empty for no cap."
    )


class ExperimentForm(GameOptionsForm, BudgetForm):
    name = forms.CharField(
        max_length=MAX_NAME_LENGTH, required=False, help_text="Its games' collection is called this too."
    )
    priority = forms.IntegerField(
        min_value=PRIORITY_RANGE[0],
        max_value=PRIORITY_RANGE[-1],
        initial=0,
        required=False,
        help_text="Higher goes first.",
    )

    def __init__(self, preset: Preset, game: Game, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.preset, self.game = preset, game
        default_budget = f"{DEFAULT_BUDGET_FACTOR} times the estimate"
        self.fields[
            "budget"
        ].help_text = f"Stop at this many tokens. If empty, {default_budget} for models on a server."
        self.settings = [name for name in preset.fields if name not in ("game", "options")]
        self.fields |= {name: self.build_plan_field(name) for name in self.settings}
        self.add_option_fields()

    def build_plan_field(self, name: str) -> forms.Field:
        field_info, game = Plan.model_fields[name], self.game
        initial = ({"side": game.sides[0], "players": [game.default_size]} | self.preset.defaults).get(
            name, field_info.default
        )
        field_kwargs: dict[str, Any] = {
            "label": field_info.title,
            "help_text": field_info.description,
            "initial": initial,
        }
        agent_names = Agent.objects.values_list("name", flat=True)
        match name:
            case "agents" if self.preset.name == "matched":
                return forms.ChoiceField(choices=[("", "Choose"), *build_choices(agent_names)], label="Checkpoint")
            case "agents" | "opponents":
                return build_multiple_choice_field(agent_names, **field_kwargs)
            case "base":
                required = self.preset.name == "matched"
                empty_choice = "", "Choose" if required else "None"
                return forms.ChoiceField(
                    choices=[empty_choice, *build_choices(agent_names)], required=required, **field_kwargs
                )
            case "side":
                all_sides = [side for size in game.sizes for side in list_sides_and_roles(game, size, {})]
                sides = get_main_sides(game) if self.preset.name == "matched" else dict.fromkeys(all_sides)
                choices = [(side, "Each side in turn" if side == EACH_SIDE else side.capitalize()) for side in sides]
                return forms.ChoiceField(choices=choices, **field_kwargs)
            case "players" if self.preset.name == "memory":
                return build_multiple_choice_field(game.sizes, **field_kwargs)
            case "players":
                return forms.ChoiceField(choices=build_choices(game.sizes), **field_kwargs)
            case "efforts":
                return build_multiple_choice_field(get_args(ReasoningEffort), required=False, **field_kwargs)
            case "memory":
                return forms.ChoiceField(choices=build_choices(get_args(field_info.annotation)), **field_kwargs)
            case "games" if self.preset.name == "memory":
                field_kwargs["help_text"] = "Games in each tournament."
        if field_info.annotation is int:
            return forms.IntegerField(
                min_value=field_info.metadata[0].ge, max_value=field_info.metadata[1].le, **field_kwargs
            )
        return (forms.BooleanField if field_info.annotation is bool else forms.CharField)(
            required=False, **field_kwargs
        )

    def get_fieldsets(self) -> dict[str, list[forms.BoundField]]:
        return {
            "Who plays": [self[name] for name in PLAYER_FIELDS if name in self.settings],
            "What is played": [self[name] for name in self.settings if name not in (*PLAYER_FIELDS, *RUN_FIELDS)],
            "The run": [self[name] for name in RUN_FIELDS],
        }

    def get_plan_settings(self) -> dict[str, Any]:
        """Return the cleaned data as the `settings` argument of `prepare_plan`."""
        settings = {name: self.cleaned_data[name] for name in self.settings}
        settings |= {name: [settings[name]] for name in ("agents", "players") if not isinstance(settings[name], list)}
        return {"preset": self.preset.name, "game": self.game.name, "options": self.get_game_options(), **settings}

    def get_job_fields(self) -> dict[str, Any]:
        """Return the non-empty `name`, `budget` and `priority`, as keyword arguments for `create_experiment`."""
        return {name: self.cleaned_data[name] for name in ("name", "budget", "priority") if self.cleaned_data[name]}
