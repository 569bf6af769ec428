"""The bots' marker likelihood model: a tile choice matches a card according to their shared traits."""

from collections.abc import Collection, Iterable
from functools import cache
from itertools import product
from random import Random
from typing import NamedTuple

import numpy as np

from parlour_games.bots.deals import Vector
from parlour_games.deception.cards import TRAITS
from parlour_games.deception.events import CardsLaid
from parlour_games.deception.tiles import CAUSE, TILES

TILE_INDICES = {tile: index for index, tile in enumerate(TILES)}
SIMILARITY_CURVE = (1, 2, 3), (0, 0.7, 1)
"""Interpolation points from the number of traits that two cards share to the fraction of a match that transfers."""
MARKER_LOG_ODDS = 2.0
"""Log-odds added to the Scientist's probability of a choice for each solution card that it matches."""


class Hypothesis(NamedTuple):
    """One candidate solution."""

    suspect: str
    means: str
    clue: str


@cache
def build_trait_matrix(trait: str) -> Vector:
    """Return one row per tile and one column per choice: 1 where the choice has `trait`."""
    return np.array(
        [[trait in choice_traits.split() for choice_traits in tile.values()] for tile in TILES.values()], dtype=float
    )


@cache
def compute_trait_match(traits: tuple[str, ...]) -> Vector:
    """Return, per tile and choice, 0 if it shares none of `traits`, 1 if it shares one and 1.5 if it shares more."""
    return np.minimum(sum(map(build_trait_matrix, traits)), 1.5)


@cache
def compute_obvious_match(card: str) -> Vector:
    """Return the match between `card` and each choice that a typical player perceives without an argument."""
    return np.maximum(compute_trait_match(TRAITS[card][:1]), compute_trait_match(TRAITS[card]) / 2)


@cache
def compute_arguable_match(card: str) -> Vector:
    """Return the match between `card` and each choice that a player accepts after an argument for it.

    It is the direct match or, if higher, the match transferred from a similar card. Matches on the `CAUSE` tile do not
    transfer.
    """
    traits = set(TRAITS[card])
    shared_counts = np.array([len(traits.intersection(other)) for other in TRAITS.values()])
    transferred_match = (np.interp(shared_counts, *SIMILARITY_CURVE)[:, None, None] * compute_all_card_matches()).max(
        axis=0
    )
    transferred_match[TILE_INDICES[CAUSE]] = 0
    return np.maximum(compute_trait_match(TRAITS[card]), transferred_match)


@cache
def compute_all_card_matches() -> Vector:
    return np.minimum([compute_trait_match(traits) for traits in TRAITS.values()], 1.0)


@cache
def get_marker_index(tile: str, choice: str) -> tuple[int, int]:
    return TILE_INDICES[tile], list(TILES[tile]).index(choice)


class HypothesisSpace:
    """All candidate solutions and their match scores, as perceived by one player.

    Every player recalls a card's first trait, and each other trait with probability `trait_recall`. Bots that recalled
    identical traits would decode each other's markers perfectly and always find the solution.
    """

    def __init__(self, hands: Collection[CardsLaid], player: str, trait_recall: float) -> None:
        cards = [card for hand in hands for card in (*hand.means, *hand.clues)]
        rng = Random(f"{player}/{cards}")
        self.card_matches = {
            card: compute_trait_match(
                (TRAITS[card][0], *(trait for trait in TRAITS[card][1:] if rng.random() < trait_recall))
            ).copy()
            for card in cards
        }
        self.candidates = [Hypothesis(hand.seat, *pair) for hand in hands for pair in product(hand.means, hand.clues)]
        self.index = {hypothesis: index for index, hypothesis in enumerate(self.candidates)}
        self.suspects = np.array([hypothesis.suspect for hypothesis in self.candidates])
        self.card_indices = {card: index for index, card in enumerate(self.card_matches)}
        self.card_pairs = np.array(
            [(self.card_indices[means], self.card_indices[clue]) for _, means, clue in self.candidates]
        ).T
        """The card indices of each hypothesis: row 0 for the Means, row 1 for the Clue."""
        self.match_scores = self.sum_card_pairs(self.card_matches.values())
        """Match scores indexed by tile, choice and hypothesis."""

    def sum_card_pairs(self, card_scores: Iterable[Vector]) -> Vector:
        """Return, per hypothesis (last axis), the sum of its two cards' `card_scores`, ordered as `card_matches`."""
        stacked_scores = np.stack(list(card_scores), axis=-1)
        return stacked_scores.take(self.card_pairs[0], axis=-1) + stacked_scores.take(self.card_pairs[1], axis=-1)

    def accept_link(self, card: str, tile: str, choice: str) -> None:
        """Set the match between `card` and `choice` on `tile` to its `compute_arguable_match` value."""
        marker_index = get_marker_index(tile, choice)
        contains_card = (self.card_pairs == self.card_indices[card]).any(axis=0)
        arguable_match = compute_arguable_match(card)[marker_index]
        self.match_scores[marker_index][contains_card] += arguable_match - self.card_matches[card][marker_index]
        self.card_matches[card][marker_index] = arguable_match


def compute_marker_probabilities(match_scores: Vector) -> Vector:
    """Return the probability that the Scientist marks each choice under each hypothesis. Every choice keeps at least
    0.01, because people and models see links that the traits omit."""
    weights = np.exp(MARKER_LOG_ODDS * match_scores)
    return 0.94 * weights / weights.sum(axis=-2, keepdims=True) + 0.01
