"""Logistic regression model of Avalon votes and team selections, and the deal likelihoods that it gives.

Approving a team or selecting a player is a binary choice about a group of other players. Its predictors are public
features, the player kind, and whether the group is dirty (contains an evil player visible to that kind). Plain good
players see no roles but gain some information from discussion, so for them any evil player makes a group dirty.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from parlour_games.avalon.roles import EVIL, MERLIN, MORDRED, OBERON
from parlour_games.bots.deals import Vector, build_membership_matrix
from parlour_games.engine import Role
from parlour_games.measures.evidence import MIN_LIKELIHOOD, BehaviourParameters

# Each row holds the log-odds added per unit of a feature, for: any player, an evil player, Merlin; then, for a dirty
# versus a clean group: any good player, Merlin, an evil player. In rows of two, the other coefficients are fixed at 0.
# The values were fitted on 300 avalongame.online games. Only the default reader uses them: fitting starts from zero.
APPROVAL_COEFFICIENTS = {
    "always": (1.1, -0.2, 0.0, -0.3, -0.9, -0.2),
    "later in the game": (-0.2, 0.1, 0.0, 0.0, -0.2, 0.5),
    "on the team": (0.6, -0.2, -0.2, 0.0, -0.3, -0.8),
    "two missions have failed": (-0.4, 0.3, 0.1, -0.2, -0.6, 0.2),
    "leading": (1.6, -0.2, -0.1, 0.3, -0.1, -0.1),
    "the cards make the team look dirty": (-1.3, 0.3),
    "the cards prove the team dirty": (-0.4, 0.1),
    "on the team, later in the game": (0.3, 0.1),
    "more teams have been rejected": (-0.8, -0.1),
    "has approved more than others": (0.6, 0.4),
    "the first mission": (-0.1, 0.0),
    "a larger table": (0.0, -0.1),
    "two missions have succeeded": (0.0, 0.0),
    "would lead the fifth team": (-0.1, 0.0),
    "the cards make the voter look evil": (0.3, -0.1),
}
SELECTION_COEFFICIENTS = {
    "always": (0.1, -0.1, -0.2, -0.3, -0.8, -0.1),
    "later in the game": (-0.2, 0.0, -0.2, -0.5, -0.5, -0.4),
    "the cards make the player look evil": (-1.0, 0.3, 0.1, 0.0, 0.0, -0.2),
    "two missions have failed": (0.0, 0.0, -0.1, -0.3, -0.5, 0.0),
    "more places to fill": (1.2, -0.1),
    "on the last mission, which succeeded": (2.0, -0.4),
    "on the last mission, which failed": (-0.1, 0.0),
    "on the team just rejected": (0.7, 0.0),
    "leads next": (0.1, 0.1),
    "has voted like the leader": (0.2, 0.0),
    "approved the last team": (-0.4, 0.1),
}

PLAIN_GOOD_KIND, MERLIN_KIND, EVIL_KIND = range(3)
EFFECTS = np.array(
    [
        [
            (1, is_evil, is_merlin, contrast * (not is_evil), contrast * is_merlin, contrast * is_evil)
            for contrast in (-0.5, 0.5)
        ]
        for is_evil, is_merlin in ((kind == EVIL_KIND, kind == MERLIN_KIND) for kind in range(3))
    ]
)
"""Multiplier of each coefficient column, indexed by player kind and by whether the group is dirty."""
PRIOR_PRECISIONS = np.array([1.0, 12, 12, 12, 12, 12])
"""Precision of each column's normal prior. High values shrink the differences between player kinds toward zero."""


def pad_coefficients(rows: Sequence[Sequence[float]]) -> Vector:
    return np.array([[*row, *[0] * (len(PRIOR_PRECISIONS) - len(row))] for row in rows], dtype=float)


DEFAULT_PARAMETERS = tuple(
    pad_coefficients(list(coefficients.values())) for coefficients in (APPROVAL_COEFFICIENTS, SELECTION_COEFFICIENTS)
)
FREE_PARAMETER_MASKS = tuple(
    pad_coefficients([[1] * len(row) for row in coefficients.values()]) > 0
    for coefficients in (APPROVAL_COEFFICIENTS, SELECTION_COEFFICIENTS)
)


class BinaryChoices(NamedTuple):
    """Observed binary choices (votes or selections), one row per choice."""

    features: Vector
    chooser: Vector
    """One-hot encoding of the seat that chose."""
    group: Vector
    """Multi-hot encoding of the seats that the choice concerned."""
    outcomes: Vector
    """1 if the seat approved or selected the group, else 0."""

    @classmethod
    def create_empty(cls, feature_count: int, player_count: int) -> "BinaryChoices":
        return cls(np.empty((0, feature_count)), np.empty((0, player_count)), np.empty((0, player_count)), np.empty(0))

    def concatenate_rows(self, other: "BinaryChoices") -> "BinaryChoices":
        return BinaryChoices(*map(np.concatenate, zip(self, other, strict=True)))

    def get_true_effects(self, roles: Sequence[Role]) -> Vector:
        """Return the `EFFECTS` row of each choice, given the true `roles` in seat order."""
        evil = np.array([role.side == EVIL for role in roles])
        merlin, mordred, oberon = np.array(
            [[role == special_role for role in roles] for special_role in (MERLIN, MORDRED, OBERON)]
        )
        visible_evil = evil & ~np.outer(merlin, mordred) & ~np.outer(evil, oberon) & ~oberon[:, None]
        dirty = (self.chooser @ visible_evil * self.group).any(axis=1)
        kinds = self.chooser @ (MERLIN_KIND * merlin + EVIL_KIND * evil)
        return EFFECTS[kinds.astype(int), dirty.astype(int)]


