"""The vLLM rollout sampler: sends the trainer's token ids and grammar, and loads each step's adapter on the servers."""

import secrets
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from time import perf_counter
from typing import Any

import torch
from llguidance import LLMatcher

from parlour_games.agents import BackendUnavailableError, Completion, ConfigurationError, Prompt
from parlour_games.agents.backend import Messages
from parlour_games.agents.policy import ConcurrentPolicy
from parlour_games.engine import Call, Policy
from parlour_games.inference.budgeted_grammar import BudgetedLarkGrammar, repair_final_escape
from parlour_games.inference.grammar import Mask
from parlour_training import distributed
from parlour_training.adapters import NO_ADAPTER, POLICY_ADAPTER, get_adapter_weights
from parlour_training.checkpoints import save_adapter
from parlour_training.recipe import Recipe
from parlour_training.sampler import Sampler
from parlour_training.vllm_client import SERVER_SETUP_HINT, VllmClient

UNTRUNCATED_SAMPLING = {"top_k": 0, "min_p": 0, "repetition_penalty": 1}


class ServedBackend:
    """Samples from the adapter that `sampler` has loaded as `served_name`, or from the base model if that is ""."""

    def __init__(self, sampler: "VllmSampler", served_name: str) -> None:
        self.sampler, self.served_name, self.context = sampler, served_name, sampler.context

    def count(self, messages: Messages) -> int:
        return self.sampler.backend.count(messages)

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        return [self.sampler.complete_prompt(prompt, self.served_name) for prompt in prompts]


