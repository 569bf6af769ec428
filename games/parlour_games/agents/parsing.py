"""Parsing of a model's reply text. An ambiguous reply is rejected: a move is never guessed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from parlour_games.engine import Choice, Field, InvalidInputError, Text
from parlour_games.reasoning_tags import split_thought

MAX_REPLY_LENGTH = 1_000_000
MAX_REPLY_LENGTH_WITH_REASONING = 4 * MAX_REPLY_LENGTH
OBJECT_START = re.compile(r"""\{\s*(?:["']|\w+\s*:)""")


def split_reply(raw: str) -> tuple[str, str]:
    """Return (reasoning, answer), as `split_thought` does. A reply that is entirely JSON is not searched for tags.

    Nor is one over `MAX_REPLY_LENGTH_WITH_REASONING`, which the parser then rejects as too long.
    """
    if len(raw) > MAX_REPLY_LENGTH_WITH_REASONING:
        return "", raw
    unfenced = raw.strip().removeprefix("```json").removeprefix("```").removesuffix("```").strip()
    try:
        DECODER.decode(unfenced)
    except (ValueError, RecursionError):
        return split_thought(raw)
    return "", unfenced


def sanitize_text(text: str) -> str:
    """Remove NUL characters and replace lone surrogates, both of which a database rejects."""
    return text.replace("\0", "").encode(errors="replace").decode()


def reject_conflicting_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a dict from JSON `pairs`. Raises `InvalidInputError` if a key, ignoring case, has two different values."""
    seen: dict[str, Any] = {}
    for key, value in pairs:
        if seen.setdefault(key.strip().casefold(), value) != value:
            raise InvalidInputError(f"The reply gives two values for {key[:40]!r}.")
    return {key: sanitize_text(value) if isinstance(value, str) else value for key, value in pairs}


def normalize_keys(json_object: dict[str, Any]) -> dict[str, Any]:
    return {key.strip().casefold(): value for key, value in json_object.items()}


# Models write unescaped line breaks inside strings, which `strict=True` rejects.
DECODER = json.JSONDecoder(object_pairs_hook=reject_conflicting_keys, strict=False)


def iter_json_objects(text: str) -> Iterator[tuple[dict[str, Any], int]]:
    """Yield each top-level JSON object in `text` with its end offset. Raises `InvalidInputError` on malformed JSON."""
    if len(text) > MAX_REPLY_LENGTH:
        raise InvalidInputError(f"The reply is longer than {MAX_REPLY_LENGTH:,} characters.")
    end = 0
    while start := OBJECT_START.search(text, end):
        try:
            json_object, end = DECODER.raw_decode(text, start.start())
        except InvalidInputError:
            raise
        except (ValueError, RecursionError):
            # The malformed object may be the intended answer, so the whole reply is rejected.
            raise InvalidInputError("The reply's JSON is broken.") from None
        yield json_object, end


def find_answer(text: str, key: str, field: Field, is_truncated: bool) -> dict[str, Any]:
    """Return the JSON object in `text` that contains `key`, with its keys case-folded.

    Raises `InvalidInputError` if there is none, or if the answer is ambiguous.
    """
    if not text:
        raise InvalidInputError(
            "The reply ran out of tokens before its answer." if is_truncated else "The reply is empty."
        )
    if is_truncated:
        return parse_truncated_reply(text, key, field)
    answers = [
        (normalize_keys(json_object), end)
        for json_object, end in iter_json_objects(text)
        if key in normalize_keys(json_object)
    ]
    if not answers:
        if isinstance(field, Choice) and "{" not in text:
            return {key: text.strip("\"'`*. \n")}
        raise InvalidInputError(f'The reply has no JSON object with the key "{key}".')
    json_object, end = answers[-1]
    if any(other[key] != json_object[key] for other, _ in answers):
        raise InvalidInputError("The reply gives more than one answer.")
    if not isinstance(field, Text):
        answer_json = json.dumps(json_object[key], ensure_ascii=False)
        if any(
            mentions_option(text[end:], option) and not mentions_option(answer_json, option) for option in field.options
        ):
            raise InvalidInputError("The reply goes on to name another move after its answer.")
    return json_object


def mentions_option(text: str, option: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(option)}(?!\w)", text, re.IGNORECASE))


def parse_truncated_reply(text: str, key: str, field: Field) -> dict[str, Any]:
    """Parse a reply that reached the token limit, as `find_answer` does.

    It must be one object that lacks at most its closing brace or, for a `Text` field, the end of its last string.
    """
    body = text.removeprefix("```json").removeprefix("```").lstrip()
    without_partial_escape = re.sub(r"\\(u[0-9a-fA-F]{0,3})?$", "", body)
    for candidate in [
        body,
        body + "}",
        *([body + '"}', without_partial_escape + '"}'] if isinstance(field, Text) else []),
    ]:
        try:
            json_object = DECODER.decode(candidate)
        except (ValueError, RecursionError):
            continue
        if isinstance(json_object, dict) and key in normalize_keys(json_object):
            return normalize_keys(json_object)
    raise InvalidInputError("The reply ran out of tokens before its answer.")
