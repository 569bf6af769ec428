"""Per-game features for the reference reader: behaviour counts and likelihoods under each deal."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike

from parlour_games.bots.deals import DealSpace, Vector
from parlour_games.engine import Ended, Event, Projection, Role, View

MIN_LIKELIHOOD = 1e-30
BehaviourParameters = tuple[Vector, ...]
"""The parameters of a game's `BehaviourModel`."""


class BehaviourModel(Protocol):
    """The moves that a viewer observed, for a game whose model of them needs more than `Evidence.rates`."""

    def compute_features(self, parameters: BehaviourParameters) -> Vector:
        """Return the last features of `Evidence.feature_weights`, with a row per feature and a column per deal."""

    @staticmethod
    def fit_parameters(games: Sequence[tuple[Any, Sequence[Role]]]) -> BehaviourParameters:
        """Fit the parameters on `games`: each complete game's behaviour model, and its roles in seat order."""


class Evidence(Projection):
    """A game subclasses this as `Game.evidence`, lists its `rates` and calls `observe` from `see`, after `super().see`.

    The sides that the viewer knows are read from the board, and need no `observe` call.
    """

    rates: ClassVar[Mapping[str, float]] = {}
    """The default probability of each named behaviour, per opportunity. These are the prior means of a fit."""
    feature_weights: ClassVar[Mapping[str, float]] = {}
    """Real-valued features, each with the log-odds that one unit adds to a deal."""
    default_parameters: ClassVar[BehaviourParameters] = ()
    """The `BehaviourModel` parameters of the default reader."""

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self.board = view.game.board(view)
        self.deals = DealSpace(view.seats, self.board.hidden_count)
        self.row_indexes = {name: row for names in (self.rates, self.feature_weights) for row, name in enumerate(names)}
        self.counts = np.zeros((2, len(self.rates), len(self.deals)))
        """How often each behaviour did not occur [0] and did occur [1], under each deal."""
        self.feature_values = np.zeros((len(self.feature_weights), len(self.deals)))
        self.fixed_log_likelihood = np.zeros(len(self.deals))
        """The log-likelihood that depends on no rate."""

    def apply_events(self, events: list[Event]) -> None:
        """Apply `events` except `Ended`, which reveals every role and would make the posterior trivial."""
        super().apply_events([event for event in events if not isinstance(event, Ended)])

    def see(self, event: Event) -> None:
        self.board.see(event)

    def get_behaviour_model(self) -> BehaviourModel | None:
        """Return a snapshot of the moves so far, or None if the game has no model. Later events must not mutate it."""
        return None

    def observe(self, behaviour: str, opportunities: ArrayLike, occurrences: ArrayLike) -> None:
        """Count the `opportunities` for `behaviour` and its `occurrences`, which are capped at `opportunities`.

        Each is a number or boolean, either per deal or for all deals:

            is_wolf = self.deals.get_hidden_indicator
            self.observe("a wolf votes for a wolf", is_wolf(voter), is_wolf(target))
        """
        opportunities = np.asarray(opportunities)
        occurrence_counts = np.minimum(opportunities, np.asarray(occurrences), dtype=float)
        self.counts[0, self.row_indexes[behaviour]] += opportunities - occurrence_counts
        self.counts[1, self.row_indexes[behaviour]] += occurrence_counts

    def add_feature(self, feature: str, amount: ArrayLike) -> None:
        """Add `amount`, per deal, to `feature`, which is a key of `feature_weights`."""
        self.feature_values[self.row_indexes[feature]] += np.asarray(amount)

    def weigh(self, likelihood: ArrayLike) -> None:
        """Multiply in a `likelihood` per deal that depends on no rate. Zero or False excludes a deal.

        Examples are the probability of a card draw, and one over the number of possible moves of the observed kind.
        """
        self.fixed_log_likelihood += np.log(np.maximum(likelihood, MIN_LIKELIHOOD))
