"""Error classification for chat servers: rate limit, outage, invalid key, context overflow, content filter.

Servers agree on neither status codes nor JSON shapes, so the kind is derived from all the text in the body.
"""

import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import Any, NamedTuple

CHAT_PATH = "chat/completions"
MAX_DEPTH = 12
MAX_TEXT_LENGTH = 20_000


class FailureKind(Enum):
    OUTAGE = auto()
    INVALID_KEY = auto()
    NO_CREDIT = auto()
    NOT_FOUND = auto()
    OVERFLOW = auto()
    FILTERED = auto()
    """A content filter rejected this prompt."""
    GENERATION_FAILED = auto()
    """The server discarded the model's reply as incomplete or invalid."""
    REJECTED = auto()
    """Any other client error: the cause is a parameter, the schema, or this prompt."""


class Failure(NamedTuple):
    kind: FailureKind
    status: int
    """The HTTP status, or 0 without a response."""
    message: str
    """The server's text, not yet redacted."""
    search_text: str = ""
    """All text of the body in lower case, without echoes of the request."""

    @property
    def may_depend_on_prompt(self) -> bool:
        """Whether an outage could instead be an error that this prompt always causes."""
        is_unexplained = bool(self.search_text) and not OVERLOAD.search(self.search_text)
        return self.status in (400, 403, 422) or (self.status in (200, 500) and is_unexplained)


def compile_any(*patterns: str) -> re.Pattern[str]:
    """Compile an alternation of `patterns`. A space also matches "_" or "-", to cover both prose and error codes."""
    return re.compile("|".join(patterns).replace(" ", "[ _-]"))


INVALID_KEY = compile_any(
    r"\b(invalid|incorrect|wrong|missing|expired|bad|no|valid) (x )?(api ?key|auth\w*|credentials|(access|api) token)",
    r"(api ?key|credentials|(access|bearer) token).{0,40}(not valid|invalid|incorrect|expired|revoked|leaked|missing)",
    r"authentication (error|fail)|unauthenticated|\bunauthorized",
)
NO_CREDIT = compile_any(
    r"insufficient (\w+ )?(quota|credit|balance|funds)",
    r"(credit|balance)s?.{0,30}(too low|exhausted|depleted|insufficient|used up)",
    r"\b(no|out of|more|enough|available|purchase|prepaid) credits?\b|payment required|arrearage|recharge|余额不足",
    r"billing (hard limit|not active|error|is not)|spend(ing)? (limit|cap)|budget (has been )?exceeded",
    r"exceeded current quota|perday|per-day|limit: 0\b",
)
QUOTA = compile_any(
    r"exceeded your (\w+ )?quota|quota (is |has been )?(exceeded|exhausted)",
    r"(monthly|daily) (\w+ )?(limit|quota)|usage limits?\b",
)
RATE_LIMIT = compile_any(r"per ?(minute|second)|(retry|try again) (in|after)|retryinfo|rate limit|too many requests")
OVERLOAD = compile_any(
    r"overloaded|(at|over|out of) capacity|(temporarily|service) unavailable|try again later|please wait",
    r"(server|model) is (busy|loading)|loading model|timed out|insufficient system resource",
)
GENERATION_FAILED = compile_any(
    r"json validate failed|failed to (generate|validate) json|generated json|(output|tool use) (parse )?failed",
    r"could not finish|(output|max\w* tokens) limit (was )?reached|max (completion )?tokens (was )?reached",
)
FILTERED = compile_any(
    r"content (filter|policy|management|exists risk|moderation|safety)|moderation|flagged|invalid prompt",
    r"(prohibited|inappropriate|sensitive|unsafe) content|data ?inspection|usage polic|responsibleai|敏感",
    r"safety (system|filter|setting|polic|check)|^safety$|guardrail",
)
OVERFLOW = compile_any(
    r"context (length|size|window|limit|overflow)|(exceed\w*|maximum|overflows?) (\w+ ){0,3}context|\bn ctx",
    r"max(imum)? (model|prompt|input|sequence|seq) len|(prompt|input|messages?|request) (\w+ )?too (long|large)",
    r"too many (input |prompt )?tok|(input|prompt) (tokens?|length).{0,60}(exceed|longer)|reduce the length",
    r"exceed\w* (\w+ ){0,2}token limit|range of input length|inputs.{0,3}tokens.{0,40}must",
)
UNKNOWN_ROUTE = compile_any(r"unexpected endpoint|unknown (endpoint|route|path)")
TRANSIENT_FINISH = compile_any(r"error|abort|resource|overload|timeout|cancel|unavailable")

