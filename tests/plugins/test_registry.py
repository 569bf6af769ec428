"""Loading of entry points, and the errors of broken plugins."""

import importlib

import pytest

from parlour_games.agents import AgentSpec, make_policy
from parlour_games.batch import play
from parlour_games.bots import BotPolicy
from parlour_games.engine import Match
from parlour_games.logs import ImportFailure, read_logs
from parlour_games.plugin_status import list_plugin_statuses
from parlour_games.plugins import PluginError, get_plugin_versions
from parlour_games.registry import BUILTIN_GAMES, GAMES, get_game
from parlour_games.rewards import Episode, compute_scores

IMPORT_MOLE = "from parlour_mole.game import MOLE"


def create_episode():
    match = play(Match(get_game("one-night").setup(seed=1)), BotPolicy("random"))
    return Episode(match, match.seats[:1], [], {})


@pytest.mark.parametrize(
    ("name", "source", "cause"),
    [
        ("mole", "import absent_library", "No module named 'absent_library'"),
        ("mole", "def (", "SyntaxError"),
        ("mole", "raise SystemExit(2)", "SystemExit"),
        ("mole", "", "no attribute 'MOLE'"),
        ("mole", "MOLE = 3", "Expected a parlour_games.engine.Game, got int"),
        ("vole", IMPORT_MOLE, "must equal the entry point's name"),
    ],
)
def test_broken_game_is_omitted_and_named(installer, name, source, cause):
    installer.install("bad-game", {"parlour.games": {name: "bad_game:MOLE"}}, source)
    assert list(GAMES.values()) == BUILTIN_GAMES
    with pytest.raises(PluginError, match=rf"bad-game 1\.0\.0.*{cause}"):
        get_game(name)


def test_plugin_cannot_replace_builtin(installer):
    installer.install("other", {"parlour.games": {"avalon": "other:MOLE"}}, IMPORT_MOLE)
    assert get_game("avalon") is BUILTIN_GAMES[0]
    assert "A built-in game has the same name" in list_plugin_statuses()[0].error


def test_two_plugins_with_one_name_are_both_rejected(installer):
    installer.install_example()
    installer.install("other", {"parlour.games": {"mole": "other:MOLE"}}, IMPORT_MOLE)
    with pytest.raises(PluginError, match=r"other 1\.0\.0.*parlour-mole 1\.0\.0"):
        get_game("mole")


def test_unknown_group_is_reported(installer):
    installer.install("other", {"parlour.game": {"mole": "other:MOLE"}}, IMPORT_MOLE)
    assert "unknown group parlour.game." in list_plugin_statuses()[0].error


def test_versions_need_no_import(installer):
    installer.install("other", {"parlour.games": {"mole": "other:MOLE"}}, "raise AssertionError")
    assert get_plugin_versions() == {"other": "1.0.0"}


def test_plugin_may_iterate_registry_during_its_import(installer):
    source = f"from parlour_games.registry import GAMES\nlist(GAMES)\n{IMPORT_MOLE}"
    installer.install("other", {"parlour.games": {"mole": "other:MOLE"}}, source)
    assert importlib.import_module("other").MOLE is get_game("mole")


def test_example_reward_is_scored_by_name(installer):
    installer.install_example()
    assert 0 <= compute_scores(create_episode(), ["unsuspected"])["unsuspected"] <= 1


@pytest.mark.parametrize(("expression", "cause"), [("1 / 0", "line 2 .ZeroDivision"), ("float('nan')", "finite")])
def test_failing_reward_affects_only_requests_for_it(installer, expression, cause):
    source = f"from parlour_games.rewards import reward\nscore = reward('Bad')(lambda episode: {expression})"
    installer.install("bad-reward", {"parlour.rewards": {"bad": "bad_reward:score"}}, source)
    assert "win" in compute_scores(create_episode(), [])
    with pytest.raises(PluginError, match=f"bad-reward.*{cause}"):
        compute_scores(create_episode(), ["bad"])


@pytest.mark.parametrize(
    ("expression", "cause"),
    [("1 / 0", "ZeroDivisionError"), ("[]", "one Reply per request"), ("[Reply(7) for _ in requests]", "illegal move")],
)
def test_failing_agent_is_named(installer, expression, cause):
    source = f"from parlour_games.engine import Reply\nclass Bad:\n def answer(self, requests): return {expression}"
    installer.install("bad-agent", {"parlour.agents": {"bad": "bad_agent:Bad"}}, source)
    with pytest.raises(PluginError, match=f"bad-agent.*{cause}"):
        play(Match(get_game("avalon").setup(seed=1)), make_policy(AgentSpec(model="bad")))


def test_path_format_consumes_directory_and_its_exception_rejects_only_that_path(installer, tmp_path):
    source = """
from parlour_games.logs import ImportFailure, PathFormat

def read(path):
    yield ImportFailure(str(path), "first")
    raise KeyError("column")

FORMAT = PathFormat("tables", lambda path: (path / "votes.csv").exists(), read)
"""
    installer.install("bad-format", {"parlour.log_formats": {"tables": "bad_format:FORMAT"}}, source)
    for name in ("a", "b"):
        (tmp_path / "logs" / name).mkdir(parents=True)
        (tmp_path / "logs" / name / "votes.csv").touch()
    failures = list(read_logs([tmp_path / "logs"]))
    assert failures[::2] == [ImportFailure(str(tmp_path / "logs" / name), "first") for name in ("a", "b")]
    assert len(failures) == 4
    assert "bad-format 1.0.0 failed in __init__.py, line 6 (KeyError" in failures[1].reason