class VllmSampler(Sampler):
    """Samples rollouts on servers, the opponents' too. Held-out evaluation uses the local model."""

    def __init__(self, recipe: Recipe, model: Any, tokenizer: Any, state_directory: Path) -> None:
        super().__init__(recipe, model, tokenizer)
        self.servers = [VllmClient(spec, recipe.agent.model) for spec in recipe.machine.get_server_specs()]
        self.pool = ThreadPoolExecutor(recipe.machine.in_flight * len(self.servers), "parlour-rollouts")
        self.adapter_directory = state_directory.resolve() / "served"
        self.run_id = distributed.all_gather_items([secrets.token_hex(6)])[0]
        self.served_names: dict[str, str] = {}
        """The name under which each of the model's adapters is loaded on the servers."""
        self.closed = False
        # Truncate rollout prompts at the same length as in evaluation and in normal play.
        self.context = min([self.backend.context, *(server.context for server in self.servers if server.context)])
        self._get_matcher = lru_cache(1024)(
            lambda grammar_text: LLMatcher(self.backend.grammar.vocabulary, grammar_text, log_level=0)
        )

    def get_rollout_policy(self, version: int, adapter_name: str = POLICY_ADAPTER) -> Policy:
        """Load the current weights on the servers, and return a policy that samples from them."""
        return ConcurrentPolicy(self.rollout_spec, self._serve_adapter(adapter_name, version), self.pool)

    def get_opponent_policy(self, adapter_name: str) -> Policy:
        backend = ServedBackend(self, "") if adapter_name == NO_ADAPTER else self._serve_adapter(adapter_name, 0)
        return ConcurrentPolicy(self.agent, backend, self.pool)

    def _serve_adapter(self, adapter_name: str, version: int) -> ServedBackend:
        """Load the adapter unless that version is loaded. vLLM caches by name and path, so neither is reused."""
        served_name = f"parlour-{self.run_id}-{adapter_name}-{version}"
        distributed.wait_at_barrier()
        if served_name != self.served_names.get(adapter_name) and distributed.is_main_process():
            if not self.served_names:
                self._verify_adapter_support(adapter_name)
            self._load_adapter(adapter_name, served_name, get_adapter_weights(self.backend.model, adapter_name))
        self.served_names[adapter_name] = served_name
        distributed.wait_at_barrier()
        return ServedBackend(self, served_name)

    def _verify_adapter_support(self, adapter_name: str) -> None:
        """Check each server with large random weights: early updates are indistinguishable from numerical noise."""
        generator, served_name = torch.Generator().manual_seed(0), f"parlour-{self.run_id}-trial"
        random_weights = {
            name: torch.randn(weight.shape, generator=generator) / (4 * weight.shape[-1]) ** 0.5
            for name, weight in get_adapter_weights(self.backend.model, adapter_name).items()
        }
        self._load_adapter(adapter_name, served_name, random_weights)
        for server in self.servers:
            if not server.is_adapter_applied(served_name, [[{"role": "user", "content": "Who do you suspect?"}]]):
                raise ConfigurationError(
                    f"{server.url} returns the base model's output: it is not applying the adapter."
                )

    def _load_adapter(self, adapter_name: str, served_name: str, weights: dict[str, torch.Tensor]) -> None:
        self._unload_adapter(adapter_name)
        save_adapter(self.adapter_directory / served_name, self.backend.model, weights)
        self.served_names[adapter_name] = served_name
        for server in self.servers:
            server.load_adapter(served_name, self.adapter_directory / served_name)

    def close(self) -> None:
        # Make queued requests raise. If their futures were cancelled, batch play would block on them forever.
        self.closed = True
        self.pool.shutdown()
        if distributed.is_main_process():
            for adapter_name in list(self.served_names):
                # The run may be ending because a server is unreachable.
                with suppress(ConfigurationError, BackendUnavailableError):
                    self._unload_adapter(adapter_name)
            shutil.rmtree(self.adapter_directory, ignore_errors=True)

    def _unload_adapter(self, adapter_name: str) -> None:
        if served_name := self.served_names.pop(adapter_name, None):
            shutil.rmtree(self.adapter_directory / served_name, ignore_errors=True)
            for server in self.servers:
                server.unload_adapter(served_name)

    def complete_prompt(self, prompt: Prompt, served_name: str) -> Completion:
        if self.closed:
            raise BackendUnavailableError("The run has stopped.")
        (prompt, prompt_ids), start_time = self.backend.encode_prompt(prompt), perf_counter()
        server = self.servers[prompt.seed % len(self.servers)]
        grammar, served_name = BudgetedLarkGrammar(prompt.schema, prompt.max_tokens), served_name or server.base
        body = {
            "model": served_name,
            "prompt": prompt_ids,
            "structured_outputs": {"grammar": grammar.text},
            "max_tokens": min(grammar.max_tokens, self.context - len(prompt_ids)),
            "seed": prompt.seed,
            "temperature": prompt.temperature,
            "top_p": prompt.top_p,
            **UNTRUNCATED_SAMPLING,
            "logprobs": 0,
            "return_token_ids": True,
            "skip_special_tokens": not prompt.thinking_tokens,  # A thought's delimiters can be special tokens.
        }
        response = server.post_json("completions", body)
        (choice,), model = response["choices"], response["model"]
        if model != served_name:
            raise ConfigurationError(f"{server.url} answered from {model}, not from the adapter {served_name}.")
        if choice["finish_reason"] not in ("stop", "length"):
            raise BackendUnavailableError(f"{server.url} ended a reply with finish_reason {choice['finish_reason']}.")
        call = prompt.create_call(
            repair_final_escape(choice["text"]),
            prompt_ids=prompt_ids,
            reply_ids=choice["token_ids"],
            logprobs=choice["logprobs"]["token_logprobs"],
            prompt_tokens=len(prompt_ids),
            reply_tokens=len(choice["token_ids"]),
        )
        return Completion(call, perf_counter() - start_time, is_truncated=choice["finish_reason"] == "length")

    def compute_masks(self, call: Call) -> list[Mask | None]:
        """Recompute the masks as vLLM's guidance back end does: one step per token, including forced tokens."""
        assert call.schema is not None and call.reply_ids is not None
        matcher = self._get_matcher(BudgetedLarkGrammar(call.schema, call.max_tokens).text).deep_copy()
        masks: list[Mask | None] = []
        for token in call.reply_ids:
            mask = self.backend.grammar.read_mask(matcher.compute_bitmask())
            if not mask.allowed[token]:
                raise ConfigurationError(f"The server did not keep to the grammar. {SERVER_SETUP_HINT}")
            masks.append(mask.allowed if mask.only_token is None else None)
            matcher.consume_token(token)
        return masks
