"""The WebSocket consumer that streams a live match, with an origin check and backpressure."""

import asyncio
from collections import deque
from typing import Any
from urllib.parse import parse_qsl

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.http import Http404
from django.http.request import split_domain_port, validate_host

from parlour.live.broadcaster import BROADCASTER
from parlour.matches.access import Audience, get_match_or_404, resolve_audience
from parlour.matches.models import Match

MAX_QUEUED_FRAMES = 64
"""Send queue limit. A client that exceeds it is disconnected, then reconnects and resumes from its cursor."""
CLOSE_UNSUPPORTED_DATA, CLOSE_ACCESS_REVOKED, CLOSE_TRY_AGAIN_LATER = 1003, 1008, 1013


def is_same_origin(headers: dict[bytes, bytes]) -> bool:
    """Check the Origin header, since browsers send cookies with cross-site WebSockets. Other clients send no Origin."""
    host, origin = (headers.get(name, b"").decode("latin-1") for name in (b"host", b"origin"))
    return validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS) and (
        not origin or origin in (f"http://{host}", f"https://{host}")
    )


class MatchConsumer(AsyncWebsocketConsumer):
    """Streams one audience's view of a match. It is send-only: moves arrive as HTTP requests."""

    channel_layer_alias = ""
    subscription: tuple[int, Audience] | None = None

    async def connect(self) -> None:
        query = dict(parse_qsl(self.scope["query_string"].decode("latin-1")))
        self.subscription = (
            await self.authorize_subscription(query.get("view"))
            if is_same_origin(dict(self.scope["headers"]))
            else None
        )
        if self.subscription is None:
            await self.close()
            return
        await self.accept()
        self.frames: deque[str] = deque()
        self.frame_event = asyncio.Event()
        self.close_code: int | None = None
        self.session_key = self.scope["session"].session_key
        self.writer_task = asyncio.create_task(self.send_queued_frames())
        cursor = query.get("cursor", "")
        match_id, audience = self.subscription
        BROADCASTER.add_subscriber(
            match_id, audience, self, int(cursor) if cursor.isdecimal() and len(cursor) < 10 else 0
        )

    @database_sync_to_async
    def authorize_subscription(self, view: str | None) -> tuple[int, Audience] | None:
        user: Any = self.scope["user"]
        try:
            match = get_match_or_404(user, self.scope["url_route"]["kwargs"]["code"])
            return None if match.state == Match.State.WAITING else (match.pk, resolve_audience(match, user, view))
        except Http404, PermissionDenied:
            return None

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None) -> None:
        await self.close(CLOSE_UNSUPPORTED_DATA, "Send moves as requests.")

    def enqueue_frame(self, frame: str) -> None:
        if len(self.frames) >= MAX_QUEUED_FRAMES:
            self.stop_stream(CLOSE_TRY_AGAIN_LATER)
        elif self.close_code is None:
            self.frames.append(frame)
            self.frame_event.set()

    def revoke_access(self) -> None:
        self.stop_stream(CLOSE_ACCESS_REVOKED)

    def stop_stream(self, close_code: int) -> None:
        """Discard queued and future frames, and have the writer close the socket with `close_code`."""
        self.close_code = close_code
        self.frames.clear()
        self.frame_event.set()

    async def send_queued_frames(self) -> None:
        try:
            while self.close_code is None:
                if self.frames:
                    await self.base_send({"type": "websocket.send", "text": self.frames.popleft()})
                else:
                    self.frame_event.clear()
                    await self.frame_event.wait()
            await self.close(self.close_code)
        except OSError, RuntimeError:
            pass  # The socket has closed, and `disconnect` follows.

    async def disconnect(self, code: int) -> None:
        if self.subscription and hasattr(self, "writer_task"):
            self.writer_task.cancel()
            BROADCASTER.remove_subscriber(*self.subscription, self)
