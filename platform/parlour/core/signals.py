"""Django signals through which the platform notifies higher-level apps."""

from django.dispatch import Signal

database_ready = Signal()
"""Sent at the start of each command that uses the database, after the migrations and under their lock."""

site_started = Signal()
"""Sent by `parlour up` once the site is serving, so that an app can queue its demo."""

pre_publish = Signal()
"""Sent with `matches` before they are made public. A receiver raises `InvalidInputError` to keep them private."""

matches_stored = Signal()
"""Sent with `games`, a list of (match, record), inside the transaction that stores their transcripts."""
