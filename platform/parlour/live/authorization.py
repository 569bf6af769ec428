"""Reauthorization of open WebSockets against the current session, user, seat and match rows."""

from collections.abc import Mapping, Set
from importlib import import_module

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.auth.models import AnonymousUser
from django.http import Http404, HttpRequest

from parlour.accounts.access import RequestUser
from parlour.live import queries
from parlour.matches.access import Audience, can_receive_frames

SessionKey = str | None
"""None for a visitor without a session."""


def load_session_user(session_key: SessionKey) -> RequestUser:
    """Return the user that a request with `session_key` would have: anonymous after a logout or a password change."""
    request = HttpRequest()
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    return get_user(request)


def find_unauthorized_sessions(
    match_id: int, sessions: Mapping[Audience, Set[SessionKey]]
) -> dict[Audience, Set[SessionKey]]:
    """Return, per audience, the sessions that may no longer receive its frames.

    An audience that is open to anonymous visitors needs no per-session query, however many spectators it has.
    """
    try:
        match = queries.load_match(match_id)
    except Http404:
        return dict(sessions)
    return {
        audience: {key for key in session_keys if not can_receive_frames(match, load_session_user(key), audience)}
        for audience, session_keys in sessions.items()
        if not can_receive_frames(match, AnonymousUser(), audience)
    }
