"""Monte Carlo simulation of the investigation, which the Murderer bot uses to choose its card pair."""

from collections.abc import Collection
from random import Random

import numpy as np

from parlour_games.deception.events import CardsLaid
from parlour_games.deception.marker_model import TILE_INDICES, Hypothesis, HypothesisSpace, compute_marker_probabilities
from parlour_games.deception.tiles import CAUSE, LOCATIONS, SCENES

SCENE_SAMPLE_COUNT = 24
SIMULATED_INVESTIGATOR_COUNT = 8


def estimate_detection_risks(
    hands: Collection[CardsLaid], murderer: str, trait_recall: float, rng: Random
) -> dict[Hypothesis, float]:
    """Return, for each card pair of `murderer`, the mean log-probability that an investigator assigns to it.

    Each sample draws scene tiles, marks them as a strong Scientist would, and evaluates the markers for simulated
    investigators with random trait recall. The real tiles and the real investigators' recall are not used.
    """
    space = HypothesisSpace(hands, murderer, 1)
    marker_probabilities = compute_marker_probabilities(space.match_scores)
    own_indices = np.flatnonzero(space.suspects == murderer)
    investigator_log_likelihoods = [
        np.log(compute_marker_probabilities(HypothesisSpace(hands, str(rng.random()), trait_recall).match_scores))
        for _ in range(SIMULATED_INVESTIGATOR_COUNT)
    ]
    locations = [TILE_INDICES[tile] for tile in LOCATIONS]
    pair_indices, risk = np.arange(len(own_indices)), np.zeros(len(own_indices))
    for _ in range(SCENE_SAMPLE_COUNT):
        scenes = rng.sample(list(SCENES), 6)
        likelihoods, chosen_markers = np.ones((len(own_indices), len(space.candidates))), []
        for tiles in (locations, *([TILE_INDICES[tile]] for tile in (CAUSE, *scenes))):
            probabilities, match_scores = (
                array[tiles].reshape(-1, len(space.candidates)) for array in (marker_probabilities, space.match_scores)
            )
            gain = probabilities[:, own_indices] * likelihoods.sum(axis=1) / (probabilities @ likelihoods.T)
            marker = (gain + 100 * np.minimum(match_scores[:, own_indices], 1)).round(6).argmax(axis=0)
            likelihoods *= probabilities[marker]
            chosen_markers.append((np.take(tiles, marker // 6), marker % 6))
        tile, choice = np.stack(chosen_markers, axis=1)
        beliefs = np.exp([log_likelihood[tile, choice].sum(axis=0) for log_likelihood in investigator_log_likelihoods])
        risk += np.log(beliefs[:, pair_indices, own_indices] / beliefs.sum(axis=2)).mean(axis=0)
    return {
        space.candidates[index]: float(total) / SCENE_SAMPLE_COUNT
        for index, total in zip(own_indices, risk, strict=True)
    }
