"""Splits generation requests into batches that fit the KV cache, and decodes each batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from time import perf_counter
from typing import Protocol

from parlour_games.inference.kv_cache import PrefixCache
from parlour_games.inference.model_runner import CachedSequence, CacheNamespace, ModelRunner
from parlour_games.inference.rope import force_long_rope
from parlour_games.inference.sampling import SamplingParams, sample_tokens
from parlour_games.inference.unpacked_runner import UnpackedSequence


class TokenConstraint(Protocol):
    """Decides which tokens may come next. It appends forced tokens itself."""

    ids: list[int]
    """The reply so far."""
    limit: int
    """The most tokens that the reply can have."""
    mask_bits: bytes | None
    """The allowed next tokens as packed bits, or None once the reply is complete."""

    def append_token(self, token_id: int) -> None: ...


@dataclass(slots=True)
class GenerationState:
    """One request, and its progress."""

    prompt_ids: list[int]
    constraint: TokenConstraint
    namespace: CacheNamespace
    temperature: float
    top_p: float
    rng: Random
    logprobs: dict[int, float] = field(default_factory=dict)
    """By index in the reply. Forced tokens have no entry."""
    cached_token_count: int = 0
    seconds: float = 0.0

    def get_new_tokens(self, computed_count: int) -> list[int]:
        reply_ids = self.constraint.ids
        return reply_ids[computed_count - len(self.prompt_ids) :] if computed_count else self.prompt_ids + reply_ids

    def draw_sampling_params(self) -> SamplingParams:
        assert self.constraint.mask_bits is not None
        return SamplingParams(self.constraint.mask_bits, self.temperature, self.top_p, self.rng.random())

    def append_sample(self, token_id: int, logprob: float) -> None:
        self.logprobs[len(self.constraint.ids)] = logprob
        self.constraint.append_token(token_id)


def generate_replies(runner: ModelRunner, states: Sequence[GenerationState]) -> None:
    """Decode until every state's constraint is complete."""
    try:
        with runner.prepare_model():
            for namespace in dict.fromkeys(state.namespace for state in states):
                with force_long_rope(runner.model, namespace.long_rope):
                    group = [state for state in states if state.namespace == namespace]
                    if runner.is_packed:
                        root = runner.cache.get_root(namespace)
                        for batch in schedule_batches(runner.cache, root, group):
                            decode_batch(runner, root, batch)
                    else:
                        for state in group:
                            decode_unpacked(runner, state)
    except BaseException:
        runner.clear_kv_cache()  # Some slots were inserted and never written.
        raise


def schedule_batches(cache: PrefixCache, root: int, states: list[GenerationState]) -> Iterator[list[GenerationState]]:
    """Yield batches of states whose worst-case length fits the KV cache, with their slots reserved."""
    batch: list[GenerationState] = []
    prompts: set[tuple[int, ...]] = set()
    pinned_count = new_count = 0
    cache.start_batch()
    for state in states:
        prompt, reply_limit = tuple(state.prompt_ids), state.constraint.limit
        if batch and pinned_count + reply_limit + len(prompt) * (prompt not in prompts) > cache.capacity:
            cache.reserve_slots(new_count)
            yield batch
            batch, prompts, pinned_count, new_count = [], set(), 0, 0
            cache.start_batch()
        batch.append(state)
        pinned_count, new_count = pinned_count + reply_limit, new_count + reply_limit
        if prompt not in prompts:
            prompts.add(prompt)
            pinned_count += len(prompt)
            new_count += len(prompt) - len(cache.match_prefix(root, prompt))
    cache.reserve_slots(new_count)
    yield batch


def decode_batch(runner: ModelRunner, root: int, batch: list[GenerationState]) -> None:
    running = [(state, CachedSequence(root, len(state.prompt_ids) + state.constraint.limit)) for state in batch]
    while running := [(state, sequence) for state, sequence in running if state.constraint.mask_bits is not None]:
        start_time = perf_counter()
        feeds = [(sequence, state.get_new_tokens(sequence.length)) for state, sequence in running]
        logits = runner.compute_next_logits(feeds)
        samples = sample_tokens(logits, [state.draw_sampling_params() for state, _ in running])
        for (state, sequence), (token_id, logprob) in zip(running, samples, strict=True):
            if not state.logprobs:
                state.cached_token_count = min(sequence.cached_token_count, len(state.prompt_ids))
            state.append_sample(token_id, logprob)
        seconds_per_state = (perf_counter() - start_time) / len(running)
        for state, _ in running:
            state.seconds += seconds_per_state


def decode_unpacked(runner: ModelRunner, state: GenerationState) -> None:
    sequence, start_time = UnpackedSequence(runner.model), perf_counter()
    while state.constraint.mask_bits is not None:
        logits = sequence.compute_next_logits(state.get_new_tokens(sequence.length))
        state.append_sample(*sample_tokens(logits, [state.draw_sampling_params()])[0])
    state.seconds = perf_counter() - start_time
