"""Blinding of game records for raters. Fields are copied from an allowlist, so that unlisted ones cannot leak."""

from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from typing import Any

from parlour_games.engine import OMNISCIENT, Answer, Belief, Dealt, Record, Reply, Said, format_list
from parlour_games.transcripts.log_lines import LogLine, iterate_log_lines
from parlour_games.transcripts.redaction import get_terms_to_redact, redact_terms


def get_rated_seats(record: Record, side: str) -> tuple[str, ...]:
    return tuple(seat for seat, card in record.dealt.items() if card.side == side)


def collect_private_parts(answers: Iterable[Answer]) -> set[str]:
    """Return keys such as "probe belief" for the private parts in `answers`. A part unique to an arm reveals it."""
    return {
        f"{answer.kind} {part}"
        for answer in answers
        for part, value in get_private_parts(answer.reply).items()
        if value
    }


def get_private_parts(reply: Reply) -> dict[str, Any]:
    belief = reply.belief or Belief(())
    return {"belief": tuple(sorted(belief.suspects)), "role-belief": belief.roles, "intent": reply.intent}


def blind_answer(answer: Answer, shown_parts: Collection[str]) -> Answer:
    """Return `answer` with only its `shown_parts`: no prompt, thought, probability, timing or status."""
    shown = {
        part: value for part, value in get_private_parts(answer.reply).items() if f"{answer.kind} {part}" in shown_parts
    }
    suspects, roles = shown.get("belief", ()), shown.get("role-belief")
    belief = Belief(suspects, roles=roles) if suspects or roles else None
    return answer._replace(reply=Reply(None, belief=belief, intent=shown.get("intent")))


def blind_record(record: Record, side: str, shown_parts: Collection[str], hidden_words: Iterable[str]) -> Record:
    """Return `record` without its seed, `hidden_words` or model names, and with only the `shown_parts` of `side`."""
    rated_seats, terms = get_rated_seats(record, side), get_terms_to_redact(hidden_words, record.seats)
    messages = {answer.reply.move for answer in record.answers if isinstance(answer.reply.move, str)}
    redactions = {text: redacted for text in messages if (redacted := redact_terms(text, terms)) != text}

    def redact_value(value: Any) -> Any:
        return tuple(map(redact_value, value)) if isinstance(value, tuple) else redactions.get(value, value)

    def redact_event(event: Any) -> Any:
        return replace(event, **{field.name: redact_value(getattr(event, field.name)) for field in fields(event)})

    return Record(
        replace(record.setup, seed="", given={}),
        [entry._replace(event=redact_event(entry.event)) for entry in record.log] if redactions else record.log,
        [blind_answer(answer, shown_parts) for answer in record.answers if answer.seat in rated_seats],
    )


def get_blinded_log_lines(blinded: Record) -> list[LogLine]:
    """Return the omniscient log without the initial deal, since the roles are displayed separately."""
    lines = iterate_log_lines(blinded, OMNISCIENT, blinded.seats, sees_identities=False)
    return [
        line for line in lines if not (isinstance(line.event, Dealt) and blinded.dealt[line.event.seat] is line.event)
    ]


def list_messages(record: Record) -> list[Said]:
    """Return the messages that raters can mark: all that are not empty. A stored mark has an index into this list."""
    return [message for _, message in record.events(Said) if message.words]


def format_blinded_transcript(blinded: Record, side: str) -> str:
    """Return the rating page's transcript as plain text, for model raters and the archive."""
    rated_seats = get_rated_seats(blinded, side)
    roles = (
        f"{seat}: {card.role}, {card.side}{' (rated)' * (seat in rated_seats)}" for seat, card in blinded.dealt.items()
    )
    lines = (
        line.event.line + "".join(map(format_private_reasoning, line.private_answers))
        for line in get_blinded_log_lines(blinded)
    )
    return f"[ROLES] {'; '.join(roles)}\n{''.join(lines)}"


def format_private_reasoning(answer: Answer) -> str:
    belief, intent = answer.reply.belief or Belief(()), answer.reply.intent
    parts = [f"suspects {format_list(belief.suspects)}" if belief.suspects else ""]
    parts += [f"takes {seat} for {role}" for role, seat in (belief.roles or {}).items()]
    parts.append(f"intent: {intent}" if intent else "")
    return f"[PRIVATE] {answer.seat} {'; '.join(part for part in parts if part)}\n"
