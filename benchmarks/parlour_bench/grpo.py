"""One whole GRPO step (sampling, reference, loss, update) beside TRL's GRPOTrainer.

Both get the same model, adapter, prompts and group size, and write the same number of tokens under no grammar.
"""

import gc
import sys
import tempfile
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import batched
from statistics import median
from time import perf_counter, process_time
from typing import Any, NamedTuple

import numpy as np
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM, AutoTokenizer, Qwen2Config, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from parlour_games.agents import CPU_MODEL, Prompt
from parlour_games.agents.backend import Messages
from parlour_games.agents.local import LocalBackend
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Call, Match
from parlour_games.engine.transcript import Transcript
from parlour_games.inference.grammar import pack_mask
from parlour_games.inference.model_loader import load_model, select_device, select_dtype
from parlour_games.registry import get_game
from parlour_training.learner import Learner, add_lora_adapter, build_lora_config
from parlour_training.logprobs import pack_samples
from parlour_training.loss import compute_advantages, compute_token_weight
from parlour_training.recipe import Grpo, Lora, Recipe
from parlour_training.rollouts import RolloutCollector
from parlour_training.sampler import Sampler

QWEN_7B_CONFIG = {
    "vocab_size": 152_064, "hidden_size": 3584, "intermediate_size": 18_944, "num_hidden_layers": 28,
    "num_attention_heads": 28, "num_key_value_heads": 4, "max_position_embeddings": 32_768,
}  # fmt: skip
"""The shape of Qwen2.5-7B. Speed does not depend on the weights, so a GPU gets random ones and no download."""
HARDWARE_PEAKS = {"NVIDIA H100 80GB HBM3": (989e12, 3.35e12), "NVIDIA H200": (989e12, 4.8e12)}
"""From the data sheets: dense bfloat16 FLOP/s, and memory bandwidth in bytes a second."""


class Workload(NamedTuple):
    groups: int
    prompt_tokens: int
    reply_tokens: int
    steps: int
    """If above 1, the first step is a warm-up."""
    trl_settings: tuple[tuple[int, bool], ...]
    """TRL runs with each (micro-batch size, continuous batching), and its best time counts."""


WORKLOADS = {
    "cpu": Workload(1, 600, 24, 2, ((2, False), (2, True))),
    "cuda": Workload(8, 2048, 64, 3, ((4, False), (4, True))),
}


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int


class StepTimer(TrainerCallback):
    """Times each step, of either trainer."""

    def __init__(self) -> None:
        self.step_durations: list[tuple[float, float]] = []
        gc.collect()
        if torch.cuda.is_available():
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()

    def read_clocks(self) -> tuple[float, float]:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return perf_counter(), process_time()

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        self.start_clocks = self.read_clocks()

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        wall, cpu = self.read_clocks()
        self.step_durations.append((wall - self.start_clocks[0], cpu - self.start_clocks[1]))

    def get_timing(self) -> Timing:
        wall, cpu = zip(*(self.step_durations[1:] or self.step_durations), strict=True)
        return Timing(median(wall), median(cpu), torch.cuda.max_memory_allocated() if torch.cuda.is_available() else 0)


class UnconstrainedGrammar:
    """Replaces `Grammar`: allows every token until the reply has `max_tokens`."""

    def __init__(self, size: int) -> None:
        self.mask_bits = pack_mask(np.ones(size, bool))
        self.mask_log = None

    def create_state(self, schema: object, max_tokens: int) -> "UnconstrainedState":
        return UnconstrainedState(self.mask_bits, max_tokens)

    def record_masks(self, call: Call, state: "UnconstrainedState") -> None:
        """Every mask is the same."""

    def get_recorded_masks(self, call: Call) -> list[bytes]:
        return [self.mask_bits] * call.reply_tokens

    def decode_tokens(self, ids: Sequence[int]) -> str:
        return ""


