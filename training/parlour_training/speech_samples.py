"""Sample messages from a model whose task has no speech. It still speaks at a table, where it may loop."""

from collections.abc import Iterable
from random import Random

from parlour_games.agents import AgentSpec, make_policy
from parlour_games.batch import collect_replies, play
from parlour_games.engine import Match
from parlour_games.measures.degeneracy import ClassifiedMessage, classify_messages
from parlour_games.registry import get_game
from parlour_training.opponents import SidePolicies
from parlour_training.recipe import Task
from parlour_training.rollouts import HELD_OUT_PREFIX, assign_by_side, find_matching_seats

CANDIDATE_COUNT = 3
"""A message is drawn from this many first ones of the trained seats, whose prompts are short."""


def sample_table_speech(task: Task, model: SidePolicies, deal_indices: Iterable[int]) -> list[ClassifiedMessage]:
    """Return one message of `model` per deal, in place of a bot's, under the game's default options."""
    game, bots, speakers = get_game(task.game), make_policy(AgentSpec()), {}
    for index in deal_indices:
        match = play(Match(game.setup(task.players, f"{HELD_OUT_PREFIX}/speech/{index}")), bots)
        seats = find_matching_seats(match, task.trained) or match.seats
        if messages := [message for message in classify_messages(match) if message.seat in seats]:
            step, seat, *_ = Random(index).choice(messages[:CANDIDATE_COUNT])
            speakers[match.fork(step)] = step, seat
    replies = collect_replies(
        (match, ask, assign_by_side(match, model)[seat] if ask.seat == seat else bots)
        for match, (_, seat) in speakers.items()
        for ask in (match.step.asks if match.step else ())
    )
    for match in speakers:
        match.advance(replies[match])
    return [
        message
        for match, speaker in speakers.items()
        for message in classify_messages(match)
        if (message.step, message.seat) == speaker
    ]
