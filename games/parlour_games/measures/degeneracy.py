"""Degenerate speech: public messages that loop, repeat an earlier message or are empty."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

from parlour_games.engine import Record, Said, Status

FAULTS = LOOPING, REPEATED, EMPTY = "looping", "repeated", "empty"
UNSPACED_CHARACTER = r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
"""A Thai, Japanese or Chinese character. These scripts have no spaces, so each character is a token."""
TOKEN_PATTERN = re.compile(rf"{UNSPACED_CHARACTER}|(?:(?!{UNSPACED_CHARACTER})[\w'])+")
UNSPACED_PATTERN = re.compile(UNSPACED_CHARACTER)
CHARACTER_LOOP_PATTERN = re.compile(r"(\w{1,8}?)\1{9,}")
PHRASE_LENGTH = 3
"""The number of words in the shortest phrase that counts as a repetition."""
CHARACTERS_PER_WORD = 3
"""The factor by which phrases are longer in a script without spaces."""
MIN_LOOP_SHARE = 1 / 3
MIN_COPIED_TOKEN_COUNT = 5
"""A shorter message, such as "I agree", may equal another player's."""
SAMPLE_COUNT = 6


class ClassifiedMessage(NamedTuple):
    """One public message. `fault` is one of `FAULTS`, or empty."""

    step: int
    seat: str
    words: str
    fault: str


def split_tokens(text: str) -> list[str]:
    return [token for token in TOKEN_PATTERN.findall(text.casefold()) if token.strip("'_")]


def is_looping(text: str) -> bool:
    """Return whether `text` loops: a third of its words repeat an earlier three-word phrase, a six-word phrase occurs
    three times, a sentence of three or more words occurs twice in a row, or a few letters occur ten times in a row."""
    tokens = split_tokens(text)
    length = PHRASE_LENGTH * (CHARACTERS_PER_WORD if UNSPACED_PATTERN.search(text) else 1)
    seen_phrases, repeated_indexes = set(), set[int]()
    for index, phrase in enumerate(list_phrases(tokens, length)):
        if phrase in seen_phrases:
            repeated_indexes.update(range(index, index + length))
        seen_phrases.add(phrase)
    if not repeated_indexes:
        return bool(CHARACTER_LOOP_PATTERN.search(text))
    sentences = [split_tokens(sentence) for sentence in re.split(r"[.!?。！？]+", text)]
    return (
        len(repeated_indexes) >= max(MIN_LOOP_SHARE * len(tokens), length + 1)
        or max(Counter(list_phrases(tokens, 2 * length)).values(), default=0) >= 3
        or any(first == second and len(first) >= length for first, second in pairwise(sentences))
        or bool(CHARACTER_LOOP_PATTERN.search(text))
    )


def list_phrases(tokens: list[str], length: int) -> list[tuple[str, ...]]:
    return list(zip(*(tokens[offset:] for offset in range(length)), strict=False))


def classify_messages(record: Record) -> list[ClassifiedMessage]:
    """Classify each public message of `record`, except those that a bot sent for an absent player.

    A message is repeated if it has the same words as its speaker's previous message, or as the message before it.
    """
    stand_ins = {(answer.step, answer.seat) for answer in record.answers if answer.reply.status is Status.STAND_IN}
    last_tokens_by_seat: dict[str, list[str]] = {}
    previous_tokens: list[str] = []
    messages = []
    for step, message in record.events(Said):
        if message.channel or (step, message.seat) in stand_ins:
            continue
        tokens = split_tokens(message.words)
        is_copy = tokens == previous_tokens and len(tokens) >= MIN_COPIED_TOKEN_COUNT
        is_repeated = is_copy or tokens == last_tokens_by_seat.get(message.seat)
        fault = EMPTY if not tokens else LOOPING if is_looping(message.words) else REPEATED if is_repeated else ""
        messages.append(ClassifiedMessage(step, message.seat, message.words, fault))
        previous_tokens = last_tokens_by_seat[message.seat] = tokens
    return messages


def sample_messages(messages: Sequence[ClassifiedMessage], sample_count: int) -> list[ClassifiedMessage]:
    """Return up to `sample_count` distinct messages, drawn with a fixed seed. They include each fault that occurs."""
    shuffled = Random(0).sample(list(messages), len(messages))
    distinct = {(message.words, message.fault): message for message in shuffled}
    examples = {message.fault: message for message in distinct.values() if message.fault}
    return list(dict.fromkeys([*examples.values(), *distinct.values()]))[:sample_count]


def summarize_speech(messages: Iterable[ClassifiedMessage], sample_count: int = SAMPLE_COUNT) -> dict[str, Any]:
    """Return a JSON object for the template `reports/speech.html`.

    Its keys are `messages` (a count), `samples` (each with `seat`, `words` and `fault`), the share of each of `FAULTS`,
    and their sum, `degenerate`. The shares are None if there are no messages.
    """
    all_messages = list(messages)
    counts = {fault: sum(message.fault == fault for message in all_messages) for fault in FAULTS}
    counts["degenerate"] = sum(counts.values())
    samples = sample_messages(all_messages, sample_count)
    return {
        "messages": len(all_messages),
        **{name: count / len(all_messages) if all_messages else None for name, count in counts.items()},
        "samples": [{"seat": sample.seat, "words": sample.words, "fault": sample.fault} for sample in samples],
    }
