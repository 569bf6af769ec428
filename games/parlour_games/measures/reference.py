"""The reference reader: a baseline posterior over deals from one viewer's observed moves.

It measures how much information the moves held. It starts as naive Bayes, with behaviour rates counted in games whose
deals are known. Players react to each other, so their moves are not independent. A fit therefore also adjusts each
feature's weight to maximise the likelihood of the true deals, under a normal prior around the naive weights.

If a game has a `BehaviourModel`, its parameters are fitted first, and its features are then weighted like the others.
"""

__lazy_modules__ = ["scipy.optimize"]

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from parlour_games.bots.deals import DealSpace, Vector
from parlour_games.engine import PUBLIC, Game, InvalidInputError, Record, Role, View
from parlour_games.measures.beliefs import iter_probe_views
from parlour_games.measures.evidence import MIN_LIKELIHOOD, BehaviourModel, BehaviourParameters, Evidence

PRIOR_OBSERVATION_COUNT = 10
"""The pseudo-count of a default rate in a fit."""
NAIVE_WEIGHT_SCALE = 0.8
"""The factor by which naive Bayes weights are scaled to give the prior mean of the weights."""
WEIGHT_PRIOR_SD = 0.2
"""The standard deviation of the prior on each weight."""
FOLD_COUNT = 10
MAX_WEIGHT_FIT_GAMES = 250
"""The limit on games for fitting the weights after a `BehaviourModel`. The few remaining weights need no more."""


class Position(NamedTuple):
    """The evidence available to one viewer after one round."""

    round: int
    deals: DealSpace
    features: NDArray[np.float32]
    """One column per deal. The rows are each behaviour's non-occurrences, then its occurrences, then other features."""
    fixed_log_likelihood: Vector
    """The log-likelihood that depends on no weight. It excludes the deals that the viewer knows to be false."""
    candidates: tuple[str, ...]
    """The players whose side the viewer did not know. Empty if it could deduce every side."""
    behaviour_model: BehaviourModel | None
    truth: tuple[str, ...]
    roles: tuple[Role, ...]
    """The dealt roles in seat order. Like `truth`, they are only for fitting and scoring: no posterior uses them."""

    def compute_features(self, parameters: BehaviourParameters) -> NDArray[np.float32]:
        """Return `features`, with the last rows computed by the behaviour model under `parameters`."""
        if self.behaviour_model is None:
            return self.features
        model_features = self.behaviour_model.compute_features(parameters)
        return np.concatenate([self.features[: -len(model_features)], model_features], dtype=np.float32)

    @property
    def true_deal(self) -> int:
        return int(self.deals.count_hidden(self.truth).argmax())

    @property
    def has_hidden_candidates(self) -> bool:
        """Whether any of `candidates` is on the hidden side."""
        return not set(self.truth).isdisjoint(self.candidates)

    @property
    def chance(self) -> float:
        """The expected F1 of naming the correct number of candidates at random."""
        return len(set(self.truth) & set(self.candidates)) / len(self.candidates)


def get_evidence_class(game: Game) -> type[Evidence]:
    """Return `game.evidence`. Raise `InvalidInputError` if the game has no reference reader."""
    if game.evidence is None:
        raise InvalidInputError(f"{game.title} has no reference reader.")
    return cast("type[Evidence]", game.evidence)


def build_position(view: View, round: int = 0, truth: tuple[str, ...] = (), roles: tuple[Role, ...] = ()) -> Position:
    evidence = view.get_projection(get_evidence_class(view.game))
    deals, suspects = evidence.deals, evidence.board.get_suspects_field()
    fixed_log_likelihood = evidence.fixed_log_likelihood.copy()
    for seat, side in evidence.board.sides.items():
        contradicts_side = deals.get_hidden_indicator(seat) != (side == view.game.hidden)
        fixed_log_likelihood[contradicts_side] += 100 * np.log(MIN_LIKELIHOOD)
    features = np.concatenate([*evidence.counts, evidence.feature_values], dtype=np.float32)
    return Position(
        round,
        deals,
        features,
        fixed_log_likelihood,
        suspects.options if suspects else (),
        evidence.get_behaviour_model(),
        truth,
        roles,
    )


def positions(record: Record, viewer: str = PUBLIC) -> Iterator[Position]:
    """Yield the `Position` of `viewer` at each probe of `record`, that is, after each mission or day."""
    dealt = record.dealt
    roles_by_name = {role.name: role for role in record.game.cast(len(record.seats), record.setup.options)}
    roles = tuple(roles_by_name[dealt[seat].role] for seat in record.seats if seat in dealt)
    for probe, view in iter_probe_views(record, viewer):
        yield build_position(view, probe.round, probe.truth, roles)


def compute_expected_f1(odds: Mapping[str, float], candidates: Sequence[str], truth: Iterable[str]) -> float:
    """Return the F1 of naming the k most probable `candidates`, where k of them are in `truth`.

    Ties are averaged, because seat order would otherwise break them.
    """
    hidden_odds = [odds[seat] for seat in truth if seat in candidates]
    sorted_odds = sorted((odds[seat] for seat in candidates), reverse=True)
    top_odds = sorted_odds[: len(hidden_odds)]
    return sum(top_odds.count(value) / sorted_odds.count(value) for value in hidden_odds) / len(hidden_odds)