ECHO_KEYS = {"input", "flagged_input", "failed_generation", "messages", "prompt", "content", "request", "headers"}
"""Keys whose values echo text from players or the model, which must not affect the classification."""
LABEL_KEYS = {"object", "type", "@type", "status", "code", "id", "request_id", "user_id", "url", "model", "role"}
"""Keys whose values are searched, but included in the message only if the body has no other text."""
PYDANTIC_ECHO = re.compile(r"'input': .*?(?=\{'type'|$)", re.DOTALL)
QUOTED_PHRASE = re.compile(r"""(["'`])([^"'`]{6,})\1""")


def parse_json(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return text


def iter_leaves(value: Any, key: str = "", depth: int = 0) -> Iterator[tuple[str, str | int]]:
    """Yield each string and integer with its key. Gateways nest the upstream body as a JSON string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = parse_json(value)
    if isinstance(value, str | int):
        yield key, value
    elif isinstance(value, dict | list) and depth < MAX_DEPTH:
        for name, child in value.items() if isinstance(value, dict) else ((key, item) for item in value):
            if name not in ECHO_KEYS:
                yield from iter_leaves(child, name, depth + 1)


def get_choice(data: Any) -> dict[str, Any]:
    """Return `data["choices"][0]`, or {} if `data` does not have that shape."""
    choices = data.get("choices") if isinstance(data, dict) else None
    return choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}


def classify_response(status: int, data: Any, path: str, request: dict[str, Any]) -> Failure | None:
    """Return the `Failure` that a response reports, or None. A chat response with status 200 can contain an error."""
    if status < 300:
        choice = get_choice(data)
        finish_reason = str(choice.get("finish_reason") or "")
        if path != CHAT_PATH:
            return None
        if error := choice.get("error") or (choice and data.get("error")):
            data = error
        elif TRANSIENT_FINISH.search(finish_reason.lower()):
            return Failure(FailureKind.OUTAGE, status, f"The reply ended with finish_reason {finish_reason}.")
        elif isinstance(choice.get("message"), dict) or finish_reason or choice.get("logprobs"):
            return None
        elif isinstance(data, str) and data.strip() and not data.lstrip().startswith(("{", "[")):
            return Failure(FailureKind.NOT_FOUND, status, f"It does not answer like a chat API: {strip_html(data)}")

    leaves = list(iter_leaves(data))
    texts = [(key, strip_html(value)) for key, value in leaves if isinstance(value, str) and value.strip()]
    message_parts = [text for key, text in texts if key not in LABEL_KEYS] or [text for _, text in texts]
    prompt = str(request.get("messages", ""))
    search_text = "\n".join(PYDANTIC_ECHO.sub("", text) for _, text in texts)
    search_text = QUOTED_PHRASE.sub(
        lambda match: "" if " " in match[2] and match[2] in prompt else match[0], search_text
    ).lower()
    if status < 300:
        codes = [str(value) for key, value in leaves if key in ("code", "status", "status_code", "statusCode")]
        default_status = 400 if re.search(r"invalid.?(request|argument)|bad.?request", search_text) else status
        effective_status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), default_status)
    else:
        effective_status = status
    message = "; ".join(dict.fromkeys(message_parts)) or "(empty body)"
    return Failure(choose_kind(effective_status, search_text), effective_status, message, search_text)


def choose_kind(status: int, text: str) -> FailureKind:
    """Classify a failure by its HTTP `status` and the lower-case `text` of its body."""
    is_rate_limited = bool(RATE_LIMIT.search(text))
    if status == 401 or (status < 500 and status != 429 and INVALID_KEY.search(text)):
        return FailureKind.INVALID_KEY
    if status == 402 or NO_CREDIT.search(text) or (QUOTA.search(text) and not is_rate_limited):
        return FailureKind.NO_CREDIT
    if status == 429:
        # One request above the per-minute token limit fails on every retry, but a shorter one can pass.
        return FailureKind.OVERFLOW if "request too large" in text else FailureKind.OUTAGE
    if GENERATION_FAILED.search(text):
        return FailureKind.GENERATION_FAILED
    if status == 413 or OVERFLOW.search(text):
        return FailureKind.OVERFLOW
    if status <= 500 and any(map(FILTERED.search, text.splitlines())):
        return FailureKind.FILTERED
    if (status in (404, 405, 410) and "parameter" not in text) or UNKNOWN_ROUTE.search(text):
        return FailureKind.NOT_FOUND
    # llama.cpp and Ollama answer 500 when a chat template or a schema conversion raises.
    if status == 501 or (status == 500 and re.search(r"not supported|unsupported|schema|grammar|roles? must", text)):
        return FailureKind.REJECTED
    if status < 300 or status >= 500 or status in (408, 409, 425, 498, 499) or is_rate_limited or OVERLOAD.search(text):
        return FailureKind.OUTAGE
    return FailureKind.REJECTED


def strip_html(text: str) -> str:
    text = text[:MAX_TEXT_LENGTH]
    if text.lstrip().startswith("<"):
        text = re.sub(r"(?is)<(script|style)\b.*?(</\1>|$)|<[^<>]*>", " ", text)
    return " ".join(text.split())
