"""URL patterns for login, sign-up and account management."""

from django.contrib.auth import views as auth
from django.urls import path

from parlour.accounts import views
from parlour.site.auth_views import GuestAwareLoginView, SignupView

urlpatterns = [
    path("login/", GuestAwareLoginView.as_view(), name="login"),
    path("logout/", auth.LogoutView.as_view(), name="logout"),
    path("signup/", SignupView.as_view(), name="signup"),
    path("account/", views.show_account, name="account"),
    path("account/password/", views.PasswordChangeView.as_view(), name="password"),
    path("people/", views.manage_users, name="people"),
]