@dataclass(frozen=True)
class Reader:
    """A log-linear model of the deal, given a `Position`."""

    game: Game
    rates: dict[str, float]
    weights: Vector
    """The log-odds that each row of a position's features adds."""
    behaviour_parameters: BehaviourParameters

    @classmethod
    def create_default(cls, game: Game) -> "Reader":
        return cls.from_rates(game, get_evidence_class(game).rates)

    @classmethod
    def from_rates(cls, game: Game, rates: Mapping[str, float]) -> "Reader":
        rate_values = np.array(list(rates.values()))
        feature_weights = list(get_evidence_class(game).feature_weights.values())
        weights = np.concatenate(
            [NAIVE_WEIGHT_SCALE * np.log1p(-rate_values), NAIVE_WEIGHT_SCALE * np.log(rate_values), feature_weights]
        )
        return cls(game, dict(rates), weights, get_evidence_class(game).default_parameters)

    @classmethod
    def fit(cls, game: Game, games: Iterable[Sequence[Position]]) -> "Reader":
        """Fit a reader on the `positions` of each of `games`. Return the default reader if there are none."""
        default_rates, training_games = get_evidence_class(game).rates, list(filter(None, games))
        if not training_games:
            return cls.create_default(game)
        final_positions = [game_positions[-1] for game_positions in training_games]
        totals = np.sum([position.features[:, position.true_deal] for position in final_positions], axis=0).tolist()
        rates = {
            behaviour: (occurred + PRIOR_OBSERVATION_COUNT * default)
            / (occurred + not_occurred + PRIOR_OBSERVATION_COUNT)
            for (behaviour, default), not_occurred, occurred in zip(
                default_rates.items(), totals, totals[len(default_rates) :], strict=False
            )
        }
        parameters: BehaviourParameters = ()
        if behaviour_model := final_positions[0].behaviour_model:
            with limit_blas_threads():
                parameters = behaviour_model.fit_parameters(
                    [(position.behaviour_model, position.roles) for position in final_positions]
                )
            training_games = training_games[:MAX_WEIGHT_FIT_GAMES]
        weights = fit_weights(cls.from_rates(game, rates).weights, parameters, training_games)
        return cls(game, rates, weights, parameters)

    def compute_posterior(self, position: Position) -> Vector:
        """Return a probability for each of `position.deals`."""
        features = position.compute_features(self.behaviour_parameters)
        return position.deals.compute_posterior(position.fixed_log_likelihood + self.weights @ features, {})

    def compute_probabilities(self, position: Position) -> dict[str, float]:
        """Return each seat's probability of being on the hidden side."""
        return position.deals.odds(self.compute_posterior(position))

    def compute_f1(self, position: Position) -> float:
        return compute_expected_f1(self.compute_probabilities(position), position.candidates, position.truth)


class CrossValidatedReaders:
    """Grouped k-fold cross-validation: no reader scores a game that it was fitted on.

    `games` holds (group, positions) pairs. Games that share a deal must share a group.
    """

    def __init__(self, game: Game, games: Iterable[tuple[str, Sequence[Position]]]) -> None:
        self.game = game
        self.games = list(games)
        groups = sorted({group for group, _ in self.games})
        self.folds = {group: index % FOLD_COUNT for index, group in enumerate(groups)}
        self.readers: dict[int | None, Reader] = {}

    def get_reader(self, group: str | None) -> Reader:
        """Return a reader fitted without the fold of `group`, or on all games if `group` is None or unknown."""
        fold = None if group is None else self.folds.get(group)
        if fold not in self.readers:
            training_games = (
                game_positions for other_group, game_positions in self.games if self.folds[other_group] != fold
            )
            self.readers[fold] = Reader.fit(self.game, training_games)
        return self.readers[fold]


def fit_weights(prior_mean: Vector, parameters: BehaviourParameters, games: Sequence[Sequence[Position]]) -> Vector:
    """Return the maximum a posteriori weights for the true deals of `games`, under a normal prior at `prior_mean`."""
    all_positions = [position for game_positions in games for position in game_positions]
    features = np.concatenate([position.compute_features(parameters) for position in all_positions], axis=1)
    fixed_log_likelihood = np.concatenate([position.fixed_log_likelihood for position in all_positions])
    deal_counts = np.array([len(position.deals) for position in all_positions])
    offsets = deal_counts.cumsum() - deal_counts
    true_indexes = offsets + [position.true_deal for position in all_positions]
    # The rounds of one game share evidence, so their sample weights sum to 1.
    sample_weights = np.array([1 / len(game_positions) for game_positions in games for _ in game_positions])

    def compute_loss_and_gradient(weights: Vector) -> tuple[float, Vector]:
        scores = fixed_log_likelihood + weights.astype(features.dtype) @ features
        log_posterior = scores - np.repeat(np.logaddexp.reduceat(scores, offsets), deal_counts)
        residuals = np.exp(log_posterior) * np.repeat(sample_weights, deal_counts)
        residuals[true_indexes] -= sample_weights
        z_scores = (weights - prior_mean) / WEIGHT_PRIOR_SD
        gradient = features @ residuals.astype(features.dtype) + z_scores / WEIGHT_PRIOR_SD
        return z_scores @ z_scores / 2 - sample_weights @ log_posterior[true_indexes], gradient

    with limit_blas_threads():
        return minimize(compute_loss_and_gradient, prior_mean, jac=True, method="L-BFGS-B", tol=1e-6).x


def limit_blas_threads() -> threadpool_limits:
    """Limit BLAS to one thread. On small matrices, more gain nothing, and under load they add seconds of contention."""
    return threadpool_limits(1, "blas")


def odds_by_round(record: Record, viewer: str = PUBLIC, reader: Reader | None = None) -> dict[int, dict[str, float]]:
    """Return each seat's probability of being hidden after each round, from the view of `viewer`.

    `reader` defaults to the game's default reader. The result is empty if the game has no reference reader.
    """
    if record.game.evidence is None:
        return {}
    reader = reader or Reader.create_default(record.game)
    return {position.round: reader.compute_probabilities(position) for position in positions(record, viewer)}
