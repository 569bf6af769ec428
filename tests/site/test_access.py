"""Access control on every match page and endpoint, for the host, another player, non-players and an admin."""

import pytest
from django.urls import resolve

from parlour.agents.models import Agent
from parlour.live import api as live_api
from parlour.live import runner
from parlour.live import urls as live_urls
from parlour.live.state import load_live_state
from parlour.matches.models import Match
from parlour.site import match_api, match_urls
from tests.site.helpers import choose_first_option, create_client, create_test_table, create_user, play_until

pytestmark = pytest.mark.django_db

# Expected status codes for: Alice's user (the host), Bob's user, an unseated user, an anonymous user, an admin.
LIVE_STATUS_CODES = {
    "GET /matches/{}/": "200 200 200 200 200",
    "GET /matches/{}/?view=public": "200 200 200 200 200",
    "GET /matches/{}/?view=Alice": "200 403 403 403 403",
    "GET /matches/{}/?view=Carol": "403 403 403 403 403",
    "GET /matches/{}/?view=all": "403 403 403 403 403",
    "GET /matches/{}/?view=**": "403 403 403 403 403",
    "GET /matches/{}/?view=Zoe": "404 404 404 404 404",
    "GET /matches/{}/board/?view=all": "404 404 404 404 404",
    "GET /matches/{}/analysis/": "302 302 302 302 302",
    "GET /matches/{}/decisions/": "403 403 403 403 403",
    "GET /matches/{}/decisions/0/": "403 403 403 403 403",
    "GET /tables/{}/news/": "204 204 204 204 204",
    "POST /tables/{}/answer/": "422 422 403 403 403",
    "POST /tables/{}/notes/": "200 200 403 403 403",
    "POST /tables/{}/ready/": "422 422 403 403 403",
    "POST /tables/{}/return/": "204 204 403 403 403",
    "POST /tables/{}/guess/": "422 422 403 403 403",
    "GET /api/v1/matches/{}/": "200 200 200 200 200",
    "GET /api/v1/matches/{}/events/": "200 200 200 200 200",
    "GET /api/v1/matches/{}/events/?view=Alice": "200 403 403 403 403",
    "GET /api/v1/matches/{}/events/?view=all": "403 403 403 403 403",
    "GET /api/v1/matches/{}/beliefs/": "403 403 403 403 403",
    "GET /api/v1/matches/{}/decisions/": "403 403 403 401 403",
    "GET /api/v1/tables/{}/": "200 200 200 401 200",
    "POST /api/v1/tables/{}/answer/": "400 400 403 401 403",
    "POST /api/v1/tables/{}/notes/": "400 400 403 401 403",
    "POST /api/v1/tables/{}/return/": "200 200 403 401 403",
    "POST /api/v1/tables/{}/guess/": "400 400 403 401 403",
    "POST /api/v1/tables/{}/leave/": "204 204 204 401 204",
}
ENDED_STATUS_CODES = {
    "GET /matches/{}/?view=all": "200 200 200 200 200",
    "GET /matches/{}/board/?view=Bob&at=9": "200 200 200 200 200",
    "GET /matches/{}/analysis/": "200 200 200 200 200",
    "GET /matches/{}/decisions/": "403 403 403 403 200",
    "GET /matches/{}/decisions/0/": "403 403 403 403 200",
    "GET /api/v1/matches/{}/events/?view=all": "200 200 200 200 200",
    "GET /api/v1/matches/{}/beliefs/": "200 200 200 200 200",
    "GET /api/v1/matches/{}/decisions/": "403 403 403 401 200",
}
# An unlisted table with an open seat. Order matters: the join request logs the anonymous user in as a guest.
WAITING_STATUS_CODES = {
    "GET /matches/{}/?view=all": "200 200 200 200 200",
    "POST /tables/{}/join/": "302 302 403 403 403",
    "POST /api/v1/tables/{}/join/": "200 200 403 403 403",
    "POST /api/v1/tables/{}/ready/": "200 200 403 403 403",
    "POST /tables/{}/remove/": "302 403 403 403 403",
    "POST /api/v1/tables/{}/remove/": "200 403 403 403 403",
    "POST /tables/{}/fill/": "302 403 403 403 403",
    "POST /api/v1/tables/{}/fill/": "400 403 403 403 403",
    "POST /tables/{}/leave/": "302 302 302 302 302",
}


@pytest.fixture
def users(admin_user):
    return [create_user("ann"), create_user("ben"), create_user("sam"), None, admin_user]


def get_status_codes(match, clients, requests):
    def get_status_code(client, request):
        method, path = request.format(match.code).split()
        send_request = client.get if method == "GET" else client.post
        return str(send_request(path, headers={"HX-Request": "true"}, content_type="application/json").status_code)

    return {request: " ".join(get_status_code(client, request) for client in clients) for request in requests}


def test_status_codes_of_live_match(users):
    match = play_until(create_test_table(*users[:2]), lambda state: state.game.number > 5)
    assert get_status_codes(match, [*map(create_client, users)], LIVE_STATUS_CODES) == LIVE_STATUS_CODES


def test_status_codes_of_ended_match(users):
    match = play_until(create_test_table(*users[:2]), choose=choose_first_option)
    assert get_status_codes(match, [*map(create_client, users)], ENDED_STATUS_CODES) == ENDED_STATUS_CODES


def test_status_codes_of_waiting_table(users):
    match = create_test_table(*users[:2], None, visibility="unlisted")
    assert get_status_codes(match, [*map(create_client, users)], WAITING_STATUS_CODES) == WAITING_STATUS_CODES


