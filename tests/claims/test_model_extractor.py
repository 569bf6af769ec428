"""The model-based claim extractor and `parlour claims`."""

import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from parlour.agents.models import Agent
from parlour_games.agents.claim_extractor import ModelExtractor, build_claims_schema
from parlour_games.claims import Claim, ClaimKind
from parlour_games.engine import InvalidInputError
from parlour_games.inference.lark_grammar import LarkGrammar
from tests.agents.helpers import ScriptedServer, build_chat_response, create_stub_policy
from tests.claims.labelled_messages import get_default_vocabulary

VOCABULARY = get_default_vocabulary("werewolf")


def extract_from_reply(*rows):
    items = [dict(zip(("source", "kind", "subject", "value"), row.split(), strict=True)) for row in rows]
    return ModelExtractor(create_stub_policy(json.dumps({"claims": items})))("Je suis la voyante.", "Erin", VOCABULARY)


def run_command(*arguments):
    output = StringIO()
    call_command("claims", *arguments, stdout=output)
    return output.getvalue()


def test_model_reply_becomes_claims():
    assert extract_from_reply("Erin role Erin Seer", "Erin check Alice wolves", "Erin pledge none Alice") == (
        Claim(ClaimKind.ROLE, "Erin", "Seer"),
        Claim(ClaimKind.CHECK, "Alice", "wolves"),
        Claim(ClaimKind.PLEDGE, "Alice", "Alice"),
    )


def test_claim_from_another_source_is_hearsay():
    assert extract_from_reply("Bob role Bob Seer") == (
        Claim.create_hearsay("Bob", Claim(ClaimKind.ROLE, "Bob", "Seer")),
    )


@pytest.mark.parametrize(
    "row", ["Erin role Bob Seer", "Erin check Bob Seer", "Zed role Zed Seer", "Erin guess Bob good"]
)
def test_inconsistent_claim_is_dropped(row):
    assert extract_from_reply(row) == ()


def test_reply_without_claims_is_an_error():
    with pytest.raises(InvalidInputError, match="no list of claims"):
        ModelExtractor(create_stub_policy("Sorry."))("Hello.", "Erin", VOCABULARY)


def test_schema_compiles_to_a_grammar():
    assert "Alice" in LarkGrammar(build_claims_schema(VOCABULARY)).text


def test_command_prints_claims_as_json(db):
    output = run_command("Seer here. Alice came up red last night.", "--game=werewolf", "--speaker=bob", "--json")
    assert json.loads(output)["claims"] == [
        {"kind": "role", "subject": "Bob", "value": "Seer"},
        {"kind": "check", "subject": "Alice", "value": "wolves"},
    ]


def test_command_asks_a_remote_agent(db):
    reply = {"claims": [{"source": "Bob", "kind": "check", "subject": "Alice", "value": "wolves"}]}
    with ScriptedServer() as server:
        server.script = lambda body: build_chat_response(json.dumps(reply))
        Agent.objects.create(name="remote", config=server.build_spec().model_dump())
        try:
            output = run_command("Alice est un loup.", "--game=werewolf", "--speaker=Bob", "--agent=remote")
        finally:
            server.shutdown()
    assert output.split() == ["check", "Alice", "wolves"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("Hi", "--speaker=Zed"), "not one of: Alice"),
        (("x" * 10_001, "--speaker=Bob"), "the limit is 10,000"),
        (("Hi", "--speaker=Bob", "--agent=strong"), "the agent is a bot"),
    ],
    ids=["speaker", "length", "agent"],
)
def test_command_refuses_invalid_input(db, arguments, message):
    with pytest.raises(CommandError, match=message):
        run_command(*arguments, "--game=werewolf")
