"""Request and response bodies of the OpenAI chat protocol, and fallbacks for features that a server rejects."""

import json
import re
from collections.abc import Iterator, Set
from contextlib import suppress
from typing import Any, NamedTuple

from parlour_games.agents.backend import Prompt
from parlour_games.agents.failures import MAX_DEPTH, compile_any, get_choice
from parlour_games.agents.parsing import sanitize_text
from parlour_games.agents.spec import AgentSpec
from parlour_games.errors import ConfigurationError
from parlour_games.inference.budgeted_grammar import BudgetedLarkGrammar
from parlour_games.inference.lark_grammar import LarkGrammar, Schema

SERVER_PARAMETERS: dict[str, dict[str, Any]] = {
    # Explicit neutral values: both servers would otherwise apply their own sampling defaults.
    "vllm": {"top_k": 0, "min_p": 0, "repetition_penalty": 1, "logprobs": True, "return_token_ids": True},
    "llamacpp": {"top_k": 0, "min_p": 0},
}
SCHEMA_FALLBACKS = ("text_budget", "grammar", "schema_limits", "json_schema", "json_object")
"""In order of decreasing strictness. A fallback applies only to the schema that was rejected."""
OPTIONAL_PARAMETERS = (
    "seed",
    "top_p",
    "temperature",
    "logprobs",
    "return_token_ids",
    "top_k",
    "min_p",
    "repetition_penalty",
    "chat_template_kwargs",
)
LIMIT_KEYWORDS = {"minItems", "maxItems", "minLength", "minimum", "maximum", "multipleOf", "pattern"}
UNPORTABLE_KEYWORDS = {"uniqueItems", "maxLength"}
"""Servers reject these or compile them slowly. The reply parser enforces them."""

SCHEMA_ERROR = compile_any(
    r"response ?format|schema|json (object|mode)|structured ?output|grammar|guided|response mime type",
    r"m(in|ax) ?items|additional ?properties",
)
SYSTEM_ROLE_ERROR = compile_any(
    r"\b(system|developer).? ?(role|message|prompt|instruction)|\brole\b.{0,80}\bsystem\b|roles must alternate",
    r"only (supports )?user and assistant",
)
REFUSAL_FINISH = compile_any(r"filter|safety|prohibited|recitation|refus|sensitive|blocklist|guardrail")
LENGTH_FINISH = compile_any(r"length|max (output )?tokens|context window")
PROVENANCE_KEYS = {"model": "snapshot", "system_fingerprint": "fingerprint"}
"""The response keys that identify the serving model, and their names in `Call.provenance`."""
THOUGHT_KEY = re.compile(r"think|thought|reason|analysis")


class ChatRequest(NamedTuple):
    body: dict[str, Any]
    schema: Schema | None
    """The schema that the server enforces."""
    fallbacks: list[str]
    """The fallbacks that changed this request."""

    @property
    def has_text_budget(self) -> bool:
        return "[max_tokens=" in self.body.get("structured_outputs", {}).get("grammar", "")


class ChatReply(NamedTuple):
    text: str
    thought: str
    is_refusal: bool
    is_truncated: bool
    call_fields: dict[str, Any]


