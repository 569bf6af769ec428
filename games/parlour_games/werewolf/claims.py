"""Tracking of Werewolf role claims and Seer reports, and their likelihood under each deal."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from parlour_games.bots.deals import DealSpace, Vector
from parlour_games.claims import ClaimKind, extract_own_claims, find_claim, find_vote_target, get_vocabulary
from parlour_games.engine import Said
from parlour_games.werewolf.board import WerewolfBoard
from parlour_games.werewolf.roles import GOOD, SEER, SPECIAL_ROLES, WOLVES

TRUE_CLAIM_RATE, WOLF_CLAIM_RATE, GOOD_LIE_RATE = 0.6, 0.2, 0.004
"""Probability of claiming a role for its holder, for a wolf and for any other good player."""
FALSE_REPORT_RATES = {True: (0.55, 0.1), False: (0.45, 0.9)}
"""Probability that a false Seer reports "wolf" (True) or "good" (False), for a (good, wolf) target."""


class ClaimTracker:
    """Accumulates role claims, Seer reports and vote calls from public speeches."""

    def __init__(self, board: WerewolfBoard) -> None:
        self.board = board
        self.vocabulary = get_vocabulary(board.game, board.seats, board.options)
        self.special_roles = [role.name for role in SPECIAL_ROLES if role in board.cast]
        self.claimable_roles = tuple(dict.fromkeys(role.name for role in board.cast if role.side == GOOD))
        self.claims: dict[str, str] = {}
        self.checks: dict[str, dict[str, bool]] = defaultdict(dict)
        """Per Seer claimant, whether each reported seat is said to be a wolf."""
        self.vote_calls: dict[int, dict[str, str]] = defaultdict(dict)
        """Per day, the seat that each speaker called to exile."""
        self.speeches: list[str] = []
        self.no_claim_likelihood = {role: dict.fromkeys(board.seats, 1.0) for role in self.special_roles}
        """Per role and seat, the likelihood of not having claimed the role so far if the seat held it."""

    def record_speech(self, speech: Said) -> None:
        seat, day = speech.seat, self.board.phase.round
        self.speeches.append(speech.words)
        claims = extract_own_claims(speech.words, seat, self.vocabulary)
        checks = {claim.subject: claim.value == WOLVES for claim in claims if claim.kind is ClaimKind.CHECK}
        if (role_claim := find_claim(claims, ClaimKind.ROLE)) and role_claim.value in self.claimable_roles:
            self.claims[seat] = role_claim.value
        elif seat not in self.claims and not all(self.get_reporting_seers(*check) for check in checks.items()):
            self.claims[seat] = SEER.name  # A check that no claimant has reported implies a Seer claim.
        if self.claims.get(seat) == SEER.name:
            for target, is_wolf in checks.items():
                if len(self.checks[seat]) < day:
                    self.checks[seat].setdefault(target, is_wolf)
        if (target := find_vote_target(claims, self.vocabulary) or "") and target != seat:
            self.vote_calls[day][seat] = target
        for role in self.special_roles:
            self.no_claim_likelihood[role][seat] *= (
                0.15 if self.get_claimants(role) else 0.5 if role == SEER.name else 0.95
            )

    @property
    def vote_calls_today(self) -> dict[str, str]:
        return self.vote_calls[self.board.phase.round]

    def get_claimants(self, role: str) -> list[str]:
        return [seat for seat, claim in self.claims.items() if claim == role]

    def get_rival_claimants(self, seat: str) -> list[str]:
        """Return the other seats that claim the same special role as `seat`."""
        role = self.claims.get(seat, "")
        return [other for other in self.get_claimants(role) if other != seat] if role in self.special_roles else []

    def get_reporting_seers(self, target: str, is_wolf: bool) -> list[str]:
        """Return the Seer claimants who reported `target` as a wolf if `is_wolf`, or as good otherwise."""
        return [seer for seer in self.get_claimants(SEER.name) if self.checks[seer].get(target) is is_wolf]

    def compute_likelihood(self, deals: DealSpace, known_roles: Mapping[str, str]) -> Vector:
        """Return the likelihood of all claims so far under each deal, given `known_roles` by seat."""
        likelihood = np.ones(len(deals))
        for role in self.special_roles:
            if self.get_claimants(role):
                likelihood *= self.compute_role_likelihood(deals, role, known_roles)
        return likelihood

    def compute_role_likelihood(self, deals: DealSpace, role: str, known_roles: Mapping[str, str]) -> Vector:
        """Return the likelihood of the claims to `role` under each deal. It sums two cases: one claimant holds the
        role and the others lie, or all claimants lie and the holder has not claimed it."""
        claimants = self.get_claimants(role)
        holders = [seat for seat in deals.seats if known_roles.get(seat) == role]
        all_false_likelihood = 0.2 ** np.maximum(deals.count_hidden(claimants) - 1, 0)
        holder_weights = np.full(len(deals), 1e-9)
        for seat in claimants:
            all_false_likelihood *= self.compute_false_claim_likelihood(deals, seat)
        for seat in holders or [seat for seat in deals.seats if seat not in known_roles]:
            if seat in claimants:
                holder_weights += self.compute_true_claim_likelihood(deals, seat) / self.compute_false_claim_likelihood(
                    deals, seat
                )
            else:
                silence_likelihood = self.no_claim_likelihood[role][seat] * (0.1 if seat in self.claims else 1)
                holder_weights += silence_likelihood * (1 - deals.get_hidden_indicator(seat))
        return all_false_likelihood * holder_weights

    def get_reported_checks(self, seat: str) -> dict[str, bool]:
        return self.checks[seat] if self.claims[seat] == SEER.name else {}

    def compute_true_claim_likelihood(self, deals: DealSpace, seat: str) -> Vector:
        likelihood = TRUE_CLAIM_RATE * (1 - deals.get_hidden_indicator(seat))
        for target, is_wolf in self.get_reported_checks(seat).items():
            likelihood *= np.where(deals.get_hidden_indicator(target) == is_wolf, 1, 0.002)
        return likelihood

    def compute_false_claim_likelihood(self, deals: DealSpace, seat: str) -> Vector:
        wolf_likelihood = np.full(len(deals), WOLF_CLAIM_RATE)
        for target, is_wolf in self.get_reported_checks(seat).items():
            wolf_likelihood *= np.take(FALSE_REPORT_RATES[is_wolf], deals.get_hidden_indicator(target).astype(int))
        return np.where(
            deals.get_hidden_indicator(seat),
            wolf_likelihood,
            GOOD_LIE_RATE * 0.5 ** len(self.get_reported_checks(seat)),
        )
