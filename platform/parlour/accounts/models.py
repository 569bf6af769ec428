"""The user model and its roles."""

from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models, transaction
from rest_framework.authtoken.models import Token


class User(AbstractUser):
    """An account: a researcher has `is_staff`, and an admin `is_superuser`.

    A visitor who takes a seat gets a guest account, which sign-up converts into a regular one with its matches. Raters
    use personal links instead of accounts.
    """

    class Role(models.TextChoices):
        PLAYER = "player"
        RESEARCHER = "researcher"
        ADMIN = "admin"

    is_guest = models.BooleanField(default=False)

    @transaction.atomic
    def save(self, *args: Any, **kwargs: Any) -> None:
        """Revoke the API token when the password changes, like the sessions. Rehashing a password does not."""
        if self.pk and self._password is not None:  # type: ignore[attr-defined]
            Token.objects.filter(user=self).delete()
        super().save(*args, **kwargs)

    @property
    def display_name(self) -> str:
        return "guest" if self.is_guest else self.username

    @property
    def role(self) -> str:
        if self.is_guest:
            return "visitor"
        return self.Role.ADMIN if self.is_superuser else self.Role.RESEARCHER if self.is_staff else self.Role.PLAYER

    def set_role(self, role: str) -> None:
        self.is_superuser = role == self.Role.ADMIN
        self.is_staff = role != self.Role.PLAYER
        self.save(update_fields=["is_superuser", "is_staff"])
