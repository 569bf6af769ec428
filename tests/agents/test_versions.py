"""Results refer to an immutable version of an agent, so an agent can always be edited and deleted."""

from importlib import import_module

import pytest
from django.apps import apps
from pytest_django.asserts import assertInHTML

from parlour.agents.models import Agent, AgentVersion, Trial
from parlour.matches import repository
from parlour.matches.batch import play_matches
from parlour.matches.models import Match, Seat
from parlour_games.registry import GAMES
from tests.agents.test_pages import call_api
from tests.logs.writers import play_bot_game, run_command

pytestmark = pytest.mark.django_db
REMOTE_CONFIG = {"kind": "remote", "model": "big", "base_url": "http://127.0.0.1:9/v1"}


@pytest.fixture
def bot():
    return Agent.objects.create(name="mine", config={"model": "naive"})


@pytest.fixture
def remote():
    return Agent.objects.create(name="hosted", config=REMOTE_CONFIG)


def play_game(name):
    run_command("play", "avalon", "--agent", f"all={name}", "--collection", "all")
    return Seat.objects.latest("id")


def edit_config(client, name, **config):
    assert call_api(client, "patch", f"{name}/", {"config": config}).status_code == 200


def test_an_edit_creates_a_version_and_keeps_earlier_seats(admin_client, bot):
    first = play_game("mine")
    edit_config(admin_client, "mine", model="random")
    second = play_game("mine")
    assert first.label == "mine"
    assert first.agent_version.settings.model == "naive"
    assert second.label == "mine v2"
    assert second.agent_version.settings.model == "random"


def test_a_reverted_edit_returns_to_the_same_version(admin_client, bot):
    version = bot.pin_version()
    edit_config(admin_client, "mine", model="random")
    play_game("mine")
    edit_config(admin_client, "mine", model="naive")
    assert play_game("mine").agent_version == version


def test_a_new_address_applies_only_to_versions_of_the_same_model(admin_client, remote):
    version = remote.pin_version()
    edit_config(admin_client, "hosted", base_url="http://127.0.0.1:10/v1", temperature=0.5)
    edit_config(admin_client, "hosted", base_url="http://127.0.0.1:11/v1", model="other")
    settings = AgentVersion.objects.get(pk=version.pk).settings
    assert settings.base_url == "http://127.0.0.1:10/v1"
    assert settings.model == "big"
    assert settings.temperature == 1


def test_games_in_progress_survive_an_edit_and_a_deletion(admin_client, bot):
    games = play_matches((GAMES["avalon"].setup(), {"all": bot}, {}) for _ in range(2))
    first = next(games)
    edit_config(admin_client, "mine", model="random")
    assert call_api(admin_client, "delete", "mine/").status_code == 204
    repository.save_matches([first, *games])
    assert {seat.agent_version.settings.model for seat in Seat.objects.all()} == {"naive"}


def test_a_reused_name_is_not_credited_with_the_deleted_agents_games(admin_client, bot):
    old = play_game("mine")
    admin_client.post("/agents/mine/delete/")
    assert admin_client.get("/agents/mine/").status_code == 404
    assert "Avalon, evil" in admin_client.get(old.agent_version.get_absolute_url()).text
    assert call_api(admin_client, "post", "", {"name": "mine", "config": {"model": "random"}}).status_code == 201
    assert "not finished a game" in admin_client.get("/agents/mine/").text
    assert play_game("mine").label == "mine v2"


def test_a_name_in_use_is_rejected(admin_client, bot):
    assert "already exists" in call_api(admin_client, "post", "", {"name": "Mine"}).json()["name"][0]


def test_a_copy_of_a_checkpoint_is_editable_and_a_checkpoints_name_is_never_reused(admin_client):
    Agent.objects.create(name="tuned", config={"kind": "local", "model": "org/base", "adapter": "run"})
    assert call_api(admin_client, "post", "", {"name": "cold", "copy_of": "tuned"}).status_code == 201
    edit_config(admin_client, "cold", temperature=0)
    assert call_api(admin_client, "delete", "tuned/").status_code == 204
    assert "cannot be reused" in call_api(admin_client, "post", "", {"name": "tuned"}).json()["name"][0]


def test_a_builtin_bot_cannot_be_changed_or_deleted(admin_client):
    assert call_api(admin_client, "patch", "strong/", {"config": {"model": "naive"}}).status_code == 400
    assert call_api(admin_client, "delete", "strong/").status_code == 400


def test_a_trial_error_is_cleared_when_the_settings_change(admin_client, remote):
    Trial.objects.create(agent=remote, game="avalon", state="failed", error="No such model")
    call_api(admin_client, "patch", "hosted/", {"about": "Described"})
    assert "No such model" in admin_client.get("/agents/hosted/").text
    edit_config(admin_client, "hosted", model="mended")
    assert "No such model" not in admin_client.get("/agents/hosted/").text


def test_the_page_shows_an_earlier_version(admin_client, remote):
    version = remote.pin_version()
    edit_config(admin_client, "hosted", model="mended")
    assertInHTML("<dd>big</dd>", admin_client.get(version.get_absolute_url()).text)
    assertInHTML("<dd>mended</dd>", admin_client.get("/agents/hosted/").text)
    assert admin_client.get("/agents/hosted/?version=x").status_code == 404


def test_imported_games_are_not_credited_to_an_agent_of_the_same_name(tmp_path, bot):
    play_game("mine")
    run_command("export", "--collection", "all", "--out", tmp_path / "out.jsonl")
    Match.objects.all().delete()
    run_command("import", tmp_path / "out.jsonl")
    assert set(Seat.objects.values_list("label", "agent", "agent_version")) == {("mine", None, None)}


@pytest.mark.parametrize(("meta", "is_credited"), [({}, True), ({"kinds": {}}, False)], ids=["played", "imported"])
def test_the_migration_credits_relabelled_seats(remote, meta, is_credited):
    game, label = play_bot_game(0), "hosted (forecasts)"
    meta = meta | {"agents": {label: remote.public_config | {"forecast": True}}}
    repository.save_matches(
        [repository.PlayedMatch(game, dict.fromkeys(game.seats, label), meta, "experiment:key:0:0")]
    )
    import_module("parlour.matches.migrations.0004_pin_seat_versions").pin_seat_versions(apps, None)
    seat = Seat.objects.first()
    expected = (remote, remote.pin_version(), {"forecast": True}) if is_credited else (None, None, None)
    assert (seat.agent, seat.agent_version, seat.overrides) == expected
