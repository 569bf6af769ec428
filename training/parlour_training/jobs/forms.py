"""The form that creates training jobs."""

import re
from typing import Any

from django import forms

from parlour.agents.models import Agent
from parlour_training.recipe import MAX_RECIPE_LENGTH, parse_override


class JobForm(forms.Form):
    name = forms.SlugField(max_length=60, help_text="The checkpoint gets this name and the job's number.")
    seeds = forms.CharField(initial="0", max_length=300, help_text="One job for each: 0, 1, 2.")
    priority = forms.IntegerField(initial=0, min_value=-100, max_value=100, help_text="Higher goes first.")
    model = forms.CharField(required=False, max_length=500, help_text="A hub id, or a folder on the worker.")
    opponents = forms.ModelChoiceField(Agent.objects.all(), required=False, empty_label="As in the recipe")
    start = forms.ModelChoiceField(
        Agent.objects.filter(config__adapter__startswith="checkpoints/"),
        required=False,
        label="Checkpoint to continue",
        empty_label="As in the recipe",
    )
    steps = forms.IntegerField(required=False, min_value=1, label="Steps of GRPO")
    deals = forms.IntegerField(required=False, min_value=2, label="Held-out deals")
    sweep = forms.CharField(
        required=False,
        max_length=5000,
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
        help_text="One recipe key per line, such as grpo.learning_rate = 1e-5, 3e-5. Each combination is trained.",
    )
    recipe = forms.CharField(max_length=MAX_RECIPE_LENGTH, widget=forms.Textarea({"rows": 24, "spellcheck": "false"}))

    def clean_seeds(self) -> list[int]:
        seeds = re.findall(r"[^\s,;]+", self.cleaned_data["seeds"])
        if not all(seed.isdecimal() for seed in seeds):
            raise forms.ValidationError("Give whole numbers, with commas between them.")
        return [int(seed) for seed in seeds]

    def clean_sweep(self) -> dict[str, object]:
        try:
            return dict(parse_override(line) for line in self.cleaned_data["sweep"].splitlines() if line.strip())
        except ValueError:
            raise forms.ValidationError("Each line must look like KEY = VALUE, VALUE.") from None

    def get_recipe_overrides(self) -> dict[str, Any]:
        """Return the optional fields that were filled in, by dotted recipe key."""
        data = self.cleaned_data
        changes = {
            "agent.model": data["model"],
            "task.opponents": data["opponents"] and data["opponents"].config,
            "start": data["start"] and data["start"].name,
            "grpo.steps": data["steps"],
            "evaluation.deals": data["deals"],
        }
        return {key: value for key, value in changes.items() if value} | data["sweep"]
