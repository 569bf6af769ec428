"""Avalon's evidence for the reference reader: deal likelihoods from fail cards, proposals and votes."""

from collections.abc import Iterable, Mapping
from math import comb, log

import numpy as np
from numpy.typing import ArrayLike

from parlour_games.avalon.behaviour_model import (
    APPROVAL_COEFFICIENTS,
    DEFAULT_PARAMETERS,
    SELECTION_COEFFICIENTS,
    AvalonBehaviourModel,
    BinaryChoices,
)
from parlour_games.avalon.board import AvalonBoard
from parlour_games.avalon.events import MissionEnded, Proposed, TeamDrawn
from parlour_games.avalon.roles import MERLIN, MORGANA
from parlour_games.avalon.rules import get_fails_needed
from parlour_games.bots.deals import Vector
from parlour_games.engine import Event, Learned, View, Voted
from parlour_games.measures.evidence import Evidence

BINOMIAL_COEFFICIENTS = np.array([[comb(evil, fails) for fails in range(6)] for evil in range(6)])


class AvalonEvidence(Evidence):
    board: AvalonBoard
    default_parameters = DEFAULT_PARAMETERS
    rates = {
        "a needed fail card is played on the first mission": 0.3,
        "a needed fail card is played on a later mission": 0.7,
        "a needed fail card is played on a later mission of two": 0.7,
        "a needed fail card is played at match point": 0.9,
        "a spare fail card is played on the first mission": 0.3,
        "a spare fail card is played on a later mission": 0.45,
        "a spare fail card is played on a later mission of two": 0.45,
        "a spare fail card is played at match point": 0.75,
        "a fail card is played that cannot be enough": 0.5,
    }
    feature_weights = {
        "an evil player is new to a failed mission": 0.0,
        "an evil leader's own mission fails": 0.0,
        "an evil leader's own mission succeeds": 0.0,
        "a failed mission holds more evil players than fail cards": 0.0,
        "an evil leader stays home": 0.3,
        "an evil leader picks a team that must be dirty": 0.3,
        "an evil player rejects the fifth team": 0.5,
        "two evil players vote alike": 0.1,
        "the good players vote as good players do": 0.6,
        "the evil players vote as evil players do": 0.6,
        "the good leaders pick as good leaders do": 0.6,
        "the evil leaders pick as evil leaders do": 0.6,
        "a good player votes and picks as Merlin does": 0.6,
    }

    def __init__(self, view: View) -> None:
        super().__init__(view)
        player_count = len(self.seats)
        self.seat_one_hot = np.eye(player_count)
        self.card_posterior = np.full(len(self.deals), 1 / len(self.deals))
        """Probability of each deal given only the fail cards, which approximates the players' shared belief."""
        self.votes = BinaryChoices.create_empty(len(APPROVAL_COEFFICIENTS), player_count)
        self.picks = BinaryChoices.create_empty(len(SELECTION_COEFFICIENTS), player_count)
        self.merlin_candidates = np.ones(player_count)
        self.results: list[bool] = []
        self.team = self.rejected_team = self.last_mission_team = self.last_approvals = np.zeros(player_count)
        self.vote_count = 0
        self.excess_approvals = np.zeros(player_count)
        """Per seat, cumulative approvals above the mean, adjusted for leading and for team membership."""
        self.agreement = np.zeros((player_count, player_count))

    def see(self, event: Event) -> None:
        match event:
            case Learned() if event.seat == self.viewer and MERLIN.name in event.what:
                self.merlin_candidates = self.encode_seats(event.others)
                self.weigh(self.deals.count_hidden(event.others) == (MORGANA.name in event.what))
            case TeamDrawn():
                self.team = self.rejected_team = self.encode_seats(event.team)
            case Proposed():
                self.observe_proposal(event)
            case Voted():
                self.observe_vote(event)
            case MissionEnded():
                self.observe_mission(event)
        super().see(event)

    def get_behaviour_model(self) -> AvalonBehaviourModel:
        seats_by_is_merlin = {role == MERLIN.name: seat for seat, role in self.board.roles.items()}
        merlin_candidates = (
            self.encode_seats([seats_by_is_merlin[True]])
            if True in seats_by_is_merlin
            else self.merlin_candidates * (1 - self.encode_seats(self.board.roles))
        )
        return AvalonBehaviourModel(self.votes, self.picks, self.board.cast, merlin_candidates)

    def encode_seats(self, seats: Iterable[str]) -> Vector:
        return np.array([seat in seats for seat in self.seats], dtype=float)

    def build_feature_matrix(self, names: Iterable[str], features: Mapping[str, ArrayLike]) -> Vector:
        """Return one row per seat and one column per entry of `names`, from `features` and the common features. Most
        features are scaled to a similar variance, because they share a prior."""
        values = {
            "always": 1,
            "later in the game": self.game_progress,
            "two missions have failed": self.results.count(False) == 2,
            **features,
        }
        matrix = np.empty((len(values), len(self.seats)))
        for row, name in enumerate(names):
            matrix[row] = values[name]
        return matrix.T

    @property
    def game_progress(self) -> float:
        return min(len(self.results) / 2, 1)

    def observe_proposal(self, proposal: Proposed) -> None:
        leader_index = self.deals.index[proposal.leader]
        evil = self.deals.get_hidden_indicator(proposal.leader)
        player_count = len(self.seats)
        self.team, non_leaders = self.encode_seats(proposal.team), self.seat_one_hot[leader_index] == 0
        leader_belief = self.card_posterior * (1 - evil)
        clean = self.deals.members @ (self.team * non_leaders) == 0
        self.add_feature("an evil leader stays home", evil * (0.9 - self.team[leader_index]))
        self.add_feature("an evil leader picks a team that must be dirty", evil * (leader_belief @ clean == 0))
        succeeded, slot_count = self.results[-1:] == [True], self.team @ non_leaders
        raw_features = {
            "the cards make the player look evil": 3
            * leader_belief
            @ self.deals.members
            / max(leader_belief.sum(), 1e-12),
            "on the last mission, which succeeded": self.last_mission_team * succeeded,
            "on the last mission, which failed": self.last_mission_team * (not succeeded),
            "on the team just rejected": self.rejected_team,
            "leads next": self.seat_one_hot[(leader_index + 1) % player_count],
            "has voted like the leader": 2 * self.agreement[leader_index] / (self.vote_count + 2),
            "approved the last team": self.last_approvals,
        }
        mean_weights = non_leaders / (player_count - 1)
        features = {name: feature - feature @ mean_weights for name, feature in raw_features.items()}
        matrix = self.build_feature_matrix(
            SELECTION_COEFFICIENTS,
            features | {"more places to fill": log(slot_count / max(player_count - 1 - slot_count, 0.5))},
        )
        chooser = self.seat_one_hot[[leader_index] * (player_count - 1)]
        self.picks = self.picks.concatenate_rows(
            BinaryChoices(matrix[non_leaders], chooser, self.seat_one_hot[non_leaders], self.team[non_leaders])
        )
        self.rejected_team = self.team

    def observe_vote(self, vote: Voted) -> None:
        evil, attempt, player_count = self.deals.members, self.board.attempt, len(self.seats)
        approved = np.array([ballot == "approve" for _, ballot in vote.ballots], dtype=float)
        if attempt == 5:
            self.add_feature("an evil player rejects the fifth team", evil @ (0.9 - approved))
            return
        leader_index = self.deals.index[self.board.leader]
        other_members = self.team * (1 - self.seat_one_hot)
        good = 1 - evil
        # A voter who is good, or pretends to be, conditions on the deals in which that voter is good.
        dirty_probabilities = (
            self.card_posterior @ (good * (evil @ other_members.T > 0)) / np.maximum(self.card_posterior @ good, 1e-12)
        )
        features = {
            "on the team": self.team - 0.5,
            "leading": self.seat_one_hot[leader_index],
            "the cards make the team look dirty": 2 * (dirty_probabilities - 0.6),
            "the cards prove the team dirty": dirty_probabilities > 0.999,
            "on the team, later in the game": (self.team - 0.5) * self.game_progress,
            "more teams have been rejected": (attempt - 2) / 2,
            "has approved more than others": 3 * self.excess_approvals / (self.vote_count + 2),
            "the first mission": not self.results,
            "a larger table": (player_count - 7) / 2,
            "two missions have succeeded": self.results.count(True) == 2,
            "would lead the fifth team": self.seat_one_hot[(leader_index + 5 - attempt) % player_count],
            "the cards make the voter look evil": 3
            * (self.card_posterior @ evil - self.board.hidden_count / player_count),
        }
        self.votes = self.votes.concatenate_rows(
            BinaryChoices(
                self.build_feature_matrix(APPROVAL_COEFFICIENTS, features), self.seat_one_hot, other_members, approved
            )
        )
        # The leader and the team members approve more often, regardless of side.
        residuals = approved - 0.25 * self.team - 0.2 * self.seat_one_hot[leader_index]
        residuals -= residuals.sum() / player_count
        self.add_feature("two evil players vote alike", ((evil @ residuals) ** 2 - evil @ residuals**2) / 2)
        self.excess_approvals += residuals
        self.agreement += 2 * (approved[:, None] == approved) - 1
        self.last_approvals, self.vote_count = approved, self.vote_count + 1

    def observe_mission(self, mission: MissionEnded) -> None:
        evil_counts = self.deals.count_hidden(mission.team)
        fails_needed = get_fails_needed(len(self.seats), self.options, mission.number)
        if 2 in (self.results.count(True), self.results.count(False)):
            situation = "at match point"
        elif self.results:
            situation = "on a later mission of two" if len(mission.team) == 2 else "on a later mission"
        else:
            situation = "on the first mission"
        masks = {
            f"a needed fail card is played {situation}": evil_counts == fails_needed,
            f"a spare fail card is played {situation}": evil_counts > fails_needed,
            "a fail card is played that cannot be enough": evil_counts < fails_needed,
        }
        if mission.fails is None:
            self.observe_uncounted_failure(evil_counts, masks)
        else:
            self.observe_fail_count(evil_counts, masks, mission.fails)
        self.card_posterior /= self.card_posterior.sum()
        if self.board.leader in mission.team:
            result = "fails" if mission.has_fail_card else "succeeds"
            self.add_feature(
                f"an evil leader's own mission {result}", self.deals.get_hidden_indicator(self.board.leader)
            )
        if mission.has_fail_card:
            previous_members = {seat for previous in self.board.missions for seat in previous.team}
            self.add_feature(
                "an evil player is new to a failed mission",
                self.deals.count_hidden(set(mission.team) - previous_members),
            )
        if mission.fails:
            self.add_feature("a failed mission holds more evil players than fail cards", evil_counts > mission.fails)
        self.results.append(mission.succeeded)
        self.last_mission_team, self.rejected_team = self.team, np.zeros(len(self.seats))

    def observe_fail_count(self, evil_counts: Vector, masks: Mapping[str, ArrayLike], fail_count: int) -> None:
        """Observe `fail_count` fail cards. `masks` selects the deals to which each behaviour's rate applies."""
        combination_counts = BINOMIAL_COEFFICIENTS[evil_counts.astype(int), fail_count]
        self.weigh(combination_counts)
        self.card_posterior *= combination_counts
        for behaviour, applies in masks.items():
            self.observe(behaviour, evil_counts * applies, fail_count)
            rate = self.rates[behaviour]
            self.card_posterior *= np.where(applies, rate**fail_count * (1 - rate) ** (evil_counts - fail_count), 1)

    def observe_uncounted_failure(self, evil_counts: Vector, masks: Mapping[str, ArrayLike]) -> None:
        """Observe at least one fail card. The count is known only for a lone evil member, so others fit no rate."""
        rates = sum(np.asarray(applies, float) * self.rates[behaviour] for behaviour, applies in masks.items())
        likelihood = 1 - (1 - rates) ** evil_counts
        for behaviour, applies in masks.items():
            self.observe(behaviour, (evil_counts == 1) & np.asarray(applies), 1)
        self.weigh(np.where(evil_counts == 1, 1, likelihood))
        # The source lets a good player fail a mission, so no deal is excluded outright.
        self.card_posterior *= np.maximum(likelihood, 1e-9)
