"""Parlour's export format: JSON Lines, with one match per line.

For every game, a line has the same columns with the same types and no nulls, so that Arrow can load a file without a
schema. Values whose structure varies are JSON strings.
"""

import json
import reprlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC
from itertools import zip_longest
from typing import Any, Literal

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from parlour_games import serial
from parlour_games.engine import (
    OMNISCIENT,
    Answer,
    Game,
    InvalidInputError,
    LogEntry,
    Match,
    Record,
    Reply,
    sanitize_seat_names,
)
from parlour_games.engine.prompt_pool import PooledPrompt, PromptPool
from parlour_games.logs.json_stream import parse_json
from parlour_games.logs.types import Format, LoggedGame, Player, compute_digest
from parlour_games.provenance import MatchProvenance, get_match_provenance

VERSION = 2
"""Version 1 stores each call's whole prompt. Version 2 stores only the delta from earlier calls: see `PromptPool`."""
CHECKSUM_COLUMNS = {"game", "seats", "winner", "seed", "options", "given", "events", "answers"}
"""The columns that the checksum covers."""
REPLY_ADAPTER = TypeAdapter(Reply)
OBJECT_ADAPTER = TypeAdapter(dict[str, Any])


class PlayerRow(BaseModel):
    seat: str
    kind: Literal["person", "model", "bot"]
    name: str = Field(max_length=200)
    role: str
    side: str


class EventRow(BaseModel):
    step: int
    kind: str
    audience: list[str]
    text: str | None = ""
    """A human-readable description, which the importer ignores."""
    data: str


class AnswerRow(BaseModel):
    step: int
    seat: str
    kind: str
    move: str
    details: str


class VersionHeader(BaseModel):
    """The columns that every version has."""

    format: Literal["parlour"]
    version: int


class Row(VersionHeader):
    id: str = Field(pattern=r"^[!-~]{1,200}$")
    game: str
    seats: list[str]
    winner: str
    started: AwareDatetime
    visibility: Literal["public", "unlisted", "staff"] = "staff"
    ever_public: bool = True
    credit: str
    players: list[PlayerRow]
    seed: str
    options: str
    given: str
    meta: str
    provenance: str = "{}"
    events: list[EventRow]
    answers: list[AnswerRow]
    checksum: str = ""


def compute_checksum(row: dict[str, Any]) -> str:
    return compute_digest({column: row[column] for column in CHECKSUM_COLUMNS})


def dump_line(logged: LoggedGame) -> str:
    """Serialize `logged` as one line of JSON. Raise `InvalidInputError` if its `played_at` is None."""
    record, dealt, sides = logged.record, logged.record.dealt, logged.record.sides
    if logged.played_at is None:
        raise InvalidInputError("A match cannot be exported without a start time (`played_at`).")
    provenance = get_match_provenance(record) if logged.provenance is None else logged.provenance
    pool = PromptPool()
    row = {
        "format": FORMAT.name,
        "version": VERSION,
        "id": logged.key,
        "game": record.game.name,
        "seats": record.seats,
        "winner": record.ended.winner if record.ended else "",
        # Always write microseconds: Arrow infers a timestamp without a fraction but a string with one.
        "started": logged.played_at.astimezone(UTC).isoformat(timespec="microseconds"),
        "visibility": logged.visibility,
        "ever_public": logged.ever_public,
        "credit": logged.credit,
        "players": [
            {"seat": seat, **logged.players[seat]._asdict(), "role": dealt[seat].role, "side": sides[seat]}
            for seat in record.seats
        ],
        "seed": record.setup.seed,
        "options": json.dumps(dict(record.setup.options)),
        "given": json.dumps(dict(record.setup.given)),
        "meta": json.dumps(logged.extras),
        "provenance": json.dumps(provenance, sort_keys=True),
        "events": [
            {**dumped, "text": entry.event.text(), "data": json.dumps(dumped["data"])}
            for entry, dumped in zip(record.log, map(serial.dump_entry, record.log), strict=True)
        ],
        "answers": [dump_answer(answer, pool) for answer in record.answers],
    }
    return json.dumps(row | {"checksum": compute_checksum(row)}, ensure_ascii=False, separators=(",", ":")) + "\n"


def dump_answer(answer: Answer, pool: PromptPool) -> dict[str, Any]:
    details = serial.dump_reply(answer.reply, call=False)
    if answer.reply.call:
        details["call"] = serial.dump_pooled_call(answer.reply.call, pool)
    move = json.dumps(details.pop("move"))
    return {"step": answer.step, "seat": answer.seat, "kind": answer.kind, "move": move, "details": json.dumps(details)}


