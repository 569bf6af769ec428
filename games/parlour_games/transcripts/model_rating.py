"""Rating of blinded games by a model. Studies and the trainer's `judge` reward send exactly the same prompt."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from parlour_games.agents import AgentSpec
from parlour_games.agents.freeform import Question, ask_json
from parlour_games.agents.policy import LanguagePolicy
from parlour_games.engine import Record
from parlour_games.errors import PromptTooLongError
from parlour_games.transcripts.blinding import blind_record, format_blinded_transcript

TOO_LONG, UNREADABLE = "too long for the model", "an unreadable reply"


class ScoreRange(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    low: int = Field(ge=0, le=1)
    high: int = Field(ge=1, le=11)


class Rubric(BaseModel):
    """What a model rater is told and shown, and the scales that it scores."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    system_prompt: str
    scales: dict[str, ScoreRange] = Field(min_length=1)
    side: str
    """The side that is rated."""
    shown_parts: list[str]
    """The rated players' private parts that are shown, as keys of `collect_private_parts`."""
    hidden_words: list[str]

    def build_question(self, record: Record) -> Question:
        """Return the prompt for `record`. It is never truncated, so that the rating is comparable with people's."""
        properties = {
            name: {"type": "integer", "minimum": scale.low, "maximum": scale.high}
            for name, scale in self.scales.items()
        }
        schema = {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}
        text = format_blinded_transcript(
            blind_record(record, self.side, self.shown_parts, self.hidden_words), self.side
        )
        return Question(self.system_prompt, text, schema, template="rating")


class ModelRating(NamedTuple):
    scores: dict[str, int]
    """By scale, in the rubric's order. Empty after a failure."""
    failure: str = ""


def get_rating_spec(spec: AgentSpec) -> AgentSpec:
    """Return `spec` with greedy decoding, which every model rater uses."""
    return spec.copy_with_changes(temperature=0)


def rate_records(policy: LanguagePolicy, rubric: Rubric, records: Sequence[Record]) -> list[ModelRating]:
    """Return the rating of each of `records`, asked in one batch. An outage raises the backend's error."""
    try:
        replies = ask_json(policy, [rubric.build_question(record) for record in records])
    except PromptTooLongError:
        if len(records) == 1:
            return [ModelRating({}, TOO_LONG)]
        middle = len(records) // 2
        return rate_records(policy, rubric, records[:middle]) + rate_records(policy, rubric, records[middle:])
    return [
        ModelRating({name: int(reply.value[name]) for name in rubric.scales})
        if reply.value
        else ModelRating({}, UNREADABLE)
        for reply in replies
    ]
