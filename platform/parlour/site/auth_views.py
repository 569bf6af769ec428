"""Login and sign-up views. Both preserve a guest's seats, and redirect to the `next` page."""

from typing import Any

from django.contrib.auth import login, views
from django.http import HttpResponse
from django.views.generic import FormView

from parlour.accounts.forms import LoginForm
from parlour.accounts.models import User
from parlour.core.rate_limits import ACCOUNT_CREATION_RATE_LIMIT, get_client_address
from parlour.live.guest_transfer import transfer_guest_seats, update_seat_labels
from parlour.site.forms import SignupForm


def find_guest_user(pk: int | None) -> User | None:
    return User.objects.filter(pk=pk or 0, is_guest=True).first()


class GuestAwareLoginView(views.LoginView):
    template_name = "accounts/login.html"
    form_class = LoginForm

    def form_valid(self, form: Any) -> HttpResponse:
        if guest := find_guest_user(self.request.user.pk):
            transfer_guest_seats(guest, form.get_user())
        return super().form_valid(form)


class SignupView(views.RedirectURLMixin, FormView):
    """Creates an account, or converts the current guest account into one."""

    template_name = "accounts/signup.html"
    form_class = SignupForm
    next_page = "home"

    def get_form_kwargs(self) -> dict[str, Any]:
        return super().get_form_kwargs() | {"instance": find_guest_user(self.request.user.pk)}

    def form_valid(self, form: SignupForm) -> HttpResponse:
        if not ACCOUNT_CREATION_RATE_LIMIT.try_acquire(get_client_address(self.request)):
            form.add_error(None, "Too many accounts have been made from your address. Try again in an hour.")
            return self.form_invalid(form)
        user = form.save()
        update_seat_labels(user)
        login(self.request, user)
        return super().form_valid(form)
