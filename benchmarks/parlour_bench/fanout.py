"""WebSocket fan-out benchmark: server CPU per delivered event, against standard Channels sending the same frames.

Parlour's time includes loading and rendering each move once for all clients, whereas the baseline receives rendered
frames. A small client count therefore shows that fixed cost, and a large one shows the cost per socket.
"""

import asyncio
import gc
import os
import shutil
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from math import ceil
from typing import Any

import uvloop
from channels_redis.core import RedisChannelLayer
from websockets.asyncio.client import ClientConnection, connect

from parlour.agents.models import Agent
from parlour.live.lobby import create_table
from parlour.live.rendering import render_for_audience
from parlour.matches.access import Audience
from parlour.matches.models import Match
from parlour.operations.ports import LOOPBACK, find_free_port, run_server_process
from parlour_bench import channels_baseline
from parlour_bench.harness import (
    advance_one_step,
    build_parlour_command,
    compute_percentile_ms,
    get_cpu_seconds,
    run_in_temporary_home,
)
from parlour_games.engine import PUBLIC, InvalidInputError
from parlour_games.registry import GAMES

LARGE_CLIENT_COUNT, SMALL_CLIENT_COUNT = 3000, 50
EVENT_COUNT = 40
MAX_BASELINE_DELIVERIES = 24_000
"""Limits the slow baseline's run time. The small pool still gets every event, since CPU time has 10 ms resolution."""
IDLE_SECONDS = 3
SEED = 1
SPECTATOR = Audience(PUBLIC, is_player=False, sees_identities=True)


class WebSocketClientPool:
    """WebSocket clients that record each received frame and its arrival time."""

    def __init__(self, client_count: int) -> None:
        self.size = client_count
        self.sockets: list[ClientConnection] = []
        self.reader_tasks: list[asyncio.Task] = []
        self.arrivals: list[tuple[float, bytes]] = []
        self.all_received_event = asyncio.Event()
        self.delays: list[float] = []
        self.mismatch_count = 0

    async def connect_all(self, url: str, expect_initial_frame: bool) -> None:
        async def connect_client() -> None:
            socket = await connect(url, compression=None, ping_interval=None, proxy=None, open_timeout=120)
            if expect_initial_frame:
                await socket.recv()
            self.sockets.append(socket)
            self.reader_tasks.append(asyncio.create_task(self.read_frames(socket)))

        for _ in range(self.size // 50):
            await asyncio.gather(*(connect_client() for _ in range(50)))
        gc.collect()
        gc.freeze()

    async def read_frames(self, socket: ClientConnection) -> None:
        while True:
            frame = await socket.recv(decode=False)
            self.arrivals.append((time.perf_counter(), frame))
            if len(self.arrivals) == len(self.sockets):
                self.all_received_event.set()

    async def trigger_and_receive(self, trigger: Callable[[], Awaitable[object]]) -> list[bytes]:
        """Await `trigger()`, and return the frames received once every client has one or the timeout expires."""
        self.arrivals.clear()
        self.all_received_event.clear()
        start = time.perf_counter()
        await trigger()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.all_received_event.wait(), 20)
        self.delays += [arrival_time - start for arrival_time, _ in self.arrivals]
        return [frame for _, frame in self.arrivals]

    def count_mismatches(self, received_frames: list[bytes], frame: str) -> None:
        self.mismatch_count += self.size - received_frames.count(frame.encode())

    def disconnect_all(self) -> None:
        for reader, socket in zip(self.reader_tasks, self.sockets, strict=True):
            reader.cancel()
            socket.transport.abort()

    def summarize_results(self, cpu_seconds: float, idle_cpu: float) -> dict[str, Any]:
        return {
            "cpu_us": round(1e6 * cpu_seconds / len(self.delays), 1),
            "idle_cpu_ms_per_second": round(1000 * idle_cpu),
            "p50_ms": compute_percentile_ms(self.delays, 50),
            "p99_ms": compute_percentile_ms(self.delays, 99),
            "delivered": len(self.delays),
            "lost_or_out_of_order": self.mismatch_count,
        }


async def measure_idle_cpu(*pids: int) -> float:
    """Return the fraction of a core that the processes `pids` use over `IDLE_SECONDS`."""
    cpu_before = get_cpu_seconds(*pids)
    await asyncio.sleep(IDLE_SECONDS)
    return (get_cpu_seconds(*pids) - cpu_before) / IDLE_SECONDS


