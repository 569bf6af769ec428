"""The environment API gives the prompts, games and rewards that batch play and the trainer give."""

import json
import subprocess
import sys

import jsonschema
import pytest

from parlour_games.agents import AgentSpec, BackendUnavailableError, Completion, LanguagePolicy
from parlour_games.agents.token_estimates import estimate_prompt_tokens
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import InvalidInputError, Match, Status
from parlour_games.environment import Environment
from parlour_games.rewards import Episode, compute_scores
from parlour_games.rewards.episode import list_decisions
from tests.games.cases import every_game

REWARDS = {"win": 1, "f1": 1, "influence": 1, "format": 0.5}
SPEC = AgentSpec(kind="local", belief=True, intent=True, context=3200)


def play_to_end(environment, policy="naive"):
    """Return the reply text by prompt."""
    texts = {}
    while observations := environment.observe():
        replies = environment.sample_replies(policy)
        texts |= {json.dumps(observations[seat].messages): text for seat, text in replies.items()}
        environment.step(replies)
    return texts


class LookupBackend:
    context, count = 10**6, staticmethod(estimate_prompt_tokens)

    def __init__(self, texts):
        self.texts = texts

    def complete(self, prompts):
        return [Completion(prompt.create_call(self.texts[json.dumps(prompt.messages)]), 0) for prompt in prompts]


@every_game
def test_batch_play_sends_the_same_prompts_and_gives_the_same_game_and_scores(game):
    environment = Environment(game, seats=[1, 3], opponents="naive", agent=SPEC, rewards=REWARDS)
    environment.reset(7)
    model, seats = LanguagePolicy(SPEC, LookupBackend(play_to_end(environment))), environment.seats
    match = Match(game.setup(seed=7))
    play(match, {seat: model if seat in seats else BotPolicy("naive") for seat in match.seats})
    assert match.log == environment.match.log
    scores = compute_scores(Episode(match, seats, list_decisions(match, seats), {}), REWARDS)
    assert environment.compute_scores() == {name: scores[name] for name in REWARDS if name in scores}
    assert environment.compute_scores()["format"] == 0


def test_sampled_replies_satisfy_schemas():
    environment = Environment("one-night", agent=SPEC, rewards=REWARDS)
    observations = environment.reset(1)
    while observations:
        replies = environment.sample_replies("random")
        for seat, text in replies.items():
            jsonschema.validate(json.loads(text), observations[seat].schema)
        observations = environment.step(replies)


def test_invalid_text_plays_a_legal_move_and_is_penalised():
    environment = Environment("avalon", seats="Merlin", opponents="random", rewards={"format": 0.5})
    observations = environment.reset(1)
    while observations:
        observations = environment.step(dict.fromkeys(observations, "{\0\ud800"))
    assert {answer.reply.status for answer in environment.build_episode().answers} == {Status.INVALID}
    assert environment.compute_reward() == -0.5


def test_partial_reply_does_not_change_other_observations():
    environment = Environment("avalon")
    observations = environment.reset(1)
    while len(observations) < 2:
        observations = environment.step(environment.sample_replies("random"))
    seat, text = environment.sample_replies("random").popitem()
    del observations[seat]
    assert environment.fork().step({seat: text}) == observations


def test_fork_is_independent_and_reproduces_its_parent():
    environment = Environment("avalon", seats=1, opponents="naive")
    environment.reset(3)
    observations = environment.step(environment.sample_replies("naive"))
    fork, resampled_fork = environment.fork(), environment.fork(sampling_seed="other")
    play_to_end(fork)
    play_to_end(resampled_fork)
    assert environment.observe() == observations
    play_to_end(environment)
    assert environment.match.log == fork.match.log
    assert environment.match.log != resampled_fork.match.log


def test_observe_continues_after_opponent_outage():
    class UnreliablePolicy(BotPolicy):
        call_count = 0

        def answer(self, requests):
            self.call_count += 1
            if self.call_count == 9:
                raise BackendUnavailableError
            return super().answer(requests)

    unreliable, reliable = (
        Environment("avalon", seats=1, opponents=cls("naive")) for cls in (UnreliablePolicy, BotPolicy)
    )
    reliable.reset(1)
    play_to_end(reliable)
    unreliable.reset(1)
    with pytest.raises(BackendUnavailableError):
        play_to_end(unreliable)
    play_to_end(unreliable)
    assert unreliable.match.log == reliable.match.log


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seats": "wolves"}, "not a seat, role or side"),
        ({"seats": []}, "at least one seat"),
        ({"players": 3}, "players, not 3"),
        ({"opponents": "expert"}, "level is one of"),
        ({"agent": {"stile": "digest"}}, "stile"),
        ({"rewards": {"wins": 1}}, "no reward called 'wins'"),
        ({"rewards": {"judge": 1}}, "table of a recipe"),
        ({"rewards": {"format": -1}}, "above 0"),
        ({"rewards": {"influence": 1}}, "needs agent={'intent': True}"),
    ],
)
def test_invalid_argument_is_rejected(arguments, message):
    with pytest.raises(ValueError, match=message):
        Environment("avalon", **arguments)


@pytest.mark.parametrize("replies", [{}, "approve", {"Nobody": "approve"}, {"Alice": {"move": "approve"}}])
def test_invalid_step_changes_nothing(replies):
    environment = Environment("avalon", seats="Alice", opponents="random")
    observations = environment.reset(1)
    with pytest.raises(InvalidInputError, match="replies"):
        environment.step(replies)
    assert environment.observe() == observations


def test_environment_imports_neither_django_nor_torch():
    code = "import sys; from parlour_games.environment import Environment; Environment('avalon').reset(1)"
    subprocess.run([sys.executable, "-c", f"{code}; assert not {{'django', 'torch'}} & {{*sys.modules}}"], check=True)
