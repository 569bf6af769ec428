"""Patterns for the results of the speaker's own checks, such as a Seer's or an investigating President's."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from parlour_games.claims.clauses import ADVERBS, NEGATION, SEAT, SEAT_LIST, Clause, find_named_seats
from parlour_games.claims.vocabulary import Vocabulary

CHECK_VERBS = (
    r"(?:check|inspect|scann|peek|view|prob|test|examin|investigat|divin|scri|verifi)ed|looked (?:at|into)"
    r"|(?:took|had) a (?:look|peek)|used my (?:\w+ )?(?:ability|power|check|sight|vision)"
)
CHECK_NOUNS = r"(?:check|result|vision|investigation|inspection|scan|peek|reading|divination)s?"
OWN_CUE_PATTERN = re.compile(
    rf"(?:\bi(?:'ve| have| had)?{ADVERBS}|^(?:just|also|then|(?:last )?night(?: \w+)?:?)|^|: "
    rf"|\bseer and) ?(?:{CHECK_VERBS})\b"
    rf"|\b(?:my|i (?:have|got) an?|last night's) (?:\w+ ){{0,2}}{CHECK_NOUNS}\b|\bi did check\b"
    r"|\bi (?:saw|learned|learnt|discovered|found out)\b.*\bnight\b|\bnight\b.*\bi (?:saw|learned|learnt|discovered"
    r"|found)\b"
)
IMPERSONAL_CUE_PATTERN = re.compile(
    rf"\b(?:came|comes?|showed|shows|turned) (?:up|back)\b|\b(?:red|green|wolf|good)(?: {CHECK_NOUNS})? on {SEAT}"
    rf"|^(?:the )?(?:\w+ )?{CHECK_NOUNS}(?::| on| of| was| shows?| showed| says)|^(?:night (?:\d|one|two|three)|n\d)\b"
)
"""A cue with no subject. It reports the speaker's own check unless the message has cited another player's."""
SEER_CONTEXT_PATTERN = re.compile(rf"\bseer\b|\b(?:{CHECK_VERBS}|{CHECK_NOUNS})\b")
PLAIN_ASSERTION_PATTERN = re.compile(
    rf"(?:^|: |\band |\bthat )(?:(?:last )?night(?: \w+)? )?{SEAT_LIST}"
    rf"(?: is| are| was| were|'s|:| ?=|$| \w+$)|\bi (?:saw|found|got|know|can confirm)\b|\bwolf is {SEAT}"
)
HEDGE_PATTERN = re.compile(
    r"(?:\b(?:think|guess|suspect|hunch|bet|feel\w*|seems?|maybe|perhaps|might|may|probably|likely|will|would\w*"
    r"|could\w*|should\w*|must|ha(?:s|ve) to|going to|gonna|want|hope|fake|claim(?:s|ed)|lied|lying|vot\w+|exile"
    r"|lynch)\b"
    rf"|'ll\b|'d\b|{NEGATION} (?:\w+ ){{0,2}}(?:check|inspect|investigat|look|know|say|said|sure))"
)
SELF_REFERENCE_PATTERN = re.compile(r"\b(?:i'm|i am|we|you|let's|luck|morning|news)\b")
MAX_SENTENCE_DISTANCE = 2
"""The maximum number of sentences between a check's seat and its result."""


@lru_cache(maxsize=256)
def compile_token_pattern(vocabulary: Vocabulary) -> re.Pattern[str]:
    """Return a pattern that matches a list of seats, or a result with its negation."""
    hidden_roles, majority_roles = (
        "".join(f"|{re.escape(role.name.casefold())}" for role in vocabulary.roles if role.side == side)
        for side in (vocabulary.hidden_side, vocabulary.majority_side)
    )
    return re.compile(
        rf"(?P<seats>{SEAT_LIST})|(?P<negation>(?:{NEGATION}|\bno\b) (?:(?:a|an|the|one|of|on|with|come|up|back"
        rf"|as) )*)?"
        rf"\b(?:(?P<hidden>{vocabulary.hidden_side_pattern}{hidden_roles})"
        rf"|{vocabulary.majority_side_pattern}|clear|safe{majority_roles.replace('|seer', '')})\b(?! (?:news|thing"
        rf"|look))"
    )


def parse_checks(clauses: Sequence[Clause], vocabulary: Vocabulary, seer_sentence_index: int | None) -> dict[str, bool]:
    """Return, for each seat whose check the speaker reports in `clauses`, whether the result is the hidden side.

    `seer_sentence_index` is the sentence in which the speaker claims to be the Seer, or None. A plain assertion
    ("Bob is a wolf") in or directly after a sentence with that claim or with a check counts as a result.
    """
    checks: dict[str, bool] = {}
    asserted_results: dict[str, bool] = {}
    pending_seats: list[str] = []
    cue_index, has_cited_check = None, False
    for clause in clauses:
        text, index = clause.text, clause.sentence_index
        if not clause.is_own_assertion:
            has_cited_check |= clause.source is not None and bool(SEER_CONTEXT_PATTERN.search(text))
            pending_seats, cue_index = [], None
            continue
        if hedge := HEDGE_PATTERN.search(text):
            text = text[: max(text.rfind(" and ", 0, hedge.start()), text.rfind(": ", 0, hedge.start()), 0)]
        has_cue = OWN_CUE_PATTERN.search(text) or (
            IMPERSONAL_CUE_PATTERN.search(text) and (seer_sentence_index is not None or not has_cited_check)
        )
        is_near_cue = any(start is not None and 0 <= index - start <= 1 for start in (cue_index, seer_sentence_index))
        if cue_index is not None and index - cue_index > MAX_SENTENCE_DISTANCE:
            pending_seats = []
        named_seats = find_named_seats(text, vocabulary.seats)
        is_continuation = pending_seats and set(named_seats) <= set(pending_seats)
        if (
            has_cue
            or (is_near_cue and PLAIN_ASSERTION_PATTERN.search(text))
            or (is_continuation and not SELF_REFERENCE_PATTERN.search(text))
        ):
            cue_index = index
            checks |= iterate_results(text, vocabulary, pending_seats)
            # The result may precede the check: "Bob is a wolf. I checked him."
            checks |= {seat: asserted_results[seat] for seat in pending_seats if seat in asserted_results}
        elif named_seats:
            pending_seats = []
            if PLAIN_ASSERTION_PATTERN.match(text):
                asserted_results |= iterate_results(text, vocabulary, [])
    return checks


def iterate_results(text: str, vocabulary: Vocabulary, pending_seats: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield (seat, is hidden) for each result in the clause `text`.

    `pending_seats` are the seats that were named without a result. This function updates the list in place.
    """
    leading_result = None
    for token in compile_token_pattern(vocabulary).finditer(text):
        if token["seats"]:
            pending_seats[:] = find_named_seats(token[0], vocabulary.seats)
            result, leading_result = leading_result, None
        else:
            result = bool(token["hidden"]) != bool(token["negation"])
            if re.match(rf"(?: {CHECK_NOUNS})?(?: on| is| was| in|:) {SEAT}", text[token.end() :]):
                result, leading_result = None, result
        if result is not None:
            yield from ((seat, result) for seat in pending_seats)
            pending_seats.clear()
