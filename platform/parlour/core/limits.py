"""Constants for size limits, table quotas and connection limits, as listed in docs/deployment.md."""

MAX_MESSAGE_LENGTH = 600
MAX_NOTES_LENGTH = 5000
MAX_TABLES_PER_VISITOR = 3
MAX_TABLES_INCLUDING_ABANDONED = 10
"""An abandoned table is played to the end, which may incur model costs."""
MAX_ACTIVE_TABLES_PER_ADDRESS = 150
"""Allows a class of fifty behind one NAT router, but keeps one address from exhausting the site's capacity."""
MAX_TABLES_PER_SITE = 500
RESERVED_RESEARCH_TABLES = 500
"""Extra capacity for researchers and studies, which visitors cannot exhaust from any number of addresses."""
MAX_HEADER_BYTES = 65_536
MAX_FORM_BYTES = 2_621_440
FORM_TOO_LARGE_MESSAGE = (
    f"A form can have {MAX_FORM_BYTES:,} bytes at most. Nothing was saved: go back, and shorten it."
)
MAX_API_BODY_BYTES = 1_000_000
API_TOO_LARGE_MESSAGE = f"A request can have {MAX_API_BODY_BYTES:,} bytes at most."
MAX_API_JSON_VALUES = 25_000
"""Validating a value is much slower than parsing it, and a 1 MB body can contain 500,000 values."""
MAX_WEBSOCKET_MESSAGE_BYTES = 1024
MAX_REQUESTS_PER_WINDOW, REQUEST_WINDOW_SECONDS = 10_000, 10
"""Per address and web process, like the next two limits. The most active page, the waiting room, polls at 1 Hz."""
MAX_CONCURRENT_REQUESTS = 2000
MAX_OPEN_WEBSOCKETS = 5000
LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
LOOPBACK_PREFIXES = ("127.", "::/64")
"""Prefixes of loopback addresses after `normalize_ip_address`. They are exempt from the three connection limits."""
