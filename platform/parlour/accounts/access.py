"""Role-based authorization: view decorators and DRF permission classes.

Researchers (`is_staff`) see staff-only data and run studies and experiments. Admins (`is_superuser`) also train models,
configure endpoints and manage users.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from rest_framework.permissions import BasePermission, IsAdminUser
from rest_framework.request import Request

from parlour.accounts.models import User

RequestUser = User | AnonymousUser
ViewFunction = Callable[..., HttpResponseBase]


def require_user_flag(flag: str, role_label: str) -> Callable[[ViewFunction], ViewFunction]:
    """Return a view decorator that requires the `User` attribute `flag`.

    Anonymous and guest users are redirected to the login page. Other users without `flag` get a 403 that names
    `role_label`.
    """

    def decorate_view(view: ViewFunction) -> ViewFunction:
        @wraps(view)
        def wrapped_view(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not isinstance(request.user, User) or request.user.is_guest:
                if "HX-Request" in request.headers:  # htmx would follow a redirect and swap in the login page.
                    return HttpResponse(status=403, headers={"HX-Refresh": "true"})
                return redirect_to_login(request.get_full_path())
            if not getattr(request.user, flag):
                raise PermissionDenied(f"This page is for {role_label}. An admin can give your account that role.")
            return view(request, *args, **kwargs)

        return wrapped_view

    return decorate_view


researcher_required = require_user_flag("is_staff", "researchers")
admin_required = require_user_flag("is_superuser", "admins")
IsResearcher = IsAdminUser


class IsAdmin(BasePermission):
    def has_permission(self, request: Request, view: Any) -> bool:
        return request.user.is_superuser
