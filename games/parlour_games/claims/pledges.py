"""Patterns for vote pledges. A call on others to vote ("Let's exile Bob") counts as the speaker's pledge too."""

import re
from functools import lru_cache

from parlour_games.claims.clauses import ADVERBS, NEGATION, SEAT, SEAT_PATTERN, get_seat
from parlour_games.claims.types import Claim, ClaimKind
from parlour_games.claims.vocabulary import Vocabulary

ABSTAIN = "abstain"
TARGET = rf"{SEAT}(?!'s)"
SEAT_PLEDGE_PATTERN = re.compile(
    rf"\b(?:(?<!the )(?<!that )(?<!your )(?<!'s )(?:vote|voting|votes(?= on))(?:{ADVERBS}(?: is| goes| stays| will go"
    rf"| will be|'s| going|:))*"
    rf"(?: from {SEAT})?(?: (?:for|to|out|off|on|against|exile|eliminate))*|let's vote(?: (?:for|out|off|against))?"
    r"|exil(?:e|ing)|lynch(?:ing)?|eliminat(?:e|ing)|kill|execute|hang|kick(?: out)?|get rid of|take out|pile on(?:to)?"
    rf"|(?:i'm|i am|i'll|i will) (?:go(?:ing)? (?:with|for)|point(?:ing)? at)|my (?:pick|choice) is) {TARGET}(?: out"
    rf"| off)?"
    rf"|{SEAT} (?:(?:gets|has|is getting|is) my vote|(?:has|needs|ought) to go|(?:must|should) (?:go(?! on)"
    rf"|be (?:exiled|voted|lynched|eliminated)))"
    rf"|\b(?:i|we) (?:want|need) {SEAT} (?:out|gone|exiled)"
)
ABSTENTION_PATTERN = re.compile(r"\bi(?:'ll|'m| will| am)?(?: going to)? abstain(?:ing)?\b")
TEAM_PLEDGE_PATTERN = re.compile(
    r"(?:\b(?:i|we|let's|lets|please)\b(?:'\w+)?(?: \w+(?:'t)?){0,3}? |^)"
    r"(?:(?P<positive>approv(?:e|ing)|accept(?:ing)?(?= this| the)|vot(?:e|ing) (?:yes|ja)|vote is (?:yes|ja))"
    r"|reject(?:ing)?|vot(?:e|ing) (?:no|nein|against (?:this|it|the)|(?:this|it) down)|vote is (?:no|nein))\b"
    r"|\b(?:(?P<short_positive>yes|ja)|no|nein) from me\b"
)
RETRACTION_PATTERN = re.compile(
    r"\b(?:why|was|were|had|did|might|may|could|before|after|instead of|than|(?:be|am|'m) against|whoever|anyone|who"
    r"|tried|wanted"
    r"|for(?= $))\b"
)
"""Words before a match that make it past, hypothetical or another player's."""
NEGATION_PATTERN = re.compile(rf"{NEGATION}|\bno (?:reason|need|point|way)\b|\bstop\b|\brefuse\b")


@lru_cache(maxsize=8192)
def parse_pledge(text: str, vocabulary: Vocabulary) -> tuple[Claim | None, str]:
    """Return the last pledge in the clause `text`, or None, and the clause without the words of that pledge."""
    if vocabulary.team_ballots:
        return parse_team_pledge(text, vocabulary), text
    if ABSTENTION_PATTERN.search(text):
        return Claim(ClaimKind.PLEDGE, "", ABSTAIN), text
    for match in reversed(list(SEAT_PLEDGE_PATTERN.finditer(text))):
        prefix = text[: match.start()].rpartition(" and ")[2]
        if not NEGATION_PATTERN.search(prefix) and not RETRACTION_PATTERN.search(prefix):
            seat = get_seat(SEAT_PATTERN.findall(match[0])[-1], vocabulary.seats)
            return Claim(ClaimKind.PLEDGE, seat, seat), f"{text[: match.start()]}; {text[match.end() :]}"
    return None, text


def parse_team_pledge(text: str, vocabulary: Vocabulary) -> Claim | None:
    match = TEAM_PLEDGE_PATTERN.search(text)
    if not match or RETRACTION_PATTERN.search(text, 0, match.end()):
        return None
    is_positive = bool(match["positive"] or match["short_positive"])
    is_negated = bool(NEGATION_PATTERN.search(text, 0, match.end()))
    return Claim(ClaimKind.PLEDGE, "", vocabulary.team_ballots[is_positive == is_negated])
