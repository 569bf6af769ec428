"""Researcher forms for creating and configuring a study."""

from typing import Any

from django import forms
from django.utils.text import slugify

from parlour.agents.models import Agent
from parlour.live.forms import GameOptionsForm
from parlour.matches.models import Collection
from parlour_evaluation.studies.creation import PAPER_ARM_KEYS, ArmSource, build_paper_arms
from parlour_evaluation.studies.languages import get_language_choices
from parlour_evaluation.studies.models import MAX_ARMS, MAX_PAIRS, Study, check_games_per_rater
from parlour_evaluation.studies.questions import MAX_MARK_LABELS, parse_mark_labels
from parlour_games.engine import Game, InvalidInputError
from parlour_games.transcripts.redaction import get_model_family

SOURCES = {"agents": "Agents", "collections": "Collections", "live": "Live play", "file": "Design file"}
MAX_INVITATIONS = 500


class MultilineField(forms.CharField):
    """Counts a line break as one character, as a textarea's `maxlength` does. Browsers submit it as CRLF."""

    def to_python(self, value: Any) -> str | None:
        return super().to_python(value and value.replace("\r\n", "\n"))


class MarkLabelsField(MultilineField):
    """A list of mark labels, typed one per line."""

    def __init__(self) -> None:
        super().__init__(
            label="Labels for single messages",
            help_text=f"Up to {MAX_MARK_LABELS}, one to a line, such as “a lie”. Raters apply them as they read.",
            required=False,
            widget=forms.Textarea(attrs={"rows": 3}),
        )

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        try:
            return parse_mark_labels([line for line in super().clean(value).splitlines() if line.strip()])
        except InvalidInputError as error:
            raise forms.ValidationError(str(error)) from None


def build_agent_field(label: str, **kwargs: Any) -> forms.ModelChoiceField:
    return forms.ModelChoiceField(Agent.objects.all(), label=label, to_field_name="name", **kwargs)


def build_collection_field(label: str) -> forms.ModelChoiceField:
    return forms.ModelChoiceField(Collection.objects.order_by("-id"), label=label, to_field_name="name")


def build_design_fields(source: str) -> dict[str, forms.Field]:
    """Return the optional fields with which a new study departs from the paper's design."""
    fields: dict[str, forms.Field] = {
        "more_arms": forms.ModelMultipleChoiceField(
            Collection.objects.order_by("-id") if source == "collections" else Agent.objects.all(),
            to_field_name="name",
            required=False,
            widget=forms.CheckboxSelectMultiple(attrs={"class": "choices"}),
            help_text=f"Up to {MAX_ARMS} arms in all, each compared with the base. They then go by these names.",
        )
    }
    if source == "live":
        fields["arm_role"] = forms.ChoiceField(
            label="Participants meet the arm as",
            choices=Study.ArmRole.choices,
            required=False,
            help_text="The arm plays the side to rate. To meet it as opponents, participants join another side.",
        )
    else:
        choices = {
            Study.Kind.READ: "Score one game at a time",
            Study.Kind.COMPARE: "Choose between two games of a deal",
        }
        fields["kind"] = forms.ChoiceField(label="What raters do", choices=choices, required=False)
    return fields | {
        "mark_labels": MarkLabelsField(),
        "language": forms.ChoiceField(
            label="Raters' language",
            choices=get_language_choices(),
            required=False,
            help_text="The games' own text stays in English.",
        ),
    }


