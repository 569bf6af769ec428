"""Bayesian inference of the Werewolf cards' positions from night claims and vote calls."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from parlour_games.bots.deals import Vector
from parlour_games.engine import Role
from parlour_games.one_night.claims import NightClaim
from parlour_games.one_night.roles import CENTRE, DRUNK, MINION, ROBBER, TROUBLEMAKER, VILLAGER, WEREWOLF, WOLVES

SWAPPING_ROLES = (ROBBER.name, TROUBLEMAKER.name, DRUNK.name)
"""The roles that swap cards, in wake order."""

HONEST_ERROR_RATE = 0.01
"""Probability that an honest player makes a claim that is inconsistent with the deal."""
CONFESSION_RATE = 0.15
"""Probability that a player dealt a Werewolf or Minion card admits it."""
VILLAGER_CLAIM_RATE = 0.4
"""Probability that a liar claims Villager, regardless of earlier claims."""
WEREWOLF_CALL_RATE = 0.15
"""Weight of a Werewolf as the target of a liar's vote call, relative to any other seat."""
SUSPICION_EXPONENT = 1.6
"""Exponent on claim-based suspicion in the probability of an honest player's vote call."""
SAMPLE_SIZE = 200
MAX_CLAIMS = 64
"""Upper bound on the number of cards that all claims together assign. Each claim assigns at most three."""

ScenarioMask = NDArray[np.bool_]
"""A boolean mask over the scenarios of `enumerate_scenarios`."""


class VoteCall(NamedTuple):
    speaker: str
    target: str
    is_current: bool
    """Whether the call was made with knowledge of the current claims."""


@cache
def enumerate_scenarios(player_count: int, werewolf_count: int, minion_count: int, include_thefts: bool) -> Vector:
    """Enumerate the scenarios: each deal of the wolves' cards and, if `include_thefts`, each undeclared theft of one by
    the Robber.

    Return four indicator matrices with one row per scenario and one column per position: dealt a Werewolf card, dealt
    the Minion card, is the thief, and is the thief's victim.
    """
    positions = range(player_count + len(CENTRE))
    scenarios: list[tuple[tuple[int, ...], ...]] = []
    for werewolves in combinations(positions, werewolf_count):
        for minion in combinations([position for position in positions if position not in werewolves], minion_count):
            scenarios.append((werewolves, minion, (), ()))
            victims = [seat for seat in (*werewolves, *minion) if seat < player_count and include_thefts]
            thieves = [seat for seat in range(player_count) if seat not in victims]
            scenarios += [(werewolves, minion, (thief,), (victim,)) for victim in victims for thief in thieves]
    # Column-major layout, because the matrices are read by column.
    matrices = np.array(
        [
            [[position in scenario[matrix_index] for scenario in scenarios] for position in positions]
            for matrix_index in range(4)
        ],
        dtype=float,
    )
    matrices.setflags(write=False)
    return matrices.transpose(0, 2, 1)


@cache
def compute_falling_factorials(card_count: int, min_factor: float) -> Vector:
    """Return the number of ordered draws of 0 to `MAX_CLAIMS` cards from `card_count` cards. Each draw beyond
    `card_count` contributes `min_factor`."""
    return np.array(
        [1, *(max(card_count - drawn_count, min_factor) for drawn_count in range(MAX_CLAIMS))], dtype=float
    ).cumprod()


@dataclass
class NightPosterior:
    """Posterior marginals by seat, with a sample of scenarios."""

    werewolf: dict[str, float]
    """Probability of holding a Werewolf card after the night."""
    hidden: dict[str, float]
    """Probability of being on the wolves' side after the night."""
    liar: dict[str, float]
    """Probability of having a reason to lie: dealt a wolves' card, or took one as the Robber."""
    no_wolves: float
    wolves: Vector
    """A systematic sample of scenarios, one per row, with 1 for each seat that holds a Werewolf card."""
    loyal: Vector
    """For the same sample, 1 for each seat that would vote with the village."""


