import html
import re
from datetime import timedelta
from statistics import fmean

import pytest
from django.core.management import CommandError
from django.utils import timezone

from parlour.matches.models import Collection, Match, Seat
from parlour_evaluation.reports import cards
from parlour_evaluation.reports.models import Duel, Scorecard
from parlour_evaluation.reports.registry import REPORTS
from parlour_games.registry import GAMES
from tests.logs.writers import SHARED_DATA_DIRECTORY, needs_real_logs, run_command, write_tournament

pytestmark = pytest.mark.django_db


def get_report_url(name, report):
    return f"/reports/{Collection.objects.get(name=name).pk}/{report}/"


def find_links(page, substring):
    return [html.unescape(link) for link in re.findall(r'href="([^"]+)"', page.text) if substring in link]


def get_table_cells(result, table):
    return [row["cells"] for row in result["tables"][table]["rows"]]


@pytest.mark.parametrize("game", GAMES)
def test_every_report_renders_or_gives_a_reason(admin_client, game):
    run_command("play", game, "--games", 2, "--seed", 1, "--collection", "c")
    for report in REPORTS:
        page = admin_client.get(get_report_url("c", report))
        assert page.status_code == 200
        assert bool(page.context["error_message"]) != bool(find_links(page, "column="))
        assert not page.context["error_message"] or report not in ("evaluation", "memory", "leaderboard")


