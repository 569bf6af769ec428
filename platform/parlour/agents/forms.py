"""The form for creating and editing an agent."""

import json
from collections.abc import Iterator
from typing import Any, get_args

from django import forms
from django.core.exceptions import ValidationError

from parlour.accounts.access import RequestUser
from parlour.agents import editing
from parlour.agents.models import Agent
from parlour_games.agents import AgentSpec
from parlour_games.agents.presets import PRESETS
from parlour_games.agents.spec import KEY_VARIABLE_PATTERN
from parlour_games.agents.templates import TEMPLATES

AGENT_FIELD_NAMES = ("name", "about", "open_to_visitors")
KIND_CHOICES = [("local", "Local model"), ("remote", "Server or hosted API"), ("bot", "Bot")]
STYLE_CHOICES = [
    ("transcript", "Full transcript"),
    ("digest", "Digest, for small models"),
    ("summary", "Summary with claims, for small fine-tuned models"),
]
EFFORT_CHOICES = [
    (name, name or "The model's own") for name in get_args(AgentSpec.model_fields["reasoning_effort"].annotation)
]
FIELDSETS = {
    "server": ("preset", "base_url", "api_key_env", "in_flight", "timeout", "retries", "reasoning_effort"),
    "prompts": ("style", "styles"),
    "scaffolds": ("belief", "intent", "odds", "forecast"),
    "sampling": ("temperature", "speech_temperature", "top_p", "max_tokens", "thinking_tokens", "context"),
    "templates": tuple(TEMPLATES),
}


class StylesField(forms.CharField):
    """A mapping from ask kind to prompt style, written as `probe=digest, vote=digest`."""

    def prepare_value(self, value: Any) -> str:
        return ", ".join(map("=".join, value.items())) if isinstance(value, dict) else value

    def clean(self, value: Any) -> dict[str, str]:
        pairs = [item.partition("=") for item in super().clean(value).lower().split(",") if item.strip()]
        return {kind.strip(): style.strip() for kind, _, style in pairs}


class PresetSelect(forms.Select):
    """Each option carries its preset's settings, which agents.js copies into the other fields."""

    def create_option(self, name: str, value: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **kwargs)
        if value:
            option["attrs"]["data-settings"] = json.dumps(PRESETS[value].get_settings())
        return option


