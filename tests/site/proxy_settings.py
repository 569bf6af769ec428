"""Production settings, except that only 127.0.0.1 is exempt from connection limits and the WebSocket limit is 1."""

from parlour.core import limits
from parlour.settings import *  # noqa: F403

limits.LOOPBACK_PREFIXES, limits.MAX_OPEN_WEBSOCKETS = ("127.0.0.1",), 1
