"""HTTP requests to a model server, with a total timeout, retries with exponential backoff, and cancellation."""

import asyncio
import os
import random
import re
from contextlib import suppress
from threading import Thread
from time import perf_counter
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2

from parlour_games.agents.failures import Failure, FailureKind, classify_response, parse_json
from parlour_games.agents.parsing import sanitize_text
from parlour_games.agents.spec import AgentSpec
from parlour_games.cancellation import sleep_cancellably, wait_for_results
from parlour_games.errors import BackendUnavailableError, ConfigurationError

MAX_BACKOFF_SECONDS = 8
MAX_RETRY_AFTER_SECONDS = 60
MAX_ERROR_LENGTH = 600
MIN_KEY_LENGTH = 8
"""A shorter key is a placeholder such as "none", which can also be a word of a reply."""


class Response(NamedTuple):
    data: Any
    """The decoded JSON body, or the text if it is not JSON."""
    failure: Failure | None
    seconds: float


# Requests run as asyncio tasks, because a task can be cancelled and a blocking socket read cannot.
EVENT_LOOP = asyncio.new_event_loop()
Thread(target=EVENT_LOOP.run_forever, name="parlour-http", daemon=True).start()


def read_api_key(spec: AgentSpec) -> str:
    """Return the key in the variable `spec.api_key_env`, or "". Raises `ConfigurationError` if unset or malformed."""
    key = os.environ.get(spec.api_key_env, "").strip() if spec.api_key_env else ""
    if spec.api_key_env and not key:
        raise ConfigurationError(f"The environment variable {spec.api_key_env} is not set where this model is called.")
    if not re.fullmatch(r"[!-~]*", key):
        raise ConfigurationError(f"The key in {spec.api_key_env} contains whitespace or a non-ASCII character.")
    return key


class Transport:
    """A connection pool for `spec.base_url`. `name` begins each error message."""

    def __init__(self, spec: AgentSpec, key: str, name: str) -> None:
        self.spec, self.name, self._key = spec, name, key
        self._semaphore = asyncio.Semaphore(spec.in_flight)
        self._client = httpx2.AsyncClient(
            base_url=spec.base_url,
            headers={"Authorization": f"Bearer {key or 'none'}"},
            timeout=None,
            follow_redirects=True,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=spec.in_flight),
        )

    def send_request(self, path: str, body: dict[str, Any] | None = None) -> Response:
        """POST `body`, or GET without one. Transient failures are retried; the last attempt's response is returned."""
        attempt = 0
        while True:
            [(response, retry_after)] = wait_for_results(
                [asyncio.run_coroutine_threadsafe(self._send_once(path, body), EVENT_LOOP)]
            )
            if not response.failure or response.failure.kind is not FailureKind.OUTAGE or attempt == self.spec.retries:
                return response
            backoff = min(0.5 * 2**attempt, MAX_BACKOFF_SECONDS) * random.uniform(0.75, 1)
            sleep_cancellably(backoff if retry_after is None else min(retry_after, MAX_RETRY_AFTER_SECONDS))
            attempt += 1

    async def _send_once(self, path: str, body: dict[str, Any] | None) -> tuple[Response, float | None]:
        try:
            # A total timeout: some servers send keep-alive bytes, which would reset a read timeout indefinitely.
            async with self._semaphore, asyncio.timeout(self.spec.timeout):
                start_time = perf_counter()
                http_response = await self._client.request("GET" if body is None else "POST", path, json=body)
        except TimeoutError:
            message = f"did not answer within {self.spec.timeout:g} seconds."
        except httpx2.HTTPError as error:
            message = f"cannot be reached: {str(error).rstrip('.') or type(error).__name__}."
        else:
            data = parse_json(http_response.text)
            failure = classify_response(http_response.status_code, data, path, body or {})
            return Response(data, failure, perf_counter() - start_time), get_retry_after(http_response.headers)
        return Response(None, Failure(FailureKind.OUTAGE, 0, message), 0), None

    def redact_key(self, text: str) -> str:
        return text.replace(self._key, "(key)") if len(self._key) >= MIN_KEY_LENGTH else text

    def describe_failure(self, failure: Failure) -> str:
        """Return the server's message without the key, any part of it, or the host, which only admins may see."""

        def redact_token(match: re.Match[str]) -> str:
            token = match[0].rstrip(".")
            fragments = (token[start : start + MIN_KEY_LENGTH] for start in range(len(token) - MIN_KEY_LENGTH + 1))
            unmasked = [part for part in re.split(r"\*{2,}|\.{3}|…", token) if len(part) >= 3]
            is_masked_key = token not in unmasked and any(part in self._key for part in unmasked)
            is_key = token == self._key or is_masked_key or any(fragment in self._key for fragment in fragments)
            return "(key)" if is_key else match[0]

        message = self.redact_key(failure.message).replace(urlsplit(self.spec.base_url).netloc, "(host)")
        if self._key:
            message = re.sub(r"[\w*.…+/-]+", redact_token, message[: 2 * MAX_ERROR_LENGTH])
        message = sanitize_text(message[:MAX_ERROR_LENGTH])
        if not failure.status:
            return f"{self.name} {message}"
        return f"{self.name} answered {failure.status}: {message}{'' if message.endswith(('.', '!', '?')) else '.'}"

    def make_error(self, failure: Failure) -> BackendUnavailableError | ConfigurationError:
        """Return `BackendUnavailableError` for an outage, and otherwise `ConfigurationError` with a suggested fix."""
        message, variable = self.describe_failure(failure), self.spec.api_key_env
        match failure.kind:
            case FailureKind.OUTAGE:
                return BackendUnavailableError(message)
            case FailureKind.INVALID_KEY if variable:
                message += f" It refused the key in {variable}."
            case FailureKind.INVALID_KEY:
                message += " It needs a key: set api_key_env to the variable that holds it."
            case FailureKind.NO_CREDIT:
                message += " The account's credit or quota is exhausted."
            case FailureKind.NOT_FOUND if not re.search(r"/v\d", urlsplit(self.spec.base_url).path):
                message += " The address (base_url) usually ends in /v1, and this one does not."
            case FailureKind.NOT_FOUND:
                message += " Check the model's name and the address (base_url)."
        return ConfigurationError(message)


def get_retry_after(headers: httpx2.Headers) -> float | None:
    """Return the delay in seconds from a rate limit's Retry-After headers, or None."""
    for name, seconds_per_unit in ("retry-after-ms", 0.001), ("retry-after", 1):
        with suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * seconds_per_unit) >= 0:
                return seconds
    return None