class UnconstrainedState:
    def __init__(self, mask_bits: bytes | None, limit: int) -> None:
        self.ids: list[int] = []
        self.mask_bits, self.limit = mask_bits, limit

    def append_token(self, token: int) -> None:
        self.ids.append(token)
        if len(self.ids) == self.limit:
            self.mask_bits = None


def compute_dummy_reward(ids: Sequence[int]) -> float:
    """Return an arbitrary reward that varies within a group."""
    return float(sum(ids) % 97)


def build_transcript_prompts(tokenizer: Any, count: int, length: int) -> list[Messages]:
    """Return transcripts of Avalon, each truncated so that its whole prompt has `length` tokens."""
    prompts: list[Messages] = []
    for seed in range(100 * count):
        match = play(Match(get_game("avalon").setup(10, seed)), BotPolicy())
        ids = tokenizer.encode(match.get_view(match.seats[0]).get_projection(Transcript).text, verbose=False)
        for token_count in range(length, length - 60, -1):
            messages = [{"role": "user", "content": tokenizer.decode(ids[:token_count])}]
            if len(tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]) == length:
                prompts.append(messages)
                break
        if len(prompts) == count:
            return prompts
    raise ValueError(f"No game is {length} tokens long.")


def time_parlour_steps(
    recipe: Recipe, model: Any, tokenizer: Any, prompts: list[Messages], workload: Workload
) -> tuple[Timing, dict[str, float]]:
    """Return the time of a step, and the seconds of each of its stages."""
    model = add_lora_adapter(model, recipe.lora, 0)
    grpo, sampler = recipe.grpo, Sampler(recipe, model, tokenizer)
    sampler.backend.grammar = UnconstrainedGrammar(model.config.vocab_size)  # type: ignore[assignment]
    learner, timer = Learner(model, grpo, recipe.machine, sampler.backend.runner.fast_layers), StepTimer()
    for step_number in range(1, workload.steps + 1):
        timer.on_step_begin()
        requests = [
            Prompt(text, {}, seed, workload.reply_tokens) for text in prompts for seed in range(grpo.group_size)
        ]
        (samples,) = sampler.build_samples([[completion.call for completion in sampler.backend.complete(requests)]])
        sampled_time = timer.read_clocks()[0]
        weight = compute_token_weight(workload.reply_tokens, len(samples), workload.reply_tokens * len(samples), grpo)
        for group in batched(samples, grpo.group_size):
            advantages = compute_advantages([compute_dummy_reward(sample.reply) for sample in group], grpo)
            for sample, advantage in zip(group, advantages, strict=True):
                sample.advantage, sample.weight = advantage, weight
        learner.compute_grpo_gradient(samples)
        learner.step_optimiser(step_number)
        timer.on_step_end()
    stages = {"sampling": sampled_time - timer.start_clocks[0], "update": timer.read_clocks()[0] - sampled_time}
    timing = timer.get_timing()
    return timing, stages | {"decode_pass": time_decode_pass(sampler.backend, requests)}


def time_decode_pass(backend: LocalBackend, prompts: list[Prompt]) -> float:
    """Return the seconds for one token of every reply, sampling included, once the prompts are cached."""
    backend.complete(prompts)
    completions = backend.complete([replace(prompt, seed=prompt.seed + len(prompts)) for prompt in prompts])
    return sum(completion.seconds for completion in completions) / prompts[0].max_tokens


def create_trl_trainer(
    grpo: Grpo, model: Any, tokenizer: Any, prompts: list[Messages], output_directory: str, **settings: Any
) -> Any:
    """Return a GRPOTrainer that computes the same loss."""
    config = GRPOConfig(
        output_dir=output_directory,
        num_generations=grpo.group_size,
        learning_rate=grpo.learning_rate,
        beta=grpo.kl,
        epsilon=grpo.clip,
        loss_type={"length": "grpo", "tokens": "dapo"}[grpo.normalise],
        scale_rewards="group" if grpo.advantage == "standardised" else "none",
        use_bias_correction_kl=False,
        use_cpu=model.device.type == "cpu",
        bf16=model.dtype == torch.bfloat16,
        gradient_checkpointing=False,
        report_to="none",
        save_strategy="no",
        disable_tqdm=True,
        **settings,
    )

    def reward(completion_ids: list[list[int]], **kwargs: Any) -> list[float]:
        return [compute_dummy_reward(ids) for ids in completion_ids]

    data = Dataset.from_list([{"prompt": messages} for messages in prompts])
    return GRPOTrainer(
        model, reward, config, data, processing_class=tokenizer, peft_config=build_lora_config(model, Lora())
    )


