"""The remote backend against a scripted server. `test_llama_server` uses a real server."""

import json
import logging
import traceback
from io import StringIO
from itertools import chain, repeat
from threading import Barrier, Event, Lock

import pytest
from django.core.management import call_command

from parlour.agents.models import Agent
from parlour_games.agents import BackendUnavailableError, ConfigurationError, Prompt, make_policy
from parlour_games.agents.remote import get_remote_backend
from parlour_games.batch import play, play_many
from parlour_games.engine import Status
from parlour_games.inference.lark_grammar import LarkGrammar
from parlour_games.serial import dump_reply
from tests.agents.helpers import (
    build_chat_response,
    build_error_response,
    create_match,
    find_request,
    respond_with_valid_json,
)

API_KEY = "sk-test-0123456789abcdef"
APPROVE_RESPONSE = build_chat_response('{"move": "approve"}')


def request_vote(endpoint, *responses, after=0, **settings):
    """Return the reply to one vote request. The server sends `responses` in order, then repeats the last."""
    if responses:
        script = chain(responses, repeat(responses[-1]))
        endpoint.script = lambda body: next(script)
    return make_policy(endpoint.build_spec(**settings)).answer([find_request("vote", after=after)])[0]


def create_matches(policy, count):
    return [(match, dict.fromkeys(match.seats, policy)) for match in map(create_match, range(count))]


def test_request_contains_settings_and_no_unrelated_api_key(endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    reply = request_vote(endpoint, temperature=0.5, top_p=0.9, max_tokens=77, reasoning_effort="low")
    [body] = endpoint.bodies
    assert [body[name] for name in ("temperature", "top_p", "max_tokens", "reasoning_effort")] == [0.5, 0.9, 77, "low"]
    assert reply.call.messages == body["messages"]
    assert reply.call.prompt_tokens == 11
    assert reply.call.reply_tokens == 5
    assert endpoint.keys == ["Bearer none"]
    assert "top_k" not in body


def test_vllm_token_ids_and_context_length_are_used(endpoint):
    models = [{"id": "scripted", "owned_by": "vllm", "max_model_len": 1500}, {"id": "lora", "max_model_len": None}]
    endpoint.models = 200, {"data": models}
    status, data = build_chat_response('{"move": "reject"}', reasoning="Hm.")
    data["choices"][0] |= {"token_ids": [4, 5], "logprobs": {"content": [{"logprob": -0.5}, {"logprob": 0.0}]}}
    reply = request_vote(endpoint, (status, data | {"prompt_token_ids": [1, 2]}), after=30)
    assert endpoint.bodies[0]["return_token_ids"]
    assert reply.call.dropped_lines
    assert reply.thought == "Hm."
    assert reply.call.prompt_ids == [1, 2]
    assert reply.call.reply_ids == [4, 5]
    assert reply.call.logprobs == [-0.5, 0.0]


def test_vllm_receives_the_training_grammar_with_schema_fallback(endpoint):
    endpoint.models = 200, {"data": [{"id": "scripted", "owned_by": "vllm"}]}
    call = request_vote(endpoint, APPROVE_RESPONSE).call
    assert endpoint.bodies[0]["structured_outputs"] == {"grammar": LarkGrammar(call.schema).text}

    unsupported_prompt = Prompt(call.messages, {"type": "null"}, 0, 8)
    get_remote_backend(endpoint.build_spec()).complete([unsupported_prompt])
    assert (
        request_vote(endpoint, build_error_response(400, "Invalid grammar specification."), APPROVE_RESPONSE).status
        == Status.OK
    )
    sent = [body.keys() & {"structured_outputs", "response_format"} for body in endpoint.bodies]
    assert sent == [{"structured_outputs"}, {"response_format"}] * 2


def test_play_valid_rate_excludes_bot_opponents(db, endpoint):
    endpoint.script = lambda body: build_chat_response("No idea.")
    Agent.objects.create(name="mute", config=endpoint.build_spec().model_dump())
    call_command("play", "one-night", "--seed=1", "--agent=1=mute", "--json", stdout=(out := StringIO()))
    assert json.loads(out.getvalue())["valid_rate"] == 0


def test_rate_limits_and_server_errors_are_retried(endpoint):
    reply = request_vote(
        endpoint, build_error_response(429, "Slow down"), build_error_response(503, "Loading"), APPROVE_RESPONSE
    )
    assert reply.status == Status.OK
    assert reply.move == "approve"
    assert len(endpoint.bodies) == 3


@pytest.mark.parametrize(
    "response",
    [
        build_error_response(429, "Slow down"),
        build_error_response(502, "Bad gateway"),
        build_error_response(200, "Upstream"),
    ],
)
def test_persistent_failure_raises_backend_unavailable(endpoint, response):
    with pytest.raises(BackendUnavailableError, match=response[1]["error"]["message"]):
        request_vote(endpoint, response, retries=1)


def test_timeout_or_refused_connection_raises_backend_unavailable(endpoint):
    released = Event()
    endpoint.script = lambda body: released.wait(30) and APPROVE_RESPONSE
    with pytest.raises(BackendUnavailableError, match=r"within 0\.2 seconds"):
        request_vote(endpoint, timeout=0.2, retries=0)
    released.set()
    endpoint.shutdown()
    endpoint.server_close()
    with pytest.raises(BackendUnavailableError, match="cannot be reached"):
        request_vote(endpoint, retries=0)


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (build_error_response(401, f"Incorrect API key: {API_KEY[:12]}***"), "refused the key in TEST_API_KEY"),
        (build_error_response(403, f"The key {API_KEY} may not use this model"), "may not use this model"),
        (build_error_response(404, "The model `scripted` does not exist."), "does not exist"),
        (build_error_response(429, "You exceeded your quota", "insufficient_quota"), "quota"),
        (build_error_response(400, "'temperature' does not support 0.5"), "does not support 0.5"),
        ((200, "<html>Welcome</html>"), "does not answer like a chat API"),
    ],
)
def test_configuration_error_stops_the_run_without_exposing_the_key(endpoint, monkeypatch, caplog, response, message):
    monkeypatch.setenv("TEST_API_KEY", f"{API_KEY}\n")
    caplog.set_level(logging.INFO)
    endpoint.script = lambda body: response
    games = create_matches(
        make_policy(endpoint.build_spec(api_key_env="TEST_API_KEY", temperature=0.5, in_flight=2, retries=0)), 50
    )
    with pytest.raises(ConfigurationError, match=message) as caught:
        list(play_many(games))
    assert not any(match.answers for match, _ in games)
    assert endpoint.keys[0] == f"Bearer {API_KEY}"
    assert API_KEY[:12] not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_missing_key_is_reported_and_echoed_key_is_redacted(endpoint, monkeypatch):
    with pytest.raises(ConfigurationError, match="TEST_API_KEY is not set"):
        request_vote(endpoint, api_key_env="TEST_API_KEY")
    monkeypatch.setenv("TEST_API_KEY", API_KEY)
    assert API_KEY not in json.dumps(
        dump_reply(request_vote(endpoint, build_chat_response(f"You sent {API_KEY}"), api_key_env="TEST_API_KEY"))
    )


