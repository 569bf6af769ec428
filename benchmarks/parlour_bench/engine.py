"""Engine throughput benchmark: decisions per second, with prompts, in Werewolf and in TextArena's SecretMafia-v0.

Both play whole games sequentially, including setup, with random legal moves and 200-character speeches. They alternate
in one process and are measured in CPU time, so that other load on the machine affects both equally.
"""

__lazy_modules__ = ["textarena"]

import gc
import tracemalloc
from collections.abc import Callable
from importlib.metadata import version
from random import Random
from statistics import median
from time import process_time
from typing import Any, NamedTuple

import textarena

from parlour_games.agents import AgentSpec
from parlour_games.agents.backend import Messages
from parlour_games.agents.prompts import render_prompt
from parlour_games.agents.reply_schema import ReplySchema
from parlour_games.engine import Ask, Match, Move, Reply, Text
from parlour_games.werewolf import WEREWOLF
from parlour_games.werewolf.state import ABSTAIN

SPEECH = ("I have been listening to everyone, and one story does not add up for me. " * 3)[:199] + "."
SPEC = AgentSpec.model_validate({"kind": "local", "model": "any"})
"""A model agent with the default prompts. No model is loaded."""
UNLIMITED_PROMPT_BUDGET = 10**9

MoveFunction = Callable[[Match, Ask, Random], Move]


class GameTotals(NamedTuple):
    decisions: int
    characters: int
    """Total length of all prompts."""


def count_characters(messages: Messages) -> int:
    return len(messages[0]["content"]) + len(messages[1]["content"])


def choose_random_move(match: Match, ask: Ask, rng: Random) -> Move:
    return SPEECH if isinstance(ask.field, Text) else ask.field.sample_value(rng)


def choose_no_death_move(match: Match, ask: Ask, rng: Random) -> Move:
    """Return a move that eliminates no player: the Guard shields the victim, the Witch passes, and voters abstain."""
    if ask.kind in ("bite", "shield"):
        return match.seats[match.get_view().get_projection(WEREWOLF.board).phase.round % 2]
    return {"potion": "pass", "vote": ABSTAIN}.get(ask.kind) or choose_random_move(match, ask, rng)


def play_parlour_game(
    match: Match, rng: Random, choose_move: MoveFunction = choose_random_move, prompts: bool = True
) -> GameTotals:
    """Play `match` to its end. If `prompts`, render a model agent's prompt for every ask, including probes."""
    decisions = characters = 0
    while step := match.step:
        replies = {}
        for ask in step.asks:
            if prompts:
                request = match.build_request(ask)
                characters += count_characters(
                    render_prompt(
                        SPEC, request, ReplySchema(SPEC, request), UNLIMITED_PROMPT_BUDGET, count_characters
                    ).messages
                )
            replies[ask.seat] = Reply(choose_move(match, ask, rng))
        decisions += len(replies)
        match.advance(replies)
    return GameTotals(decisions, characters)


def play_textarena_game(seed: int, rng: Random) -> GameTotals:
    """Play one game in the environment as registered, whose observation is the whole prompt."""
    env = textarena.make("SecretMafia-v0")
    env.reset(num_players=7, seed=seed)
    state, decisions, characters, done = env.state.game_state, 0, 0, False
    while not done:
        _, prompt = env.get_observation()
        is_discussion = state["phase"].name == "DAY_DISCUSSION"
        done, _ = env.step(SPEECH if is_discussion else f"[{rng.choice(state['alive_players'])}]")
        decisions, characters = decisions + 1, characters + len(prompt)
    return GameTotals(decisions, characters)


def measure_throughput(play_game: Callable[[int, Random], GameTotals], game_count: int) -> tuple[float, float]:
    """Return (decisions per CPU second, mean prompt length) over `game_count` games."""
    rng, start = Random(0), process_time()
    totals = [play_game(seed, rng) for seed in range(game_count)]
    seconds, decisions = process_time() - start, sum(game.decisions for game in totals)
    return decisions / seconds, sum(game.characters for game in totals) / decisions


def measure_long_game(days: int) -> dict[str, float]:
    """Return the cost per decision in a game of `days` days. `bytes` is peak memory divided by the decision count."""

    def play_game(seed: int, rng: Random) -> GameTotals:
        return play_parlour_game(
            Match(WEREWOLF.setup(9, seed, {"guard": True, "max_days": days})), rng, choose_no_death_move
        )

    rate, characters = max(measure_throughput(play_game, max(90 // days, 1)) for _ in range(3))
    gc.collect()
    tracemalloc.start()
    decisions = play_game(0, Random(0)).decisions
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "decisions": decisions,
        "microseconds": 1e6 / rate,
        "bytes": peak_bytes / decisions,
        "prompt_characters": characters,
    }


def run(games: int = 100, repetition_count: int = 7, days: int = 3) -> dict[str, Any]:
    """Measure `repetition_count` repetitions of `games` games. The top-level result uses both games' default options.

    SecretMafia has three discussion rounds per day and Werewolf has one, so `same_talk` sets Werewolf to three.
    `no_prompts` measures only the rules and the record.
    """

    def make_game_function(rounds: int = 1, prompts: bool = True) -> Callable[[int, Random], GameTotals]:
        options = {"discussion_rounds": rounds} if rounds > 1 else {}
        return lambda seed, rng: play_parlour_game(Match(WEREWOLF.setup(9, seed, options)), rng, prompts=prompts)

    game_functions = {
        "peer": play_textarena_game,
        "ours": make_game_function(),
        "same_talk": make_game_function(rounds=3),
        "no_prompts": make_game_function(prompts=False),
    }
    # Discard the first repetition, a warm-up that loads modules and fills caches.
    _, *repetitions = [
        {name: measure_throughput(play_game, games) for name, play_game in game_functions.items()}
        for _ in range(repetition_count + 1)
    ]
    rates = {name: median(repetition[name][0] for repetition in repetitions) for name in game_functions}
    short, long = measure_long_game(days), measure_long_game(10 * days)
    return {
        "ours": round(rates["ours"]),
        "peer": round(rates["peer"]),
        "ratio": round(rates["ours"] / rates["peer"], 2),
        "unit": "decisions per second of CPU time",
        "peer_name": f"TextArena {version('textarena')}, SecretMafia-v0",
        **{
            name: {"ours": round(rates[name]), "ratio": round(rates[name] / rates["peer"], 2)}
            for name in ("same_talk", "no_prompts")
        },
        "prompt_characters": {name: round(repetitions[0][name][1]) for name in game_functions},
        "ten_times_as_long": {
            key: {
                "short": round(short[key], 1),
                "long": round(long[key], 1),
                "growth": round(long[key] / short[key], 2),
            }
            for key in short
        },
    }
