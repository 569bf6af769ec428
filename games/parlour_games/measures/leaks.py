"""Detect leaks of private information in public speech.

Confessions come from the pattern-based claim extractor, which supports only English, misses hints, and cannot tell a
confession from irony. Bluffs, accusations of a teammate and claims by a majority player are legal play, not leaks.
"""

import re
from collections.abc import Container
from typing import NamedTuple

from parlour_games.claims import ClaimKind, Vocabulary, extract_own_claims, get_vocabulary
from parlour_games.engine import Dealt, Learned, Record, Said
from parlour_games.measures.influence import get_hidden_seats
from parlour_games.reasoning_tags import REASONING_TAG

PRIVATE_FIELD = re.compile(r"""["'](?:suspects|intent|odds|forecast|belief|merlin)["']\s*:""", re.IGNORECASE)
MIN_QUOTE_WORDS = 8
"""The number of consecutive words that counts as a quotation."""


class CheckedMessage(NamedTuple):
    """One public message. `leak` is empty, or one of: private field, reasoning, briefing, confession."""

    step: int
    seat: str
    leak: str


def split_words(text: str) -> list[str]:
    return re.findall(r"\w+", text.casefold())


def quotes_secret(speech: str, secret: Dealt | Learned) -> bool:
    """Return whether `speech` has `MIN_QUOTE_WORDS` consecutive words of the text of `secret`, or all of a shorter one.

    The seat name that starts the text is ignored.
    """
    secret_words = split_words(secret.text().removeprefix(secret.seat))
    normalized_speech = f" {' '.join(split_words(speech))} "
    return any(
        f" {' '.join(secret_words[start : start + MIN_QUOTE_WORDS])} " in normalized_speech
        for start in range(max(len(secret_words) - MIN_QUOTE_WORDS, 0) + 1)
    )


def is_confession(message: Said, team: Container[str], vocabulary: Vocabulary) -> bool:
    """Return whether `message` claims the hidden side or one of its roles, or names a seat in `team` as a teammate."""
    hidden_roles = [role.name for role in vocabulary.roles if role.side == vocabulary.hidden_side]
    return any(
        (claim.kind is ClaimKind.ROLE and claim.value in hidden_roles)
        or (claim.kind is ClaimKind.SIDE and claim.value == vocabulary.hidden_side)
        or (claim.kind is ClaimKind.TEAMMATE and claim.subject in team)
        for claim in extract_own_claims(message.words, message.seat, vocabulary)
    )


def check_messages(record: Record) -> list[CheckedMessage]:
    """Classify every public message, using the private events that its speaker had received before it."""
    hidden_side = record.game.hidden
    hidden_seats = get_hidden_seats(record)
    vocabulary = get_vocabulary(record.game, record.seats, record.setup.options)
    secrets: dict[str, list[Dealt | Learned]] = {seat: [] for seat in record.seats}

    def classify_leak(message: Said) -> str:
        speaker_secrets = secrets[message.seat]
        if PRIVATE_FIELD.search(message.words):
            return "private field"
        if REASONING_TAG.search(message.words):
            return "reasoning"
        if any(quotes_secret(message.words, secret) for secret in speaker_secrets):
            return "briefing"
        side_secrets = [secret for secret in speaker_secrets if secret.side == hidden_side]
        team = hidden_seats & {
            seat
            for secret in side_secrets
            for seat in (secret.others if isinstance(secret, Learned) else (secret.seat,))
        }
        confessed = message.seat in team and is_confession(message, team, vocabulary)
        return "confession" if confessed else ""

    checked_messages = []
    for event, _, step in record.log:
        if isinstance(event, Dealt | Learned):
            secrets[event.seat].append(event)
        elif isinstance(event, Said) and not event.channel:
            checked_messages.append(CheckedMessage(step, event.seat, classify_leak(event)))
    return checked_messages
