"""Signup, login, guest accounts, roles and API tokens."""

from urllib.parse import urlencode

import pytest
from django.contrib.auth.hashers import MD5PasswordHasher
from django.core.management import call_command

from parlour.accounts.models import User
from parlour.matches.models import Seat
from tests.site.helpers import (
    choose_first_option,
    create_client,
    create_test_table,
    create_user,
    play_until,
    reload_match,
)

pytestmark = pytest.mark.django_db
PASSWORD = "correct horse battery"


def test_signup_keeps_guest_matches(client):
    url = client.post("/play/").url
    client.post("/signup/", {"username": "ann", "password1": PASSWORD, "password2": PASSWORD})
    assert Seat.objects.exclude(user=None).get().user.role == "player"
    assert url in client.get("/matches/?mine").text


def log_in_as(client, name):
    return client.post("/login/", {"username": name, "password": PASSWORD})


def test_login_transfers_guest_seats_and_tables_except_study_matches(client):
    ann, guest = create_user("ann", password=PASSWORD), create_user("guest-1", is_guest=True)
    ended_match, study_match = (
        play_until(create_test_table(guest, visibility=visibility), choose=choose_first_option)
        for visibility in ("unlisted", "staff")
    )
    live_match, waiting_match = create_test_table(guest), create_test_table(guest, None)
    client.force_login(guest)
    log_in_as(client, "ann")
    assert "You are Alice" in client.get(live_match.get_absolute_url()).text
    assert reload_match(waiting_match).host == ann
    assert waiting_match.seats.first().label == "ann"
    assert ended_match.code in client.get("/matches/?mine").text
    assert [seat.match for seat in guest.seats.all()] == [study_match]
    assert reload_match(study_match).host == guest


def test_login_never_transfers_second_seat_or_registered_users_seat(client):
    ann, guest = create_user("ann", password=PASSWORD), create_user("guest-1", is_guest=True)
    live_match, waiting_match = create_test_table(guest, ann), create_test_table(guest, ann, None)
    client.force_login(guest)
    log_in_as(client, "ann")
    assert [(seat.user, seat.away) for seat in live_match.seats.all()[:2]] == [(guest, True), (ann, False)]
    assert [seat.user for seat in waiting_match.seats.all()[:2]] == [None, ann]
    create_user("ben", password=PASSWORD)
    log_in_as(client, "ben")
    assert ann.seats.count() == 2


def test_signup_redirects_to_next_url_only_on_same_site(client):
    match = create_test_table(create_user("ann"), None)
    page = f"{match.get_absolute_url()}?invite={match.invitation}"
    signup_url = f"/signup/?{urlencode({'next': page})}"
    assert signup_url in client.get(page).text
    assert signup_url in client.get(signup_url.replace("signup", "login")).text
    client.post(f"/tables/{match.code}/join/")
    passwords = {"password1": PASSWORD, "password2": PASSWORD}
    assert client.post(signup_url, {"username": "ben", **passwords}).url == page
    assert match.seats.get(index=1).label == "ben"
    assert client.post("/signup/?next=//example.org", {"username": "cat", **passwords}).url == "/"


def test_guest_is_redirected_to_login_from_researcher_page(client):
    client.post("/play/")
    assert client.get("/agents/").url == "/login/?next=/agents/"


@pytest.mark.parametrize("name", ["Strong", "guest", "you"])
def test_signup_rejects_agent_and_reserved_names(client, name):
    assert "Choose another" in client.post("/signup/", {"username": name, "password1": PASSWORD}).text


@pytest.mark.parametrize("name", ["ann", "ANN"])
@pytest.mark.parametrize("is_guest", [False, True])
def test_signup_rejects_duplicate_username(client, name, is_guest):
    create_user("ann")
    if is_guest:
        client.post("/play/")
    page = client.post("/signup/", {"username": name, "password1": PASSWORD, "password2": PASSWORD})
    assert page.context["form"].errors == {"username": ["A user with that username already exists."]}
    assert User.objects.filter(is_guest=False).count() == 1


@pytest.mark.parametrize(
    ("name", "message"),
    [("\uff21nn", "already exists"), ("\uff47uest", "Choose another"), ("\ufb03" * 60, "at most 150 characters")],
    ids=["taken", "reserved", "long"],
)
def test_username_is_validated_after_unicode_normalization(client, name, message):
    create_user("ann")
    assert message in client.post("/signup/", {"username": name, "password1": PASSWORD, "password2": PASSWORD}).text
    assert User.objects.count() == 1