class NewStudyForm(GameOptionsForm):
    name = forms.CharField(max_length=100, help_text="Raters never see it.")

    def __init__(self, game: Game, source: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.game, self.source = game, source
        self.fields["side"] = forms.ChoiceField(label="Side to rate", choices=[(side, side) for side in game.sides])
        self.design_fields = build_design_fields(source)
        self.fields |= self.design_fields
        if source == "collections":
            self.fields["rft_games"] = build_collection_field("Games of the new policy (rft)")
            self.fields["base_games"] = build_collection_field("Games of the base policy")
            return
        self.fields |= {
            "rft": build_agent_field("New policy (rft)"),
            "base": build_agent_field(
                "Base policy", required=False, empty_label="The weights that its training started from"
            ),
            "opponents": forms.ModelMultipleChoiceField(
                Agent.objects.all(),
                to_field_name="name",
                initial=["strong"],
                widget=forms.CheckboxSelectMultiple(attrs={"class": "choices"}),
                help_text="They hold the other seats, and take turns from game to game.",
            ),
            "players": forms.TypedChoiceField(
                choices=[(n, n) for n in game.sizes], coerce=int, initial=game.default_size
            ),
            "size": forms.IntegerField(
                label="Participants" if source == "live" else "Pairs to play",
                min_value=2,
                max_value=MAX_PAIRS,
                initial=40,
                help_text="" if source == "live" else "Without a GPU, a local model can take minutes over each game.",
            ),
        }
        self.add_option_fields()

    def get_main_fields(self) -> list[forms.BoundField]:
        return [
            field for field in self if not field.name.startswith("option_") and field.name not in self.design_fields
        ]

    def get_design_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in self.design_fields]

    def get_model_fields(self) -> dict[str, Any]:
        """Return the cleaned data as keyword arguments for `create_study`. Raise InvalidInputError without a base."""
        names = [field.name for field in (*self.get_main_fields(), *self.get_design_fields())]
        fields = {name: self.cleaned_data[name] for name in names if self.cleaned_data[name]}
        options = {} if self.source == "collections" else self.get_game_options()
        if more_sources := fields.pop("more_arms", None):
            paper_arms = build_paper_arms({key: fields.pop(key) for key in PAPER_ARM_KEYS if key in fields})
            sources = [*(arm.source for arm in paper_arms), *more_sources]
            fields["arms"] = [
                ArmSource(slugify(source.name, allow_unicode=True) or f"arm-{number}", source)
                for number, source in enumerate(sources, 1)
            ]
        kind = Study.Kind.PLAY if self.source == "live" else Study.Kind.READ
        return {"game": self.game.name, "kind": kind, "options": options, **fields}


class DesignFileForm(forms.Form):
    design = forms.FileField(
        label="Design file", help_text="JSON or TOML.", widget=forms.FileInput(attrs={"accept": ".json,.toml"})
    )
    name = forms.CharField(max_length=100, required=False, help_text="If empty, the name in the file.")


class RecruitingForm(forms.ModelForm):
    """The settings that remain editable after launch."""

    class Meta:
        model = Study
        fields = ["link_open", "prolific_open", "completion_code", "screened_code"]


class PlanForm(forms.ModelForm):
    class Meta:
        model = Study
        fields = ["ratings_per_game", "games_per_rater", "attention_checks", "hold_minutes"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["games_per_rater"].help_text = f"A multiple of {len(self.instance.arm_names)}, the number of arms."
        if self.instance.is_comparison:
            self.fields["games_per_rater"].label = "Comparisons per rater"
            self.fields["ratings_per_game"].label = "Showings per game and side"
            self.fields[
                "ratings_per_game"
            ].help_text = "How often each game is on the left, and on average on the right."

    def clean_games_per_rater(self) -> int:
        try:
            check_games_per_rater(self.cleaned_data["games_per_rater"], len(self.instance.arm_names))
        except InvalidInputError as error:
            raise forms.ValidationError(str(error)) from None
        return self.cleaned_data["games_per_rater"]


class PaceForm(forms.ModelForm):
    """The step time limits and table limit of an interactive study with models."""

    class Meta:
        model = Study
        fields = ["message_seconds", "move_seconds", "secret_seconds", "tables_at_once"]


def build_plan_form(study: Study, data: Any = None) -> forms.ModelForm:
    return (PaceForm if study.is_interactive else PlanForm)(data, instance=study)


class InviteForm(forms.Form):
    names = forms.CharField(
        label="Make personal links",
        help_text="One name or note to a line. Only researchers see these, and the archive leaves them out.",
        widget=forms.Textarea(attrs={"rows": 2}),
    )

    def clean_names(self) -> list[str]:
        names = [line.strip() for line in self.cleaned_data["names"].splitlines() if line.strip()]
        if len(names) > MAX_INVITATIONS or max(map(len, names)) > 100:
            raise forms.ValidationError(f"Give up to {MAX_INVITATIONS} names at a time, of up to 100 characters.")
        return names


class ExclusionForm(forms.Form):
    reason = forms.CharField(max_length=500, error_messages={"required": "An exclusion needs a reason."})


class ModelRaterForm(forms.Form):
    agent = forms.ModelChoiceField(
        Agent.objects.filter(config__kind__in=["local", "remote"]), label="Model", to_field_name="name"
    )
    family = forms.CharField(
        max_length=40, required=False, help_text="Such as qwen. If empty, the first word of the model's name."
    )

    def clean(self) -> None:
        if agent := self.cleaned_data.get("agent"):
            family = self.cleaned_data.get("family", "").lower()
            self.cleaned_data["family"] = family or get_model_family(agent.settings.model)[:40]
