"""Fan-out of match updates to this process's WebSockets. Each change is rendered once per audience."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from dataclasses import dataclass, field
from typing import Protocol

from django.db import Error, connection
from django.http import Http404
from django.utils import timezone

from parlour.live import queries
from parlour.live.authorization import SessionKey, find_unauthorized_sessions
from parlour.live.rendering import RenderedMatch, render_for_audiences, render_server_time
from parlour.matches import notifications
from parlour.matches.access import Audience

logger = logging.getLogger(__name__)
POLL_INTERVAL_SECONDS = 1.0
"""Poll interval: change notifications are not guaranteed to arrive."""
AUTHORIZATION_INTERVAL_SECONDS = 5.0
"""Interval between access checks of idle sockets. Access is also checked before every frame."""
MAX_CLOCK_DRIFT_SECONDS = 0.5
"""Change in the system clock, relative to the monotonic clock, above which subscribers are sent the time again."""


class Subscriber(Protocol):
    session_key: SessionKey

    def enqueue_frame(self, frame: str) -> None: ...

    def revoke_access(self) -> None: ...


@dataclass(eq=False)
class SubscriberGroup:
    """The subscribers of one audience and their last rendering.

    New ones are in `pending_cursors` until sent a backlog.
    """

    version: int = -1
    rendered_match: RenderedMatch | None = None
    subscribers: set[Subscriber] = field(default_factory=set)
    pending_cursors: dict[Subscriber, int] = field(default_factory=dict)
    authorized_at: float = 0.0
    """`time.monotonic()` at the last access check."""

    def broadcast_update(self, version: int, rendered_match: RenderedMatch) -> None:
        # A change that is invisible to this audience sends no frame, so frame timing leaks nothing.
        if self.rendered_match and (
            frame := rendered_match.build_update_frame(self.rendered_match.parts, len(self.rendered_match.lines))
        ):
            for subscriber in self.subscribers:
                subscriber.enqueue_frame(frame)
        self.version, self.rendered_match = version, rendered_match

    def send_backlog(self, subscribers: list[Subscriber]) -> None:
        """Activate the pending `subscribers`. Each gets the server time, all parts and the lines after its cursor."""
        for subscriber in subscribers:
            if self.rendered_match and subscriber in self.pending_cursors:
                backlog = self.rendered_match.build_update_frame({}, self.pending_cursors.pop(subscriber))
                subscriber.enqueue_frame(render_server_time() + backlog)
                self.subscribers.add(subscriber)


GroupsByAudience = dict[Audience, SubscriberGroup]


class Broadcaster:
    def __init__(self) -> None:
        self.groups_by_match: dict[int, GroupsByAudience] = {}
        self.change_event = asyncio.Event()
        self.render_executor = ThreadPoolExecutor(1)
        self.tasks: list[asyncio.Task] = []
        self.clock_offset = get_clock_offset()

    def add_subscriber(self, match_id: int, audience: Audience, subscriber: Subscriber, cursor: int) -> None:
        """Subscribe to a match. `cursor` is the number of log lines that the client already has."""
        group = self.groups_by_match.setdefault(match_id, {}).setdefault(audience, SubscriberGroup())
        group.pending_cursors[subscriber] = cursor
        self.change_event.set()
        if not self.tasks:
            self.tasks = [
                asyncio.create_task(coroutine, context=Context())
                for coroutine in (self.run_listener_loop(), self.run_broadcast_loop())
            ]

    def remove_subscriber(self, match_id: int, audience: Audience, subscriber: Subscriber) -> None:
        groups = self.groups_by_match[match_id]
        group = groups[audience]
        group.subscribers.discard(subscriber)
        group.pending_cursors.pop(subscriber, None)
        if not group.subscribers and not group.pending_cursors:
            del groups[audience]
        if not groups:
            del self.groups_by_match[match_id]
        if not self.groups_by_match:
            for task in self.tasks:
                task.cancel()
            self.tasks, self.change_event = [], asyncio.Event()

    async def run_listener_loop(self) -> None:
        while True:
            try:
                await notifications.listen_for_changes(self.change_event.set)
            except Exception as error:
                logger.warning("The change notification listener failed: %s", error)
            await asyncio.sleep(POLL_INTERVAL_SECONDS)

    async def run_broadcast_loop(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            timer = loop.call_later(POLL_INTERVAL_SECONDS, self.change_event.set)
            await self.change_event.wait()
            timer.cancel()
            self.change_event.clear()
            self.broadcast_clock_change()
            try:
                await self.broadcast_changes()
            except Error as error:
                logger.warning("The database is unavailable: %s", error)
                await loop.run_in_executor(self.render_executor, lambda: connection.close())

    def broadcast_clock_change(self) -> None:
        """If the system clock was set, send the server time to all subscribers, to correct their countdowns."""
        clock_offset = get_clock_offset()
        if abs(clock_offset - self.clock_offset) <= MAX_CLOCK_DRIFT_SECONDS:
            return
        self.clock_offset, frame = clock_offset, render_server_time()
        for groups in self.groups_by_match.values():
            for group in groups.values():
                for subscriber in group.subscribers:
                    subscriber.enqueue_frame(frame)

    async def broadcast_changes(self) -> None:
        run_in_executor = asyncio.get_running_loop().run_in_executor
        groups_by_match = {match_id: dict(groups) for match_id, groups in self.groups_by_match.items()}
        # Snapshot the pending subscribers before the query: one that joins later may have a page newer than its result.
        new_subscribers = {
            group: list(group.pending_cursors) for groups in groups_by_match.values() for group in groups.values()
        }
        versions = dict(await run_in_executor(self.render_executor, queries.load_match_versions, list(groups_by_match)))
        for match_id, groups in groups_by_match.items():
            version = versions.get(match_id, -1)
            stale_audiences = {
                audience: group.rendered_match for audience, group in groups.items() if group.version != version
            }
            rendered_by_audience = (
                await run_in_executor(self.render_executor, render_stale_audiences, match_id, stale_audiences)
                if stale_audiences
                else {}
            )
            # Checked after rendering, so that no frame contains a change made after access ended.
            expired_before = time.monotonic() - AUTHORIZATION_INTERVAL_SECONDS
            unchecked_groups = {
                audience: group
                for audience, group in groups.items()
                if audience in stale_audiences or new_subscribers[group] or group.authorized_at < expired_before
            }
            if unchecked_groups:
                await self.revoke_unauthorized(match_id, unchecked_groups)
            for audience, rendered_match in rendered_by_audience.items():
                groups[audience].broadcast_update(version, rendered_match)
            for group in groups.values():
                group.send_backlog(new_subscribers[group])

    async def revoke_unauthorized(self, match_id: int, groups: GroupsByAudience) -> None:
        subscribers_by_audience = {
            audience: [*group.subscribers, *group.pending_cursors] for audience, group in groups.items()
        }
        sessions = {
            audience: {subscriber.session_key for subscriber in members}
            for audience, members in subscribers_by_audience.items()
        }
        loop = asyncio.get_running_loop()
        unauthorized = await loop.run_in_executor(self.render_executor, find_unauthorized_sessions, match_id, sessions)
        for audience, session_keys in unauthorized.items():
            for subscriber in subscribers_by_audience[audience]:
                if subscriber.session_key in session_keys:
                    subscriber.revoke_access()
        for group in groups.values():
            group.authorized_at = time.monotonic()


def get_clock_offset() -> float:
    """Return the system time minus the monotonic time, in seconds. It changes when the system clock is set."""
    return timezone.now().timestamp() - time.monotonic()


def render_stale_audiences(
    match_id: int, previous_by_audience: dict[Audience, RenderedMatch | None]
) -> dict[Audience, RenderedMatch]:
    try:
        return render_for_audiences(queries.load_match(match_id), previous_by_audience)
    except Http404:
        return {}
    except Error:
        raise
    except Exception:
        logger.exception("Could not render match %s", match_id)  # Other matches are unaffected.
        return {}


BROADCASTER = Broadcaster()
