"""Exceptions shared by the platform's apps."""


class LimitExceededError(Exception):
    """A rate limit or quota was exceeded. The message is shown to the user."""
