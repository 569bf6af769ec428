"""Security checks that prevent a publicly reachable site from starting with unsafe settings."""

from urllib.parse import urlsplit

from django.conf import settings
from django.core import checks
from django.core.management import CommandError

from parlour.core.limits import LOOPBACK_HOSTS


def list_security_errors(host: str) -> list[str]:
    """Return one message, with its remedy, per security problem of listening on `host` with the current settings."""
    url = urlsplit(settings.PUBLIC_URL)
    if host in LOOPBACK_HOSTS and (not settings.PUBLIC_URL or url.hostname in LOOPBACK_HOSTS):
        return []
    if url.scheme != "https" or not url.hostname or url.path:
        return ["Put a TLS proxy in front, and set PARLOUR_URL to its address, such as https://parlour.example.org."]
    warnings = checks.run_checks(tags=[checks.Tags.security], include_deployment_checks=True)
    weak_key_message = "Set PARLOUR_SECRET_KEY to 50 or more random characters."
    return [weak_key_message if warning.id == "security.W009" else warning.msg for warning in warnings]


def require_secure_settings(host: str) -> None:
    if errors := list_security_errors(host):
        raise CommandError(" ".join(["These settings are not safe for a public address.", *errors]))
