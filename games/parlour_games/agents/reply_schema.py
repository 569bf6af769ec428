"""The JSON object that a model returns for one decision: its schema, its description in the prompt and its parser."""

import re
from typing import Any

from parlour_games.agents.backend import Completion
from parlour_games.agents.parsing import find_answer, normalize_keys
from parlour_games.agents.spec import AgentSpec
from parlour_games.engine import (
    Belief,
    Choice,
    Field,
    InvalidInputError,
    Move,
    Probabilities,
    Reply,
    Request,
    Subset,
    Text,
)
from parlour_games.engine.events import format_side_name
from parlour_games.engine.steps import PROBE
from parlour_games.inference.lark_grammar import Schema
from parlour_games.reasoning_tags import THOUGHT_NAME, split_thought


def build_object_schema(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def build_field_schema(field: Field) -> Schema:
    return field.get_json_schema() | {"uniqueItems": True} if isinstance(field, Subset) else field.get_json_schema()


class ReplySchema:
    """The reply format for one request. Private fields precede the move, so that the move is conditioned on them."""

    def __init__(self, spec: AgentSpec, request: Request) -> None:
        ask, view = request.ask, request.view
        self.field = ask.field
        self.key = "suspects" if ask.kind == PROBE else "message" if isinstance(ask.field, Text) else "move"
        self.fields_by_key: dict[str, tuple[Field, str]] = {}
        """Each reply key's field, and the prefix of its description in the prompt."""
        self.forecast_fields: dict[str, Choice] = {}
        """The possible ballots of each seat whose vote is forecast."""
        suspects_field = (
            ask.field
            if ask.kind == PROBE
            else view.get_projection(view.game.board).get_suspects_field()
            if spec.belief
            else None
        )
        if isinstance(suspects_field, Subset):
            if spec.odds:
                self.fields_by_key["odds"] = (
                    Probabilities(suspects_field.options),
                    f"of being on the {format_side_name(view.game.hidden)}, ",
                )
            if ask.kind != PROBE:
                self.fields_by_key["suspects"] = (
                    suspects_field,
                    f"who you believe is on the {format_side_name(view.game.hidden)}, ",
                )
        self.role_guess_fields = view.get_projection(view.game.board).get_role_guess_fields() if spec.belief else {}
        for role, role_field in self.role_guess_fields.items():
            self.fields_by_key[role.casefold()] = role_field, f"who you believe is {role}, "
        if spec.intent and ask.intent:
            self.fields_by_key["intent"] = ask.intent, "what you want the others to choose, "
        if spec.forecast and ask.kind == "vote" and isinstance(ask.field, Choice):
            # If the options are seats, the other players can also vote for `ask.seat`.
            options = ask.field.options
            ballot = Choice(tuple(dict.fromkeys([*options, ask.seat])) if set(options) & set(view.seats) else options)
            self.forecast_fields = {
                seat: ballot for seat in view.get_projection(view.game.board).living if seat != ask.seat
            }
        self.fields_by_key[self.key] = ask.field, ""

    def get_json_schema(self) -> Schema:
        ballots = {seat: ballot.get_json_schema() for seat, ballot in self.forecast_fields.items()}
        forecast = {"forecast": build_object_schema(ballots)} if ballots else {}
        return build_object_schema(
            forecast | {key: build_field_schema(field) for key, (field, _) in self.fields_by_key.items()}
        )

    def describe_values(self) -> str:
        """Return the value of the `$format` placeholder: one line per key."""
        lines = [f'"{key}": {purpose}{field.describe_values()}' for key, (field, purpose) in self.fields_by_key.items()]
        if self.forecast_fields:
            seats = ", ".join(self.forecast_fields)
            lines.insert(0, f'"forecast": an object with the vote you expect from each of: {seats}')
        return "\n".join(lines)

    def parse_reply(self, completion: Completion, text: str) -> Reply:
        """Parse `text`. Raises `InvalidInputError` if the move is invalid; an invalid private field is ignored."""
        json_object = find_answer(text, self.key, self.field, completion.is_truncated)
        move, thought = json_object[self.key], ""
        if isinstance(self.field, Text) and isinstance(move, str):
            thought, move = split_thought(move)
            move = move[: self.field.limit]
        extra_thoughts = [
            value
            for key, value in json_object.items()
            if key not in self.fields_by_key and re.fullmatch(THOUGHT_NAME, key)
        ]
        thought = "\n".join(part for part in [*extra_thoughts, thought] if part and isinstance(part, str))
        reply = Reply(self.field.parse_value(move), thought=thought)
        private_values = {
            key: parse_or_none(field, json_object.get(key)) for key, (field, _) in self.fields_by_key.items()
        }
        roles = {role: seat for role in self.role_guess_fields if (seat := private_values[role.casefold()])}
        if private_values.get("suspects") or roles:
            reply.belief = Belief(private_values.get("suspects") or (), private_values.get("odds"), roles or None)
        reply.intent = private_values.get("intent")
        if isinstance(forecast := json_object.get("forecast"), dict):
            forecast = normalize_keys(forecast)
            votes = {
                seat: parse_or_none(ballot, forecast.get(seat.casefold()))
                for seat, ballot in self.forecast_fields.items()
            }
            reply.forecast = {seat: vote for seat, vote in votes.items() if vote} or None
        return reply


def parse_or_none(field: Field, raw: Any) -> Move:
    try:
        return field.parse_value(raw)
    except InvalidInputError:
        return None