def test_username_with_combining_accent_is_normalized(client):
    client.post("/signup/", {"username": "Zoe\u0308", "password1": PASSWORD, "password2": PASSWORD})
    assert User.objects.get().username == "Zo\u00eb"


def test_signup_while_logged_in_creates_separate_account(admin_client):
    admin_client.post("/signup/", {"username": "ann", "password1": PASSWORD, "password2": PASSWORD})
    assert {user.username: user.role for user in User.objects.all()} == {"admin": "admin", "ann": "player"}


@pytest.mark.parametrize("path", ["/login/", "/api/v1/tokens/"])
def test_login_attempts_are_rate_limited(client, path):
    create_user("ann", password=PASSWORD)
    request_options = {"content_type": "application/json"} if "api" in path else {}
    assert client.post(path, {"username": "ann", "password": PASSWORD}, **request_options).status_code in (201, 302)
    for _ in range(21):
        client.post(path, {"username": "ANN", "password": "wrong"}, **request_options)
    assert "Too many attempts" in client.post(path, {"username": "ann", "password": PASSWORD}, **request_options).text


def test_only_admin_can_assign_roles(admin_client, researcher):
    ann = create_user("ann")
    for user in (None, ann, researcher):
        client = create_client(user)
        assert client.post("/people/", {"username": "ann", "role": "admin"}).status_code in (302, 403)
        response = client.patch(f"/api/v1/people/{ann.pk}/", {"role": "admin"}, "application/json")
        assert response.status_code in (401, 403)
    assert User.objects.get(username="ann").role == "player"
    admin_client.post("/people/", {"username": "ann", "role": "researcher"})
    assert User.objects.get(username="ann").role == "researcher"
    response = admin_client.patch(f"/api/v1/people/{ann.pk}/", {"role": "admin"}, "application/json")
    assert response.json()["role"] == "admin"
    assert admin_client.post("/people/", {"username": "admin", "role": "player"}).status_code == 404


def test_new_token_revokes_previous_token(admin_client, client):
    keys = []
    for _ in range(2):
        form = {"replaces": admin_client.get("/account/").context["token_version"]}
        keys.append(admin_client.post("/account/", form, follow=True).context["token"].key)
    status_codes = [
        client.get("/api/v1/people/", headers={"Authorization": f"Token {key}"}).status_code for key in keys
    ]
    assert status_codes == [401, 200]
    assert keys[1] not in admin_client.get("/account/").text


@pytest.mark.parametrize("interface", ["page", "command"])
def test_password_change_revokes_token_but_rehash_does_not(client, monkeypatch, interface):
    ann, new_password = create_user("ann", password=PASSWORD, is_staff=True), "another long password"
    key = client.post("/api/v1/tokens/", {"username": "ann", "password": PASSWORD}, "application/json").json()["token"]

    def get_token_status_code():
        return create_client(None).get("/api/v1/agents/", headers={"Authorization": f"Token {key}"}).status_code

    monkeypatch.setattr(MD5PasswordHasher, "salt_entropy", 256)
    log_in_as(client, "ann")
    assert User.objects.get().password != ann.password
    assert get_token_status_code() == 200
    if interface == "page":
        client.post(
            "/account/password/",
            {"old_password": PASSWORD, "new_password1": new_password, "new_password2": new_password},
        )
    else:
        monkeypatch.setattr("getpass.getpass", lambda prompt: new_password)
        call_command("changepassword", "ann")
    assert get_token_status_code() == 401


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("[" * 100_000, "recursion limit"),
        ('{"game": "' + "x" * 1_000_000 + '"}', "1,000,000 bytes"),
        (f'{{"seats": {[[]] * 25_000}}}', "25,000 values"),
        ('{"game": "chess", "seats": []}', "Choose from: avalon"),
        ('{"game": "avalon", "seats": ["strong"]}', "5, 6, 7, 8, 9, 10 players"),
        ('{"game": "avalon", "seats": ["smollm2-135m"]}', "You cannot seat"),
        ('{"game": "avalon", "seats": ["@me", "@me"]}', "only one seat"),
        ('{"game": "avalon", "seats": [], "visibility": "staff"}', "Only researchers"),
        ("[]", "Expected a dictionary"),
    ],
    ids=range(9),
)
def test_api_rejects_invalid_table_body_with_reason(body, message):
    response = create_client(create_user("ann")).post("/api/v1/tables/", body, "application/json")
    assert response.status_code == 400
    assert message in response.text
