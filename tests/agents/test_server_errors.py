"""Each kind of server error, in several shapes and wordings, from a scripted server."""

import json
import time
from contextlib import suppress
from threading import Event

import pytest

from parlour_games.agents import BackendUnavailableError, ConfigurationError, make_policy
from parlour_games.agents.failures import CHAT_PATH, FailureKind, classify_response
from parlour_games.cancellation import use_cancellation_check
from parlour_games.engine import Status
from tests.agents.helpers import build_chat_response, build_error_response, find_request, respond_with_valid_json

VOTE, LATE_VOTE, PROPOSAL, SPEECH = (
    find_request("vote"),
    find_request("vote", after=30),
    find_request("propose"),
    find_request("speak"),
)
UNKNOWN_ERROR = build_error_response(400, "E1042")
VLLM_MODELS = 200, {"data": [{"id": "scripted", "owned_by": "vllm"}]}


def request_reply(endpoint, request=VOTE, **settings):
    return make_policy(endpoint.build_spec(**settings)).answer([request])[0]


def get_text(body):
    return "".join(message["content"] for message in body["messages"])


def respond_with_legal_move(body):
    return (
        respond_with_valid_json(body)
        if "json_schema" in body.get("response_format", {})
        else build_chat_response('{"move": "reject"}')
    )


def fail_when(endpoint, condition, response):
    endpoint.script = lambda body: response if condition(body) else respond_with_legal_move(body)


def wrap_in_gateway(status, upstream):
    return {"error": {"message": "Upstream failed", "code": status, "metadata": {"raw": json.dumps(upstream)}}}


