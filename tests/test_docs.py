"""The manual's links resolve, and its commands and examples run (see tests/manual/terminal.py)."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from parlour import cli
from parlour_games.agents import CPU_MODEL
from parlour_training.jobs.models import Checkpoint
from parlour_training.recipe import list_builtin_recipes, parse_recipe
from tests.manual.pages import (
    COMMAND_PATTERN,
    PAGES,
    ROOT,
    iterate_runnable_commands,
    list_anchors,
    list_code_blocks,
    list_code_spans,
    list_links,
)
from tests.manual.placeholders import PlaceholderResolver
from tests.manual.terminal import Terminal
from tests.tiny_model import write_tiny_model

TUTORIAL = "docs/tutorial.md"
parametrize_pages = pytest.mark.parametrize("page", PAGES)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def terminal(tmp_path, tiny, monkeypatch, db, installer):
    terminal = Terminal(tmp_path / "checkout", tiny, installer)
    monkeypatch.chdir(tmp_path / "checkout")
    monkeypatch.setattr("parlour_evaluation.experiments.cost_estimation.TARGET_DRY_RUN_GAMES", 1)
    return terminal


@parametrize_pages
def test_links_resolve(page):
    for link in list_links(page):
        path, _, anchor = link.partition("#")
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in list_anchors(target), link


def test_readme_links_to_every_page():
    assert [page for page in PAGES if page.startswith("docs/") and page not in list_links("README.md")] == []


# The changelog names removed commands.
@pytest.mark.parametrize(
    "page", [page for page in PAGES if page not in ("CHANGELOG.md", TUTORIAL) and any(iterate_runnable_commands(page))]
)
def test_documented_commands_run(page, terminal):
    terminal.validate_only = page == "docs/papers.md"
    execute_page_commands(page, terminal)


@pytest.mark.slow
def test_paper_experiments_and_recipes_run(terminal):
    execute_page_commands("docs/papers.md", terminal)


def execute_page_commands(page, terminal):
    skipped = []
    with PlaceholderResolver(terminal) as resolver:
        for line in iterate_runnable_commands(page):
            print("$", line)
            try:
                terminal.execute_line(resolver.substitute_placeholders(line))
            except pytest.skip.Exception as reason:
                skipped.append(f"`{line}`: {reason}")
    if skipped:
        pytest.skip(f"Skipped commands: {'; '.join(skipped)}")


@pytest.mark.parametrize(
    "line",
    [
        "frobnicate --all",
        "parlour frobnicate",
        "parlour bench nothing",
        "parlour play avalon --set no_such=rule",
        "parlour play avalon --games NEW_PLACEHOLDER",
        "parlour train avalon-outcome --set grpo.stepz=1",
        "pip install '.[trian]'",
        "make nothing",
    ],
)
def test_invalid_command_is_detected(line, terminal):
    assert COMMAND_PATTERN.match(line)
    with pytest.raises(Exception, match=r"frobnicate|nothing|no_such|NEW_PLACEHOLDER|stepz|trian"):
        terminal.execute_line(line)


@parametrize_pages
def test_code_blocks_are_valid(page, tiny):
    """Python blocks that start with an import are executed; other Python blocks are only compiled."""
    for block in list_code_blocks(page):
        assert block.info in ("sh", "python", "toml", "json", "text"), f"Name the language of:\n{block.content}"
        if block.info == "toml" and ("[project" in block.content or page == TUTORIAL):
            tomllib.loads(block.content)
        elif block.info == "toml":
            parse_recipe(block.content)
        elif block.info == "python" and page != TUTORIAL and block.content.startswith(("from ", "import ")):
            exec(block.content.replace(CPU_MODEL, tiny), {})
        elif block.info == "python":
            compile("def fragment():\n" + re.sub("(?m)^", " ", block.content), page, "exec")
        elif block.info == "text":
            assert not any(map(COMMAND_PATTERN.match, block.content.splitlines())), "Commands belong in an sh block."


def test_tutorial_runs_in_an_empty_directory(terminal, tmp_path, monkeypatch):
    """A block whose first line is a comment with a file name is saved there. The other blocks run in order."""
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path / "empty")
    namespace = {}
    for block in list_code_blocks(TUTORIAL):
        if file_name := re.match(r"# (\S+\.\w+)\n", block.content):
            Path(file_name[1]).parent.mkdir(exist_ok=True)
            Path(file_name[1]).write_text(block.content)
        elif block.info == "sh":
            for line in block.content.splitlines():
                # Earlier tests may have used job ids.
                terminal.execute_line(re.sub("witness-1", lambda _: Checkpoint.objects.get().agent.name, line))
        else:
            exec(block.content, namespace)
    assert set(namespace["games"].game) == {"impostor"}
    assert any(name.startswith("witness-") for name in namespace["decisions"].player)


def test_papers_table_names_existing_recipes():
    assert {
        span for span in list_code_spans("docs/papers.md") if re.fullmatch(r"[a-z]+(-\w+)+", span)
    } <= list_builtin_recipes().keys()


def test_overview_lists_commands_without_importing_django():
    code = "import sys; from parlour.cli import main; main(); assert 'django' not in sys.modules"
    listed = re.findall(r"^  (\w+)", subprocess.check_output([sys.executable, "-c", code], text=True), re.MULTILINE)
    command_names = [path.stem for path in ROOT.glob("*/parlour*/*/management/commands/[a-z]*.py")]
    assert listed == list(cli.COMMAND_SUMMARIES)
    assert sorted(listed) == sorted(command_names)


def test_engine_example_runs_without_django_or_torch():
    code = list_code_blocks("docs/architecture.md", "python")[0].content
    code += "import sys; assert not {'django', 'torch'} & {*sys.modules}"
    assert "side wins" in subprocess.check_output([sys.executable, "-c", code], text=True)
