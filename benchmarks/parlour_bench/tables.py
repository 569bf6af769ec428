"""Move latency benchmark: the time from a human's move to its WebSocket delivery, with 100 live bot games."""

import statistics
import time
from contextlib import ExitStack
from itertools import cycle
from typing import Any

import httpx2
from django.db.models import Sum
from rest_framework.authtoken.models import Token
from websockets.sync.client import connect

from parlour.accounts.models import User
from parlour.agents.models import Agent
from parlour.live.lobby import create_table
from parlour.matches.models import Match
from parlour.operations.ports import LOOPBACK, find_free_port, run_server_process
from parlour_bench.harness import build_parlour_command, compute_percentile_ms, run_in_temporary_home
from parlour_games.registry import GAMES

BOT_GAME_COUNT = 100
MOVE_COUNT = 100


def run_measurements() -> dict[str, Any]:
    port, bot, games = find_free_port(), Agent.objects.get_by_name("strong"), cycle(GAMES.values())
    users = [User.objects.create_user(f"player-{index}") for index in range(10)]
    tokens = [Token.objects.create(user=user).key for user in users]
    delays, live_counts = [], []
    with run_server_process(build_parlour_command("up", "--port", port), port), ExitStack() as stack:

        def connect_spectator(match: Match) -> Any:
            url = f"ws://{LOOPBACK}:{port}/ws/matches/{match.code}/"
            return stack.enter_context(connect(url, proxy=None, max_queue=None))

        def replenish_bot_games() -> None:
            """Start bot games up to `BOT_GAME_COUNT`. Each has a spectator, so that its steps are rendered too."""
            live_counts.append(Match.objects.filter(state=Match.State.LIVE, has_people=False).count())
            for _ in range(BOT_GAME_COUNT - live_counts[-1]):
                game = next(games)
                connect_spectator(create_table(game, [bot] * game.default_size, host=None))

        replenish_bot_games()
        time.sleep(10)
        match = create_table(
            GAMES["avalon"], users, host=None, options={"discussion": "per_mission", "discussion_rounds": 10}
        )
        socket = connect_spectator(match)
        client = stack.enter_context(httpx2.Client(base_url=f"http://{LOOPBACK}:{port}/api/v1/", trust_env=False))
        step_count, start_time = Match.objects.aggregate(n=Sum("step"))["n"], time.perf_counter()
        for step in range(MOVE_COUNT):
            time.sleep(0.3)
            replenish_bot_games()
            message, headers = f"Move number {step}.", {"Authorization": f"Token {tokens[step % 10]}"}
            start = time.perf_counter()
            client.post(
                f"tables/{match.code}/answer/", json={"step": step, "move": message}, headers=headers
            ).raise_for_status()
            while message not in socket.recv(10):
                pass
            delays.append(time.perf_counter() - start)
        step_count = Match.objects.aggregate(n=Sum("step"))["n"] - step_count - MOVE_COUNT
        return {
            "p50_ms": compute_percentile_ms(delays, 50),
            "p95_ms": compute_percentile_ms(delays, 95),
            "moves": MOVE_COUNT,
            "live_bot_games": round(statistics.mean(live_counts[1:])),
            "bot_steps_a_second": round(step_count / (time.perf_counter() - start_time), 1),
        }


def run() -> dict[str, Any]:
    return run_in_temporary_home(__name__)
