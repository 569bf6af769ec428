"""The schema of a study's questions and mark labels."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from parlour_games.engine import InvalidInputError

MAX_QUESTIONS = 30
"""For each game, and in each questionnaire."""
MAX_SCALE_POINTS = 11
MAX_OPTIONS = 20
MAX_MARK_LABELS = 8
MAX_REPORTED_ERRORS = 5
RESERVED_NAMES = frozenset(
    {"attention", "choice", "code", "comment", "csrfmiddlewaretoken", "guess", "marks", "step", "stop"}
    | {"arm", "followed", "game", "left", "opponent", "pair", "rater", "right", "status", "won"}
    | {"dataset", "errors", "get_question_fields", "hidden_fields"}
)
"""The other fields of a rater's form, the other columns of a ratings file, and the attributes of a form that a field
of that name would shadow in the DOM or in a template."""


def normalize_line(text: str) -> str:
    """Collapse the whitespace of `text`. Raise ValueError if it has a NUL character, which Postgres cannot store."""
    if "\0" in text:
        raise ValueError("it has a NUL character")
    return " ".join(text.split())


def check_unique(values: Iterable[str], description: str) -> None:
    """Raise ValueError if two of `values` are equal, ignoring case."""
    if duplicates := [value for value, count in Counter(map(str.casefold, values)).items() if count > 1]:
        raise ValueError(f"the {description} {duplicates[0]!r} occurs twice")


Line = Annotated[str, StringConstraints(strip_whitespace=True), AfterValidator(normalize_line)]
Option = Annotated[Line, Field(min_length=1, max_length=200)]


class Question(BaseModel):
    """A rating scale, a single or multiple choice, or a free-text question."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    name: str = Field(max_length=40)
    """The key of its answers, and its column in exports. Raters do not see it."""
    type: Literal["scale", "single_choice", "multiple_choice", "text"] = "scale"
    title: Annotated[Line, Field(min_length=1, max_length=200)]
    prompt: Annotated[Line, Field(max_length=500)] = ""
    anchors: list[Annotated[Line, Field(max_length=200)]] = Field([], max_length=MAX_SCALE_POINTS)
    """One text per point of a scale. Only those of the two ends cannot be empty."""
    minimum: int = Field(default=1, ge=0, le=1)
    """The value of a scale's first point."""
    options: list[Option] = Field(default=[], max_length=MAX_OPTIONS)
    required: bool = True

    @field_validator("name")
    @classmethod
    def check_name(cls, name: str) -> str:
        if not (name.isascii() and name.isidentifier() and name.islower() and name[0] != "_"):
            raise ValueError("use lower-case letters, digits and underscores, and start with a letter")
        if name in RESERVED_NAMES:
            raise ValueError(f"the name {name!r} is reserved")
        return name

    @model_validator(mode="after")
    def check_type_fields(self) -> Self:
        if self.type == "scale":
            if len(self.anchors) < 2 or not (self.anchors[0] and self.anchors[-1]):
                raise ValueError(
                    f"a scale needs from 2 to {MAX_SCALE_POINTS} anchors, one per point, with text at both ends"
                )
        elif self.anchors or self.minimum != 1:
            raise ValueError("only a scale has anchors and a minimum")
        if self.is_choice and len(self.options) < 2:
            raise ValueError(f"a choice needs from 2 to {MAX_OPTIONS} options")
        if self.options and not self.is_choice:
            raise ValueError("only a single_choice or multiple_choice question has options")
        check_unique(self.options, "option")
        return self

    @property
    def is_choice(self) -> bool:
        return self.type in ("single_choice", "multiple_choice")

    @property
    def points(self) -> range:
        """The values of a scale's points. Empty for other types."""
        return range(self.minimum, self.minimum + len(self.anchors))

    def to_json(self) -> dict[str, Any]:
        """Return the stored and exported form, which omits the fields that do not apply to the type."""
        unused_fields = {"anchors", "minimum"} if self.type != "scale" else set()
        return self.model_dump(exclude=unused_fields | (set() if self.is_choice else {"options"}))


QUESTION_LIST = TypeAdapter[list[Question]](Annotated[list[Question], Field(max_length=MAX_QUESTIONS)])
MARK_LABEL_LIST = TypeAdapter[list[str]](
    Annotated[list[Annotated[Line, Field(min_length=1, max_length=40)]], Field(max_length=MAX_MARK_LABELS)]
)


def describe_error(error: ValueError, key: str) -> str:
    """Return a message that locates each cause of `error` under the design's `key`, such as `questions[2].anchors`."""
    if not isinstance(error, ValidationError):
        return f"{key}: {error}."
    messages = []
    for cause in error.errors()[:MAX_REPORTED_ERRORS]:
        path = key + "".join(f"[{part}]" if isinstance(part, int) else f".{part[:40]}" for part in cause["loc"])
        reason = cause["msg"].removeprefix("Value error, ")
        if cause["type"] == "extra_forbidden":
            reason = f"unknown key. Accepted keys: {', '.join(Question.model_fields)}"
        messages.append(f"{path.removeprefix('.')}: {reason}." if path else f"{reason[0].upper()}{reason[1:]}.")
    return " ".join(messages)


def parse_questions(data: Any, key: str = "questions") -> list[Question]:
    """Return the questions in the JSON value `data`. Raise InvalidInputError, naming `key`, if it is invalid."""
    try:
        questions = QUESTION_LIST.validate_python(data)
        check_unique((question.name for question in questions), "name")
    except ValueError as error:
        raise InvalidInputError(describe_error(error, key)) from None
    return questions


def parse_mark_labels(data: Any) -> list[str]:
    """Return the labels in the JSON value `data`. Raise InvalidInputError if it is invalid."""
    try:
        labels = MARK_LABEL_LIST.validate_python(data, strict=True)
        check_unique(labels, "label")
    except ValueError as error:
        raise InvalidInputError(describe_error(error, "mark_labels")) from None
    return labels
