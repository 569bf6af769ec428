"""ASGI middleware that vLLM imports in its own environment, so it depends on the standard library only."""

import os
from secrets import compare_digest
from typing import Any


class ApiKeyMiddleware:
    """Requires VLLM_API_KEY on every route but /health. vLLM's own check omits some, such as /invocations."""

    def __init__(self, app: Any) -> None:
        self.app = app
        self._key = os.environ["VLLM_API_KEY"].encode()

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        scheme, _, key = dict(scope.get("headers", ())).get(b"authorization", b"").partition(b" ")
        is_authorized = scheme.lower() == b"bearer" and compare_digest(key, self._key)
        if is_authorized or scope["type"] == "lifespan" or scope["path"] == "/health":
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await send(
                {"type": "http.response.start", "status": 401, "headers": [(b"content-type", b"application/json")]}
            )
            await send({"type": "http.response.body", "body": b'{"error": "Unauthorized"}'})
