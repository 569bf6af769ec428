"""Match, archive, agent and worker pages, charts, and the `play` command."""

import json
from datetime import timedelta
from xml.etree import ElementTree

import pytest
from django.core.management import CommandError, call_command, get_commands
from django.db.models import F
from hypothesis import given, settings
from hypothesis import strategies as st

from parlour import cli
from parlour.agents.forms import StylesField
from parlour.agents.models import Agent
from parlour.core import storage
from parlour.core.charts import Series, render_bar_chart, render_line_chart
from parlour.matches import analysis, repository
from parlour.matches.models import Match
from parlour.operations.scheduler import enqueue_due_matches
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match as Engine
from parlour_games.registry import GAMES
from parlour_games.testing.noninterference import RandomSpeechPolicy
from tests.site.helpers import create_test_table, play_until

pytestmark = pytest.mark.django_db


def run_command(capsys, *args):
    call_command(*args, "--json")
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("game", GAMES.values(), ids=GAMES)
def test_ended_match_pages_render_and_escape_speech(admin_client, game):
    record = play(Engine(game.setup(seed=1)), RandomSpeechPolicy())
    (match,) = repository.save_matches(
        [repository.PlayedMatch(record, dict.fromkeys(record.seats, "<b>x</b>"))], visibility="public"
    )
    pages = ["", "?view=all", "?view=Bob&at=end", "analysis/", "decisions/"]
    pages += [f"board/?view=all&at={position}" for position in range(0, len(record.log), 7)]
    for path in [*(match.get_absolute_url() + page for page in pages), "/matches/", f"/games/{game.name}/"]:
        response = admin_client.get(path)
        assert response.status_code == 200, path
        assert "<b>[GAME]" not in response.text
        assert "<b>x" not in response.text


def test_replay_hides_roles_and_result_until_end(client, capsys):
    run_command(capsys, "play", "avalon", "--public")
    url = Match.objects.get().get_absolute_url()
    start, end = (client.get(f"{url}board/{query}").text for query in ("", "?at=end"))
    assert start in client.get(url).text
    assert [word for word in ("Merlin", "wins") if word in start] == []
    assert [word for word in ("Merlin", "wins") if word in end] == ["Merlin", "wins"]


def test_archive_filters_apply_to_page_and_api(client, capsys):
    summary = run_command(
        capsys, "play", "avalon", "--games=6", "--agent=evil=naive", "--collection=First set", "--public"
    )
    run_command(capsys, "play", "werewolf", "--games=2", "--public")
    run_command(capsys, "play", "werewolf", "--collection=Hidden set")
    expected = {
        "": 8, "game=werewolf": 2, "agent=Naive": 6, "agent=nai": 0, "q=nai": 6, "q=first+avalon": 6, "q=WOLF": 2,
        "collection=First+set": 6, "collection=Hidden+set": 0, "game=avalon&winner=good": summary["winners"]["good"],
    }  # fmt: skip
    assert {query: client.get(f"/matches/?{query}").context["page"].paginator.count for query in expected} == expected
    assert {query: client.get(f"/api/v1/matches/?{query}").json()["count"] for query in expected} == expected
    assert "Hidden set" not in client.get("/matches/").text + client.get("/api/v1/collections/").text
    assert client.get("/matches/?q=%00&page=x&game=chess").status_code == 200


def test_page_query_count_is_bounded(admin_client, capsys, django_assert_max_num_queries, subtests):
    run_command(capsys, "play", "avalon", "--games=35", "--agent=all=random", "--public", "--collection=many")
    admin_client.get("/")
    match_path = Match.objects.first().get_absolute_url()
    list_paths = ["/", "/lobby/", "/matches/", "/api/v1/matches/", "/api/v1/collections/"]
    for path in [*list_paths, match_path, f"{match_path}analysis/"]:
        with subtests.test(path=path), django_assert_max_num_queries(11):
            assert admin_client.get(path).status_code == 200


def test_play_command_is_deterministic_with_seed(capsys):
    first, second = (
        run_command(capsys, "play", "Avalon", "--games=4", "--seed=3", "--set=discussion=None") for _ in range(2)
    )
    assert first == second
    assert first["games"] == 4
    assert sum(first["winners"].values()) == 4
    assert first["valid_rate"] == 1
    assert len({match.setup["seed"] for match in Match.objects.all()}) == 4