def test_only_host_can_close_table(users):
    match = create_test_table(*users[:2], None)
    for user in users[1:]:
        create_client(user).post(f"/tables/{match.code}/leave/")
    assert [seat.label for seat in match.seats.all()[:3]] == ["ann", "", ""]
    create_client(users[0]).post(f"/tables/{match.code}/leave/")
    assert not Match.objects.exists()


def test_every_match_route_has_expected_status_codes():
    modules = (live_api, live_urls, match_api, match_urls)
    routes = {route.name for module in modules for route in module.urlpatterns if "code" in str(route.pattern)}
    paths = (
        request.split()[1].partition("?")[0].format("abc")
        for request in {*LIVE_STATUS_CODES, *ENDED_STATUS_CODES, *WAITING_STATUS_CODES}
    )
    assert routes == {resolve(path).url_name for path in paths}


@pytest.mark.parametrize("is_live", [True, False])
def test_staff_only_match_is_404_and_unlisted_for_non_staff(users, is_live):
    match = create_test_table(visibility="staff") if is_live else play_until(create_test_table(visibility="staff"))
    requests = [request for request in LIVE_STATUS_CODES if "decisions" not in request and "news" not in request]
    assert set(get_status_codes(match, [create_client(users[2])], requests).values()) == {"404"}
    for path in ("/", "/lobby/", "/matches/", f"/matches/?q={match.code}", "/api/v1/matches/"):
        assert f"/matches/{match.code}" not in create_client(users[2]).get(path).text
    assert match.code in create_client(users[4]).get("/matches/").text


def test_unlisted_match_is_reachable_only_by_url(client):
    match = create_test_table(visibility="unlisted")
    assert client.get(match.get_absolute_url()).status_code == 200
    assert all(match.code not in client.get(path).text for path in ("/lobby/", "/matches/", "/api/v1/matches/"))


def test_staff_only_table_hides_agent_names_from_player(users):
    match = create_test_table(users[0], visibility="staff")
    assert all("strong" not in create_client(users[0]).get(path).text for path in ("/lobby/", match.get_absolute_url()))
    play_until(match, choose=choose_first_option)
    paths = ["/matches/{}/?view=all", "/matches/{}/analysis/", "/api/v1/matches/{}/", "/api/v1/matches/{}/beliefs/"]
    assert all("strong" not in create_client(users[0]).get(path.format(match.code)).text for path in paths)


def test_blind_table_hides_agent_names_from_seated_researcher(researcher, admin_client):
    match = create_test_table(researcher, visibility="staff", policy="blind")
    paths = [path.format(match.code) for path in ("/lobby/", "/matches/{}/", "/api/v1/matches/{}/")]
    assert all("strong" not in create_client(researcher).get(path).text for path in paths)
    play_until(match, choose=choose_first_option)
    assert all("strong" not in create_client(researcher).get(path).text for path in paths)
    assert "strong" in admin_client.get(match.get_absolute_url()).text


@pytest.mark.parametrize("table_fields", [{"visibility": "staff", "policy": "blind"}, {"anonymous": True}])
def test_abort_reason_hides_agent_name_from_blinded_researcher(researcher, table_fields):
    blind_match, ordinary_match = create_test_table(researcher, **table_fields), create_test_table(researcher)
    for match in (blind_match, ordinary_match):
        with load_live_state(match) as state:
            runner.abort_match(state, "tuned-7: the key is wrong.")
    blind_page, ordinary_page = (
        create_client(researcher).get(match.get_absolute_url()).text for match in (blind_match, ordinary_match)
    )
    assert "had to stop" in blind_page
    assert "tuned-7" not in blind_page
    assert "had to stop" in ordinary_page
    assert "tuned-7" in ordinary_page


def test_home_page_creates_one_demo_when_its_bot_is_closed_to_visitors(client, settings):
    settings.DEMO = True
    Agent.objects.update(open_to_visitors=False)
    assert client.get("/").context["featured"] == client.get("/").context["featured"] == Match.objects.get()


def test_seed_is_absent_from_every_response(users):
    match = play_until(create_test_table(*users[:2], seed="the-secret-seed"), lambda state: state.game.number > 5)
    paths = [request.split()[1].format(match.code) for request in LIVE_STATUS_CODES if request.startswith("GET")]
    for client in map(create_client, users):
        assert all("the-secret-seed" not in client.get(path).text for path in [*paths, "/api/v1/matches/"])


def test_table_with_staff_only_agent_defaults_to_unlisted(admin_client, client, settings):
    settings.DEMO = False
    Agent.objects.create(name="unpublished", config={"model": "naive"})
    form = admin_client.get("/tables/new/?agent=unpublished").context["form"]
    assert form.fields["visibility"].choices[0][0] == ""
    admin_client.post(
        "/tables/new/", {field.name: field.value() for field in form if field.value() not in (None, False)}
    )
    admin_client.post("/play/", {"agent": "unpublished"})
    body = {"game": "avalon", "seats": ["unpublished"] * 5}
    admin_client.post("/api/v1/tables/", body, content_type="application/json")
    assert [match.visibility for match in Match.objects.all()] == ["unlisted"] * 3
    play_until(Match.objects.get(has_people=False))
    for page in ("/", "/lobby/", "/matches/", "/leaderboard/", "/api/v1/matches/"):
        assert "unpublished" not in client.get(page).text
    admin_client.post("/api/v1/tables/", body | {"visibility": "public"}, content_type="application/json")
    assert "unpublished" in client.get("/matches/").text


def test_public_notice_is_shown_only_at_public_table(client):
    assert "Anyone can watch" in client.post("/play/", follow=True).text
    ann = create_user("ann")
    unlisted_match = create_test_table(ann, visibility="unlisted")
    assert "Anyone can watch" not in create_client(ann).get(unlisted_match.get_absolute_url()).text