@contextmanager
def wrap_load_errors(section: str) -> Iterator[None]:
    """Convert exceptions to an `InvalidInputError` that names `section`: malformed data can raise almost any type."""
    try:
        yield
    except InvalidInputError as error:
        raise InvalidInputError(f"{section}: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else repr(error)[:200]
        raise InvalidInputError(f"{section}: malformed export data ({cause}).") from None


def parse_log(data: dict[str, Any]) -> LoggedGame:
    if not 1 <= (version := VersionHeader.model_validate(data).version) <= VERSION:
        raise InvalidInputError(
            f"This is version {reprlib.repr(version)} of the format. This Parlour reads up to {VERSION}."
        )
    row = Row.model_validate(data)
    record = load_record(row)
    # An unmodified export stays importable after a rule change. An edited one must replay under the current rules.
    if row.checksum != compute_checksum(row.model_dump(include=CHECKSUM_COLUMNS)):
        check_by_replay(record)
    if row.winner != (winner := record.ended.winner if record.ended else ""):
        raise InvalidInputError(
            f"The line gives the winner as {row.winner[:40]!r}, but by its events it is {winner!r}."
        )
    if [player.seat for player in row.players] != row.seats:
        raise InvalidInputError("The seats in the `players` column do not match the `seats` column.")
    with wrap_load_errors("The metadata"):
        extras, started = load_object(row.meta), row.started.astimezone(UTC)
    with wrap_load_errors("The provenance"):
        recorded_provenance = load_object(row.provenance)
        provenance = MatchProvenance.model_validate(recorded_provenance).model_dump() if recorded_provenance else {}
    players = {player.seat: Player(player.kind, player.name) for player in row.players}
    return LoggedGame(
        record, row.id, players, started, row.credit, extras, row.visibility, row.ever_public, provenance=provenance
    )


def load_record(row: Row) -> Record:
    with wrap_load_errors("The set-up"):
        setup = serial.load_setup(dict(row) | {"options": load_object(row.options), "given": load_object(row.given)})
        if sanitize_seat_names(setup.seats) != setup.seats:
            raise InvalidInputError("the `seats` column has an invalid, reserved or duplicate name.")
    with wrap_load_errors("The answers"):
        pool = PromptPool()
        answers = [load_answer(answer, pool) for answer in row.answers]
    with wrap_load_errors("The events"):
        record = Record(setup, [load_event(setup.game, event) for event in row.events], answers)
        record.get_view(OMNISCIENT).get_projection(setup.game.board)
        if record.dealt.keys() != set(setup.seats) or record.sides.keys() != set(setup.seats):
            raise InvalidInputError("not every seat has a role.")
    return record


def load_object(text: str) -> dict[str, Any]:
    return OBJECT_ADAPTER.validate_python(parse_json(text.encode()))


def load_event(game: Game, row: EventRow) -> LogEntry:
    if row.kind not in game.event_types:
        raise InvalidInputError(f"{game.title} has no event {reprlib.repr(row.kind)}.")
    return serial.load_entry(game, dict(row) | {"data": load_object(row.data)})


def load_answer(row: AnswerRow, pool: PromptPool) -> Answer:
    details = json.loads(row.details) | {"move": serial.convert_lists_to_tuples(json.loads(row.move))}
    if prompt := (details.get("call") or {}).pop("prompt", None):
        details["call"]["messages"] = []
    reply = REPLY_ADAPTER.validate_python(details)
    if reply.call:
        reply.call.set_pooled_prompt(PooledPrompt.load(prompt, pool) if prompt else reply.call.get_pooled_prompt(pool))
    return Answer(row.step, row.seat, row.kind, reply)


def check_by_replay(record: Record) -> None:
    """Replay the answers of `record`. Raise `InvalidInputError` unless the rules give the same events and answers."""
    setup = record.setup
    with wrap_load_errors("The set-up"):
        match = Match(setup.game.setup(setup.seats, setup.seed, setup.options, setup.given))
    last_step = max(item.step for items in (record.log, record.answers) for item in items)
    with wrap_load_errors("The moves"):
        match.replay(record.answers, last_step + 1)
    for expected, actual in zip_longest(match.log, record.log):
        if expected != actual:
            description = f'"{expected.event.text()}"' if expected else "nothing more"
            raise InvalidInputError(
                f"Step {(expected or actual).step}: the events differ from the rules, which give {description}"
            )
    for expected_answer, actual_answer in zip_longest(match.answers, record.answers):
        if expected_answer != actual_answer:
            step = (expected_answer or actual_answer).step
            raise InvalidInputError(f"Step {step}: an answer's seat, kind or move does not match the expected one.")


FORMAT = Format("parlour", frozenset({"format", "version"}), parse_log)
