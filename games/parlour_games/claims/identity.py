"""Patterns for what speakers say of themselves: their role, side, teammates and saves."""

import re
from collections.abc import Iterator
from functools import lru_cache

from parlour_games.claims.clauses import ADVERBS, NEGATION, SEAT, find_named_seats
from parlour_games.claims.types import Claim, ClaimKind
from parlour_games.claims.vocabulary import Vocabulary

DETERMINERS = (
    r"(?:(?:the|a|an|your|our|one of the|on the|on team|with the|real|true|actual|only|one and only|plain|simple"
    r"|humble|regular|ordinary|normal|loyal|mere|village|town|vanilla|old|little|other) ){0,5}"
)
NOUN_END = r"\b(?!'s (?!side|team))(?! (?:at|with (?!me|a |the result)|to|for|about|enough|hunter|claim|bait)\b)"
"""Excludes "the Seer's friend", "good with that" and "bad at this"."""
UNCERTAINTY_PATTERN = re.compile(
    rf"\b(?:maybe|perhaps|doubt|why|whenever|say|hope)\b(?<!\bi say)|{NEGATION}.*\b(?:sa(?:y|id)|claim|think|mean"
    rf"|true|like)"
)
SAVE_PATTERN = re.compile(
    rf"\b(?:i(?:'ve| have)?{ADVERBS} (?:saved|healed|protected|shielded|guarded|used (?:the|my) antidote on)"
    rf"|my antidote went to) ({SEAT})"
)


@lru_cache(maxsize=256)
def compile_patterns(vocabulary: Vocabulary, speaker: str) -> tuple[re.Pattern[str], ...]:
    """Return the patterns for a role claim, a side claim and a teammate claim by `speaker`."""
    hidden, majority = vocabulary.hidden_side_pattern, vocabulary.majority_side_pattern
    role = rf"{DETERMINERS}({vocabulary.role_pattern})"
    pair = rf"(?:(?:i|me) and {SEAT}|{SEAT} and (?:i|me)) are"
    copula = rf"(?:i{ADVERBS}(?: am|'m| was)|_{vocabulary.seats.index(speaker)}_(?: is|'s))"
    role_prefix = (
        rf"\b(?:{copula}(?: dealt| given| playing(?: as)?| claiming)?|i (?:started|began|woke up|play)(?: out| off)? as"
        rf"|i (?:happen to be|claim(?: to be)?|drew|got(?=.* (?:card|role))|have(?= the \w+ (?:card|role)))"
        rf"|my (?:\w+ )?(?:role|card)(?: is| was|:))"
        r"|^(?:speaking as|as|being|(?:hard |counter-?)?claiming|role:|this is(?= (?:the|your) \w+ speaking))"
    )
    role_claim = (
        rf"(?:{role_prefix}){ADVERBS} {role}{NOUN_END}(?! (?:said|says|told|claimed)\b)"
        rf"|(?:^|: ){role}(?: is still| claim)? (?:here|speaking|reporting)\b(?! is| has)"
        rf"|\b{role}(?: is|'s| would be) (?:me|my (?:role|card))\b|^{role} claim:"
    )
    side_claim = (
        rf"\b(?:{copula}|{pair}|we(?: are|'re)(?={ADVERBS} {DETERMINERS}{hidden})){ADVERBS}"
        rf"(?P<negation> not| no|n't)?{ADVERBS} {DETERMINERS}(?:(?P<hidden>{hidden})|{majority}){NOUN_END}"
    )
    labels = "|".join([hidden, *(re.escape(role.name.casefold()) for role in vocabulary.roles)])
    partner = (
        rf"(?:my|our) (?:(?:fellow|other) (?:{labels})|(?:(?:{labels}) )?(?:(?:team|pack)[- ]?mate|partner)"
        rf"|(?:{labels}) (?:ally|buddy))s?"
    )
    teammate_claim = (
        rf"{SEAT}(?: is|'s){ADVERBS} (?:{partner}|{DETERMINERS}{hidden} (?:like|with) me)"
        rf"|\b{partner}(?: is)? {SEAT}|\b{pair}{ADVERBS} {DETERMINERS}{hidden}{NOUN_END}"
    )
    return re.compile(role_claim), re.compile(side_claim), re.compile(teammate_claim)


def search_assertion(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Return the first match of `pattern` in the clause `text`, unless the preceding words negate or hedge it."""
    match = pattern.search(text)
    return None if match and UNCERTAINTY_PATTERN.search(text, 0, match.start()) else match


@lru_cache(maxsize=8192)
def parse_identity_claims(text: str, speaker: str, vocabulary: Vocabulary) -> tuple[Claim, ...]:
    """Return the role, side, teammate and save claims in one clause, `text`, that `speaker` asserts."""
    return tuple(iterate_identity_claims(text, speaker, vocabulary))


def iterate_identity_claims(text: str, speaker: str, vocabulary: Vocabulary) -> Iterator[Claim]:
    role_pattern, side_pattern, teammate_pattern = compile_patterns(vocabulary, speaker)
    if match := search_assertion(role_pattern, text):
        yield Claim(ClaimKind.ROLE, speaker, vocabulary.roles_by_word[next(filter(None, match.groups()))].name)
    elif (match := search_assertion(side_pattern, text)) and (match["hidden"] or not match["negation"]):
        yield Claim(ClaimKind.SIDE, speaker, vocabulary.get_side(bool(match["hidden"] and not match["negation"])))
    if match := search_assertion(teammate_pattern, text):
        yield Claim(ClaimKind.TEAMMATE, find_named_seats(match[0], vocabulary.seats)[0], vocabulary.hidden_side)
    if match := search_assertion(SAVE_PATTERN, text):
        yield Claim(ClaimKind.SAVE, find_named_seats(match[0], vocabulary.seats)[0])
