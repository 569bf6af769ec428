"""Views for the account page, API tokens, password changes and role management."""

from django.contrib import messages
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_required
from django.contrib.messages.views import SuccessMessageMixin
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse_lazy
from django.views.decorators.cache import never_cache
from rest_framework.authtoken.models import Token

from parlour.accounts.access import admin_required
from parlour.accounts.guests import get_or_create_request_user
from parlour.accounts.models import User


@never_cache
@login_required
def show_account(request: HttpRequest) -> HttpResponse:
    """Show the account page, which displays a new API token once.

    `replaces` identifies the token that the form was rendered for, so that a repeated or stale POST cannot revoke a
    later one.
    """
    user = get_or_create_request_user(request)
    token = Token.objects.filter(user=user).first()
    token_version = token.created.isoformat() if token else ""
    if request.method == "POST":
        if token and request.POST.get("replaces") != token_version:
            messages.info(request, "You have made a token since that page was opened. It still works.")
        else:
            Token.objects.filter(key=token.key if token else "").delete()
            Token.objects.create(user=user)
            request.session["show_token"] = True
        return redirect("account")
    context = {"token": token, "token_version": token_version, "show_token": request.session.pop("show_token", False)}
    return render(request, "accounts/account.html", context)


class PasswordChangeView(SuccessMessageMixin, auth_views.PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("account")
    success_message = "Your password is changed. You are logged out everywhere else, and any API token has ended."


@admin_required
def manage_users(request: HttpRequest) -> HttpResponse:
    accounts = User.objects.filter(is_guest=False)
    if request.POST.get("role") in User.Role.values:
        username = request.POST.get("username", "").replace("\0", "")
        user = get_object_or_404(accounts.exclude(pk=get_or_create_request_user(request).pk), username=username)
        user.set_role(request.POST["role"])
        messages.success(request, f"{user.username} now has the role {user.role}.")
        return redirect(request.get_full_path())
    matching_users = accounts.filter(username__icontains=request.GET.get("q", "").replace("\0", ""))
    page = Paginator(matching_users.order_by("-is_staff", "username"), 50).get_page(request.GET.get("page"))
    return render(request, "accounts/people.html", {"page": page, "roles": User.Role.values})
