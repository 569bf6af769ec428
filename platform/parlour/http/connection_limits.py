"""ASGI middleware for per-address rate limits on requests, and limits on concurrent requests and WebSockets.

The limits protect this process, so the counters are in memory, and a rejection involves neither Django, the database
nor Redis.
"""

import time
from collections import Counter
from typing import Any

from parlour.core import limits
from parlour.core.rate_limits import normalize_ip_address
from parlour.http.error_responses import AsgiApplication, send_error_response


class ConnectionLimiter:
    def __init__(self) -> None:
        self.window_index = 0
        self.request_counts: Counter[str] = Counter()
        self.open_connection_counts: Counter[tuple[str, str]] = Counter()

    def check_limits(self, address: str, scope_type: str) -> str:
        """Count a request from `address`. Return an error message if it exceeds a limit, and otherwise ""."""
        if (window_index := int(time.monotonic() // limits.REQUEST_WINDOW_SECONDS)) != self.window_index:
            self.window_index, self.request_counts = window_index, Counter()
        self.request_counts[address] += 1
        if self.request_counts[address] > limits.MAX_REQUESTS_PER_WINDOW:
            return (
                f"More than {limits.MAX_REQUESTS_PER_WINDOW:,} requests have come from your address just now. "
                "Wait a few seconds."
            )
        if scope_type == "websocket" and self.open_connection_counts[address, scope_type] >= limits.MAX_OPEN_WEBSOCKETS:
            return f"Your address has {limits.MAX_OPEN_WEBSOCKETS:,} sockets open, which is the most. Close some pages."
        if scope_type == "http" and self.open_connection_counts[address, scope_type] >= limits.MAX_CONCURRENT_REQUESTS:
            return (
                f"Your address has {limits.MAX_CONCURRENT_REQUESTS:,} requests waiting, which is the most. "
                "Wait a moment."
            )
        return ""

    def wrap_application(self, application: AsgiApplication) -> AsgiApplication:
        async def limited_application(scope: Any, receive: Any, send: Any) -> None:
            address, scope_type = normalize_ip_address((scope.get("client") or [""])[0]), scope["type"]
            if address.startswith(limits.LOOPBACK_PREFIXES):
                return await application(scope, receive, send)
            if error_message := self.check_limits(address, scope_type):
                return await send_error_response(
                    scope, send, 429, error_message, {"Retry-After": str(limits.REQUEST_WINDOW_SECONDS)}
                )
            self.open_connection_counts[address, scope_type] += 1
            try:
                return await application(scope, receive, send)
            finally:
                self.open_connection_counts[address, scope_type] -= 1
                if not self.open_connection_counts[address, scope_type]:
                    del self.open_connection_counts[address, scope_type]

        return limited_application
