"""Split a message into clauses, and decide for each whether the speaker asserts it or reports another's words."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

SEAT = r"_\d+_"
"""The pattern of the placeholder that replaces a seat name: `_3_` for the seat at index 3."""
SEAT_LIST = rf"{SEAT}(?: (?:and|&) {SEAT}){{0,11}}"
ADVERBS = r"(?: (?:also|just|already|now|still|only|both|all|then|even|first|indeed|in fact|\w{3,}ly)){0,4}"
NEGATION = r"(?:\b(?:not|never|neither|nobody|cannot|(?:do|did|does|wo|ca|is|was|have|ai)nt)\b|n't\b)"

SEAT_PATTERN = re.compile(SEAT)
NUMBERED_SEAT_PATTERN = re.compile(r"(?:player|seat)[ -]?(\d+)")
SEAT_NUMBER = (
    r"(?<![\w.-])(?<!round )(?<!mission )(?<!quest )(?<!day )(?<!night )(?<!turn )(?<!of )#?{}"
    r"(?!\.\d| (?:of|more|people|players|evils?|good|bad|wolves|times|votes|rounds?|quests?|missions?|fails?)\b)"
)
"""A bare seat number, at a table of numbered seats. The lookarounds exclude counts and round numbers."""
REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"[ \t\r]+": " ",
        r"\bim\b": "i'm",
        r"\b(he|she)s\b": r"\1's",
        r" ?(?:--+|[—–]|(?<!\w)-(?!\w)) (?=\S)|—": " — ",
        rf"({SEAT}), (?=(?:{SEAT}, ){{0,11}}{SEAT},? and {SEAT})": r"\1 and ",
        rf", not {SEAT}, and (?=got|found)": " and ",
        r", (?:ok(?:ay)?|right|alright|got it|understood|remember|yeah)\?": ".",
    }.items()
]
QUOTATION_PATTERN = re.compile(r"""[:,]? ?(?:"([^"]* [^"]*)"|(?<!\w)'(i(?:'m)? (?:[^']|(?<=\w)'(?=\w))*)'(?!\w))""")
PRONOUN_PATTERN = re.compile(rf"{SEAT}|\b(?:he|she|him|her)\b")
SENTENCE_PATTERN = re.compile(r"([^.;!?\n]+)([.;!?\n]*)")
TRAILING_SOURCE_PATTERN = re.compile(
    rf"(?:,? according to|, (?:says|said|claims)) ({SEAT}|the seer)$|,(?: or so"
    rf"| at least that's what)? ({SEAT}) (?:says|said|claims)$"
)
ELLIPSIS_PATTERN = re.compile(r"(?:,? and then|, then|,? and|,? but) (?=died|was (?:dead|killed|exiled)|voted)")
SEPARATOR_PATTERN = re.compile(
    r"((?:,| —)? (?:but|so|because|since|though|although|however|while|which)\b,? ?"
    r"|,? and (?=(?:i(?! are)|we|my|let's|you)\b)|(?:,| —) ?(?:and )?)"
)
CONDITION_PATTERN = re.compile(r"\b(?:if|unless|whether|suppose|supposing|assuming|imagine|wish|pretend|in case)\b")
REPORT_VERBS = (
    r"says?|said|saying|claims?|claimed|claiming|thinks?|thought|believes?|told|tells?|telling|insists?|insisted"
    r"|reports?|reported|announced|stated|calls?|called|calling|accus(?:es?|ed|ing)|suspect(?:s|ed)|trust(?:s|ed(?= _))"
    r"|defend(?:s|ed|ing)|cleared(?= _| me)|vouch(?:es|ed)|wants?|wanted|named|pointed at|came out as|promised"
    r"|(?:checked|inspected|investigated|saw|found)(?= _| me| that)|(?:(?<=is )|(?<='s ))voting|will vote|pretend\w+"
)
REPORT_PATTERN = re.compile(
    rf"\b(?:(?:according to|per) (?P<cited>{SEAT}|the \w+|\w+)"
    rf"|(?P<owner>{SEAT}|the seer|his|their|your)'?s? (?:\w+ )?(?:check|result|vision|report|investigation)s?"
    rf"|(?P<subject>{SEAT}|they|you|he|she|people|some(?:one|body)|every(?:one|body)|no ?(?:one|body)|(?:the|our) seer)"
    rf"(?: who)?(?:'s|'re| is| are| was| has| have| had| keeps?| kept| did(?:n't| not)?| never| been)*{ADVERBS}"
    rf" (?:{REPORT_VERBS})|i heard|rumou?r has it|apparently|supposedly|allegedly)\b"
)
OWN_CLAUSE_PATTERN = re.compile(r"(?:i|we|my|let's|that|vote|exile|lynch|kill|please|don't|trust)\b")
QUOTATION_SEPARATOR = " / "
"""Replaces punctuation in a quotation, so that the quotation stays in one clause."""


class Clause(NamedTuple):
    text: str
    separator: str
    """The punctuation or conjunction that follows `text`."""
    sentence_index: int
    source: str | None = None
    """None for the speaker's own words. For hearsay, the placeholder of its source, or "" if that is not a seat."""
    is_asserted: bool = True
    """False for a question or a condition."""
    is_conditional: bool = False
    """Whether the clause's sentence has a condition."""

    @property
    def is_own_assertion(self) -> bool:
        return self.is_asserted and self.source is None