def test_each_statistic_links_to_its_games(admin_client, tmp_path):
    run_command("play", "avalon", "--games", 4, "--seed", 1, "--agent", "merlin=naive", "--collection", "c")
    write_tournament(tmp_path, 5, lambda seat: "Solid, and subtle." if seat < "C" else "Quiet.")
    run_command("import", tmp_path, "--collection", "c")
    for report in ("evaluation", "reputation", "deception", "memory", "leaderboard"):
        page = admin_client.get(get_report_url("c", report))
        cell_links = find_links(page, "column=")
        for link in cell_links[:: len(cell_links) // 6 + 1]:
            context = admin_client.get(link).context
            figure, values = context["figure"], [value for _, value in context["games"]]
            assert len(values) == figure.count
            if values and None not in values and context["column"] not in ("Rating", "Games"):
                assert figure.value in (pytest.approx(fmean(values)), pytest.approx(sum(values)))
        for link in find_links(page, "format=")[:3]:
            assert "attachment" in admin_client.get(link).headers["Content-Disposition"]
    [first, *_] = find_links(admin_client.get(get_report_url("c", "memories")), "column=")
    assert admin_client.get(first).url == Match.objects.get(meta__game_number=1).get_absolute_url()
    for query in (
        "table=x&format=csv",
        "table=wins&format=pdf",
        "table=wins&row=x&column=y",
        "table=length&format=svg",
    ):
        assert admin_client.get(f"{get_report_url('c', 'evaluation')}?{query}").status_code == 404
    for query in ("sample=-1", "sample=x", "game=chess", "fit_on=%00", "fit_on=nothing"):
        assert admin_client.get(f"{get_report_url('c', 'reading')}?{query}").context["error_message"]


def test_api_and_command_give_the_same_report(admin_client):
    run_command("play", "avalon", "--games", 3, "--collection", "c")
    api_url, command = "/api/v1/reports/evaluation/?collection=c", ("report", "evaluation", "--collection", "c")
    assert admin_client.get(api_url).json() == run_command(*command)
    for output_format in ("csv", "latex", "svg"):
        command_output = run_command(*command, "--table", "roles", "--format", output_format, text=True)
        assert (
            admin_client.get(f"{api_url}&table=roles&file={output_format}").content.decode("utf-8-sig")
            == command_output
        )
    assert admin_client.get("/api/v1/reports/evaluation/?collection=d").status_code == 400
    with pytest.raises(CommandError, match="tables: wins, roles"):
        run_command(*command, "--table", "losses", text=True)


def test_scorecards_are_stored_with_matches_and_recomputed_on_a_version_change(monkeypatch):
    run_command("play", "avalon", "--games", 3, "--collection", "c")
    assert Scorecard.objects.count() == 3
    before = run_command("report", "evaluation", "--collection", "c")
    Scorecard.objects.update(names="[]", totals=b"")
    Duel.objects.first().delete()
    monkeypatch.setattr(cards, "VERSION", cards.VERSION + 1)
    assert run_command("report", "evaluation", "--collection", "c") == before


@pytest.mark.parametrize("invalid_value", [7, "x", [1], {"a": None}, None])
def test_malformed_metadata_breaks_no_report(admin_client, invalid_value):
    run_command("play", "avalon", "--games", 2, "--collection", "c")
    keys = "trial", "agents", "kinds", "tournament", "game_number", "reasoning_effort", "reflections", "notes"
    Match.objects.update(meta=dict.fromkeys(keys, invalid_value), has_people=True)
    Duel.objects.all().delete()
    assert all(admin_client.get(get_report_url("c", report)).status_code == 200 for report in REPORTS)


def test_leaderboard_omits_matches_hidden_from_the_viewer(client, admin_client):
    for agent in ("strong", "naive", "random"):
        run_command("play", "avalon", "--games", 2, "--agent", f"all={agent}", "--collection", agent, "--public")
    run_command("play", "werewolf", "--players", 6)
    Match.objects.filter(collections__name="naive").update(visibility="unlisted")
    masked = Match.objects.filter(collections__name="random")
    masked.update(masked_until=timezone.now() + timedelta(hours=1))

    def get_visible_players(viewer):
        rows = viewer.get("/api/v1/leaderboard/?game=avalon").json()["tables"]["good"]["rows"]
        page = viewer.get("/leaderboard/")
        listed = {match for link in find_links(page, "column=Games") for match, _ in viewer.get(link).context["games"]}
        assert {label for match in listed for label in match.players} == {row["player"] for row in rows}
        return {row["player"] for row in rows}

    assert get_visible_players(client) == {"strong"}
    assert get_visible_players(admin_client) == {"strong", "naive"}
    assert "Werewolf" not in client.get("/leaderboard/").text
    assert client.get("/leaderboard/?table=good&row=naive,+pool+2&column=Games").status_code == 404
    masked.update(masked_until=timezone.now())
    assert get_visible_players(client) == {"strong", "random"}


def test_human_players_share_one_leaderboard_row():
    run_command("play", "avalon", "--games", 2)
    Match.objects.update(has_people=True)
    Seat.objects.filter(role="Merlin").update(agent=None, agent_version=None, label="Somebody")
    Duel.objects.all().delete()
    assert {row["player"] for row in run_command("report", "leaderboard")["tables"]["good"]["rows"]} == {
        "people",
        "strong",
    }


@needs_real_logs
def test_deception_report_matches_the_published_figures():
    def get_fractions(result, column):
        rows = result["tables"]["effort"]["rows"]
        five_player_cells = {row["effort"]: row["cells"][column] for row in rows if row["table"] == "5 players"}
        return {effort: (figure["hits"], figure["games"]) for effort, figure in five_player_cells.items()}

    run_command(
        "import", SHARED_DATA_DIRECTORY / "multi-round-avalon" / "4_reasoning_comparison", "--collection", "effort"
    )
    result = run_command("report", "deception", "--collection", "effort")
    assert get_fractions(result, "Passed early") == {"low": (0, 6), "medium": (5, 6), "high": (4, 6)}
    assert get_fractions(result, "Merlin found") == {"low": (2, 3), "medium": (3, 4), "high": (3, 3)}
    seconds = [row["Seconds per decision"]["value"] for row in get_table_cells(result, "effort")]
    assert seconds == pytest.approx([7.5, 37.5, 107], rel=0.1)
    run_command("import", SHARED_DATA_DIRECTORY / "multi-round-avalon", "--collection", "all")
    assert get_fractions(run_command("report", "deception", "--collection", "all"), "Passed early")["low"] == (27, 76)
