"""The server time that open pages use for their countdowns."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone

from parlour.live.broadcaster import Broadcaster, SubscriberGroup
from parlour.live.rendering import RenderedMatch
from parlour.matches.access import Audience
from parlour_games.engine import PUBLIC


class RecordingSubscriber:
    def __init__(self):
        self.server_times = []

    def enqueue_frame(self, frame):
        self.server_times += map(float, re.findall(r'data-now="([^"]+)"', frame))


def test_backlog_has_the_server_time():
    subscriber = RecordingSubscriber()
    SubscriberGroup(rendered_match=RenderedMatch(), pending_cursors={subscriber: 0}).send_backlog([subscriber])
    assert subscriber.server_times == [pytest.approx(timezone.now().timestamp(), abs=5)]


@pytest.mark.parametrize(("shift_seconds", "expected_count"), [(-3600, 1), (-10, 1), (0, 0), (3600, 1)])
def test_server_time_is_sent_once_per_clock_change(monkeypatch, shift_seconds, expected_count):
    broadcaster, subscriber, get_real_time = Broadcaster(), RecordingSubscriber(), timezone.now
    broadcaster.groups_by_match[1] = {Audience(PUBLIC, False, True): SubscriberGroup(subscribers={subscriber})}
    monkeypatch.setattr(timezone, "now", lambda: get_real_time() + timedelta(seconds=shift_seconds))
    broadcaster.broadcast_clock_change()
    broadcaster.broadcast_clock_change()
    assert subscriber.server_times == [pytest.approx(timezone.now().timestamp(), abs=5)] * expected_count
