"""Fixed-window rate limits per user or IP address, counted in the Django cache."""

import time
from functools import lru_cache
from hashlib import sha256
from ipaddress import IPv4Address, IPv6Network, ip_address
from typing import NamedTuple

from django.core.cache import caches
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from parlour.core.errors import LimitExceededError


class RateLimit(NamedTuple):
    name: str
    max_count: int
    window_seconds: int

    def try_acquire(self, identity: object) -> bool:
        """Count one attempt by `identity`, and return whether the window's count is at most `max_count`."""
        key = f"{self.name}:{sha256(str(identity).encode()).hexdigest()}:{int(time.time() // self.window_seconds)}"
        try:
            return self.increment_counter("default", key) <= self.max_count
        except Exception:  # Redis is unavailable: fall back to a per-process counter, so that games continue.
            return self.increment_counter("local", key) <= self.max_count

    def increment_counter(self, cache_alias: str, key: str) -> int:
        caches[cache_alias].add(key, 0, 2 * self.window_seconds)
        return caches[cache_alias].incr(key)


MOVE_RATE_LIMIT = RateLimit("moves", 100, 10)
LOGIN_NAME_RATE_LIMIT = RateLimit("logins-name", 10, 300)
LOGIN_ADDRESS_RATE_LIMIT = RateLimit("logins-address", 100, 300)
ACCOUNT_CREATION_RATE_LIMIT = RateLimit("accounts", 300, 3600)
TABLE_CREATION_RATE_LIMIT = RateLimit("tables", 300, 3600)
API_RATE_LIMIT = RateLimit("api", 6000, 60)


@lru_cache(4096)
def normalize_ip_address(host: str) -> str:
    """Return the rate limit key of `host`, or "" if invalid. IPv6 uses the /64 prefix, which one client controls."""
    try:
        ip = ip_address(host)
    except ValueError:  # A proxy may write "unknown".
        return ""
    return str(ip if isinstance(ip, IPv4Address) else ip.ipv4_mapped or IPv6Network((int(ip), 64), strict=False))


def get_client_address(request: HttpRequest) -> str:
    return normalize_ip_address(request.META.get("REMOTE_ADDR", ""))


def enforce_table_rate_limit(request: HttpRequest) -> str:
    """Count a table creation, and return its `Match.origin`: a keyed hash that does not reveal the client address.

    Raise `LimitExceededError` if the address exceeds `TABLE_CREATION_RATE_LIMIT`.
    """
    if not TABLE_CREATION_RATE_LIMIT.try_acquire(get_client_address(request)):
        raise LimitExceededError("Too many tables have been set from your address. Try again in an hour.")
    return salted_hmac("origin", get_client_address(request), algorithm="sha256").hexdigest()[:16]
