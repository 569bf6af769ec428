"""The wheel works in a new virtual environment, outside the checkout, with only its declared dependencies.

The dependencies are symlinked from the current environment to avoid downloads.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

import httpx2
import pytest
import yaml
from packaging.requirements import Requirement

from parlour_games.agents import GPU_MODEL
from parlour_games.agents.vllm import build_serve_arguments
from tests.processes import COMPOSE_PATH, LocalSite, wait_until
from tests.tiny_model import write_tiny_model

ROOT = Path(__file__).parents[1]
INSTALL_HINT = "Install Parlour's train extra"


def run_pip(*args):
    subprocess.run([sys.executable, "-m", "pip", *map(str, args), "--quiet", "--no-deps", "--no-index"], check=True)


def iterate_dependencies(package, extras, seen):
    """Yield the installed transitive dependencies of `package` with `extras`, skipping those in `seen`."""
    for requirement in map(Requirement, package.requires or ()):
        is_required = requirement.marker is None or any(
            requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras)
        )
        if is_required and (key := (requirement.name, *sorted(requirement.extras))) not in seen:
            seen.add(key)
            yield (dependency := distribution(requirement.name))
            yield from iterate_dependencies(dependency, requirement.extras, seen)


class Installation:
    def __init__(self, wheel, directory, *extras):
        venv.create(directory, symlinks=True)
        self.python, self.parlour = directory / "bin/python", directory / "bin/parlour"
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
        run_pip("--python", self.python, "install", "--no-compile", wheel)
        for package in iterate_dependencies(
            Distribution.at(next(self.packages.glob("parlour-*.dist-info"))), extras, set()
        ):
            for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (self.packages / name).exists():
                    (self.packages / name).symlink_to(package.locate_file(name))

    def run_command(self, *command):
        return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """A wheel built from the files in the Docker build context."""
    directory, source = tmp_path_factory.mktemp("dist"), tmp_path_factory.mktemp("source")
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    run_pip("wheel", "--no-build-isolation", "--wheel-dir", directory, source)
    return next(directory.glob("parlour-*.whl"))


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PARLOUR_HOME", str(tmp_path / "home"))
    for name in ("PYTHONPATH", "DJANGO_SETTINGS_MODULE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def base_install(wheel, tmp_path_factory):
    return Installation(wheel, tmp_path_factory.mktemp("plain"))


def test_wheel_contains_every_file_and_does_not_import_from_the_checkout(base_install):
    sources = {"templates": "parlour", "static": "parlour"}
    sources |= {path.parent.relative_to(ROOT): "" for path in ROOT.glob("*/parlour*/__init__.py")}
    assert len(sources) == 7
    for source, prefix in sources.items():
        for file in (ROOT / source).rglob("*.*"):
            copy = base_install.packages / prefix / file.relative_to((ROOT / source).parent)
            assert copy.exists() or file.suffix == ".pyc", file

    code = "import sys, parlour.settings; print(parlour.settings.ASSETS, *sys.path[1:], sep='\\n')"
    assets, *path = map(Path, base_install.run_command(base_install.python, "-c", code).stdout.splitlines())
    assert (
        f"parlour-{base_install.run_command(base_install.parlour, '--version').stdout.strip()}.dist-info"
        in os.listdir(base_install.packages)
    )
    assert assets == base_install.packages / "parlour"
    assert [directory for directory in path if any(directory.glob("parlour*"))] == [base_install.packages]


def test_site_runs_without_the_train_extra_and_reports_it_missing(base_install, tmp_path):
    # A module in the working directory must not shadow the standard library.
    Path("secrets.py").write_text("raise SystemExit('Imported from the working directory.')")
    with LocalSite(tmp_path / "home", program=[base_install.parlour]) as site, httpx2.Client(trust_env=False) as client:
        client.base_url = site.url
        static_paths = re.findall(r'"/static/([^"#?]+)', client.get("/").raise_for_status().text)
        assert "css/site.css" in static_paths
        for name in static_paths:
            assert (
                client.get(f"/static/{name}").content == (base_install.packages / "parlour/static" / name).read_bytes()
            )

        login = client.post("/api/v1/tokens/", json={"username": "admin", "password": site.password})
        client.headers["Authorization"] = f"Token {login.json()['token']}"
        client.post("/api/v1/agents/smollm2-135m/trial/", json={}).raise_for_status()
        client.post("/api/v1/training/jobs/", json={"name": "avalon-reading-cpu"}).raise_for_status()
        for path in ("agents/smollm2-135m/trial/", "training/jobs/1/"):
            assert INSTALL_HINT in wait_until(lambda path=path: client.get(f"/api/v1/{path}").json()["error"], 120, 0.5)
    assert "Traceback" not in site.log


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "parlour train avalon-reading-cpu",
        "parlour play avalon --agent evil=smollm2-135m",
        "python -m parlour_training avalon-reading-cpu",
    ],
)
def test_commands_report_the_missing_train_extra(base_install, command):
    program, *args = command.split()
    process = base_install.run_command(getattr(base_install, program), *args)
    assert process.returncode == 1
    assert INSTALL_HINT in process.stderr
    assert "Traceback" not in process.stderr


@pytest.mark.slow
def test_training_runs_with_the_train_extra(wheel, tmp_path):
    train_install = Installation(wheel, tmp_path / "env", "train")
    overrides = [f"agent.model={write_tiny_model(tmp_path / 'tiny')}", "grpo.steps=2", "evaluation.deals=4"]
    process = train_install.run_command(
        train_install.parlour, "train", "avalon-reading-cpu", "--json", *(f"--set={override}" for override in overrides)
    )
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert result["metric"] == "f1"
    assert result["chance"] == 0.5
    assert result["deals"] == 4
    assert "adapter_model.safetensors" in os.listdir(result["folder"])


def test_compose_vllm_arguments_match_parlour_serve():
    command = ["serve", *shlex.split(yaml.safe_load(COMPOSE_PATH.read_text())["services"]["vllm"]["command"])]
    expected = build_serve_arguments(GPU_MODEL, {}, "0.0.0.0", 8001)
    assert command[: len(expected)] == expected
