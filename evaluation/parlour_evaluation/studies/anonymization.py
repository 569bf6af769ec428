"""Anonymisation: removal of raters' names, emails and ids from the free text in a study archive."""

import re
from collections.abc import Collection, Iterable

from parlour_evaluation.studies.models import Rater
from parlour_games.transcripts.redaction import REDACTION_PLACEHOLDER

WORD_PATTERN = re.compile(r"[^\W_]+")
EMAIL_PATTERN = re.compile(r"([\w.+-]+)@[\w-]+(?:\.[\w-]+)+")
SELF_INTRODUCTION_PATTERN = re.compile(r"(?:\bi am|\bi['’]m|\bname is|\bthis is|\bcall me)\s+$", re.I)
MAX_NAME_WORDS = 3
COMMON_WORDS = frozenset(
    """
    a an and art best bill black bob brown case chance chase dawn day do drew early faith field first for frank from
    game good grace grant gray green guy he hope hunter in joy just king lane last law little long love low man mark max
    may miles new no of on or page park pat pilot player price rater ray read rich rob rose second sharp short so strong
    sue test the to trust white will win wise wolf young
    """.split()  # noqa: SIM905
)
"""Words that occur in names or labels and in ordinary sentences. In lower case they are not treated as names."""


def get_identifying_words(rater: Rater) -> set[str]:
    """Return the case-folded words of `rater.label` that can be a name, and the rater's ids.

    A label of over `MAX_NAME_WORDS` words is a note, in which only capitalised words count if it has any.
    """
    words = WORD_PATTERN.findall(EMAIL_PATTERN.sub(r"\1", rater.label))
    if len(words) > MAX_NAME_WORDS:
        words = [word for word in words if not word.islower()] or words
    words = [word for word in words if not (word.isascii() and (len(word) < 2 or (word.isdecimal() and len(word) < 4)))]
    ids = WORD_PATTERN.findall(f"{rater.prolific_pid} {rater.prolific_session} {rater.token}")
    return {word.casefold() for word in words + ids}


def remove_names(text: str, name_sets: Iterable[Collection[str]], label: str = "") -> str:
    """Replace email addresses, each word in `name_sets`, and `label` unless it is a single ASCII word."""
    name_sets = list(name_sets)

    def replace_word(match: re.Match[str]) -> str:
        word = match[0]
        if not any(word.casefold() in names for names in name_sets):
            return word
        is_common_word = word in COMMON_WORDS and not SELF_INTRODUCTION_PATTERN.search(match.string, 0, match.start())
        return word if is_common_word else "\0"

    text = EMAIL_PATTERN.sub("\0", text)
    if label and not (label.isascii() and label.isalnum()):
        # ASCII boundaries: scripts without spaces have no word boundary around a name.
        text = re.sub(rf"(?<![a-z0-9]){re.escape(label)}(?![a-z0-9])", "\0", text, flags=re.I)
    return re.sub(r"\0(?:[ .-]?\0)*", REDACTION_PLACEHOLDER, WORD_PATTERN.sub(replace_word, text))
