"""The peers of `parlour bench rollout`: servers that answer the recorded requests of whole games."""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch
from transformers import ContinuousBatchingConfig, GenerationConfig

from parlour_games.engine import Call
from parlour_games.errors import ConfigurationError
from parlour_games.inference.lark_grammar import FREE_TEXT_MARKER, LarkGrammar, Schema

GBNF_STRING = r'"\"" ([^"\\\x00-\x1F\x7F] | "\\" ["\\n])* "\""'


class RecordedRequest(NamedTuple):
    game_index: int
    seat_index: int
    """Among all the model's seats, in all games."""
    call: Call


class Peer(Protocol):
    def submit_request(self, request: RecordedRequest) -> None: ...

    def wait_for_reply(self) -> tuple[RecordedRequest, list[int]]:
        """Return any finished request, with its reply's token ids."""


def replay_games(peer: Peer, games: Sequence[list[list[RecordedRequest]]]) -> list[tuple[RecordedRequest, list[int]]]:
    """Send each game's steps in order, with all games at once. A game waits only for its own step."""
    remaining_steps, pending_counts, replies = [iter(steps) for steps in games], [0] * len(games), []

    def submit_next_step(game_index: int) -> None:
        for request in next(remaining_steps[game_index], ()):
            pending_counts[game_index] += 1
            peer.submit_request(request)

    for game_index in range(len(games)):
        submit_next_step(game_index)
    while any(pending_counts):
        replies.append(peer.wait_for_reply())
        game_index = replies[-1][0].game_index
        pending_counts[game_index] -= 1
        if not pending_counts[game_index]:
            submit_next_step(game_index)
    return replies


class GbnfGrammar(LarkGrammar):
    """The same reply grammar in llama.cpp's notation."""

    def __init__(self, schema: Schema) -> None:
        super().__init__(schema)
        self.text = re.sub(r"(?m)^(\w+):", r"\1 ::=", self.text.replace("start:", "root:", 1))

    def compile_value(self, schema: Schema) -> tuple[str, str]:
        if schema.get("type") == "string" and "enum" not in schema:
            return self.add_rule(GBNF_STRING), f'"{FREE_TEXT_MARKER}"'
        return super().compile_value(schema)


class LlamaServerPeer:
    """With `pins_slots`, each seat has its own slot. Otherwise the server picks the slot with the longest prefix."""

    def __init__(self, client: Any, executor: ThreadPoolExecutor, pins_slots: bool) -> None:
        self._client, self._executor, self._pins_slots = client, executor, pins_slots
        self._futures: dict[Future[Any], RecordedRequest] = {}

    def submit_request(self, request: RecordedRequest) -> None:
        call = request.call
        assert call.schema is not None
        body = {
            "prompt": call.prompt_ids,
            "grammar": GbnfGrammar(call.schema).text,
            "n_predict": call.reply_tokens,
            "temperature": 0,
            "cache_prompt": True,
            "return_tokens": True,
            "response_fields": ["tokens"],
            "id_slot": request.seat_index if self._pins_slots else -1,
        }
        self._futures[self._executor.submit(self._client.post, "/completion", json=body)] = request

    def wait_for_reply(self) -> tuple[RecordedRequest, list[int]]:
        future = wait(self._futures, return_when=FIRST_COMPLETED).done.pop()
        if (response := future.result()).is_error and "Failed to parse" in response.text:
            return self._futures.pop(future), []  # It wrote the reply, but `n_predict` cut a character in two.
        if response.is_error:
            raise ConfigurationError(f"llama-server refused a request: {response.text[:300]}")
        return self._futures.pop(future), response.json()["tokens"]


@contextmanager
def start_llama_server(model: str, slot_count: int, slot_tokens: int, pins_slots: bool) -> Iterator[LlamaServerPeer]:
    """Serve `model` in float32, with as many threads as torch uses."""
    # GPU images have neither Django nor these libraries, and use the other peer.
    import httpx2

    from parlour.operations.ports import LOOPBACK, find_free_port, run_server_process
    from parlour_bench.gguf_writer import write_gguf

    if not shutil.which("llama-server"):
        raise ConfigurationError("This benchmark needs llama-server on PATH. conda-forge has it, as llama.cpp.")
    with tempfile.TemporaryDirectory() as directory:
        port = find_free_port()
        command = ["llama-server", "--model", write_gguf(model, Path(directory, "model.gguf"), "float32")]
        command += ["--host", LOOPBACK, "--port", str(port), "--threads", str(torch.get_num_threads())]
        command += ["--parallel", str(slot_count), "--ctx-size", str(slot_count * slot_tokens)]
        with (
            run_server_process(command, port, stderr=subprocess.DEVNULL),
            httpx2.Client(base_url=f"http://{LOOPBACK}:{port}", timeout=600, trust_env=False) as client,
            ThreadPoolExecutor(64) as executor,
        ):
            while client.get("/health").is_server_error:
                time.sleep(0.1)
            yield LlamaServerPeer(client, executor, pins_slots)


class ContinuousBatchingPeer:
    """transformers' continuous batching. It has no grammars, so it writes as many tokens as the recorded reply has."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager
        self._requests: dict[str, RecordedRequest] = {}

    def submit_request(self, request: RecordedRequest) -> None:
        call = request.call
        self._requests[self._manager.add_request(call.prompt_ids, max_new_tokens=call.reply_tokens)] = request

    def wait_for_reply(self) -> tuple[RecordedRequest, list[int]]:
        result = next(iter(self._manager))
        if result.error:
            raise ConfigurationError(f"Continuous batching failed: {result.error}")
        return self._requests.pop(result.request_id), result.generated_tokens


@contextmanager
def start_continuous_batching(model: Any, **settings: Any) -> Iterator[ContinuousBatchingPeer]:
    """`settings` are those of `ContinuousBatchingConfig`."""
    generation_config = GenerationConfig(do_sample=False, eos_token_id=-1)
    config = ContinuousBatchingConfig(**settings)
    with model.continuous_batching_context_manager(generation_config, continuous_batching_config=config) as manager:
        yield ContinuousBatchingPeer(manager)
