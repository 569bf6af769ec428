"""The GRPO loss, as in Eq. 9 to 11 of Zhang et al. (arXiv 2610.04261)."""

from collections.abc import Sequence
from statistics import fmean, stdev

import torch
from torch import Tensor

from parlour_training.recipe import Grpo


def compute_advantages(rewards: Sequence[float], grpo: Grpo) -> list[float]:
    """Return each reward minus the group mean, divided by the group SD if `grpo.advantage` is "standardised"."""
    mean = fmean(rewards)
    scale = stdev(rewards) + 1e-4 if grpo.advantage == "standardised" else 1.0
    return [(reward - mean) / scale for reward in rewards]


def compute_token_weight(episode_length: int, episode_count: int, token_count: int, grpo: Grpo) -> float:
    """Return the loss weight of each token of an episode. `episode_count` and `token_count` are the step's totals."""
    match grpo.normalise:
        case "episodes":
            return 1 / episode_count
        case "length":
            return 1 / (episode_count * max(episode_length, 1))
        case "tokens":
            return 1 / max(token_count, 1)


def estimate_kl_divergence(logprobs: Tensor, reference_logprobs: Tensor) -> Tensor:
    """Return the per-token k3 estimate of KL(policy ‖ reference), which is never negative."""
    return (reference_logprobs - logprobs).exp() - (reference_logprobs - logprobs) - 1


def compute_token_loss(
    logprobs: Tensor, old_logprobs: Tensor, reference_logprobs: Tensor, entropy: Tensor, advantage: Tensor, grpo: Grpo
) -> Tensor:
    """Return the per-token loss: the negated clipped surrogate, plus the KL penalty, minus the entropy bonus.

    `logprobs` are from the current policy, `old_logprobs` from the sampler and `reference_logprobs` from the base.
    """
    ratio = (logprobs - old_logprobs).exp()
    surrogate = torch.minimum(ratio * advantage, ratio.clamp(1 - grpo.clip, 1 + grpo.clip) * advantage)
    return -surrogate + grpo.kl * estimate_kl_divergence(logprobs, reference_logprobs) - grpo.entropy * entropy
