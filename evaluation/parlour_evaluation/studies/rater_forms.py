"""Rater forms: Prolific parameters, ratings, questionnaires and the comprehension check."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from parlour.matches.models import Match
from parlour_evaluation.studies import rubric
from parlour_evaluation.studies.forms import MultilineField
from parlour_evaluation.studies.models import Study, validate_plain_code
from parlour_evaluation.studies.questions import Question
from parlour_games.transcripts.blinding import list_messages

MAX_TEXT_ANSWER_LENGTH = 2000
MAX_MARKS = 300
"""Per form. With every option of every question chosen too, a form stays under Django's limit of 1,000 fields."""


class ProlificForm(forms.Form):
    """The query parameters that Prolific adds to a study's URL."""

    PROLIFIC_PID = forms.CharField(max_length=64, required=False, validators=[validate_plain_code])
    STUDY_ID = forms.CharField(max_length=64, required=False, validators=[validate_plain_code])
    SESSION_ID = forms.CharField(max_length=64, required=False, validators=[validate_plain_code])

    def get_model_fields(self) -> dict[str, str]:
        columns = ("prolific_pid", "prolific_study", "prolific_session")
        return {column: self.cleaned_data[name] for column, name in zip(columns, self.fields, strict=True)}


def build_choice_field(label: str, choices: Any, **options: Any) -> forms.ChoiceField:
    return forms.ChoiceField(
        label=label,
        choices=choices,
        widget=forms.RadioSelect,
        error_messages={"required": _("Choose an answer.")},
        **options,
    )


def build_question_field(question: Question, draft: bool = False) -> forms.Field:
    """Return the form field for `question`. `draft` makes it optional."""
    label = question.title if question.required else _("%(title)s (optional)") % {"title": question.title}
    options: dict[str, Any] = {
        "label": label,
        "help_text": question.prompt,
        "required": question.required and not draft,
    }
    choices = [(option, option) for option in question.options]
    match question.type:
        case "scale":
            bounds = {"low": question.points[0], "high": question.points[-1]}
            message = _("Choose a score from %(low)s to %(high)s.") % bounds
            return forms.TypedChoiceField(
                choices=list(zip(question.points, question.anchors, strict=True)),
                coerce=int,
                empty_value=None,
                widget=forms.RadioSelect,
                error_messages={"required": message, "invalid_choice": message},
                **options,
            )
        case "single_choice":
            return build_choice_field(choices=choices, **options)
        case "multiple_choice":
            return forms.MultipleChoiceField(
                choices=choices,
                widget=forms.CheckboxSelectMultiple,
                error_messages={"required": _("Choose at least one answer.")},
                **options,
            )
    return MultilineField(max_length=MAX_TEXT_ANSWER_LENGTH, widget=forms.Textarea(attrs={"rows": 3}), **options)


def build_attention_question(expected_score: int) -> Question:
    prompt = _("This one is not about the game. To show that you are reading, choose %(score)s.")
    anchors = [_("One"), _("Two"), _("Three"), _("Four"), _("Five")]
    return Question.model_construct(
        name="attention", title=_("Care"), prompt=prompt % {"score": expected_score}, anchors=anchors
    )


def format_mark(game_index: int, message_index: int, label: str) -> str:
    """Return the value of a mark's checkbox."""
    return f"{game_index}:{message_index}:{label}"


class MarksField(forms.Field):
    """Cleans the values of `format_mark` to a sorted list of [game index, message index, label]."""

    widget = forms.MultipleHiddenInput

    def __init__(self, labels: Sequence[str], matches: Sequence[Match]) -> None:
        super().__init__(required=False)
        self.labels, self.matches = labels, matches

    def prepare_value(self, value: Any) -> list[str]:
        return [mark if isinstance(mark, str) else format_mark(*mark) for mark in value or ()]

    def to_python(self, value: Any) -> list[list[Any]]:
        if not value:
            return []
        valid_marks = {
            format_mark(game_index, message_index, label): [game_index, message_index, label]
            for game_index, match in enumerate(self.matches)
            for message_index in range(len(list_messages(match.load_record())))
            for label in self.labels
        }
        if not valid_marks.keys() >= set(value):
            raise forms.ValidationError(_("A mark does not belong to this page. Please submit it again."))
        if len(value) > MAX_MARKS:
            raise forms.ValidationError(_("You can make up to %(limit)s marks on one page.") % {"limit": MAX_MARKS})
        return sorted(valid_marks[mark] for mark in set(value))


class QuestionnaireForm(forms.Form):
    """One field for each of `questions`. `draft` makes every field optional."""

    def __init__(self, questions: Sequence[Question], *args: Any, draft: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields |= {question.name: build_question_field(question, draft) for question in questions}

    def get_question_fields(self) -> list[tuple[forms.BoundField, bool]]:
        """Return each visible field, and whether it is a scale."""
        return [(field, isinstance(field.field, forms.TypedChoiceField)) for field in self.visible_fields()]


class RatingForm(QuestionnaireForm):
    """The answers about one game or comparison, whose games are `matches`.

    `expected_check_score` adds an attention check, and `draft` makes every field optional.
    """

    def __init__(
        self,
        study: Study,
        matches: Sequence[Match],
        expected_check_score: int | None,
        *args: Any,
        draft: bool = False,
        **kwargs: Any,
    ) -> None:
        questions = study.game_questions
        if expected_check_score:
            questions.insert((len(questions) + 1) // 2, build_attention_question(expected_check_score))
        super().__init__(questions, *args, draft=draft, **kwargs)
        self.matches = matches
        if study.is_comparison:
            choices = {"left": _("Game A"), "tie": _("No difference"), "right": _("Game B")}
            choice_field = build_choice_field(study.preference_prompt, choices, required=not draft)
            self.fields = {"choice": choice_field} | self.fields
        if study.asks_guess:
            self.fields["guess"] = build_choice_field(
                _("Which version do you think this was?"),
                {"base": _("The original"), "rft": _("The newer version"), "unsure": _("I can't tell")},
                help_text=_("The rated players were run by an original system, or by a newer version of it."),
                required=False,
            )
        prompt = _("Please write nothing that identifies you.")
        self.fields["comment"] = build_question_field(
            Question.model_construct(name="comment", type="text", title=_("Comment"), prompt=prompt, required=False)
        )
        if study.mark_labels:
            self.fields["marks"] = MarksField(study.mark_labels, matches)

    def get_marks(self) -> set[str]:
        """Return the values of the checked marks."""
        return set(self["marks"].value()) if "marks" in self.fields else set()


class ComprehensionCheckForm(forms.Form):
    def __init__(self, study: Study, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        checks = rubric.build_comprehension_checks(study.kind, study.rated_side)
        self.checks = {f"q{number}": check for number, check in enumerate(checks, 1)}
        for name, check in self.checks.items():
            self.fields[name] = forms.TypedChoiceField(
                label=check.question,
                choices=list(enumerate(check.options)),
                coerce=int,
                widget=forms.RadioSelect(attrs={"class": "choices listed"}),
            )

    def is_passed(self) -> bool:
        return all(self.cleaned_data[name] == check.correct_index for name, check in self.checks.items())