async def measure_parlour(match: Match, frames: list[str], client_count: int) -> dict[str, Any]:
    """Measure Parlour's web server, and append each frame that it should send to `frames`."""
    port, clients = find_free_port(), WebSocketClientPool(client_count)
    rendered = await asyncio.to_thread(render_for_audience, match, SPECTATOR)
    with run_server_process(build_parlour_command("web", "--port", port), port) as server:
        url = f"ws://{LOOPBACK}:{port}/ws/matches/{match.code}/"
        stalled_socket = await connect(url, ping_interval=None, proxy=None)
        stalled_socket.transport.pause_reading()
        await clients.connect_all(url, expect_initial_frame=True)
        idle_cpu, cpu_before = await measure_idle_cpu(server.pid), get_cpu_seconds(server.pid)
        for _ in range(EVENT_COUNT):
            received_frames = await clients.trigger_and_receive(lambda: asyncio.to_thread(advance_one_step, match))
            previous, rendered = rendered, await asyncio.to_thread(render_for_audience, match, SPECTATOR)
            frames.append(rendered.build_update_frame(previous.parts, len(previous.lines)))
            clients.count_mismatches(received_frames, frames[-1])
        cpu_seconds = get_cpu_seconds(server.pid) - cpu_before
        stalled_socket.transport.abort()
        clients.disconnect_all()
    return clients.summarize_results(cpu_seconds, idle_cpu)


async def measure_baseline(frames: list[str], client_count: int) -> dict[str, Any]:
    """Measure the CPU time of Daphne and Redis. The sender's time is excluded, which favours the baseline."""
    port, redis_port, clients = find_free_port(), find_free_port(), WebSocketClientPool(client_count)
    url = f"redis://{LOOPBACK}:{redis_port}"
    application = f"{channels_baseline.__name__}:application"
    daphne_command = [sys.executable, "-m", "daphne", "-v", "0", "-b", LOOPBACK, "-p", str(port), application]
    redis_command = ["redis-server", "--bind", LOOPBACK, "--port", str(redis_port), "--save", ""]
    with (
        run_server_process(redis_command, redis_port) as redis,
        run_server_process(daphne_command, port, env=os.environ | {"STOCK_REDIS_URL": url}) as server,
    ):
        layer = RedisChannelLayer(**channels_baseline.build_layer_config(url))
        await clients.connect_all(f"ws://{LOOPBACK}:{port}/", expect_initial_frame=False)
        idle_cpu, cpu_before = await measure_idle_cpu(server.pid, redis.pid), get_cpu_seconds(server.pid, redis.pid)
        for frame in frames[:: ceil(EVENT_COUNT * client_count / MAX_BASELINE_DELIVERIES)]:
            send = partial(layer.group_send, channels_baseline.GROUP_NAME, {"type": "frame", "text": frame})
            clients.count_mismatches(await clients.trigger_and_receive(send), frame)
        cpu_seconds = get_cpu_seconds(server.pid, redis.pid) - cpu_before
        clients.disconnect_all()
        server.kill()
    return clients.summarize_results(cpu_seconds, idle_cpu)


def compare_with_baseline(client_count: int) -> dict[str, Any]:
    """Measure both servers on the same game, which lasts more than `EVENT_COUNT` steps."""
    avalon = GAMES["avalon"]
    match = create_table(avalon, [Agent.objects.get_by_name("strong")] * 10, host=None, setup=avalon.setup(10, SEED))
    frames: list[str] = []
    parlour_result = uvloop.run(measure_parlour(match, frames, client_count))
    baseline_result = uvloop.run(measure_baseline(frames, client_count))
    return {
        "ours": parlour_result["cpu_us"],
        "peer": baseline_result["cpu_us"],
        "ratio": round(baseline_result["cpu_us"] / parlour_result["cpu_us"], 1),
        "unit": "microseconds of server CPU per delivered event",
        "spectators": client_count,
        "frame_bytes": sum(map(len, frames)) // len(frames),
        "ours_detail": parlour_result,
        "peer_detail": baseline_result,
    }


def run_measurements() -> dict[str, Any]:
    return compare_with_baseline(LARGE_CLIENT_COUNT) | {"small_crowd": compare_with_baseline(SMALL_CLIENT_COUNT)}


def run() -> dict[str, Any]:
    if not shutil.which("redis-server"):
        raise InvalidInputError("The peer in this benchmark needs redis-server on the PATH.")
    return run_in_temporary_home(__name__, PARLOUR_PACE="0")