@pytest.mark.parametrize(
    ("status", "body", "expected"),
    [
        (400, [{"error": {"message": "API key expired. Renew it."}}], "INVALID_KEY"),
        (403, {"detail": "Invalid API key"}, "INVALID_KEY"),
        (200, {"error": {"code": "401", "message": "Who are you?"}}, "INVALID_KEY"),
        (400, {"error": {"message": "Your credit balance is too low for this call."}}, "NO_CREDIT"),
        (402, "Pay up", "NO_CREDIT"),
        (200, {"choices": None, "base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}}, "NO_CREDIT"),
        (429, {"error": {"message": "You exceeded your current quota."}}, "NO_CREDIT"),
        (429, [{"error": {"message": "You exceeded your current quota. Please retry in 9s."}}], "OUTAGE"),
        (429, {"message": "Too many tokens, please wait."}, "OUTAGE"),
        (200, wrap_in_gateway(429, {"message": "Slow down"}), "OUTAGE"),
        (529, {"error": {"type": "overloaded_error"}}, "OUTAGE"),
        (502, "<html><h1>Bad Gateway</h1></html>", "OUTAGE"),
        (200, "", "OUTAGE"),
        (200, '{"choices": [{"mess', "OUTAGE"),
        (200, build_chat_response('{"mo', "insufficient_system_resource")[1], "OUTAGE"),
        (429, {"error": {"message": "Request too large for this model on tokens per min."}}, "OVERFLOW"),
        (400, [{"error": {"message": "The input token count (9000) exceeds what is allowed."}}], "OVERFLOW"),
        (200, wrap_in_gateway(400, {"error": {"message": "prompt is too long: 9000 > 8000"}}), "OVERFLOW"),
        (200, {"choices": [{"finish_reason": "error", "error": {"message": "context window full"}}]}, "OVERFLOW"),
        (400, {"error": {"code": "data_inspection_failed"}}, "FILTERED"),
        (403, {"error": {"message": "Input was flagged", "metadata": {"flagged_input": "no credit"}}}, "FILTERED"),
        (200, {"promptFeedback": {"blockReason": "SAFETY"}}, "FILTERED"),
        (400, {"error": {"code": "json_validate_failed", "failed_generation": "invalid api key"}}, "GENERATION_FAILED"),
        (200, {"error": "Unexpected endpoint or method."}, "NOT_FOUND"),
        (500, {"error": {"message": "System role not supported"}}, "REJECTED"),
        (400, {"error": {"message": 'Cannot process "Bob is out of credit".'}}, "REJECTED"),
    ],
)
def test_response_is_classified_by_failure_kind(status, body, expected):
    request = {"messages": [{"role": "user", "content": "Alice says: Bob is out of credit"}]}
    assert classify_response(status, body, CHAT_PATH, request).kind is FailureKind[expected]


@pytest.mark.parametrize(
    "response", [build_error_response(429, "Wallet empty", "insufficient_quota"), (400, ["Bad API key"])]
)
def test_account_error_is_not_retried(endpoint, response):
    endpoint.script = lambda body: response
    with pytest.raises(ConfigurationError, match=r"Wallet empty|Bad API key"):
        request_reply(endpoint)
    assert len(endpoint.bodies) == 1


def test_aborted_reply_is_retried_and_then_an_outage(endpoint):
    endpoint.script = lambda body: build_chat_response('{"mo', "abort")
    with pytest.raises(BackendUnavailableError, match="abort"):
        request_reply(endpoint, retries=2)
    assert len(endpoint.bodies) == 3


@pytest.mark.parametrize("echo", ["tok-abcdefgh/12345678", "tok-abcde...", "****5678", "abcdefgh"])
def test_key_and_its_fragments_are_redacted(endpoint, monkeypatch, echo):
    monkeypatch.setenv("TEST_API_KEY", "tok-abcdefgh/12345678")
    endpoint.script = lambda body: build_error_response(401, f"Unknown caller {echo} here")
    with pytest.raises(ConfigurationError, match=r"Unknown caller \(key\) here"):
        request_reply(endpoint, api_key_env="TEST_API_KEY")


def test_address_without_version_gets_a_hint(endpoint):
    endpoint.script = lambda body: (404, "404 page not found")
    with pytest.raises(ConfigurationError, match=r"page not found.*ends in /v1"):
        request_reply(endpoint, base_url=endpoint.url.removesuffix("/v1"))


@pytest.mark.parametrize(
    ("condition", "response", "expected"),
    [
        (lambda body: "seed" in body, (422, {"message": {"detail": [{"loc": ["body", "seed"]}]}}), ["seed"]),
        (lambda body: "top_p" in body, build_error_response(400, "Send temperature or top_p, not both."), ["top_p"]),
        (lambda body: len(body["messages"]) > 1, (400, [{"message": "Developer instruction is off"}]), ["system_role"]),
        (
            lambda body: "json_schema" in body["response_format"],
            build_error_response(400, "Bad response_format"),
            ["json_schema"],
        ),
        (lambda body: "seed" in body, UNKNOWN_ERROR, ["seed"]),
        (lambda body: len(body["messages"]) > 1, UNKNOWN_ERROR, ["system_role"]),
        (lambda body: "response_format" in body, UNKNOWN_ERROR, ["json_schema", "json_object"]),
    ],
)
def test_minimal_fallback_is_found_recorded_and_reused(endpoint, condition, response, expected):
    fail_when(endpoint, condition, response)
    assert request_reply(endpoint).status is Status.OK
    endpoint.bodies.clear()
    assert request_reply(endpoint).call.fallbacks == expected
    assert len(endpoint.bodies) == 1


@pytest.mark.parametrize(
    ("keyword", "expected"), [("minItems", ["schema_limits"]), ('"array"', ["json_schema"])], ids=["limit", "type"]
)
def test_schema_fallback_leaves_other_schemas_unchanged(endpoint, keyword, expected):
    def script(body):
        if keyword in json.dumps(body["response_format"]):
            return 400, wrap_in_gateway(400, {"message": f"schema: {keyword} is not supported"})
        return build_chat_response('{"move": ["Alice", "Bob"]}')

    endpoint.script = script
    request_reply(endpoint)
    proposal = request_reply(endpoint, PROPOSAL)
    request_reply(endpoint)
    assert proposal.status is Status.OK
    assert proposal.call.fallbacks == expected
    assert endpoint.bodies[-1] == endpoint.bodies[0]


@pytest.mark.parametrize(
    "response",
    [UNKNOWN_ERROR, build_error_response(403, "E1042"), build_error_response(400, "E1042 in the system message")],
)
def test_unknown_refusal_of_the_first_prompt_is_one_format_failure(endpoint, response):
    fail_when(endpoint, lambda body: VOTE.ask.question in get_text(body), response)
    assert "E1042" in request_reply(endpoint).call.error
    reply = request_reply(endpoint, PROPOSAL)
    assert reply.status is Status.OK
    assert reply.call.fallbacks is None


def test_server_error_for_one_prompt_only_is_a_format_failure(endpoint):
    fail_when(endpoint, lambda body: VOTE.ask.question in get_text(body), build_error_response(500, "E1042"))
    request_reply(endpoint, PROPOSAL, retries=1)
    assert "E1042" in request_reply(endpoint, retries=1).call.error


@pytest.mark.parametrize("status", [400, 500])
def test_unknown_error_for_every_request_is_not_scored(endpoint, status):
    request_reply(endpoint)
    endpoint.script = lambda body: build_error_response(status, "E1042")
    with pytest.raises(ConfigurationError if status == 400 else BackendUnavailableError, match="E1042"):
        request_reply(endpoint)


def test_filter_that_refuses_every_prompt_stops_the_run(endpoint):
    endpoint.script = lambda body: build_error_response(400, "Blocked", "content_filter")
    with pytest.raises(ConfigurationError, match="refused all"):
        make_policy(endpoint.build_spec()).answer([VOTE] * 30)


@pytest.mark.parametrize("response", [UNKNOWN_ERROR, (400, {"error": "Over the context size"})])
def test_overflow_shortens_the_prompt(endpoint, response):
    fail_when(endpoint, lambda body: len(get_text(body)) > 3600, response)
    reply = request_reply(endpoint, LATE_VOTE)
    assert reply.status is Status.OK
    assert reply.call.dropped_lines > 0


def test_unfixable_overflow_quotes_the_server_and_does_not_affect_later_requests(endpoint):
    endpoint.script = lambda body: build_error_response(400, "The context length is 99.")
    with pytest.raises(ConfigurationError, match="context length is 99"):
        request_reply(endpoint, LATE_VOTE)
    endpoint.script = respond_with_valid_json
    assert request_reply(endpoint, LATE_VOTE).call.dropped_lines == 0


def report_usage(endpoint, count_tokens, owner="library"):
    def script(body):
        status, data = respond_with_valid_json(body)
        return status, data | {"usage": {"prompt_tokens": count_tokens(len(get_text(body)) // 4)}}

    endpoint.script, endpoint.models = script, (200, {"data": [{"id": "scripted", "owned_by": owner}]})


@pytest.mark.parametrize(
    ("count_tokens", "owner"),
    [
        (lambda count: min(count, 930), "library"),
        (lambda count: count if count <= 930 else 467, "library"),
        (lambda count: min(count, 1024), "somebody"),
    ],
)
def test_no_move_is_taken_from_a_truncated_prompt(endpoint, count_tokens, owner):
    report_usage(endpoint, count_tokens, owner)
    call = request_reply(endpoint, LATE_VOTE).call
    assert call.dropped_lines > 0
    assert call.prompt_tokens == len(get_text({"messages": call.messages})) // 4


def test_truncation_of_the_shortest_prompt_names_the_context(endpoint):
    report_usage(endpoint, lambda count: min(count, 200))
    with pytest.raises(ConfigurationError, match=r"to 200 tokens.*context length"):
        request_reply(endpoint)


@pytest.mark.parametrize("count_tokens", [lambda count: count, lambda count: count // 2, lambda count: 512])
def test_intact_prompt_is_not_shortened(endpoint, count_tokens):
    report_usage(endpoint, count_tokens)
    assert request_reply(endpoint, LATE_VOTE).call.dropped_lines == 0


SPEECH_JSON = '{"message": "Hello."}'


@pytest.mark.parametrize(
    "response",
    [
        build_chat_response(
            [
                {"type": "thinking", "thinking": [{"type": "text", "text": "Lie."}]},
                {"type": "text", "text": SPEECH_JSON},
            ]
        ),
        build_chat_response([{"type": "reasoning", "text": "Lie."}, {"type": "text", "text": SPEECH_JSON}]),
        build_chat_response([{"text": "Lie.", "thought": True}, {"text": SPEECH_JSON}]),
        build_chat_response(
            SPEECH_JSON, reasoning="Lie.", reasoning_details=[{"type": "reasoning.text", "text": "Lie."}]
        ),
        build_chat_response(SPEECH_JSON, thinking="Lie."),
        build_chat_response('{"reasoning": "Lie.", "message": "Hello."}'),
        *(
            build_chat_response(text)
            for form in [
                "<|channel>thought\nLie.<channel|>%s",
                "Lie.<channel|>%s",
                "<|channel|>analysis<|message|>Lie.<|end|><|start|>assistant<|channel|>final<|message|>%s<|return|>",
                "◁think▷Lie.◁/think▷%s",
                "<seed:think>Lie.</seed:think>%s",
                "<|START_THINKING|>Lie.<|END_THINKING|><|START_RESPONSE|>%s<|END_RESPONSE|>",
                "<think>Lie.</think><answer>%s</answer>",
            ]
            for text in (form % SPEECH_JSON, json.dumps({"message": form % "Hello."}))
        ),
    ],
)
def test_reasoning_is_thought_and_not_speech(endpoint, response):
    endpoint.script = lambda body: response
    reply = request_reply(endpoint, SPEECH)
    assert reply.move == "Hello."
    assert reply.thought == "Lie."


def test_reasoning_effort_without_reasoning_stops_the_run(endpoint):
    endpoint.models, endpoint.script = VLLM_MODELS, respond_with_legal_move
    with pytest.raises(ConfigurationError, match="reasoning_effort=low has no effect"):
        make_policy(endpoint.build_spec(reasoning_effort="low")).answer([VOTE] * 3)
    endpoint.script = lambda body: build_chat_response('{"move": "reject"}', reasoning="Hm.")
    assert len(make_policy(endpoint.build_spec(reasoning_effort="low")).answer([VOTE] * 3)) == 3


def test_text_budget_is_dropped_if_vllm_fails_on_it(endpoint):
    endpoint.models = VLLM_MODELS
    endpoint.script = lambda body: (
        build_error_response(500, "Internal") if "[max_tokens=" in str(body) else build_chat_response(SPEECH_JSON)
    )
    assert request_reply(endpoint, SPEECH, retries=0).call.fallbacks == ["text_budget"]


def test_cancellation_aborts_a_hung_request_and_frees_its_slot(endpoint):
    released = Event()
    endpoint.script = lambda body: (len(endpoint.bodies) > 1 or released.wait(120)) and respond_with_valid_json(body)

    def cancel_once_sent():
        if endpoint.bodies:
            raise InterruptedError

    started = time.monotonic()
    with suppress(InterruptedError), use_cancellation_check(cancel_once_sent):
        request_reply(endpoint, in_flight=1)
    assert request_reply(endpoint, in_flight=1).status is Status.OK
    assert time.monotonic() - started < 60
    released.set()
