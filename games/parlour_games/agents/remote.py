"""The remote back end: a client for any server that implements OpenAI's chat protocol."""

import json
from collections.abc import Callable, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from time import monotonic
from typing import Any

from parlour_games.agents.backend import Completion, Messages, Prompt
from parlour_games.agents.chat import (
    OPTIONAL_PARAMETERS,
    SCHEMA_FALLBACKS,
    SERVER_PARAMETERS,
    ChatReply,
    ChatRequest,
    build_request,
    find_fallback,
    read_provenance,
    read_response,
)
from parlour_games.agents.failures import CHAT_PATH, Failure, FailureKind
from parlour_games.agents.parsing import split_reply
from parlour_games.agents.policy import ConcurrentPolicy, PreparedPrompt
from parlour_games.agents.spec import AgentSpec
from parlour_games.agents.token_estimates import estimate_prompt_tokens
from parlour_games.agents.transport import Response, Transport, read_api_key
from parlour_games.agents.truncation import TRUNCATING_SERVERS, TruncationDetector, count_bytes
from parlour_games.cancellation import CancellableFuture, wait_for_results
from parlour_games.engine import Call
from parlour_games.errors import ConfigurationError, ContextOverflowError, PromptTooLongError
from parlour_games.inference.budgeted_grammar import repair_final_escape

UNKNOWN_CONTEXT = 10_000_000
ENDPOINT_FIELDS = {"kind", "base_url", "model", "api_key_env", "reasoning_effort", "in_flight", "timeout", "retries"}
"""Agents with equal values for these fields share a back end and its concurrency limit."""
STATE_TTL_SECONDS = 300
MAX_INITIAL_REFUSALS = 20
MAX_REPLIES_WITHOUT_REASONING = 3
CONTROL_TEXTS = ("Reply with one short JSON object.", "Please give a brief example in JSON.")
CONTROL_MAX_TOKENS = 16
MAX_PROVENANCE_LENGTH = 200


@dataclass
class ServerState:
    """The limits and capabilities inferred from a server's responses."""

    software: str
    context: int
    truncation: TruncationDetector
    parameter_fallbacks: frozenset[str] = frozenset()
    schema_fallbacks: dict[str, frozenset[str]] = field(default_factory=dict)
    """Has an entry for each schema that has been accepted."""
    max_accepted_bytes: int = 0
    refusal_count: int = 0
    unreasoned_reply_count: int = 0
    has_reasoned: bool = False


