"""Monte Carlo estimate of each vote's value to the village, given the other players' vote calls."""

from collections.abc import Mapping
from random import Random

import numpy as np

from parlour_games.one_night.night_model import NightPosterior

LOYAL_CALL_ADHERENCE, OTHER_CALL_ADHERENCE = 0.85, 0.4
"""Probability of voting for the last called target: for a player loyal to the village, and for any other player."""


def estimate_kill_probabilities(
    posterior: NightPosterior, own_seat: str, calls: Mapping[str, str], rng: Random
) -> dict[str, float]:
    """Return, for a vote by `own_seat` against each seat, the probability that a Werewolf dies. All tied seats die,
    so splitting the vote can be optimal."""
    seats = list(posterior.werewolf)
    numpy_rng, one_hot = np.random.default_rng(rng.getrandbits(64)), np.eye(len(seats))
    wolves, loyal = posterior.wolves, posterior.loyal
    odds, other_vote_counts = np.array(list(posterior.werewolf.values())), np.zeros(wolves.shape)
    for voter_index, seat in enumerate(seats):
        if seat != own_seat:
            preferences = (
                np.where(loyal[:, [voter_index]], odds, 1 - wolves)
                + 0.5 * numpy_rng.random(wolves.shape)
                - 9 * one_hot[voter_index]
            )
            votes = preferences.argmax(axis=1)
            if seat in calls:
                adherence = np.where(loyal[:, voter_index], LOYAL_CALL_ADHERENCE, OTHER_CALL_ADHERENCE)
                votes[numpy_rng.random(len(votes)) < adherence] = seats.index(calls[seat])
            other_vote_counts += one_hot[votes]
    vote_counts = other_vote_counts + one_hot[:, None]
    dead = vote_counts >= np.maximum(vote_counts.max(axis=2, keepdims=True), 2)
    return dict(zip(seats, (dead * wolves).any(axis=2).mean(axis=1).tolist(), strict=True))
