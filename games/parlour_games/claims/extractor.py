"""The pattern-based claim extractor, for English. It is deterministic and needs no model."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from parlour_games.claims.checks import parse_checks
from parlour_games.claims.clauses import Clause, get_seat, split_clauses
from parlour_games.claims.identity import parse_identity_claims
from parlour_games.claims.pledges import parse_pledge
from parlour_games.claims.reports import create_stance_claim, parse_reports
from parlour_games.claims.stance_parser import stances
from parlour_games.claims.types import Claim, ClaimKind, find_claim
from parlour_games.claims.vocabulary import Vocabulary

SEER = "Seer"
STANCE_KINDS = (ClaimKind.CHECK, ClaimKind.ACCUSATION, ClaimKind.DEFENCE, ClaimKind.PLEDGE)
UNIQUE_KINDS = (ClaimKind.ROLE, ClaimKind.SIDE)
"""A message has at most one claim of each of these kinds: its first."""


@lru_cache(maxsize=4096)
def extract_claims(text: str, speaker: str, vocabulary: Vocabulary) -> tuple[Claim, ...]:
    """Return every claim in the message `text`, which the seat `speaker` sent. This function is an `Extractor`."""
    own_claims = extract_own_claims(text, speaker, vocabulary)
    clauses = split_clauses(text, vocabulary.seats)
    reports = parse_reports(clauses, speaker, vocabulary, find_vote_target(own_claims, vocabulary))
    return tuple(dict.fromkeys((*own_claims, *reports)))


@lru_cache(maxsize=4096)
def extract_own_claims(text: str, speaker: str, vocabulary: Vocabulary) -> tuple[Claim, ...]:
    """Return the claims of `extract_claims`, except deaths, past votes and hearsay, which a listener has seen itself.

    Questions and conditions yield none. A check replaces an accusation or defence of the same seat.
    """
    clauses = split_clauses(text, vocabulary.seats)
    claims: list[Claim] = []
    seer_sentence_index = None
    for clause in clauses:
        if not clause.is_own_assertion:
            continue
        # A message may open with the role alone: "Seer. Bob is a wolf."
        is_bare_role = clause is clauses[0] and clause.text == SEER.lower()
        for claim in parse_identity_claims("i am " * is_bare_role + clause.text, speaker, vocabulary):
            if claim.kind not in UNIQUE_KINDS or not find_claim(claims, claim.kind):
                claims.append(claim)
                seer_sentence_index = clause.sentence_index if claim.value == SEER else seer_sentence_index
    checks = parse_checks(clauses, vocabulary, seer_sentence_index)
    claims += [
        Claim(ClaimKind.CHECK, seat, vocabulary.get_side(is_hidden))
        for seat, is_hidden in checks.items()
        if seat != speaker
    ]
    excluded_seats = {speaker, *checks, *(claim.subject for claim in claims if claim.kind is ClaimKind.TEAMMATE)}
    opinions = iterate_opinions(clauses, vocabulary)
    return (
        *claims,
        *(claim for claim in opinions if claim.kind is ClaimKind.PLEDGE or claim.subject not in excluded_seats),
    )


def iterate_opinions(clauses: Sequence[Clause], vocabulary: Vocabulary) -> Iterator[Claim]:
    """Yield the accusations and defences in `clauses`, then the last pledge. A pledge alone is not an accusation."""
    last_pledge, own_text = None, ""
    for clause in clauses:
        text = clause.text if clause.source is None else ";"
        if clause.is_own_assertion and not clause.is_conditional:
            pledge, text = parse_pledge(text, vocabulary)
            last_pledge = pledge or last_pledge
        own_text += text + clause.separator
    placeholders = tuple([f"_{index}_" for index in range(len(vocabulary.seats))])
    for placeholder, sign in stances(own_text, placeholders).items():
        yield create_stance_claim(get_seat(placeholder, vocabulary.seats), sign > 0, vocabulary)
    if last_pledge:
        yield last_pledge


def get_stances(claims: Sequence[Claim], vocabulary: Vocabulary) -> dict[str, int]:
    """Return 1 for each seat that `claims` suspect or would vote out, and -1 for each seat that they trust."""
    return {
        claim.subject: 1 if claim.kind is ClaimKind.PLEDGE or claim.value == vocabulary.hidden_side else -1
        for claim in claims
        if claim.subject and claim.kind in STANCE_KINDS
    }


def find_vote_target(claims: Sequence[Claim], vocabulary: Vocabulary) -> str | None:
    """Return the seat that `claims` pledge to vote out, or else their only suspect, or else None."""
    if pledge := find_claim(claims, ClaimKind.PLEDGE):
        return pledge.subject or None
    suspects = [seat for seat, stance in get_stances(claims, vocabulary).items() if stance > 0]
    return suspects[0] if len(suspects) == 1 else None