@pytest.mark.parametrize(
    ("response", "error"),
    [
        (build_chat_response(None), "empty"),
        (build_chat_response("", "length", reasoning_content="Let me think"), "ran out of tokens"),
        (build_chat_response('{"move": "app', "length"), "ran out of tokens"),
        (build_chat_response(None, refusal="I can't help with that."), "refused"),
        (build_chat_response('{"move": "approve"}', "content_filter"), "refused"),
        (build_error_response(400, "The prompt was filtered.", "content_filter"), "content filter"),
    ],
)
def test_empty_truncated_and_refused_replies_are_format_failures(endpoint, response, error):
    reply = request_vote(endpoint, response)
    assert reply.status is Status.INVALID
    assert error in reply.call.error


def test_unsupported_schema_moves_into_the_prompt_for_later_requests(endpoint):
    def script(body):
        if "response_format" in body:
            return build_error_response(400, "response_format is not supported")
        if "max_tokens" in body:
            return build_error_response(
                400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            )
        return (
            build_error_response(400, "Unknown name 'seed'")
            if "seed" in body
            else build_chat_response('Sure!\n```json\n{"move": "reject"}```')
        )

    endpoint.script = script
    reply = request_vote(endpoint)
    assert reply.move == "reject"
    assert reply.call.schema is None
    assert len(endpoint.bodies) == 5
    assert '"enum": ["approve", "reject"]' in reply.call.messages[-1]["content"]
    request_vote(endpoint)
    assert len(endpoint.bodies) == 6
    assert endpoint.bodies[-1]["max_completion_tokens"] == 256


def test_context_overflow_shortens_the_prompt(endpoint):
    too_long = build_error_response(400, "This model's maximum context length is 1000 tokens.")
    endpoint.script = lambda body: too_long if len(str(body["messages"])) > 3600 else APPROVE_RESPONSE
    reply = request_vote(endpoint, after=30)
    assert reply.status is Status.OK
    assert reply.call.dropped_lines > 0


def test_concurrent_requests_equal_the_in_flight_setting(endpoint):
    barrier, lock, in_flight_counts = Barrier(3, timeout=30), Lock(), [0]

    def script(body):
        with lock:
            in_flight_counts.append(in_flight_counts[-1] + 1)
        barrier.wait()
        with lock:
            in_flight_counts.append(in_flight_counts[-1] - 1)
        return respond_with_valid_json(body)

    endpoint.script = script
    list(
        play_many(
            create_matches(make_policy(endpoint.build_spec(in_flight=3)), 9), until=lambda match: match.number == 1
        )
    )
    assert max(in_flight_counts) == 3
    assert len(endpoint.bodies) == 9


def test_slow_match_does_not_block_other_matches(endpoint):
    released = Event()
    endpoint.script = lambda body: ("Dawdle" not in str(body) or released.wait(60)) and respond_with_valid_json(body)
    games = create_matches(make_policy(endpoint.build_spec(in_flight=2)), 3)
    slow = games[0][0]
    slow.memories = dict.fromkeys(slow.seats, "Dawdle")
    finished = play_many(games, max_concurrency=2)
    assert all(match.ended for match in (next(finished), next(finished)))
    assert slow.number == 0
    released.set()
    assert list(finished) == [slow]


def test_match_resumes_identically_after_an_outage(endpoint):
    policy, match = make_policy(endpoint.build_spec(retries=0)), create_match()
    endpoint.script = lambda body: (
        build_error_response(503, "Down") if len(endpoint.bodies) == 9 else respond_with_valid_json(body)
    )
    with pytest.raises(BackendUnavailableError):
        play(match, policy)
    assert play(match, policy).log == play(create_match(), policy).log
