"""Deception's rule-based bots: naive and strong."""

from functools import cached_property
from random import Random

import numpy as np

from parlour_games.bots import Reasoner
from parlour_games.bots.bot import ranked
from parlour_games.bots.deals import Vector
from parlour_games.deception.board import DeceptionBoard, Tile
from parlour_games.deception.cards import TRAITS
from parlour_games.deception.events import Attempted, Marked
from parlour_games.deception.marker_model import (
    TILE_INDICES,
    Hypothesis,
    HypothesisSpace,
    compute_arguable_match,
    compute_marker_probabilities,
    compute_obvious_match,
    compute_trait_match,
    get_marker_index,
)
from parlour_games.deception.murder_simulation import estimate_detection_risks
from parlour_games.deception.roles import CULPRITS, WITNESS
from parlour_games.deception.rules import PASS, ROUND_COUNT, get_marker_moves, get_solution_moves
from parlour_games.deception.speech import compose_speech, parse_speech_links
from parlour_games.deception.tiles import LOCATIONS, SCENES
from parlour_games.engine import Ask, Event, Reply, Said, View


def choose_best(scores: dict[str, float], rng: Random) -> str:
    """Return the key with the highest score. Scores are rounded so that seeded games match on every processor."""
    return ranked(scores, {name: round(float(score), 6) for name, score in scores.items()}, rng)[0]


