"""Free-form JSON questions to a model outside a game's steps, such as a post-match reflection or a rating."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator

from parlour_games.agents.backend import Completion, Messages
from parlour_games.agents.parsing import iter_json_objects, split_reply
from parlour_games.agents.policy import LanguagePolicy, PreparedPrompt
from parlour_games.agents.prompts import RenderedPrompt, truncate_to_budget
from parlour_games.engine import Call, InvalidInputError, View
from parlour_games.inference.lark_grammar import Schema


class Question(NamedTuple):
    """One question. Any player or model output in `text` must be escaped with `quote`.

    If `view` is given, its transcript precedes `text`, truncated if necessary. `schema` describes an object built from
    objects, arrays, strings, enums, booleans and bounded integers.
    """

    system: str
    text: str
    schema: Schema
    seed: int = 0
    view: View | None = None
    template: str = ""
    """The name to store in `Call.template`."""


class JsonReply(NamedTuple):
    value: dict[str, Any] | None
    """None after a format failure, whose cause is `call.error`."""
    call: Call
    thought: str
    seconds: float


def ask_json(policy: LanguagePolicy, questions: Sequence[Question]) -> list[JsonReply]:
    """Return one reply per question, using the sampling settings and token budget of `policy`."""

    def prepare_prompt(question: Question) -> PreparedPrompt:
        def build_messages(transcript: str, dropped: object) -> Messages:
            text = f"{transcript}\n{question.text}" if transcript else question.text
            return [{"role": "system", "content": question.system}, {"role": "user", "content": text}]

        messages, dropped = truncate_to_budget(
            question.view, build_messages, policy.prompt_token_budget, policy.backend.count, policy.max_prompt_tokens
        )
        return PreparedPrompt(RenderedPrompt(messages, question.template, len(dropped)), question.schema, question.seed)

    completions = policy.complete_prompts(lambda: [prepare_prompt(question) for question in questions])
    return [parse_json_reply(*pair) for pair in zip(questions, completions, strict=True)]


def parse_json_reply(question: Question, completion: Completion) -> JsonReply:
    call, value = completion.call, None
    thought, text = split_reply(call.raw)
    if not call.error:
        try:
            value = extract_valid_object(text, question.schema)
        except InvalidInputError as error:
            call.error = "The reply ran out of tokens." if completion.is_truncated else str(error)
    return JsonReply(value, call, "\n".join(filter(None, [completion.thought, thought])), completion.seconds)


def extract_valid_object(text: str, schema: Schema) -> dict[str, Any]:
    """Return the JSON object in `text`. Raises `InvalidInputError` if it is missing, ambiguous or violates `schema`."""
    objects = [value for value, _ in iter_json_objects(text)]
    if not objects:
        raise InvalidInputError("The reply has no JSON object.")
    if any(value != objects[0] for value in objects):
        raise InvalidInputError("The reply gives more than one answer.")
    for error in Draft202012Validator(schema).iter_errors(objects[0]):
        raise InvalidInputError(f"The reply does not fit its schema at {error.json_path}: {error.message[:200]}")
    return objects[0]