@pytest.mark.parametrize(
    ("argument", "valid_values"),
    [
        ("--players=4", "5, 6, 7"),
        ("--set=talk=1", "discussion"),
        ("--agent=all=x", "strong"),
        ("--agent=x=naive", "Merlin"),
    ],
)
def test_play_command_error_lists_valid_values(argument, valid_values):
    with pytest.raises(CommandError, match=valid_values):
        call_command("play", "avalon", argument)


def test_command_overview_lists_every_parlour_command():
    assert set(cli.COMMAND_SUMMARIES) == {name for name, app in get_commands().items() if app.startswith("parlour")}


def test_openapi_schema_is_valid_and_served(client):
    call_command("spectacular", "--fail-on-warn", "--validate", "--file=/dev/null")
    assert "/api/v1/tables/{code}/answer/" in client.get("/api/v1/").text
    assert "/api/v1/tables/{code}/answer/" in client.get("/api/v1/schema/").json()["paths"]


def test_agent_pages_do_not_download_checkpoint(admin_client, monkeypatch):
    Agent.objects.create(name="tuned", config={"kind": "local", "model": "base", "adapter": "checkpoints/tuned"})
    monkeypatch.setattr(storage, "download_directory", lambda directory: pytest.fail("download_directory was called"))
    for path in ("/agents/", "/agents/tuned/", "/agents/tuned/copy/"):
        assert "base" in admin_client.get(path).text


def test_workers_page_reports_stalled_table(admin_client):
    create_test_table()
    assert admin_client.get("/workers/").context["tables"] == {"live": 1, "waiting": 0, "stuck": 0}
    Match.objects.update(opened_at=F("opened_at") - timedelta(minutes=6))
    enqueue_due_matches()
    page = admin_client.get("/workers/").text
    assert "1 live table has not moved" in page
    assert "parlour worker live" in page


def test_charts_omit_missing_values():
    series = [Series("<a>", [0.2, None, float("nan"), 0.8], [1, 2, 3, 4], [0, 0, 0, 0.7], [1, 1, 1, 0.9])]
    line = ElementTree.fromstring(render_line_chart("t", [*series, Series("empty", [])]))
    assert len(line.find("{*}polyline").get("points").split()) == 2
    bars = ElementTree.fromstring(render_bar_chart("t", "wxyz", series)).findall("{*}rect")
    assert float(bars[1].get("height")) == pytest.approx(4 * float(bars[0].get("height")), rel=0.01)


@settings(derandomize=True, database=None, max_examples=100, deadline=None)
@given(st.text("ab=, A\t", max_size=20))
def test_styles_field_round_trips(text):
    field = StylesField(required=False)
    assert field.clean(field.prepare_value(field.clean(text))) == field.clean(text)


def test_agent_page_counts_latest_seats_unless_all_are_requested(admin_client, monkeypatch):
    def get_counted_games(query=""):
        page = admin_client.get(f"/agents/strong/{query}")
        return {row["match__game"] for row in page.context["results"]}

    def has_count_all_link(query=""):
        return "Count them all" in admin_client.get(f"/agents/strong/{query}").text

    play_until(create_test_table(game="spyfall"))
    latest_match = play_until(create_test_table(options={"discussion": "none"}))
    create_test_table()
    assert get_counted_games() == {"avalon", "spyfall"}
    assert not has_count_all_link()
    monkeypatch.setattr("parlour.agents.views.MAX_COUNTED_SEATS", latest_match.size)
    assert get_counted_games() == {"avalon"}
    assert has_count_all_link()
    assert get_counted_games("?all=1") == {"avalon", "spyfall"}
    assert not has_count_all_link("?all=1")


def test_listed_followers_agree_with_follow_rate():
    record = play(Engine(GAMES["werewolf"].setup(9, seed=1)), BotPolicy("strong"))
    wolves = {seat for seat, side in record.sides.items() if side == "wolves"}
    wolf_messages = [
        message for message in analysis.list_messages_with_intent(record) if message["said"].seat in wolves
    ]
    aimed_messages = [message for message in wolf_messages if message["following"].intent not in wolves]
    assert aimed_messages
    assert all(bool(message["followers"]) == bool(message["following"].rate) for message in aimed_messages)
    assert not wolves & {voter for message in wolf_messages for voter in message["followers"]}


def test_chart_fits_long_labels_and_shows_single_interval():
    chart = ElementTree.fromstring(render_line_chart("t", [Series("one", [0.00187], [1], [0.00185], [0.00189])]))
    assert chart.get("viewBox") == "-24 0 544 250"
    assert chart.find("{*}polygon").get("stroke-width") == "8"
