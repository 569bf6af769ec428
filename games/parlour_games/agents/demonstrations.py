"""Demonstrations for supervised training: a stored game's decisions as chat messages, whoever made them."""

from collections.abc import Iterator
from random import Random
from typing import NamedTuple

from parlour_games.agents.backend import Messages
from parlour_games.agents.prompts import preview_prompt
from parlour_games.agents.reply_schema import ReplySchema, parse_or_none
from parlour_games.agents.spec import AgentSpec
from parlour_games.engine import Answer, Belief, InvalidInputError, Match, Record, Reply, Request, Status
from parlour_games.inference.lark_grammar import encode_json

DEFAULT_SPEC = AgentSpec()


class Demonstration(NamedTuple):
    answer: Answer
    messages: Messages
    """The prompt, followed by the assistant's reply."""


def iterate_decisions(record: Record) -> Iterator[tuple[Request, Answer]]:
    """Replay `record`, and yield each answer that a player chose with the request that its seat had at that time.

    Forced, invalid and stand-in answers are omitted. A request is valid only until the next item is read. Raise
    `InvalidInputError` at the first step where the current rules reject an answer or give other events than `record`.
    """
    answers_by_step: dict[int, dict[str, Answer]] = {}
    for answer in record.answers:
        answers_by_step.setdefault(answer.step, {})[answer.seat] = answer
    match, verified_count = Match(record.setup), 0
    for step in range(max(answers_by_step, default=-1) + 1):
        if match.step is None or match.log[verified_count:] != record.log[verified_count : len(match.log)]:
            raise InvalidInputError(f"Step {step}: the stored events differ from those of the current rules.")
        verified_count, answers = len(match.log), answers_by_step.get(step, {})
        for ask in match.step.asks:
            if ask.seat in answers and answers[ask.seat].reply.status is Status.OK:
                yield match.build_request(ask), answers[ask.seat]
        match.advance({seat: answer.reply for seat, answer in answers.items()})


def iterate_demonstrations(record: Record, spec: AgentSpec | None = None) -> Iterator[Demonstration]:
    """Yield `build_demonstration` for each item of `iterate_decisions(record)`, which also gives the exceptions."""
    return (build_demonstration(request, answer, spec) for request, answer in iterate_decisions(record))


def build_demonstration(request: Request, answer: Answer, spec: AgentSpec | None = None) -> Demonstration:
    """Return `answer` with the prompt that `spec` renders for `request`, without truncation.

    If `spec` is None, a recorded model call keeps its own prompt and reply text, and others get the default prompt.
    """
    if spec is None and (call := answer.reply.call):
        prompt, reply_text = call.messages, call.raw
    else:
        stated_spec = disable_unstated_scaffolds(spec, request, answer.reply) if spec else DEFAULT_SPEC
        prompt = preview_prompt(stated_spec, request).messages
        reply_text = encode_json(get_stated_values(ReplySchema(stated_spec, request), answer.reply))
    return Demonstration(answer, [*prompt, {"role": "assistant", "content": reply_text}])


def get_stated_values(reply_schema: ReplySchema, reply: Reply) -> dict[str, object]:
    """Return the JSON object for `reply` in the key order of `reply_schema`. A value that it lacks is None."""
    belief = reply.belief or Belief(())
    values = {
        "odds": belief.odds,
        "suspects": belief.suspects,
        **{role.casefold(): seat for role, seat in (belief.roles or {}).items()},
        "intent": reply.intent,
        reply_schema.key: reply.move,
    }
    votes = {seat: (reply.forecast or {}).get(seat) for seat in reply_schema.forecast_fields}
    forecast = {"forecast": votes if all(votes.values()) else None} if votes else {}
    return forecast | {
        key: parse_or_none(field, values.get(key)) for key, (field, _) in reply_schema.fields_by_key.items()
    }


def disable_unstated_scaffolds(spec: AgentSpec, request: Request, reply: Reply) -> AgentSpec:
    """Return `spec` without the scaffolds whose values `reply` lacks, so that no belief or intent is invented."""
    values = get_stated_values(ReplySchema(spec, request), reply)
    scaffolds = {
        key if key in ("odds", "intent", "forecast") else "belief" for key, value in values.items() if value is None
    }
    return spec.model_copy(update=dict.fromkeys(scaffolds, False)) if scaffolds else spec


def build_target_reply(reply_schema: ReplySchema, reply: Reply, rng: Random) -> dict[str, object]:
    """Return the JSON object for `reply`, with every key of `reply_schema`. Values that it lacks are sampled."""
    votes = {
        seat: (reply.forecast or {}).get(seat) or ballot.sample_value(rng)
        for seat, ballot in reply_schema.forecast_fields.items()
    }
    stated_values = get_stated_values(reply_schema, reply)
    return ({"forecast": votes} if votes else {}) | {
        key: field.sample_value(rng) if stated_values[key] is None else stated_values[key]
        for key, (field, _) in reply_schema.fields_by_key.items()
    }
