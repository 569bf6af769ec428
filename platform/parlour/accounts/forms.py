"""The login form, with rate limits on login attempts."""

from typing import Any

from django import forms
from django.contrib.auth import forms as auth

from parlour.accounts.models import User
from parlour.core.rate_limits import LOGIN_ADDRESS_RATE_LIMIT, LOGIN_NAME_RATE_LIMIT, get_client_address


class LoginForm(auth.AuthenticationForm):
    def clean_username(self) -> str:
        """Resolve the name case-insensitively, as sign-up does. An exact match takes precedence."""
        typed_name = self.cleaned_data["username"]
        stored_names = list(User.objects.filter(username__iexact=typed_name).values_list("username", flat=True))
        return stored_names[0] if len(stored_names) == 1 else typed_name

    def clean(self) -> dict[str, Any]:
        username = self.cleaned_data.get("username", "").casefold()
        address = get_client_address(self.request)  # type: ignore[arg-type]
        # Keyed by (username, address), so that one client cannot lock out another client's account.
        if not (
            LOGIN_ADDRESS_RATE_LIMIT.try_acquire(address) and LOGIN_NAME_RATE_LIMIT.try_acquire((username, address))
        ):
            raise forms.ValidationError("Too many attempts. Wait five minutes, then try again.", code="throttled")
        return super().clean()
