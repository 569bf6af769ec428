"""Demonstrations: stored decisions as chat messages."""

import json
from dataclasses import replace

import pytest

from parlour_games.agents import AgentSpec, Completion
from parlour_games.agents.demonstrations import iterate_decisions, iterate_demonstrations
from parlour_games.agents.prompts import preview_prompt
from parlour_games.agents.reply_schema import ReplySchema
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Call, InvalidInputError, Match, Record, Status
from parlour_games.registry import GAMES

SCAFFOLDED_SPEC = AgentSpec(belief=True, intent=True, odds=True, forecast=True)


class PromptRecordingPolicy(BotPolicy):
    """Plays as a bot, and records the prompt that a model would have had for each request."""

    def __init__(self):
        super().__init__("naive")
        self.prompts = []

    def answer(self, requests):
        self.prompts += [preview_prompt(AgentSpec(), request).messages for request in requests]
        return super().answer(requests)


def play_avalon():
    return play(Match(GAMES["avalon"].setup(seed=1)), BotPolicy("naive"))


@pytest.mark.parametrize("game", GAMES)
def test_prompts_equal_those_at_the_time_of_play(game):
    policy = PromptRecordingPolicy()
    record = play(Match(GAMES[game].setup(seed=3)), policy)
    assert [messages[:-1] for _, messages in iterate_demonstrations(record)] == policy.prompts


@pytest.mark.parametrize("game", GAMES)
def test_replies_parse_to_the_stored_moves(game):
    record = play(Match(GAMES[game].setup(seed=3)), BotPolicy("naive"))
    for (request, answer), (_, messages) in zip(iterate_decisions(record), iterate_demonstrations(record), strict=True):
        text = messages[-1]["content"]
        reply = ReplySchema(AgentSpec(), request).parse_reply(Completion(Call([], text), 0), text)
        assert reply.move == answer.reply.move


def test_scaffolds_are_requested_only_where_the_player_stated_them():
    demonstrations = list(iterate_demonstrations(play_avalon(), SCAFFOLDED_SPEC))
    replies = [json.loads(messages[-1]["content"]) for _, messages in demonstrations]
    assert any("intent" in reply and "suspects" in reply for reply in replies)
    for (answer, messages), reply in zip(demonstrations, replies, strict=True):
        assert None not in reply.values()
        assert reply.get("intent") == answer.reply.intent
        assert ('"intent":' in messages[-2]["content"]) == ("intent" in reply)
        assert "suspects" not in reply or tuple(reply["suspects"]) == answer.reply.belief.suspects


def test_recorded_call_keeps_its_prompt_unless_a_spec_is_given():
    record = play_avalon()
    record.answers[0].reply.call = Call([{"role": "user", "content": "recorded prompt"}], "recorded reply")
    recorded_messages = next(iterate_demonstrations(record)).messages
    assert [message["content"] for message in recorded_messages] == ["recorded prompt", "recorded reply"]
    assert next(iterate_demonstrations(record, AgentSpec())).messages[0]["role"] == "system"


@pytest.mark.parametrize("status", [Status.INVALID, Status.STAND_IN, Status.FORCED])
def test_substituted_moves_are_omitted(status):
    record = play_avalon()
    record.answers[0].reply.status = status
    assert record.answers[0] not in [answer for _, answer in iterate_decisions(record)]


def test_record_that_differs_from_the_rules_is_rejected():
    match = play_avalon()
    record = Record(replace(match.setup, seed="another deal"), match.log, match.answers)
    with pytest.raises(InvalidInputError, match="Step 0: the stored events differ"):
        next(iterate_decisions(record))