class AgentForm(forms.Form):
    """An agent's fields and settings. `AgentSpec` validates the values, and `editing` checks permissions."""

    name = forms.SlugField(max_length=100, help_text="Letters, digits and hyphens. It cannot be changed later.")
    about = forms.CharField(label="Description", max_length=300, required=False)
    kind = forms.ChoiceField(choices=KIND_CHOICES)
    model = forms.CharField(
        widget=forms.TextInput({"list": "models"}),
        help_text="A hub id or a folder; the name that the server uses; or a bot's level or plugin name.",
    )
    revision = forms.CharField(
        required=False, help_text="Optional. A commit or tag on the hub, or the snapshot that the server must report."
    )
    open_to_visitors = forms.BooleanField(label="Visitors may seat it", required=False)

    preset = forms.ChoiceField(
        choices=[("", "Other"), *((name, preset.title) for name, preset in PRESETS.items())],
        widget=PresetSelect,
        required=False,
        help_text="Fills in the address, the key variable and the limits.",
    )
    base_url = forms.CharField(label="Address", required=False, help_text="Such as http://127.0.0.1:8001/v1")
    api_key_env = forms.CharField(
        label="Key variable", required=False, help_text="The name of an environment variable, such as OPENAI_API_KEY."
    )
    in_flight = forms.IntegerField(label="Requests in flight", help_text="From each worker.")
    timeout = forms.FloatField(label="Time-out", help_text="Seconds for one request.")
    retries = forms.IntegerField(help_text="Before a failure counts as an outage.")
    reasoning_effort = forms.ChoiceField(choices=EFFORT_CHOICES, required=False)

    style = forms.ChoiceField(choices=STYLE_CHOICES)
    styles = StylesField(label="Exceptions", required=False, help_text="By kind of decision, such as probe=digest")
    belief = forms.BooleanField(label="Belief (SR)", required=False, help_text="Names its suspects before each move.")
    intent = forms.BooleanField(label="Intent (SI)", required=False, help_text="Says what each speech is meant to do.")
    odds = forms.BooleanField(label="Probabilities", required=False, help_text="Gives odds with each belief.")
    forecast = forms.BooleanField(label="Vote forecast", required=False, help_text="Predicts the others' ballots.")

    temperature = forms.FloatField(help_text="0 always takes the likeliest token.")
    speech_temperature = forms.FloatField(required=False, help_text="For messages only. Empty means the same.")
    top_p = forms.FloatField(label="Top-p", help_text="1 keeps every token.")
    max_tokens = forms.IntegerField(label="Reply budget", help_text="In tokens, with any reasoning.")
    thinking_tokens = forms.IntegerField(
        label="Thinking budget", help_text="The part of the reply budget for reasoning. Local models and vLLM only."
    )
    context = forms.IntegerField(label="Context limit", help_text="In tokens. 0 takes the model's own.")

    def __init__(self, user: RequestUser, agent: Agent, data: Any = None) -> None:
        settings = dict(agent.settings)  # `model_dump` omits some settings that have their default.
        initial = settings | TEMPLATES | settings["templates"]
        initial |= {name: getattr(agent, name) for name in AGENT_FIELD_NAMES}
        initial["preset"] = next((name for name in PRESETS if PRESETS[name].base_url == settings["base_url"]), "")
        if not agent.config and user.is_superuser:
            initial |= {"kind": "local", "model": ""}
        super().__init__(data, initial=initial)
        self.user, self.agent = user, agent
        for name, text in TEMPLATES.items():
            widget = forms.Textarea({"rows": min(9, 2 + len(text) // 60 + text.count("\n")), "spellcheck": "false"})
            self.fields[name] = forms.CharField(label=name, widget=widget, required=False, strip=False)
        self.locked_fields = editing.get_locked_fields(user, agent)
        for name, field in self.fields.items():
            field.disabled = ("templates" if name in TEMPLATES else name) in self.locked_fields
        if not user.is_superuser:
            del self.fields["preset"], self.fields["base_url"], self.fields["api_key_env"]

    def get_fieldsets(self) -> Iterator[tuple[str, list[forms.BoundField]]]:
        return ((title, [self[name] for name in names if name in self.fields]) for title, names in FIELDSETS.items())

    def full_clean(self) -> None:
        """Validate, then drop values that may contain an API key, so that the response does not echo them."""
        super().full_clean()
        self.data = {name: value for name, value in self.data.items() if not may_contain_api_key(name, value)}

    def clean(self) -> None:
        if self.errors:
            return
        changes = {name: value for name, value in self.cleaned_data.items() if not self.fields[name].disabled}
        template_texts = {name: changes.pop(name).replace("\r\n", "\n") for name in TEMPLATES if name in changes}
        if template_texts:
            changes["templates"] = {
                name: text for name, text in template_texts.items() if text.strip() and text != TEMPLATES[name]
            }
        preset = PRESETS.get(changes.pop("preset", ""))
        if self.cleaned_data["kind"] != "remote":  # The page hides these fields.
            changes |= {name: "" for name in ("base_url", "api_key_env", "reasoning_effort") if name in changes}
        elif preset and changes.get("base_url") == "":  # Without JavaScript, nothing was filled in.
            changes |= {name: value for name, value in preset.get_settings().items() if name not in self.changed_data}
        model_fields = {name: changes.pop(name) for name in AGENT_FIELD_NAMES if name in changes}
        try:
            editing.apply_agent_changes(self.user, self.agent, model_fields, changes)
        except ValidationError as error:
            for name, messages in error.message_dict.items():
                self.add_error(name if name in self.fields else None, ValidationError(messages))


def may_contain_api_key(name: str, text: str) -> bool:
    if name == "api_key_env":
        return not KEY_VARIABLE_PATTERN.fullmatch(text.strip())
    return name == "base_url" and ("@" in text or "?" in text)
