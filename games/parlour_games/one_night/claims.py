"""Parsing of One Night Werewolf night claims (role and night action) from speech."""

import re
from dataclasses import dataclass, field

from parlour_games.claims import ClaimKind, Vocabulary, extract_own_claims, find_claim
from parlour_games.claims.clauses import SEAT, find_named_seats, split_statements
from parlour_games.one_night.roles import (
    CENTRE,
    DRUNK,
    INSOMNIAC,
    MASON,
    ROBBER,
    ROLES,
    SEER,
    TROUBLEMAKER,
    WEREWOLF,
)

ROLE_PATTERN = re.compile(rf"\b({'|'.join(ROLES)}|wolf|(?:were)?wolves)s?\b")
NIGHT_ACTION_PATTERN = re.compile(
    r"\b(?:look\w*|saw|seen|check\w*|view\w*|rob(?:bed)?|took|stole|swap\w*|switch\w*|woke|partner)\b"
)
CENTRE_CARD_PATTERN = re.compile(r"#([123])\b")


@dataclass
class NightClaim:
    """A player's account of their dealt role and night action."""

    role: str
    """The role as dealt, before any swap."""
    seen: dict[str, str] = field(default_factory=dict)
    """The dealt card at each position that the player saw."""
    swap: tuple[str, ...] = ()
    woke_as: str = ""


def parse_night_claim(seat: str, text: str, vocabulary: Vocabulary) -> NightClaim | None:
    """Return the role claimed in `text`, with the action in the first sentence that reports one, or None if `text`
    claims no role."""
    role_claim = find_claim(extract_own_claims(text, seat, vocabulary), ClaimKind.ROLE)
    if not role_claim:
        return None
    role, seats = role_claim.value, vocabulary.seats
    sentences = split_statements(text, seats)
    action_index = next(
        (index for index, sentence in enumerate(sentences) if NIGHT_ACTION_PATTERN.search(sentence)), None
    )
    if action_index is None:
        return NightClaim(role)
    action_match = NIGHT_ACTION_PATTERN.search(sentences[action_index])
    action_text = sentences[action_index][action_match.start() :] if action_match else ""
    # The card may be in the next sentence: "I looked at Bob. He is a Villager."
    next_sentence = "".join(
        sentence for sentence in sentences[action_index + 1 : action_index + 2] if not re.search(SEAT, sentence)
    )
    role_words = ROLE_PATTERN.findall(action_text) or ROLE_PATTERN.findall(next_sentence)
    cards = [ROLES.get(word, WEREWOLF).name for word in role_words]
    named_seats = [other for other in dict.fromkeys(find_named_seats(action_text, seats)) if other != seat]
    centre_positions = [CENTRE[int(number) - 1] for number in dict.fromkeys(CENTRE_CARD_PATTERN.findall(action_text))]
    match role:
        case SEER.name if named_seats:
            return NightClaim(role, dict(zip(named_seats[:1], cards, strict=False)))
        case SEER.name:
            return NightClaim(role, dict(zip((centre_positions or CENTRE)[:2], cards, strict=False)))
        case ROBBER.name if named_seats:
            return NightClaim(role, dict(zip(named_seats[:1], cards, strict=False)), (seat, named_seats[0]))
        case TROUBLEMAKER.name if len(named_seats) > 1:
            return NightClaim(role, swap=tuple(named_seats[:2]))
        case DRUNK.name:
            return NightClaim(role, swap=(seat, (centre_positions or CENTRE)[0]))
        case MASON.name:
            return NightClaim(role, dict.fromkeys(named_seats[:1], role))
        case INSOMNIAC.name:
            return NightClaim(role, woke_as="".join(cards[:1]))
    return NightClaim(role)
