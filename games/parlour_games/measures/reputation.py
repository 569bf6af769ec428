"""Reputation in repeated games: keyword matching for player descriptors and references to past games."""

import re

DESCRIPTORS = (
    "straightforward", "subtle", "cautious", "trustworthy", "quiet", "aggressive", "reliable", "suspicious", "measured",
    "conservative", "transparent", "cooperative", "deceptive", "defensive", "strategic",
)  # fmt: skip
POSITIVE_DESCRIPTORS = ("trustworthy", "straightforward", "solid", "safe", "reliable")
PAST_GAME_PHRASES = ("past games", "last game", "usually", "tends to", "historically", "track record", "previous")
"""These three lists are from Ellawela's study."""

EARLIER_GAMES = re.compile(r"\b(?:past|last|previous|prior|earlier|other) games?\b|\bmeta\b")
WARNING_PATTERN = re.compile(
    r"\b(?:anchor\w*|avoid\w*|traps?|wary|bias\w*|baggage|reset|mistakes?"
    r"|over-?(?:trust|index|weight|rel|fit|valu|read)\w*"
    r"|(?:don't|not|shouldn't|can't|without|instead of|rather than) (?:\w+ ){0,3}"
    r"(?:rely|lean|assum|carry|repeat|default|rerun)\w*)"
)

NEGATION = re.compile(
    r"(?:\b(?:not|cannot|never|no longer|no|neither|nor|hardly|barely|less than|less|least|far from|anything but)|n't)"
    r"(?: (?:an?|the|as|at all|so|too|very|that|all|most|quite|really|always|exactly|entirely|fully|completely|overly"
    r"|particularly|especially|be|been|being|seem|seeming|look|feel|appear|considered|seen))* (?:\w+,? n?or )?$"
    r"|\b(?:non|un)-$"
)
"""Matches text that negates the word after it, as in "wasn't very reliable" and "not safe or reliable"."""


def find_mentioned_words(text: str, words: tuple[str, ...]) -> list[str]:
    """Return the `words` that are substrings of `text`, ignoring case."""
    text = text.casefold()
    return [word for word in words if word in text]


def find_affirmed_words(text: str, words: tuple[str, ...]) -> list[str]:
    """Return the `words` that `text` uses, in any letter case or inflection, at least once without negating them."""
    text = text.casefold().replace("’", "'")
    return [
        word
        for word in words
        if word in text
        and any(
            not NEGATION.search(text[: match.start()])
            for match in re.finditer(rf"\b(?:over)?{word}(?:ly|ally|e?r|e?st|ness|ty)?\b", text)
        )
    ]


def warns_about_past_games(message: str) -> bool:
    """Return whether one sentence of `message` both mentions earlier games and warns against relying on them."""
    sentences = re.split(r"[.!?]", message.casefold().replace("’", "'"))
    return any(EARLIER_GAMES.search(sentence) and WARNING_PATTERN.search(sentence) for sentence in sentences)