class NaiveBot(Reasoner):
    """Counts the markers that match each card pair, believes every speech and uses its attempt early. As Scientist
    it places any matching marker, and as Murderer it picks a random pair."""

    board: DeceptionBoard
    trait_recall = 0.3
    """Fraction of a card's secondary traits that the bot recalls. The Scientist, who studies two cards, recalls all."""

    @cached_property
    def hypotheses(self) -> HypothesisSpace:
        return HypothesisSpace(
            self.board.cards.values(), self.me, 1 if self.me == self.board.scientist else self.trait_recall
        )

    @cached_property
    def owner_matrix(self) -> Vector:
        """One row per seat and one column per hypothesis: 1 where the hypothesis names that seat's cards."""
        return np.array([self.hypotheses.suspects == seat for seat in self.seats], dtype=float)

    def see(self, event: Event) -> None:
        super().see(event)
        if isinstance(event, Marked | Attempted):
            self.update_likelihoods()

    def update_likelihoods(self) -> None:
        self.hypothesis_likelihoods = self.compute_hypothesis_likelihoods(self.hypotheses.match_scores)
        self.log_likelihood = np.log(self.deal_likelihoods) - 50 * self.deals.get_hidden_indicator(self.board.scientist)

    @cached_property
    def hypothesis_likelihoods(self) -> Vector:
        return self.compute_hypothesis_likelihoods(self.hypotheses.match_scores)

    def compute_hypothesis_likelihoods(self, match_scores: Vector) -> Vector:
        """Return the likelihood of the markers and the failed attempts under each hypothesis."""
        likelihoods = np.ones(len(self.hypotheses.candidates))
        for tile in self.board.marked:
            likelihoods *= self.compute_marker_likelihood(match_scores, tile.name, tile.marker)
        for attempt in self.board.attempts.values():
            if not attempt.right:
                likelihoods[self.hypotheses.index[Hypothesis(attempt.suspect, attempt.means, attempt.clue)]] = 1e-30
        return likelihoods

    def compute_marker_likelihood(self, match_scores: Vector, tile: str, choice: str) -> Vector:
        return np.where(match_scores[get_marker_index(tile, choice)] > 0, 2.5, 1.0)

    @property
    def deal_likelihoods(self) -> Vector:
        return self.deals.members @ (self.owner_matrix @ self.hypothesis_likelihoods) + 1e-60

    def compute_hypothesis_probabilities(self, posterior: Vector) -> Vector:
        """Return the probability of each hypothesis, given the `posterior` over deals.

        An accusation names the Murderer, so it is applied again to the accused's hypotheses: over deals alone, it could
        be explained by the accused being the Accomplice.
        """
        stance_weights = np.exp(self.credulity * (1 - posterior @ self.deals.members) @ self.stance_matrix)
        probabilities = self.hypothesis_likelihoods * (
            ((posterior / self.deal_likelihoods) @ self.deals.members * stance_weights) @ self.owner_matrix
        )
        return probabilities / probabilities.sum()

    @property
    def culprits(self) -> list[str]:
        return [seat for seat, side in self.board.sides.items() if side == CULPRITS]

    def get_acting_probabilities(self) -> Vector:
        """Return the hypothesis probabilities to act on. A culprit restricts them to innocent seats."""
        probabilities = self.compute_hypothesis_probabilities(self.cover() if self.hidden else self.posterior()) + 1e-12
        probabilities[np.isin(self.hypotheses.suspects, [self.me, *(self.culprits if self.hidden else ())])] = 0
        return (probabilities / probabilities.sum()).round(9)

    def get_public_probabilities(self) -> Vector:
        """Return the hypothesis probabilities that the bot's speech is based on."""
        return self.get_acting_probabilities()

    def score_link(self, card: str, tile: Tile) -> float:
        """Return the value of arguing that the marker on `tile` indicates `card`. Zero means no argument."""
        return min(self.hypotheses.card_matches[card][get_marker_index(tile.name, tile.marker)], 1)

    def rank_markers(self, card: str, rng: Random) -> list[str]:
        scores = {tile.marker: self.score_link(card, tile) for tile in self.board.scene if tile.marker}
        return [marker for marker in ranked(scores, scores, rng) if scores[marker]]

    def on_speak(self, ask: Ask, rng: Random) -> Reply:
        probabilities = self.get_public_probabilities()
        (hypothesis,) = rng.choices(self.hypotheses.candidates, (probabilities**2).tolist())
        is_confident = probabilities[self.hypotheses.suspects == hypothesis.suspect].sum() > 0.6
        last_stances = self.extract_stances(self.board.speech) if self.board.speech else {}
        markers = {card: self.rank_markers(card, rng) for card in (hypothesis.means, hypothesis.clue)}
        words = compose_speech(
            self.board,
            hypothesis,
            markers,
            is_confident,
            [seat for seat in last_stances if last_stances[seat] > 0],
            rng,
        )
        return Reply(words, intent=hypothesis.suspect)

    @property
    def is_last_attempt_phase(self) -> bool:
        return self.board.presenting and self.board.phase.round == ROUND_COUNT

    def should_attempt(self, rng: Random) -> bool:
        return self.board.presenting and rng.random() < 0.5

    def on_accuse(self, ask: Ask, rng: Random) -> str:
        if self.is_last_attempt_phase or self.should_attempt(rng):
            return self.hypotheses.candidates[self.get_acting_probabilities().argmax()].suspect
        return PASS

    def on_solve(self, ask: Ask, rng: Random) -> str:
        probabilities = self.get_acting_probabilities()
        sample_move = ask.field.sample_value(rng)
        (hand,) = (hand for hand in self.board.cards.values() if sample_move in get_solution_moves(hand))
        return choose_best(
            {
                move: probabilities[self.hypotheses.index[Hypothesis(hand.seat, *pair)]]
                for move, pair in get_solution_moves(hand).items()
            },
            rng,
        )

    @property
    def solution_index(self) -> int:
        solution = self.board.solution
        assert solution
        return self.hypotheses.index[Hypothesis(solution.murderer, solution.means, solution.clue)]

    def score_marker(self, tile: str, choice: str) -> float:
        """Return the value to the Scientist of marking `choice` on `tile`."""
        return min(self.hypotheses.match_scores[get_marker_index(tile, choice)][self.solution_index], 1)

    def choose_marker(self, tiles: list[str], rng: Random) -> str:
        return choose_best({move: self.score_marker(*marker) for move, marker in get_marker_moves(tiles).items()}, rng)

    def on_locate(self, ask: Ask, rng: Random) -> str:
        return get_marker_moves(LOCATIONS)[self.choose_marker(list(LOCATIONS), rng)][0]

    def on_mark(self, ask: Ask, rng: Random) -> str:
        return self.choose_marker([tile.name for tile in self.board.tiles.values() if not tile.marker], rng)

    def get_witness_scores(self) -> dict[str, float]:
        return dict.fromkeys(self.seats, 0.0)

    def on_silence(self, ask: Ask, rng: Random) -> str:
        candidates = (seat for seat in self.board.cards if seat not in self.culprits)
        return ranked(candidates, self.get_witness_scores(), rng)[0]

    def on_confer(self, ask: Ask, rng: Random) -> str:
        lines = ("I'd name {}.", "My guess for the Witness is {}.", "It could be {}.")
        return rng.choice(lines).format(self.on_silence(ask, rng))


