"""ASGI error responses that reject a request or a WebSocket handshake before it reaches Django."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

AsgiApplication = Callable[[Any, Any, Any], Awaitable[None]]


def is_api_request(scope: Any) -> bool:
    return scope["path"].startswith("/api/")


async def send_error_response(
    scope: Any, send: Any, status: int, message: str, headers: dict[str, str] | None = None
) -> None:
    """Send `message` with `status`: as JSON for an API request, and otherwise as plain text."""
    content_type, body = (
        ("application/json", json.dumps({"detail": message})) if is_api_request(scope) else ("text/plain", message)
    )
    encoded_headers = [
        (name.encode(), value.encode()) for name, value in {"Content-Type": content_type, **(headers or {})}.items()
    ]
    event_prefix = "websocket.http.response" if scope["type"] == "websocket" else "http.response"
    await send({"type": f"{event_prefix}.start", "status": status, "headers": encoded_headers})
    await send({"type": f"{event_prefix}.body", "body": body.encode()})