class NightModel:
    """Weights each scenario by the likelihood of the claims, and applies the swaps that honest players claim."""

    def __init__(self, seats: tuple[str, ...], cast: Sequence[Role], include_thefts: bool = False) -> None:
        self.seats = seats
        self.index = {position: index for index, position in enumerate((*seats, *CENTRE))}
        self.card_counts = Counter(role.name for role in cast)
        self.non_wolf_card_count = sum(role.side != WOLVES for role in cast)
        model_arguments = (
            len(seats),
            self.card_counts[WEREWOLF.name],
            self.card_counts[MINION.name],
            include_thefts and ROBBER in cast,
        )
        self.wolf, self.minion, self.thief, self.victim = enumerate_scenarios(*model_arguments)
        village = 1 - self.wolf - self.minion
        self.honest = village - self.thief
        self.lying = 1 - self.honest
        self.honest_masks, self.thief_masks = self.honest.T > 0, self.thief.T > 0
        """`honest` and `thief` as one `ScenarioMask` per position."""
        self.holder_masks = {WEREWOLF.name: self.wolf.T > 0, MINION.name: self.minion.T > 0, ROBBER.name: village.T > 0}
        self.prior = np.where(self.thief.any(axis=1), 1 / (len(seats) - 1), 1)
        self.cards_after_theft = [
            cards * (1 - self.victim) + self.thief * (cards * self.victim).sum(axis=1, keepdims=True)
            for cards in (self.wolf, self.minion)
        ]
        """Position indicators of the Werewolf cards and of the Minion card after the theft."""

    def get_dealt_mask(self, position: str, role: str) -> ScenarioMask:
        """Return the scenarios in which `position` may have been dealt `role`."""
        return self.holder_masks.get(role, self.honest_masks)[self.index[position]]

    def compute_claim_weights(self, claims: Mapping[str, NightClaim], known_cards: Mapping[str, str]) -> Vector:
        """Return each scenario's unnormalised posterior given `claims`. `known_cards` maps positions to the dealt
        cards that the viewer saw."""
        weights = self.prior.copy()
        # Per role and position, the scenarios that require that card at that position.
        assignments = {ROBBER.name: dict(zip(self.seats, self.thief_masks, strict=False))}

        def assign_card(position: str, role: str, mask: ScenarioMask) -> None:
            if role not in (WEREWOLF.name, MINION.name):
                positions = assignments.setdefault(role, {})
                positions[position] = positions[position] | mask if position in positions else mask

        for position, role in known_cards.items():
            weights *= self.get_dealt_mask(position, role)
            assign_card(position, role, np.ones(len(weights), dtype=bool))
        earlier_claims: dict[str, str] = {}
        for seat, claim in claims.items():
            honest = self.honest_masks[self.index[seat]]
            if claim.role in (WEREWOLF.name, MINION.name):
                weights *= np.where(
                    self.get_dealt_mask(seat, claim.role),
                    CONFESSION_RATE,
                    np.where(honest, HONEST_ERROR_RATE / 8, HONEST_ERROR_RATE),
                )
                continue
            for position, role in {seat: claim.role, **claim.seen}.items():
                is_true = honest & self.get_dealt_mask(position, role)
                lie_probability = (
                    0.6
                    if earlier_claims.get(position) == role
                    else self.compute_false_claim_probability(role, earlier_claims)
                )
                if position == seat:
                    lie_probability = (
                        VILLAGER_CLAIM_RATE * (role == VILLAGER.name) + (1 - VILLAGER_CLAIM_RATE) * lie_probability
                    )
                weights *= np.where(is_true, 1, np.where(honest, HONEST_ERROR_RATE * lie_probability, lie_probability))
                assign_card(position, role, is_true)
            earlier_claims[seat] = claim.role
        return weights * self.compute_deal_probability(assignments)

    def compute_false_claim_probability(self, role: str, earlier_claims: Mapping[str, str]) -> float:
        """Return the probability that a liar names `role`. Liars prefer roles that are not in `earlier_claims`."""
        unclaimed_counts = dict(self.card_counts)
        for claimed in earlier_claims.values():
            unclaimed_counts[claimed] = max(unclaimed_counts.get(claimed, 0) - 1, 0)
        return max(unclaimed_counts.get(role, 0), 0.3) / max(
            sum(unclaimed_counts.values()) - len(self.index) + self.non_wolf_card_count, 1.5
        )

    def compute_deal_probability(self, assignments: Mapping[str, Mapping[str, ScenarioMask]]) -> Vector:
        """Return, per scenario, the probability that a shuffle deals the village cards as in `assignments`. Each
        excess copy of a role, and each second card at one position, contributes a factor of `HONEST_ERROR_RATE`."""
        probability, position_counts = np.ones(len(self.prior)), np.zeros(self.honest_masks.shape, dtype=np.int8)
        for role, positions in assignments.items():
            role_counts = np.zeros(len(probability), dtype=np.int8)
            for position, mask in positions.items():
                role_counts += mask
                position_counts[self.index[position]] += mask
            probability *= compute_falling_factorials(self.card_counts[role], HONEST_ERROR_RATE).take(role_counts)
        assigned_counts = position_counts.sum(axis=0, dtype=np.int8)
        conflict_counts = assigned_counts - (position_counts > 0).sum(axis=0, dtype=np.int8)
        return (
            probability
            * compute_falling_factorials(0, HONEST_ERROR_RATE).take(conflict_counts)
            / compute_falling_factorials(self.non_wolf_card_count, 1).take(assigned_counts)
        )

    def apply_swaps(self, indicators: Vector, claims: Mapping[str, NightClaim]) -> Vector:
        """Return a copy of the card `indicators` with the swaps of honest claimants applied in wake order."""
        indicators = indicators.copy(order="K")
        for role in SWAPPING_ROLES:
            for seat, claim in claims.items():
                if claim.role == role and claim.swap:
                    first, second = (indicators[:, self.index[position]] for position in claim.swap)
                    difference = self.honest[:, self.index[seat]] * (second - first)
                    first += difference
                    second -= difference
        return indicators

    def compute_call_likelihood(
        self, calls: Sequence[VoteCall], weights: Vector, wolf: Vector, loyal: Vector
    ) -> Vector:
        """Return the likelihood of `calls` per scenario. Liars avoid naming Werewolves; other players follow the
        claims.

        `weights` must depend only on the claims, which is the information that the speakers had.
        """
        player_count = len(self.seats)
        likelihood = np.ones(len(weights))
        suspicions = (self.honest[:, :player_count].T * weights) @ wolf
        suspicions /= suspicions.sum(axis=1, keepdims=True) + 1e-300
        suspicions = (suspicions + 0.03) ** SUSPICION_EXPONENT * (1 - np.eye(player_count))
        suspicions *= (player_count - 1) / suspicions.sum(axis=1, keepdims=True)
        target_weights = np.where(self.wolf[:, :player_count] + wolf, WEREWOLF_CALL_RATE, 1)
        total_weights = target_weights.sum(axis=1)
        for call in calls:
            speaker, target = self.index[call.speaker], self.index[call.target]
            liar_likelihood = (
                (player_count - 1) * target_weights[:, target] / (total_weights - target_weights[:, speaker])
            )
            likelihood *= np.where(
                loyal[:, speaker], suspicions[speaker, target] if call.is_current else 1, liar_likelihood
            )
        return likelihood

    def compute_posterior(
        self,
        claims: Mapping[str, NightClaim],
        stance_log_odds: Vector,
        known_cards: Mapping[str, str],
        non_werewolf_seats: Sequence[str] = (),
        calls: Sequence[VoteCall] = (),
        viewer: str = "",
    ) -> NightPosterior:
        """Return the posterior given `claims`, `calls` and the `known_cards` by position.

        `stance_log_odds` holds each seat's stance on each other seat, and applies in the scenarios where the speaker is
        honest. `non_werewolf_seats` are the seats that `viewer` knows were not dealt a Werewolf card.
        """
        player_count = len(self.seats)
        wolf, minion = (self.apply_swaps(cards, claims)[:, :player_count] for cards in self.cards_after_theft)
        weights = self.compute_claim_weights(claims, known_cards)
        for seat, claim in claims.items():
            if claim.woke_as:
                is_consistent = wolf[:, self.index[seat]] == (claim.woke_as == WEREWOLF.name)
                weights *= np.where(self.honest[:, self.index[seat]], np.maximum(is_consistent, 0.2), 1)
        hidden = wolf + minion
        loyal = self.honest[:, :player_count] * (1 - hidden)
        if calls:
            weights *= self.compute_call_likelihood(calls, self.compute_claim_weights(claims, {}), wolf, loyal)
        weights *= ~self.wolf[:, [self.index[seat] for seat in non_werewolf_seats]].any(axis=1)
        if viewer:
            weights *= 1 - self.thief[:, self.index[viewer]]
        stance_scores = stance_log_odds @ (hidden - hidden.mean()).T
        weights *= np.exp((loyal.T * stance_scores).sum(axis=0))
        weights /= weights.sum()

        def compute_marginals(indicators: Vector) -> dict[str, float]:
            return dict(zip(self.seats, (weights @ indicators).round(6).tolist(), strict=False))

        no_werewolf_probability = round(float(weights @ (wolf.sum(axis=1) == 0)), 6)
        sample_indices = np.searchsorted(weights.cumsum().round(9), (np.arange(SAMPLE_SIZE) + 0.5) / SAMPLE_SIZE)
        return NightPosterior(
            compute_marginals(wolf),
            compute_marginals(hidden),
            compute_marginals(self.lying),
            no_werewolf_probability,
            wolf[sample_indices],
            loyal[sample_indices],
        )


get_night_model = lru_cache(maxsize=32)(NightModel)
"""Return a cached `NightModel`. Models are immutable, and take megabytes at large player counts."""
