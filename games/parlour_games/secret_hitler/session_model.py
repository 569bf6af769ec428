"""The strong bots' likelihood model of a legislative session, given the parties of the President and Chancellor."""

from functools import lru_cache
from itertools import product
from math import comb

import numpy as np

from parlour_games.bots.deals import Vector
from parlour_games.secret_hitler.board import Session
from parlour_games.secret_hitler.roles import FASCIST, LIBERAL

LIBERAL_ERROR_RATE = 0.02
"""Probability that a liberal discards a liberal policy by choice, or makes a false claim."""
FASCIST_DISCARD_RATE = 0.55
"""Probability that a fascist discards a liberal policy when there is a choice."""
FASCIST_LIE_RATE = 0.15
"""Probability that a fascist makes a false claim with no discard to conceal."""


def compute_draw_probabilities(liberal_count: int, fascist_count: int) -> list[float]:
    """Return the hypergeometric probabilities of 0 to 3 liberal policies in a draw of three."""
    return [
        comb(liberal_count, drawn) * comb(fascist_count, 3 - drawn) / comb(liberal_count + fascist_count, 3)
        for drawn in range(4)
    ]


def compute_claim_probability(
    claimed_count: int | None, held_count: int, hand_size: int, is_fascist: bool, discarded_liberal: bool
) -> float:
    """Return the probability of claiming `claimed_count` liberal policies, or 1 for no claim. A player who discarded
    a liberal policy is expected to omit it."""
    if claimed_count is None:
        return 1.0
    lie_rate = FASCIST_LIE_RATE if is_fascist else LIBERAL_ERROR_RATE
    return 1 - lie_rate if claimed_count == held_count - discarded_liberal else lie_rate / hand_size


@lru_cache(maxsize=4096)
def compute_government_likelihood(
    liberal_count: int, fascist_count: int, result: str, draw_claim: int | None, hand_claim: int | None
) -> Vector:
    """Return the probability of `result` and the claimed liberal counts, as a 2x2 matrix indexed by whether the
    President (row) and the Chancellor (column) are fascists."""
    likelihood = np.zeros((2, 2))
    for president, chancellor, (drawn, draw_probability) in product(
        (0, 1), (0, 1), enumerate(compute_draw_probabilities(liberal_count, fascist_count))
    ):
        for discards_liberal, enacts_fascist in product((False, True), repeat=2):
            passed = min(drawn - discards_liberal, 2)
            path_probability = draw_probability * compute_discard_probability(
                discards_liberal, 0 < drawn < 3, president
            )
            path_probability *= compute_discard_probability(enacts_fascist, passed == 1, chancellor)
            if path_probability and (passed == 0 or enacts_fascist) == (result != LIBERAL):
                likelihood[president, chancellor] += (
                    path_probability
                    * compute_claim_probability(draw_claim, drawn, 3, bool(president), discards_liberal)
                    * compute_claim_probability(hand_claim, passed, 2, bool(chancellor), enacts_fascist)
                )
    return likelihood


def compute_discard_probability(discards_liberal: bool, has_choice: bool, is_fascist: int) -> float:
    rate = (FASCIST_DISCARD_RATE if is_fascist else LIBERAL_ERROR_RATE) * has_choice
    return rate if discards_liberal else 1 - rate


def compute_session_likelihood(session: Session) -> Vector:
    draw_claim, hand_claim = (cards.count(LIBERAL) if cards else None for cards in (session.draw, session.hand))
    return compute_government_likelihood(
        session.unplayed_policies[LIBERAL], session.unplayed_policies[FASCIST], session.result, draw_claim, hand_claim
    )
