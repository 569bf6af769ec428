"""Searching the archive by bot title, code prefix and current username."""

from datetime import timedelta

import pytest
from django.utils import timezone

from parlour.accounts.models import User
from parlour.agents.models import Agent
from parlour.matches import repository
from parlour.matches.models import Match
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match as Engine
from parlour_games.registry import GAMES
from tests.site.helpers import create_client, create_test_table, create_user

pytestmark = pytest.mark.django_db


def search_codes(client, **query):
    codes = [match.code for match in client.get("/matches/", query).context["page"]]
    assert [match["code"] for match in client.get("/api/v1/matches/", query).json()["results"]] == codes
    return codes


def store_match(player, visibility="public", **fields):
    record = play(Engine(GAMES["avalon"].setup(seed=1, options={"discussion": "none"})), BotPolicy("random"))
    return repository.save_matches(
        [repository.PlayedMatch(record, dict.fromkeys(record.seats, player), **fields)], visibility=visibility
    )[0]


def create_former_guests_table(**table_fields):
    guest = create_user("guest-1234", is_guest=True)
    match = create_test_table(guest, **table_fields)
    User.objects.filter(pk=guest.pk).update(username="marguerite", is_guest=False)
    return match


@pytest.mark.parametrize("query", [{"q": "strong bot"}, {"q": "Strong Bot"}, {"agent": "strong bot"}])
def test_bot_is_found_by_its_title(client, query):
    match = store_match(Agent.objects.get_by_name("strong"))
    store_match(Agent.objects.get_by_name("naive"))
    assert search_codes(client, **query) == [match.code]


def test_match_is_found_by_a_six_character_code(client):
    match, _ = store_match("x"), store_match("x")
    assert search_codes(client, q=match.code[:6].upper()) == [match.code]


def test_code_prefix_does_not_find_an_unlisted_match(client):
    assert search_codes(client, q=store_match("x", "unlisted").code[:6]) == []


def test_former_guest_is_found_by_username(client):
    match = create_former_guests_table()
    assert search_codes(client, q="Marguerite") == [match.code]


def test_guests_generated_username_is_not_searchable(client):
    create_test_table(create_user("guest-1234", is_guest=True))
    assert search_codes(client, q="guest-1234") == []


@pytest.mark.parametrize("table_fields", [{"anonymous": True}, {"visibility": "staff"}], ids=["masked", "blind"])
@pytest.mark.parametrize("query", [{"q": "marguerite"}, {"q": "strong"}, {"q": "bot"}, {"agent": "strong"}])
def test_search_does_not_reveal_secret_players(researcher, table_fields, query):
    create_former_guests_table(**table_fields)
    assert search_codes(create_client(researcher), **query) == []


def test_anonymous_table_is_found_once_unmasked(client):
    match = create_former_guests_table(anonymous=True)
    Match.objects.update(masked_until=timezone.now() - timedelta(seconds=1))
    assert search_codes(client, q="marguerite") == [match.code]


def test_staff_only_import_is_found_by_player(researcher):
    match = store_match("marguerite", "staff", has_people=True, source_key="log-1")
    assert search_codes(create_client(researcher), q="marguerite") == [match.code]


def test_agent_filter_finds_every_version_and_no_imported_player_of_same_name(client):
    agent = Agent.objects.create(name="tuned", config={"kind": "bot", "model": "naive"})
    first = store_match(agent)
    agent.config = {"kind": "bot", "model": "strong"}
    agent.save()
    second = store_match(agent)
    store_match("tuned")
    assert search_codes(client, agent="tuned") == [second.code, first.code]
    assert search_codes(client, agent="tuned v2") == [second.code]
