"""Batched token sampling against a reference implementation of temperature and top-p."""

from collections import namedtuple

import numpy as np
import pytest
import torch

from parlour_games.inference.grammar import pack_mask
from parlour_games.inference.sampling import SamplingParams, sample_tokens

Draw = namedtuple("Draw", "logits mask temperature top_p uniform_draw")


def sample_reference(draw):
    logits = np.where(draw.mask, draw.logits.double().numpy(), -np.inf)
    logprobs = logits - np.logaddexp.reduce(logits)
    if draw.temperature == 0:
        return logits.argmax(), logprobs.max()
    probabilities = np.exp(logits / draw.temperature - np.logaddexp.reduce(logits / draw.temperature))
    order = np.argsort(-probabilities)
    probabilities[order[np.cumsum(probabilities[order]) - probabilities[order] >= draw.top_p]] = 0
    token = np.flatnonzero(np.cumsum(probabilities) > draw.uniform_draw * probabilities.sum())[0]
    return token, logprobs[token]


@pytest.mark.parametrize("allowed", [[1, 2], [2, 5], [2, 500]])
def test_batched_sampling_matches_per_row_reference(allowed):
    rng = np.random.default_rng(0)
    draws = [
        Draw(
            torch.as_tensor(rng.normal(0, 3, 512), dtype=torch.float32),
            rng.permutation(512) < rng.choice(allowed),
            rng.choice([0, 0.3, 1, 2]),
            rng.choice([0.01, 0.5, 0.9, 1]),
            rng.random(),
        )
        for _ in range(301)
    ]
    params = [SamplingParams(pack_mask(draw.mask), *draw[2:]) for draw in draws]
    samples = sample_tokens(torch.stack([draw.logits for draw in draws]), params)
    for draw, (token, logprob) in zip(draws, samples, strict=True):
        assert (token, logprob) == pytest.approx(sample_reference(draw), abs=1e-4)