def build_request(spec: AgentSpec, software: str, prompt: Prompt, fallbacks: Set[str]) -> ChatRequest:
    """Build the request body for `prompt`, applying `fallbacks`. `software` is a key of `SERVER_PARAMETERS`, or ""."""
    applied_fallbacks: list[str] = []

    def use_fallback(name: str) -> bool:
        if name in fallbacks:
            applied_fallbacks.append(name)
        return name in fallbacks

    body: dict[str, Any] = {"model": spec.model, "messages": prompt.messages, **SERVER_PARAMETERS.get(software, {})}
    body |= {"seed": prompt.seed % 2**31, "temperature": prompt.temperature, "top_p": prompt.top_p}
    if spec.reasoning_effort:
        body["reasoning_effort"] = spec.reasoning_effort
        if software in SERVER_PARAMETERS:  # Most chat templates read this switch and ignore the effort.
            body["chat_template_kwargs"] = {"enable_thinking": spec.reasoning_effort != "none"}
    if prompt.thinking_tokens:
        if software != "vllm":
            raise ConfigurationError("thinking_tokens needs a local agent or vLLM. Use reasoning_effort in its place.")
        body |= {"thinking_token_budget": prompt.thinking_tokens, "chat_template_kwargs": {"enable_thinking": True}}
    for name in list_optional_parameters(body):
        if use_fallback(name):
            del body[name]
    if prompt.messages[0]["role"] == "system" and len(prompt.messages) > 1 and use_fallback("system_role"):
        system_message, first_message, *later_messages = prompt.messages
        body["messages"] = [
            first_message | {"content": f"{system_message['content']}\n\n{first_message['content']}"},
            *later_messages,
        ]
    budget_key = "max_completion_tokens" if use_fallback("max_tokens") else "max_tokens"
    body[budget_key] = prompt.max_tokens

    # Checkpoints are trained under this grammar, which fixes whitespace and forbids duplicate names.
    if software == "vllm" and not use_fallback("grammar"):
        with suppress(ConfigurationError):  # A third-party game can use a schema that the grammar cannot express.
            if use_fallback("text_budget"):
                grammar = LarkGrammar(prompt.schema)
                body[budget_key] = grammar.get_token_limit(prompt.max_tokens)
            else:
                grammar = BudgetedLarkGrammar(prompt.schema, prompt.max_tokens - prompt.thinking_tokens)
                body[budget_key] = grammar.max_tokens + prompt.thinking_tokens
            body["structured_outputs"] = {"grammar": grammar.text}
            return ChatRequest(body, prompt.schema, applied_fallbacks)
    schema = remove_keywords(prompt.schema, UNPORTABLE_KEYWORDS)
    if not use_fallback("json_schema"):
        if (relaxed_schema := remove_keywords(schema, LIMIT_KEYWORDS)) != schema and use_fallback("schema_limits"):
            schema = relaxed_schema
        json_schema = {"name": "reply", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        return ChatRequest(body, schema, applied_fallbacks)
    *earlier_messages, last_message = body["messages"]
    instruction = f"Reply with one JSON object that fits this schema: {json.dumps(schema)}"
    body["messages"] = [*earlier_messages, last_message | {"content": f"{last_message['content']}\n{instruction}"}]
    if not use_fallback("json_object"):
        body["response_format"] = {"type": "json_object"}
    return ChatRequest(body, None, applied_fallbacks)


def list_optional_parameters(body: dict[str, Any]) -> list[str]:
    """Return the parameters of `body` whose omission leaves the agent's sampling settings unchanged."""
    present = [name for name in OPTIONAL_PARAMETERS if name in body]
    return [name for name in present if name not in ("temperature", "top_p") or body[name] == 1]


def find_fallback(error_text: str, request: ChatRequest) -> str | None:
    """Return the next fallback for the feature of `request` that `error_text` names, if any."""
    body = request.body
    for name in list_optional_parameters(body):
        if re.search(rf"(?<![a-z]){name.replace('_', '[ _-]?')}(?![a-z])", error_text):
            return name
    if "max_tokens" in body and re.search(r"max_completion_tokens|max_tokens.{0,20}not supported", error_text):
        return "max_tokens"
    if body["messages"][0]["role"] == "system" and SYSTEM_ROLE_ERROR.search(error_text):
        return "system_role"
    if not SCHEMA_ERROR.search(error_text):
        return None
    if "structured_outputs" in body:
        return "grammar"
    if request.schema and remove_keywords(request.schema, LIMIT_KEYWORDS) != request.schema:
        return "schema_limits"
    return body.get("response_format", {}).get("type")


def remove_keywords(schema: Schema, keywords: Set[str]) -> Schema:
    """Return a copy of `schema` without `keywords`, at any depth."""
    result = {key: value for key, value in schema.items() if key not in keywords}
    if "items" in result:
        result["items"] = remove_keywords(result["items"], keywords)
    if "properties" in result:
        result["properties"] = {
            name: remove_keywords(subschema, keywords) for name, subschema in result["properties"].items()
        }
    return result


def iter_content(value: Any, is_thought: bool, depth: int = 0) -> Iterator[tuple[bool, str]]:
    """Yield each text of a string, a content part or a list of parts, with whether it is reasoning."""
    if isinstance(value, str):
        yield is_thought, value
    elif isinstance(value, list) and depth < MAX_DEPTH:
        for part in value:
            yield from iter_content(part, is_thought, depth + 1)
    elif isinstance(value, dict) and depth < MAX_DEPTH:
        # A part of unknown type is treated as reasoning, so that it is never shown to other players.
        is_thought |= value.get("type", "text") not in ("text", "output_text") or value.get("thought") is True
        for key, child in value.items():
            if key in ("text", "content", "summary"):
                yield from iter_content(child, is_thought, depth + 1)
            elif THOUGHT_KEY.search(key) and "signature" not in key:
                yield from iter_content(child, True, depth + 1)


def read_provenance(data: dict[str, Any]) -> dict[str, str]:
    """Return the snapshot and the fingerprint of a chat response body, omitting those that it lacks."""
    values = {name: data.get(key) for key, name in PROVENANCE_KEYS.items()}
    return {name: sanitize_text(value) for name, value in values.items() if value and isinstance(value, str)}


def read_response(data: dict[str, Any]) -> ChatReply:
    """Extract the reply text, reasoning, finish status and token usage from a chat response body."""
    choice, usage = get_choice(data), data.get("usage") or {}
    message, finish_reason = choice.get("message") or {}, str(choice.get("finish_reason")).lower()
    content = list(iter_content(message.get("content"), False))
    # Gateways repeat the same reasoning under several keys.
    thoughts = [
        "".join(text for _, text in iter_content(message[key], True)) for key in filter(THOUGHT_KEY.search, message)
    ]
    thoughts.append("".join(text for is_thought, text in content if is_thought))
    token_logprobs = (choice.get("logprobs") or {}).get("content")
    return ChatReply(
        text=sanitize_text(
            "".join(text for is_thought, text in content if not is_thought) or message.get("refusal") or ""
        ),
        thought=sanitize_text("\n".join(dict.fromkeys(filter(None, map(str.strip, thoughts))))),
        is_refusal=bool(message.get("refusal") or REFUSAL_FINISH.search(finish_reason)),
        is_truncated=bool(LENGTH_FINISH.search(finish_reason)),
        call_fields={
            "prompt_ids": data.get("prompt_token_ids"),
            "reply_ids": choice.get("token_ids"),
            "logprobs": [token["logprob"] for token in token_logprobs] if token_logprobs else None,
            "prompt_tokens": int(usage.get("prompt_tokens") or 0),
            "cached_tokens": int((usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0),
            "reply_tokens": int(usage.get("completion_tokens") or 0),
        },
    )