@cache
def enumerate_evil_subsets(player_count: int, evil_count: int) -> tuple[Vector, Vector]:
    """Return the membership matrix of all groups of `evil_count - 1` seats, and for each group and deal the
    probability that the group is the evil side minus one random member."""
    members = build_membership_matrix(player_count, evil_count - 1)
    return members, (members @ build_membership_matrix(player_count, evil_count).T == evil_count - 1) / evil_count


class AvalonBehaviourModel(NamedTuple):
    """The votes and team selections that one viewer has observed."""

    votes: BinaryChoices
    picks: BinaryChoices
    cast: Sequence[Role]
    merlin_candidates: Vector
    """1 for each seat that may be Merlin, given the viewer's knowledge."""

    def compute_features(self, parameters: BehaviourParameters) -> Vector:
        """Return five rows of log-likelihood ratios per deal: good votes, evil votes, good selections, evil
        selections and Merlin's moves. Each is marginalised over the seats of Oberon, Merlin and Mordred."""
        player_count, evil_count = len(self.cast), sum(role.side == EVIL for role in self.cast)
        evil = build_membership_matrix(player_count, evil_count).T
        subsets, subset_probabilities = enumerate_evil_subsets(player_count, evil_count)
        seen_by_merlin = subsets.T if MORDRED in self.cast else evil
        rows, merlin_log_ratios = [], np.zeros(seen_by_merlin.shape)
        for choices, coefficients in zip((self.votes, self.picks), parameters, strict=True):
            log_probabilities = -np.logaddexp(
                0, (1 - 2 * choices.outcomes) * (EFFECTS @ coefficients.T @ choices.features.T)
            )
            log_probabilities -= log_probabilities[PLAIN_GOOD_KIND].mean(axis=0)
            rows.append((sum_by_seat(choices, log_probabilities[PLAIN_GOOD_KIND], evil) * (1 - evil)).sum(axis=0))
            if OBERON in self.cast:
                isolated_log_ratios = log_probabilities[EVIL_KIND, 0] @ choices.chooser
                seat_log_ratios = sum_by_seat(choices, log_probabilities[EVIL_KIND], subsets.T)
                subset_log_ratios = ((seat_log_ratios - isolated_log_ratios[:, None]) * subsets.T).sum(axis=0)
                rows.append(isolated_log_ratios @ evil + np.log(np.exp(subset_log_ratios) @ subset_probabilities))
            else:
                rows.append((sum_by_seat(choices, log_probabilities[EVIL_KIND], evil) * evil).sum(axis=0))
            merlin_log_ratios += sum_by_seat(
                choices, log_probabilities[MERLIN_KIND] - log_probabilities[PLAIN_GOOD_KIND], seen_by_merlin
            )
        merlin_ratios = (
            np.exp(merlin_log_ratios) @ subset_probabilities if MORDRED in self.cast else np.exp(merlin_log_ratios)
        )
        merlin_likelihood = self.merlin_candidates @ (merlin_ratios * (1 - evil))
        return np.array([*rows, np.log(merlin_likelihood + MIN_LIKELIHOOD) * (MERLIN in self.cast)])

    @staticmethod
    def fit_parameters(games: Sequence[tuple["AvalonBehaviourModel", Sequence[Role]]]) -> BehaviourParameters:
        """Return the vote and selection coefficients fitted on `games`, each a model with its roles in seat order."""
        votes = [(model.votes, roles) for model, roles in games]
        picks = [(model.picks, roles) for model, roles in games]
        return tuple(map(fit_logistic_regression, (votes, picks), FREE_PARAMETER_MASKS))


def sum_by_seat(choices: BinaryChoices, log_probabilities: Vector, visible_evil: Vector) -> Vector:
    """Sum `log_probabilities` (one row for a clean group, one for a dirty group) over each seat's choices.

    The result has one column per column of `visible_evil`, which holds 1 for the seats that make a group dirty.
    """
    clean, dirty = log_probabilities
    is_dirty = np.minimum(choices.group @ visible_evil, 1)
    return (clean @ choices.chooser)[:, None] + (choices.chooser.T * (dirty - clean)) @ is_dirty


def fit_logistic_regression(
    games: Sequence[tuple[BinaryChoices, Sequence[Role]]], free_mask: NDArray[np.bool_]
) -> Vector:
    """Return the maximum a posteriori coefficients, by Newton's method. Those outside `free_mask` stay 0."""
    feature_indices, effect_indices = free_mask.nonzero()
    design_matrix = np.concatenate(
        [
            choices.features[:, feature_indices] * choices.get_true_effects(roles)[:, effect_indices]
            for choices, roles in games
        ]
    )
    outcomes, precisions = np.concatenate([choices.outcomes for choices, _ in games]), PRIOR_PRECISIONS[effect_indices]
    coefficients = np.zeros(free_mask.shape)
    for _ in range(6):
        probabilities = 1 / (1 + np.exp(-design_matrix @ coefficients[free_mask]))
        weighted_design = design_matrix * np.sqrt(probabilities * (1 - probabilities))[:, None]
        gradient = design_matrix.T @ (outcomes - probabilities) - precisions * coefficients[free_mask]
        coefficients[free_mask] += np.linalg.solve(weighted_design.T @ weighted_design + np.diag(precisions), gradient)
    return coefficients
