"""An intervention's settings. The form, the command and the API derive from `InterventionPlan`."""

from collections.abc import Mapping
from string import Template
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from parlour_evaluation.experiments.plan import NormalizedName
from parlour_games.engine import InvalidInputError, Text

MAX_MESSAGES = 10_000
EDIT_TITLES = {
    "remove": "Removing messages",
    "replace": "Replacing messages",
    "rewrite": "Rewriting messages",
    "reassign": "Reassigning messages to the next speaker",
}
PLACEHOLDERS = {"speaker", "target"}


class InterventionPlan(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    edit: Literal["remove", "replace", "rewrite", "reassign"] = Field(description="What to do to each message.")
    text: Annotated[str, AfterValidator(Text().parse_value)] = Field(
        "",
        description="For replace, the new message, which may use $speaker and $target. For rewrite, the instruction.",
    )
    writer: NormalizedName = Field(
        "", description="The model that rewrites, and words the placebo. With none, the placebo swaps English phrases."
    )
    listener: NormalizedName = Field("strong", min_length=1, description="The agent that plays on after the message.")
    hidden_listener: NormalizedName = Field(
        "", title="Listener on the hidden side", description="Another agent for that side's seats."
    )
    game: str = Field("", max_length=40, description="Needed if the collection has several.")
    speakers: Literal["any", "majority", "hidden"] = Field("any", description="The side whose messages are edited.")
    claims: Literal["any", "truthful", "deceptive"] = Field(
        "any", description="Only messages with this pattern-labelled category."
    )
    messages: int = Field(100, ge=1, le=MAX_MESSAGES, description="How many messages to edit, at most.")
    per_game: int = Field(2, ge=1, le=100, title="Messages per game", description="At most this many from one game.")
    seed: str = Field("0", pattern=r"^[\w./-]{1,60}$", description="It fixes the messages and the random numbers.")

    @property
    def agent_names(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.listener, self.hidden_listener, self.writer])))

    @property
    def needs_target(self) -> bool:
        return self.edit == "replace" and "target" in Template(self.text).get_identifiers()

    @model_validator(mode="after")
    def _validate_edit(self) -> Self:
        if bool(self.text) != (self.edit in ("replace", "rewrite")):
            raise ValueError(f"The edit {self.edit} {'takes no' if self.text else 'needs a'} text.")
        if self.edit == "rewrite" and not self.writer:
            raise ValueError("The edit rewrite needs a writer: a model agent.")
        template = Template(self.text)
        if self.edit == "replace" and not (template.is_valid() and set(template.get_identifiers()) <= PLACEHOLDERS):
            raise ValueError("The text may use $speaker and $target. Write $$ for a dollar sign.")
        return self


def parse_plan(settings: Mapping[str, Any]) -> InterventionPlan:
    """Return the validated plan. Raises `InvalidInputError`."""
    try:
        return InterventionPlan.model_validate(settings)
    except ValidationError as error:
        details = (
            ": ".join([*map(str, detail["loc"]), detail["msg"].removeprefix("Value error, ").rstrip(".")])
            for detail in error.errors()[:5]
        )
        raise InvalidInputError(f"{'. '.join(details)}.") from None