class RemoteBackend:
    """Sends prompts to one server, handles each `FailureKind`, and caches the fallbacks that the server needs."""

    def __init__(self, spec: AgentSpec, key: str) -> None:
        self.spec = spec
        self.pool = ThreadPoolExecutor(spec.in_flight, "parlour-remote")
        self._transport = Transport(spec, key, f"The server of {spec.model}")
        self._state: ServerState | None = None
        self._last_used = monotonic()
        self.has_stopped_run = False

    @property
    def context(self) -> int:
        return self._get_state().context

    def count(self, messages: Messages) -> int:
        return estimate_prompt_tokens(messages)

    def complete(self, prompts: Sequence[Prompt]) -> list[Completion]:
        # A single prompt can come from a thread of the pool, which would deadlock waiting for another.
        if len(prompts) == 1:
            return [self._complete_prompt(prompts[0])]
        return wait_for_results(
            [CancellableFuture(self.pool, partial(self._complete_prompt, prompt)) for prompt in prompts]
        )

    def reset_stale_state(self) -> None:
        """Discard the `ServerState` after a fatal error or an idle period: the server may have been reconfigured."""
        if self.has_stopped_run or monotonic() - self._last_used > STATE_TTL_SECONDS:
            self._state, self.has_stopped_run = None, False

    def _get_state(self) -> ServerState:
        self._last_used = monotonic()
        if (state := self._state) is None:
            fetched_state = self._fetch_state()
            state = self._state = self._state or fetched_state
        return state

    def _fetch_state(self) -> ServerState:
        data, failure, _ = self._transport.send_request("models")
        # An error status is not fatal: some servers have no model list, and some keys may not read it.
        if failure and failure.kind is FailureKind.OUTAGE and failure.status in (0, 429, 502, 503, 504):
            raise self._transport.make_error(failure)
        entries = data.get("data") if isinstance(data, dict) and not failure else None
        models = [model for model in entries if isinstance(model, dict)] if isinstance(entries, list) else []
        owners = [str(model.get("owned_by")) for model in models]
        detector = TruncationDetector(always_verify=not TRUNCATING_SERVERS.isdisjoint(owners))
        if not owners or owners[0] not in SERVER_PARAMETERS:
            return ServerState("", UNKNOWN_CONTEXT, detector)
        # llama.cpp accepts any model name, and answers with the model that it has loaded.
        names = [name for model in models for name in (model.get("id"), *model.get("aliases", ()))]
        if owners[0] == "llamacpp" and self.spec.model not in names:
            raise ConfigurationError(f"The server has no model {self.spec.model}. It has: {names[0]}.")
        return ServerState(owners[0], min(model.get("max_model_len") or UNKNOWN_CONTEXT for model in models), detector)

    def _send_prompt(self, state: ServerState, prompt: Prompt, fallbacks: Set[str]) -> tuple[ChatRequest, Response]:
        request = build_request(self.spec, state.software, prompt, fallbacks)
        return request, self._transport.send_request(CHAT_PATH, request.body)

    def _complete_prompt(self, prompt: Prompt) -> Completion:
        state, schema_key = self._get_state(), json.dumps(prompt.schema)
        fallbacks = state.parameter_fallbacks | state.schema_fallbacks.get(schema_key, frozenset())
        while True:
            request, (data, failure, seconds) = self._send_prompt(state, prompt, fallbacks)
            if failure is None:
                break
            if failure.kind is FailureKind.REJECTED:
                fallback = find_fallback(failure.search_text, request)
                required = {fallback} if fallback else self._search_fallbacks(state, prompt, fallbacks, failure)
                if added := required - fallbacks:
                    fallbacks |= added
                    continue
            elif failure.status in (200, 500) and request.has_text_budget and schema_key not in state.schema_fallbacks:
                # llguidance cannot roll back a budgeted text, so it fails under vLLM's speculative decoding.
                fallbacks |= {"text_budget"}
                continue
            return Completion(self._handle_failure(state, prompt, fallbacks, request, failure), seconds)

        # Fallbacks are stored only after a success, so a misclassified error cannot affect other requests.
        state.parameter_fallbacks |= fallbacks.difference(SCHEMA_FALLBACKS)
        state.schema_fallbacks[schema_key] = fallbacks.intersection(SCHEMA_FALLBACKS)
        reply = self._read_response(data)
        token_count = reply.call_fields["prompt_tokens"]
        count_tokens = partial(self._count_tokens, state, prompt, fallbacks)
        if not state.software and state.truncation.is_truncated(prompt.messages, token_count, count_tokens):
            raise self._make_overflow_error(
                prompt,
                f"{self._transport.name} truncated the prompt to {token_count} tokens. "
                "Raise the server's context length (in Ollama, OLLAMA_CONTEXT_LENGTH).",
            )
        state.max_accepted_bytes = max(state.max_accepted_bytes, count_bytes(prompt.messages))
        self._check_reasoning(state, reply)
        text = self._transport.redact_key(reply.text)
        if "structured_outputs" in request.body:
            text = repair_final_escape(text)
        error = "The model refused to answer." if reply.is_refusal else ""
        provenance = {"model": self.spec.model} | {
            name: self._transport.redact_key(value)[:MAX_PROVENANCE_LENGTH]
            for name, value in read_provenance(data).items()
        }
        call = make_call(prompt, request, text, error=error, provenance=provenance, **reply.call_fields)
        return Completion(call, seconds, self._transport.redact_key(reply.thought), reply.is_truncated)

    def _read_response(self, data: Any) -> ChatReply:
        try:
            return read_response(data)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ConfigurationError(
                f"{self._transport.name} does not answer like a chat API: {error!r:.100}"
            ) from None

    def _handle_failure(
        self, state: ServerState, prompt: Prompt, fallbacks: Set[str], request: ChatRequest, failure: Failure
    ) -> Call:
        """Return a failed call if `failure` concerns only this prompt, and raise otherwise."""
        message = self._transport.describe_failure(failure)
        match failure.kind:
            case FailureKind.OVERFLOW:
                raise self._make_overflow_error(prompt, message)
            case FailureKind.REJECTED if self._is_rejected_for_length(state, prompt, fallbacks):
                raise self._make_overflow_error(prompt, message)
            case FailureKind.OUTAGE if failure.may_depend_on_prompt and self._is_prompt_specific_failure(
                state, prompt, fallbacks
            ):
                pass
            case FailureKind.FILTERED | FailureKind.REJECTED:
                state.refusal_count += 1
                if state.refusal_count >= MAX_INITIAL_REFUSALS and not state.max_accepted_bytes:
                    raise ConfigurationError(f"{message} It has refused all {state.refusal_count} prompts.")
                if failure.kind is FailureKind.FILTERED:
                    message += " Its content filter refused the prompt."
            case FailureKind.GENERATION_FAILED:
                pass
            case _:
                raise self._transport.make_error(failure)
        return make_call(prompt, request, "", error=message)

    def _make_overflow_error(self, prompt: Prompt, message: str) -> PromptTooLongError:
        """Lower the stored context length and return `ContextOverflowError`, unless `max_tokens` is the cause."""
        token_count = self.count(prompt.messages)
        if token_count < prompt.max_tokens // 4:
            return PromptTooLongError(f"{message} Lower the reply's budget (max_tokens={prompt.max_tokens}).")
        state = self._get_state()
        state.context = min(state.context, int(0.8 * token_count) + prompt.max_tokens)
        return ContextOverflowError(message)

    def _accepts_control(self, state: ServerState, prompt: Prompt, fallbacks: Set[str], byte_count: int = 0) -> bool:
        """Whether the server accepts the parameters of `prompt` with neutral text, padded to `byte_count` bytes.

        There are two texts, since a filter can reject any single one by chance.
        """
        for index, text in enumerate(CONTROL_TEXTS, 1):
            messages = [message | {"content": text} for message in prompt.messages]
            messages[-1]["content"] += " okay" * ((byte_count - count_bytes(messages) + 4) // 5)
            control_prompt = replace(prompt, messages=messages, seed=prompt.seed + index)
            failure = self._send_prompt(state, control_prompt, fallbacks)[1].failure
            if failure is None or failure.kind is FailureKind.GENERATION_FAILED:
                return True
            if failure.kind in (FailureKind.OUTAGE, FailureKind.INVALID_KEY, FailureKind.NO_CREDIT):
                raise self._transport.make_error(failure)
        return False

    def _search_fallbacks(self, state: ServerState, prompt: Prompt, fallbacks: Set[str], failure: Failure) -> Set[str]:
        """For an error that names no feature, return a minimal set of fallbacks that the server accepts.

        The result equals `fallbacks` if the prompt's text is the cause. Raises if no set is accepted.
        """
        accepts = partial(self._accepts_control, state, prompt)
        if accepts(fallbacks):
            return fallbacks
        candidates = ["system_role", *reversed(SCHEMA_FALLBACKS), *reversed(OPTIONAL_PARAMETERS)]
        required = {*fallbacks, *candidates}
        if json.dumps(prompt.schema) in state.schema_fallbacks or not accepts(required):
            raise self._transport.make_error(failure)
        for name in candidates:
            if name not in fallbacks:
                reduced = required - {name}
                bodies = [build_request(self.spec, state.software, prompt, names).body for names in (required, reduced)]
                if bodies[0] == bodies[1] or accepts(reduced):
                    required = reduced
        return required

    def _is_rejected_for_length(self, state: ServerState, prompt: Prompt, fallbacks: Set[str]) -> bool:
        byte_count = count_bytes(prompt.messages)
        return byte_count > state.max_accepted_bytes and not self._accepts_control(state, prompt, fallbacks, byte_count)

    def _is_prompt_specific_failure(self, state: ServerState, prompt: Prompt, fallbacks: Set[str]) -> bool:
        """Whether `prompt` keeps failing, with all its retries, between control requests that succeed."""
        if not (state.max_accepted_bytes and self.spec.retries):
            return False
        accepts = partial(self._accepts_control, state, prompt, fallbacks)
        return all(accepts() and self._send_prompt(state, prompt, fallbacks)[1].failure for _ in range(2)) and accepts()

    def _count_tokens(self, state: ServerState, prompt: Prompt, fallbacks: Set[str], messages: Messages) -> int:
        probe = replace(prompt, messages=messages, max_tokens=CONTROL_MAX_TOKENS)
        data, failure, _ = self._send_prompt(state, probe, fallbacks)[1]
        if failure and failure.kind is FailureKind.OUTAGE:
            raise self._transport.make_error(failure)
        return 0 if failure else self._read_response(data).call_fields["prompt_tokens"]

    def _check_reasoning(self, state: ServerState, reply: ChatReply) -> None:
        """vLLM and llama.cpp accept `reasoning_effort` for a model that cannot reason, which mislabels results."""
        effort = self.spec.reasoning_effort
        state.has_reasoned |= bool(reply.thought or split_reply(reply.text)[0])
        if state.software and effort not in ("", "none") and not state.has_reasoned:
            state.unreasoned_reply_count += 1
            if state.unreasoned_reply_count >= MAX_REPLIES_WITHOUT_REASONING:
                raise ConfigurationError(
                    f"{self._transport.name} returns no reasoning, so reasoning_effort={effort} has no effect. "
                    "Use a reasoning model; vLLM also needs `parlour serve --reasoning-parser NAME`."
                )


def make_call(prompt: Prompt, request: ChatRequest, text: str, **call_fields: Any) -> Call:
    """Return the `Call` for `prompt`, with the messages and schema that were actually sent."""
    call = prompt.create_call(text, fallbacks=request.fallbacks or None, **call_fields)
    return replace(call, messages=request.body["messages"], schema=request.schema)


class RemotePolicy(ConcurrentPolicy):
    """The policy of a remote agent."""

    def __init__(self, spec: AgentSpec) -> None:
        backend = get_remote_backend(spec)
        backend.reset_stale_state()
        super().__init__(spec, backend, backend.pool)
        self._remote_backend = backend  # Callers may replace `self.backend` with a wrapper.

    @property
    def max_prompt_tokens(self) -> int:
        """Token counts are estimates, so the server decides whether the shortest prompt fits."""
        return (self.spec.context or UNKNOWN_CONTEXT) - self.spec.max_tokens

    def complete_prompts(self, prepare_prompts: Callable[[], list[PreparedPrompt]]) -> list[Completion]:
        try:
            completions = super().complete_prompts(prepare_prompts)
        except ConfigurationError:
            self._remote_backend.has_stopped_run = True
            raise
        for completion in completions:
            check_pinned_snapshot(self.spec, completion.call)
        return completions


def check_pinned_snapshot(spec: AgentSpec, call: Call) -> None:
    """Raise `ConfigurationError` if `spec.revision` is set and the server answered `call` with another snapshot."""
    if spec.revision and call.provenance and (snapshot := call.provenance.get("snapshot")) != spec.revision:
        raise ConfigurationError(
            f"The agent pins revision={spec.revision!r}, but the server of {spec.model} "
            + (f"answered with the snapshot {snapshot!r}." if snapshot else "reported no snapshot.")
        )


get_cached_backend = lru_cache(64)(RemoteBackend)


def get_remote_backend(spec: AgentSpec) -> RemoteBackend:
    """Return the cached back end for the `ENDPOINT_FIELDS` of `spec` and the current API key."""
    return get_cached_backend(AgentSpec(**spec.model_dump(include=ENDPOINT_FIELDS)), read_api_key(spec))
