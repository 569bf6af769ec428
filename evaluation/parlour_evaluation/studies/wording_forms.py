"""Researcher forms for what raters read: a study's texts, questions and mark labels."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.utils.text import slugify

from parlour_evaluation.studies.forms import MarkLabelsField, MultilineField
from parlour_evaluation.studies.models import Study
from parlour_evaluation.studies.questions import (
    MAX_OPTIONS,
    MAX_QUESTIONS,
    MAX_SCALE_POINTS,
    RESERVED_NAMES,
    Question,
    describe_error,
    parse_questions,
)
from parlour_games.engine import InvalidInputError

QUESTION_TYPES = {
    "scale": "Rating scale",
    "single_choice": "Single choice",
    "multiple_choice": "Multiple choice",
    "text": "Free text",
}


class QuestionForm(forms.Form):
    """One question. Its cleaned data has the `Question` under "question"."""

    title = forms.CharField(max_length=200)
    prompt = forms.CharField(max_length=500, required=False, help_text="Optional. Raters read it after the title.")
    type = forms.ChoiceField(choices=QUESTION_TYPES, initial="scale")
    lines = MultilineField(
        label="Anchors or options, one to a line",
        required=False,
        widget=forms.Textarea(attrs={"rows": 5}),
        help_text=f"A scale has 2 to {MAX_SCALE_POINTS} lines, lowest first; an empty one is a point without text. "
        f"A choice has 2 to {MAX_OPTIONS}, and free text has none.",
    )
    starts_at_zero = forms.BooleanField(label="The scale starts at 0", required=False)
    required = forms.BooleanField(label="An answer is required", required=False, initial=True)
    name = forms.CharField(
        label="Column name", max_length=40, required=False, help_text="For exports. If empty, it comes from the title."
    )

    @staticmethod
    def build_initial(question: Question) -> dict[str, Any]:
        lines = "\n".join(question.anchors or question.options)
        return question.model_dump() | {"lines": lines, "starts_at_zero": question.minimum == 0}

    def build_default_name(self) -> str:
        name = slugify(self.cleaned_data["title"]).replace("-", "_")[:40]
        return name if name[:1].isalpha() and name not in RESERVED_NAMES else str(self.prefix).replace("-", "_")

    def clean(self) -> None:
        if self.errors:
            return
        data = self.cleaned_data
        lines = data["lines"].splitlines()
        fields = {key: data[key] for key in ("title", "prompt", "type", "required")}
        if data["type"] == "scale":
            fields |= {"anchors": lines, "minimum": 0 if data["starts_at_zero"] else 1}
        else:
            fields["options"] = [line for line in lines if line.strip()]
        try:
            data["question"] = Question(name=data["name"] or self.build_default_name(), **fields)
        except ValueError as error:
            raise forms.ValidationError(describe_error(error, "")) from None


QuestionFormSet = forms.formset_factory(
    QuestionForm, can_order=True, can_delete=True, can_delete_extra=False, max_num=MAX_QUESTIONS, absolute_max=100
)


class WordingForm(forms.ModelForm):
    """A study's texts and mark labels, with a formset in `formsets` for each of its lists of questions."""

    mark_labels = MarkLabelsField()

    class Meta:
        model = Study
        fields = ["name", "contact", "consent", "instructions", "preference_prompt", "mark_labels"]
        field_classes = {"consent": MultilineField, "instructions": MultilineField}

    def __init__(self, data: Any, instance: Study) -> None:
        super().__init__(data, instance=instance)
        self.fields["preference_prompt"].required = True
        if not instance.is_comparison:
            del self.fields["preference_prompt"]
        self.formsets = {
            key: QuestionFormSet(
                data,
                prefix=key,
                initial=[QuestionForm.build_initial(question) for question in parse_questions(getattr(instance, key))],
            )
            for key in ("pre_questionnaire", "questions", "post_questionnaire")
        }

    def get_sections(self) -> Sequence[tuple[str, Any]]:
        """Return the heading and formset of each list of questions, in the order in which raters meet them."""
        unit = "comparison" if self.instance.is_comparison else "game"
        headings = ("Questionnaire before", f"Questions about each {unit}", "Questionnaire after")
        return list(zip(headings, self.formsets.values(), strict=True))

    def clean(self) -> None:
        super().clean()
        if not all(formset.is_valid() for formset in self.formsets.values()):
            raise forms.ValidationError("Nothing is saved yet: a question below needs a change.")
        for key, formset in self.formsets.items():
            setattr(self.instance, key, [form.cleaned_data["question"].to_json() for form in formset.ordered_forms])
        try:
            self.instance.normalize_questions()
        except InvalidInputError as error:
            raise forms.ValidationError(str(error)) from None