def time_trl_steps(
    grpo: Grpo, model: Any, tokenizer: Any, prompts: list[Messages], workload: Workload, batch: int, continuous: bool
) -> Timing:
    settings = {
        "use_transformers_continuous_batching": continuous,
        "max_steps": workload.steps,
        "per_device_train_batch_size": batch,
        "gradient_accumulation_steps": len(prompts) * grpo.group_size // batch,
        "max_completion_length": workload.reply_tokens,
        "generation_kwargs": {"min_new_tokens": workload.reply_tokens},
    }
    with tempfile.TemporaryDirectory() as output_directory, redirect_stdout(sys.stderr):
        trainer = create_trl_trainer(grpo, model, tokenizer, prompts, output_directory, **settings)
        trainer.add_callback(timer := StepTimer())
        trainer.train()
    return timer.get_timing()


def measure_turn_merging(recipe: Recipe, model: Any, tokenizer: Any, stride: int = 8) -> dict[str, float]:
    """Return the update's speed-up from merging a seat's turns, for one group of whole games.

    A sequence for each turn is slow, so only every `stride`-th is run, and its time is scaled up by tokens.
    """
    model = add_lora_adapter(model, recipe.lora, 0)
    sampler = Sampler(recipe, model, tokenizer)
    (group,) = RolloutCollector(recipe.task).collect_groups(["bench"], 2, sampler.get_rollout_policy(0))
    (samples,) = sampler.build_samples([[a.reply.call for episode in group for a in episode.answers if a.reply.call]])
    learner, timer = Learner(model, recipe.grpo, recipe.machine, sampler.backend.runner.fast_layers), StepTimer()
    timed_samples = samples[stride // 2 :: stride]
    for parts in [samples], [[sample] for sample in timed_samples]:
        timer.on_step_begin()
        for part in parts:
            learner.compute_grpo_gradient(part)
        timer.on_step_end()
    separate_tokens = sum(len(sample.get_input_ids()) for sample in samples)
    merged = pack_samples(model, samples, learner.choose_row_tokens())
    scale = separate_tokens / sum(len(sample.get_input_ids()) for sample in timed_samples)
    return {
        "turns": len(samples),
        "tokens_apart": separate_tokens,
        "tokens_merged": sum(len(row.tokens) for row, _ in merged),
        "ratio": round(scale * timer.step_durations[1][0] / timer.step_durations[0][0], 2),
    }


def load_benchmark_model(name: str) -> tuple[Any, Any]:
    """Return a new model and its tokenizer. On a GPU, `name` supplies only the tokenizer."""
    gc.collect()
    if (device := select_device()).type == "cpu":
        return load_model(name)
    with device:
        model = AutoModelForCausalLM.from_config(Qwen2Config(**QWEN_7B_CONFIG), dtype=select_dtype(device))
    return model.eval(), AutoTokenizer.from_pretrained(name)


def run(model: str = CPU_MODEL, workload: Workload | None = None, games: bool = True) -> dict[str, Any]:
    device = select_device()
    workload, on_gpu = workload or WORKLOADS[device.type], device.type == "cuda"
    recipe = Recipe.model_validate(
        {
            "agent": {"model": model, "max_tokens": 32},
            "task": {"game": "avalon", "trained": "Servant", "options": {"discussion": "per_mission"}},
            "reward": {"win": 1},
            "grpo": {"normalise": "tokens"},
        }
    )

    prompts = build_transcript_prompts(AutoTokenizer.from_pretrained(model), workload.groups, workload.prompt_tokens)
    parlour_timing, stages = time_parlour_steps(recipe, *load_benchmark_model(model), prompts, workload)
    peers = {
        f"micro-batch {batch}, {'continuous batching' if continuous else 'generate'}": time_trl_steps(
            recipe.grpo, *load_benchmark_model(model), prompts, workload, batch, continuous
        )
        for batch, continuous in workload.trl_settings
    }
    peer = min(peers.values())
    sequences = workload.groups * recipe.grpo.group_size
    result = {
        "ours": round(60 / parlour_timing.seconds, 2),
        "peer": round(60 / peer.seconds, 2),
        "ratio": round(peer.seconds / parlour_timing.seconds, 2),
        "unit": "steps a minute",
        "peer_name": "TRL's GRPOTrainer",
        "peer_seconds": {label: round(timing.seconds, 2) for label, timing in peers.items()},
        "seconds": round(parlour_timing.seconds, 2),
        "stage_seconds": {stage: round(seconds, 4) for stage, seconds in stages.items()},
        "cpu_time_ratio": round(min(timing.cpu_seconds for timing in peers.values()) / parlour_timing.cpu_seconds, 2),
        "tokens_per_second": round(
            sequences * (workload.prompt_tokens + workload.reply_tokens) / parlour_timing.seconds
        ),
        "step": f"{workload.groups} x {recipe.grpo.group_size} samples, "
        f"{workload.prompt_tokens} + {workload.reply_tokens} tokens",
        **describe_hardware(model),
    }
    if on_gpu:
        result |= {
            "peak_gb": round(parlour_timing.peak_bytes / 1e9, 1),
            "peer_peak_gb": round(peer.peak_bytes / 1e9, 1),
        }
        if peaks := HARDWARE_PEAKS.get(torch.cuda.get_device_name()):
            result |= compare_with_hardware(workload, sequences, stages, *peaks)
    return result | ({"whole_games": measure_turn_merging(recipe, *load_benchmark_model(model))} if games else {})


def describe_hardware(model: str) -> dict[str, str]:
    if torch.cuda.is_available():
        return {"model": "Qwen2.5-7B's shape, random weights", "device": torch.cuda.get_device_name()}
    return {"model": model, "device": f"cpu, {torch.get_num_threads()} threads"}


def compare_with_hardware(
    workload: Workload, sequence_count: int, stages: dict[str, float], peak_flops: float, bandwidth: float
) -> dict[str, float]:
    """Count the 7B's linear layers over the distinct tokens. Attention and the adapter are not counted."""
    width, layer_count = QWEN_7B_CONFIG["hidden_size"], QWEN_7B_CONFIG["num_hidden_layers"]
    kv_width = width * QWEN_7B_CONFIG["num_key_value_heads"] / QWEN_7B_CONFIG["num_attention_heads"]
    body_size = layer_count * width * (2 * (width + kv_width) + 3 * QWEN_7B_CONFIG["intermediate_size"])
    head_size = width * QWEN_7B_CONFIG["vocab_size"]
    prompt_tokens, reply_tokens = workload.groups * workload.prompt_tokens, sequence_count * workload.reply_tokens
    # The reference, the policy, and a backward pass that needs no gradient for the frozen weights.
    update_flops = 3 * 2 * (body_size * (prompt_tokens + reply_tokens) + head_size * reply_tokens)
    cache_size = 2 * layer_count * kv_width * (prompt_tokens + reply_tokens / 2)
    read_seconds = torch.bfloat16.itemsize * (body_size + head_size + cache_size) / bandwidth
    return {
        "update_share_of_peak_flops": round(update_flops / stages["update"] / peak_flops, 3),
        "decode_pass_over_memory_read": round(stages["decode_pass"] / read_seconds, 2),
    }