class StrongBot(NaiveBot):
    """Models the Scientist's markers under each hypothesis, accepts links argued by others, and keeps its attempt until
    it is confident or the last round ends.

    As Scientist it places the markers that best discriminate the solution. As Witness it speaks from public information
    only. As a culprit it picks the pair that is hardest to signal, and argues for decoys.
    """

    credulity = 1.2
    """High because marker likelihoods are strong: a lower value would never change an attempt."""
    trait_recall = 0.5

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.witness_scores = dict.fromkeys(self.seats, 0.0)
        """Per seat, the weighted count of accusations of culprits minus accusations of other seats."""
        self.argued_links: set[tuple[str, str]] = set()
        """The (card, tile name) links that have been argued in public."""

    def see(self, event: Event) -> None:
        super().see(event)
        if isinstance(event, Said) and not event.channel:
            for seat, stance in self.extract_stances(event).items():
                self.witness_scores[event.seat] += stance * (1 if seat in self.culprits else -1)
            for card, tile in (links := parse_speech_links(self.board, event)):
                self.argued_links.add((card, tile.name))
                if self.me not in (event.seat, self.board.scientist):
                    self.hypotheses.accept_link(card, tile.name, tile.marker)
            if links:
                self.update_likelihoods()
        elif isinstance(event, Attempted):
            self.witness_scores[event.seat] += 2 if event.suspect in self.culprits else -6

    def compute_marker_likelihood(self, match_scores: Vector, tile: str, choice: str) -> Vector:
        return compute_marker_probabilities(match_scores[TILE_INDICES[tile]])[get_marker_index(tile, choice)[1]]

    def score_link(self, card: str, tile: Tile) -> float:
        """Return the link's value, discounted if already argued. A culprit prefers arguable but non-obvious links."""
        marker_index = get_marker_index(tile.name, tile.marker)
        if self.hidden:
            score = compute_arguable_match(card)[marker_index] - 0.9 * compute_obvious_match(card)[marker_index]
        else:
            score = min(super().score_link(card, tile), compute_trait_match(TRAITS[card])[marker_index])
        return round(score * (0.01 if (card, tile.name) in self.argued_links else 1), 6)

    def compute_decoy_probabilities(self) -> Vector:
        """Return a uniform distribution over each innocent seat's most arguable hypothesis. One decoy is not enough,
        because no player suspects their own cards."""
        likelihoods = self.compute_hypothesis_likelihoods(
            self.hypotheses.sum_card_pairs(map(compute_arguable_match, self.hypotheses.card_matches))
        )
        max_likelihoods = (self.owner_matrix * likelihoods).max(axis=1) @ self.owner_matrix
        probabilities = np.isclose(likelihoods / max_likelihoods, 1) & ~np.isin(self.hypotheses.suspects, self.culprits)
        return probabilities / probabilities.sum()

    def get_public_probabilities(self) -> Vector:
        if self.hidden:
            return self.compute_decoy_probabilities()
        if self.board.roles[self.me] == WITNESS.name:
            return self.compute_hypothesis_probabilities(self.cover()).round(9)
        return self.get_acting_probabilities()

    def should_attempt(self, rng: Random) -> bool:
        return self.board.presenting and bool(self.get_public_probabilities().max() > 0.6)

    def score_marker(self, tile: str, choice: str) -> float:
        """Return the factor by which the marker raises the solution's probability, plus 100 if it matches a card."""
        marker_likelihoods = self.compute_marker_likelihood(self.hypotheses.match_scores, tile, choice)
        likelihoods = self.hypothesis_likelihoods
        gain = marker_likelihoods[self.solution_index] * likelihoods.sum() / (marker_likelihoods @ likelihoods)
        return gain + 100 * super().score_marker(tile, choice)

    def on_replace(self, ask: Ask, rng: Random) -> str:
        scenes = [tile for tile in self.board.marked if tile.name in SCENES and not tile.removed]
        return choose_best({tile.name: -self.score_marker(tile.name, tile.marker) for tile in scenes}, rng)

    def on_murder(self, ask: Ask, rng: Random) -> str:
        risks = estimate_detection_risks(self.board.cards.values(), self.me, self.trait_recall, rng)
        solution_moves = get_solution_moves(self.board.cards[self.me])
        return choose_best({move: -risks[Hypothesis(self.me, *pair)] for move, pair in solution_moves.items()}, rng)

    def on_accuse(self, ask: Ask, rng: Random) -> str:
        """Pass as a culprit: a failed attempt would rule out the decoy on which others should waste their attempts."""
        return PASS if self.hidden else super().on_accuse(ask, rng)

    def get_witness_scores(self) -> dict[str, float]:
        return self.witness_scores
