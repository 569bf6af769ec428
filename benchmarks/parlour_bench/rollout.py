"""Whole games with a local model in every good seat, beside the best server for the machine."""

from contextlib import AbstractContextManager
from itertools import groupby
from time import perf_counter
from typing import Any

import torch
from tqdm import tqdm

from parlour_bench.grpo import describe_hardware, load_benchmark_model
from parlour_bench.rollout_peers import (
    Peer,
    RecordedRequest,
    replay_games,
    start_continuous_batching,
    start_llama_server,
)
from parlour_games.agents import CPU_MODEL, AgentSpec, LanguagePolicy
from parlour_games.agents.local import LocalBackend
from parlour_games.batch import assign_to_seats, play_many
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match, Policy
from parlour_games.registry import get_game
from parlour_training.memory import choose_cache_bytes

WORKLOADS = {"cpu": (3, 48), "cuda": (64, 104)}
"""The game count and `max_tokens`. Random weights never end a speech, and 104 tokens leave about 96 for it."""


def play_games(policy: Policy, game_count: int) -> list[Match]:
    """Play six-player Werewolf with `policy` in every good seat, against strong bots."""
    matches = [Match(get_game("werewolf").setup(6, f"bench/{index}")) for index in range(game_count)]
    tables = [(match, assign_to_seats(match, {"good": policy}, BotPolicy())) for match in matches]
    list(tqdm(play_many(tables), "Parlour", total=game_count, unit="game"))
    return matches


def list_recorded_steps(matches: list[Match]) -> list[list[list[RecordedRequest]]]:
    """Return the model's requests, by game and then by step."""
    seat_indices: dict[tuple[int, str], int] = {}
    games = []
    for index, match in enumerate(matches):
        requests = [
            (
                answer.step,
                RecordedRequest(index, seat_indices.setdefault((index, answer.seat), len(seat_indices)), call),
            )
            for answer in match.answers
            if (call := answer.reply.call)
        ]
        games.append([[request for _, request in step] for _, step in groupby(requests, lambda pair: pair[0])])
    return games


def create_peers(name: str, model: Any, requests: list[RecordedRequest]) -> dict[str, AbstractContextManager[Peer]]:
    """Return the machine's peer at each of its settings. None of them has started."""
    if model.device.type == "cuda":
        return {"transformers' continuous batching": start_continuous_batching(model)}
    seat_count = 1 + max(request.seat_index for request in requests)
    slot_tokens = 256 + max(request.call.prompt_tokens + request.call.reply_tokens for request in requests)
    return {
        "llama-server, a slot for each seat": start_llama_server(name, seat_count, slot_tokens, pins_slots=True),
        "llama-server, 4 slots": start_llama_server(name, 4, slot_tokens, pins_slots=False),
    }


def run(model: str = CPU_MODEL, workload: tuple[int, int] | None = None) -> dict[str, Any]:
    """Play the games, and then have each peer answer the same prompts, greedily and with no longer replies."""
    network, tokenizer = load_benchmark_model(model)
    game_count, max_tokens = workload or WORKLOADS[network.device.type]
    backend = LocalBackend(
        network.requires_grad_(False), tokenizer, keep_cache=True, cache_bytes=choose_cache_bytes(network)
    )
    policy = LanguagePolicy(AgentSpec(kind="local", model=model, temperature=0, max_tokens=max_tokens), backend)
    start_time = perf_counter()
    games = list_recorded_steps(play_games(policy, game_count))
    our_seconds = perf_counter() - start_time
    backend.clear_kv_cache()
    torch.cuda.empty_cache()

    requests = [request for steps in games for step in steps for request in step]
    peer_seconds = {}
    for label, starting_peer in tqdm(create_peers(model, network, requests).items(), "Peers", unit="peer"):
        with starting_peer as peer:
            start_time = perf_counter()
            replies = replay_games(peer, games)
            peer_seconds[label] = perf_counter() - start_time
    peer_name = min(peer_seconds, key=peer_seconds.__getitem__)
    calls = [request.call for request in requests]
    return {
        "ours": round(60 * game_count / our_seconds, 2),
        "peer": round(60 * game_count / peer_seconds[peer_name], 2),
        "ratio": round(peer_seconds[peer_name] / our_seconds, 2),
        "unit": "games a minute",
        "peer_name": peer_name,
        "seconds": round(our_seconds, 1),
        "peer_seconds": {label: round(seconds, 1) for label, seconds in peer_seconds.items()},
        "reused": round(sum(call.cached_tokens for call in calls) / sum(call.prompt_tokens for call in calls), 4),
        "reply_tokens": sum(call.reply_tokens for call in calls),
        "peer_reply_tokens": sum(len(reply) for _, reply in replies),
        "decisions": len(calls),
        "games": game_count,
        **describe_hardware(model),
    }
