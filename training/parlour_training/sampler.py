"""The local rollout sampler: provides policies for the model in training, and converts their calls to samples."""

from collections.abc import Callable, Sequence
from typing import Any

from parlour_games.agents import Completion, LanguagePolicy, Prompt
from parlour_games.agents.backend import Messages
from parlour_games.agents.local import LocalBackend
from parlour_games.engine import Call, Policy
from parlour_games.inference.grammar import Mask, pack_mask
from parlour_training.adapters import POLICY_ADAPTER, use_adapter
from parlour_training.lineage import prevent_greedy_speech
from parlour_training.logprobs import Sample
from parlour_training.memory import choose_cache_bytes
from parlour_training.recipe import Recipe


class AdapterBackend:
    """Samples from `backend` with the adapter `adapter_name` active. Each adapter has its own prefix cache."""

    def __init__(self, backend: LocalBackend, adapter_name: str) -> None:
        self.backend, self.adapter_name, self.context = backend, adapter_name, backend.context

    def count(self, messages: Messages) -> int:
        return self.backend.count(messages)

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        with use_adapter(self.backend.model, self.adapter_name):
            return self.backend.complete(prompts, self.adapter_name)


class Sampler:
    """Samples with the same policy and back end classes as a local agent, on the learner's weights."""

    def __init__(self, recipe: Recipe, model: Any, tokenizer: Any) -> None:
        self.agent = prevent_greedy_speech(recipe.agent)
        self.rollout_spec = recipe.agent.copy_with_changes(temperature=1, speech_temperature=None, top_p=1)
        self.backend = LocalBackend(model, tokenizer, keep_cache=True, cache_bytes=choose_cache_bytes(model))

    def get_evaluation_policy(self, adapter_name: str = POLICY_ADAPTER) -> Policy:
        """Return a policy with the weights of `adapter_name` and the checkpoint's own sampling settings."""
        self.backend.clear_kv_cache()
        return LanguagePolicy(self.agent, AdapterBackend(self.backend, adapter_name))

    def get_opponent_policy(self, adapter_name: str) -> Policy:
        """Return a policy for rollouts with the adapter `adapter_name`, whose weights must not change any more."""
        return self.get_evaluation_policy(adapter_name)

    def get_rollout_policy(self, version: int, adapter_name: str = POLICY_ADAPTER) -> Policy:
        """Return a policy with the weights after `version` steps. Temperature and top_p are 1, as the loss assumes."""
        self.backend.clear_kv_cache()
        self.backend.grammar.mask_log = {}
        return LanguagePolicy(self.rollout_spec, AdapterBackend(self.backend, adapter_name))

    def compute_masks(self, call: Call) -> list[Mask | None]:
        """Return the grammar mask of each reply token of `call`, or None where the token was forced."""
        return self.backend.grammar.masks(call)

    def close(self) -> None:
        self.backend.clear_kv_cache()

    def build_samples(self, episodes: Sequence[Sequence[Call]]) -> list[list[Sample]]:
        self.backend.clear_kv_cache()  # The update needs the memory.
        samples = create_samples(episodes, self.backend, self.compute_masks)
        self.backend.grammar.mask_log = None
        return samples


def create_samples(
    episodes: Sequence[Sequence[Call]], backend: LocalBackend, compute_masks: Callable[[Call], list[Mask | None]]
) -> list[list[Sample]]:
    """Convert each call to a sample. `compute_masks` is used for those whose masks `backend` did not record."""
    distinct_masks: dict[bytes | None, bytes | None] = {}

    def create_sample(call: Call) -> Sample:
        assert call.prompt_ids is not None and call.reply_ids is not None and call.logprobs is not None
        masks = backend.grammar.get_recorded_masks(call)
        masks = masks or [None if mask is None else pack_mask(mask) for mask in compute_masks(call)]
        masks = [distinct_masks.setdefault(mask, mask) for mask in masks]
        long_rope = backend.needs_long_rope(len(call.prompt_ids), call)
        return Sample(call.prompt_ids, call.reply_ids, call.logprobs, masks, long_rope=long_rope)

    return [[create_sample(call) for call in calls] for calls in episodes]
