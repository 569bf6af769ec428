"""Guest accounts for visitors who have not signed up."""

import secrets

from django.contrib.auth import login
from django.http import HttpRequest

from parlour.accounts.models import User
from parlour.core.errors import LimitExceededError
from parlour.core.rate_limits import ACCOUNT_CREATION_RATE_LIMIT, get_client_address


def create_guest_user(request: HttpRequest) -> User:
    """Create a guest `User`. Raise `LimitExceededError` if the client address exceeds the account creation limit."""
    if not ACCOUNT_CREATION_RATE_LIMIT.try_acquire(get_client_address(request)):
        raise LimitExceededError("Too many new players have come from your address. Log in, or try again in an hour.")
    return User.objects.create_user(f"guest-{secrets.token_hex(8)}", is_guest=True)


def get_or_create_request_user(request: HttpRequest) -> User:
    """Return the authenticated user. For an anonymous request, create a guest user and log it in."""
    if isinstance(request.user, User):
        return request.user
    guest = create_guest_user(request)
    login(request, guest)
    return guest