@lru_cache(maxsize=256)
def compile_name_pattern(seats: tuple[str, ...]) -> re.Pattern[str]:
    """Return a pattern with one group `sN` per seat index N. It also matches a literal placeholder, with no group."""
    alternatives = []
    for index, seat in sorted(enumerate(seats), key=lambda item: -len(item[1])):
        name = re.escape(seat.casefold())
        if numbered := NUMBERED_SEAT_PATTERN.fullmatch(seat.casefold()):
            name = rf"(?:player|seat|p)[ -]?{numbered[1]}|{SEAT_NUMBER.format(numbered[1])}"
        alternatives.append(f"(?P<s{index}>{name})")
    return re.compile(rf"@?(?<!\w)(?<!to be )(?:{'|'.join(alternatives)})(?!\w)|_+")


def replace_seat_names(text: str, seats: tuple[str, ...]) -> str:
    """Return `text` case-folded, with a placeholder for each seat name and no other underscore."""
    text = text.casefold().translate({0x2019: "'", 0x2018: "'", 0x201C: '"', 0x201D: '"', ord("*"): ""})
    return compile_name_pattern(seats).sub(lambda match: f"_{match.lastgroup[1:]}_" if match.lastgroup else " ", text)


def get_seat(placeholder: str, seats: tuple[str, ...]) -> str:
    return seats[int(placeholder.strip("_"))]


def find_named_seats(text: str, seats: tuple[str, ...]) -> list[str]:
    """Return the seat of each placeholder in `text`, in order."""
    return [get_seat(placeholder, seats) for placeholder in SEAT_PATTERN.findall(text)]


def split_statements(text: str, seats: tuple[str, ...]) -> list[str]:
    """Return the sentences of `text`, except questions, after `replace_seat_names`."""
    sentences = SENTENCE_PATTERN.findall(replace_seat_names(text, seats))
    return [sentence.strip() for sentence, terminator in sentences if "?" not in terminator]


def resolve_pronouns(text: str) -> str:
    """Replace each singular third-person pronoun with the placeholder that most recently precedes it."""
    antecedent = ""

    def replace_pronoun(match: re.Match[str]) -> str:
        nonlocal antecedent
        if match[0].startswith("_"):
            antecedent = match[0]
        return antecedent or match[0]

    return PRONOUN_PATTERN.sub(replace_pronoun, text)


def mark_quotation(match: re.Match[str]) -> str:
    """Return a quotation as one clause that follows a report verb. A message that is all quoted is only unquoted."""
    content = match[1] or match[2]
    if match[0] == match.string.strip():
        return content
    return f" they said {re.sub(r'[.;!?,] *| and | but | so ', QUOTATION_SEPARATOR, content)};"


@lru_cache(maxsize=4096)
def split_clauses(text: str, seats: tuple[str, ...]) -> tuple[Clause, ...]:
    """Return the clauses of the message `text`, with placeholders for `seats` and for the pronouns that mean them."""
    text = replace_seat_names(text, seats)
    for pattern, replacement in REWRITES:
        text = pattern.sub(replacement, text)
    text = resolve_pronouns(QUOTATION_PATTERN.sub(mark_quotation, text))
    return tuple(
        clause
        for index, (sentence, terminator) in enumerate(SENTENCE_PATTERN.findall(text))
        for clause in split_sentence(sentence.strip(), terminator, index)
    )


@lru_cache(maxsize=8192)
def split_sentence(sentence: str, terminator: str, sentence_index: int) -> tuple[Clause, ...]:
    if source := TRAILING_SOURCE_PATTERN.search(sentence):
        sentence = f"{source[1] or source[2]} says {sentence[: source.start()]}"
    if addressee := re.match(rf"({SEAT}), (?=you\b|i \w+ you\b)", sentence):
        sentence = re.sub(r"\byou\b", addressee[1], sentence[addressee.end() :].replace("you're", "you is"))
    if first_seat := SEAT_PATTERN.search(sentence):  # In "Bob named Carol, then died", Bob died.
        subject = "i" if sentence.startswith("i ") else first_seat[0]
        sentence = ELLIPSIS_PATTERN.sub(f", while {subject} ", sentence)
    return tuple(iterate_clauses(sentence, terminator, sentence_index))


def iterate_clauses(sentence: str, terminator: str, sentence_index: int) -> Iterator[Clause]:
    """Yield the clauses of `sentence`. Hearsay extends to the next conjunction or first-person clause."""
    parts = [*SEPARATOR_PATTERN.split(sentence), f"{terminator} "]
    is_conditional = bool(CONDITION_PATTERN.search(sentence))
    source, has_open_report = None, False
    for text, separator in zip(parts[::2], parts[1::2], strict=True):
        if OWN_CLAUSE_PATTERN.match(text) and not has_open_report:
            source = None
        is_asserted = "?" not in terminator and not CONDITION_PATTERN.search(text)
        has_open_report = False
        if source is None and is_asserted and (report := REPORT_PATTERN.search(text)):
            reporter = report["cited"] or report["owner"] or report["subject"] or ""
            source = reporter if SEAT_PATTERN.fullmatch(reporter) else ""
            # The prefix keeps the source, which may be its object: "I trust Bob who claimed Seer".
            yield Clause(text[: report.start()] + source, ", ", sentence_index, None, True, is_conditional)
            text, has_open_report = text[report.start() :], report.end() == len(text)
        yield Clause(text, separator, sentence_index, source, is_asserted, is_conditional)
        if separator.strip(" ,—") not in ("", "and"):
            source = None
