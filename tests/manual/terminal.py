"""Run the manual's commands in a copy of the checkout, with a temporary home directory.

Commands run as written, except that counts are capped by `MAX_COUNTS` and recipes train the tiny model without servers.
With `validate_only`, unnamed experiments are only estimated, and GPU recipes are only parsed.
A command that cannot run here is checked by its program's argument parser. An unknown program fails the test.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import redirect_stdout
from io import StringIO
from itertools import dropwhile
from pathlib import Path
from unittest.mock import patch

import pytest
import yaml
from django.core.management import call_command, get_commands, load_command_class

from parlour.core.auto_migration import apply_pending_migrations
from parlour_training.recipe import find_recipe, parse_override, parse_recipe
from parlour_training.sweeps import expand_sweep
from tests.manual.pages import ROOT

MAX_COUNTS = {"games": 2, "trials": 2, "steps": 1, "groups": 1, "group_size": 2, "deals": 2, "max_tokens": 16}
SOURCE_ROOTS = ["games", "platform", "evaluation", "training", "benchmarks"]
# *.pyc.* are temporary files, which another process may rename during the copy.
IGNORED_FILES = (".*", "dist", "runs", "node_modules", "*.pyc.*")
# These share the test's process and database, which saves loading Django and torch for each.
IN_PROCESS_COMMANDS = {
    "plugins",
    "play",
    "show",
    "import",
    "export",
    "experiment",
    "intervene",
    "report",
    "study",
    "train",
    "serve",
    "agent",
    "checkpoint",
}
# These run forever, prompt for input, take minutes or need vLLM. Other tests run all except benchmarks.
PARSE_ONLY_COMMANDS = {"up", "web", "worker", "clock", "createsuperuser", "changepassword", "bench", "load"}


def parse_command_arguments(name, args):
    return vars(load_command_class(get_commands()[name], name).create_parser("parlour", name).parse_args(args))


class Terminal:
    def __init__(self, directory, tiny, installer):
        self.tiny, self.installer, self.validate_only = tiny, installer, False
        shutil.copytree(ROOT, directory, ignore=shutil.ignore_patterns(*IGNORED_FILES))
        (directory / ".curlrc").write_text('fail-with-body\nnoproxy = "*"\n')
        self.env = os.environ | {
            "HOME": str(directory),
            "PARLOUR_HOME": str(directory / ".parlour"),
            "DJANGO_SETTINGS_MODULE": "parlour.settings",
            "DOCKER_HOST": f"unix://{directory}/no-engine",
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": ":".join([*(str(directory / root) for root in SOURCE_ROOTS), str(installer.directory)]),
        }

    def execute_in_shell(self, line):
        process = subprocess.run(["bash", "-euc", line], env=self.env, capture_output=True, text=True)
        assert process.returncode == 0, f"{line}\n{process.stdout}{process.stderr}"
        return process.stdout

    def execute_line(self, line):
        for part in line.split(" && "):
            program, *args = dropwhile(re.compile(r"[A-Z_]+=").match, shlex.split(part))
            handler = getattr(self, f"run_{Path(program).name}", None)
            assert handler, f"No handler for `{program}`. Add a run_ method to Terminal."
            handler(part, args)

    def run_parlour(self, line, args):
        if args == ["doctor"]:  # It exits with 1 here, as no worker is running.
            assert "Not running" in self.execute_in_shell(f"{line} || test $? = 1")
            return
        if "--help" in args or args == ["help"]:
            assert "play" in self.execute_in_shell(line)
            return
        name, *args = args
        options = parse_command_arguments(name, args)
        # These actions would contact another host.
        if name in PARSE_ONLY_COMMANDS or (name, options.get("action")) in (("agent", "try"), ("checkpoint", "push")):
            return
        extra_args = [
            f"--{key}={min(int(options[key] or maximum), maximum)}"
            for key, maximum in MAX_COUNTS.items()
            if key in options
        ]
        if name == "train":
            extra_args = self.build_small_recipe_args(options["recipe"], options["set"])
            if self.validate_only and not options["recipe"].endswith("-cpu"):
                return
        if name == "experiment" and self.validate_only:
            if not options["name"]:
                extra_args.append("--estimate")
            elif options["action"] != "memory":  # The reports on a tournament need two games.
                extra_args.append("--games=1")
        if name == "agent":  # It only stores `max_tokens`.
            extra_args = []
        if name == "serve":
            args = ["--print", *args]
        if name in IN_PROCESS_COMMANDS:
            call_command(name, *args, *extra_args, stdout=(out := StringIO()))
            output = out.getvalue()
        else:
            output = self.execute_in_shell(f"{line} {shlex.join(extra_args)}")
        assert output.strip()
        # `parlour import` exits with status 0 even if it rejects a file.
        assert not re.search(r'^Refused |"refused": \[\{', output, re.MULTILINE), output

    def build_small_recipe_args(self, name, changes):
        text = find_recipe(name)[1]
        recipe = parse_recipe(text, expand_sweep(text, dict(changes))[0]).model_dump()
        tables = {name: table for name, table in recipe.items() if isinstance(table, dict)}
        counts = [
            f"{name}.{key}={MAX_COUNTS[key]}" for name, table in tables.items() for key in table.keys() & MAX_COUNTS
        ]
        counts += ["snapshots.count=0", "evaluation.speech_samples=0"]
        counts += ["task.opponents=random"] if recipe["task"]["opponents"] == "base" else []
        return [f"--set={item}" for item in [*counts, f"agent.model={self.tiny}", "machine.servers=[]"]]

    def run_python(self, line, args):
        match args:
            case ["-m", "parlour_training", *rest] if "--vllm-servers" in rest:  # It needs vLLM and several GPUs.
                with patch.object(sys, "argv", ["parlour_training", *rest]):
                    find_recipe(runpy.run_module("parlour_training")["parse_arguments"]().recipe)
            case ["-m", "parlour_training", recipe, *rest]:
                changes = [parse_override(rest[index + 1]) for index, arg in enumerate(rest) if arg == "--set"]
                argv = ["parlour_training", recipe, *rest, *self.build_small_recipe_args(recipe, changes)]
                with patch.object(sys, "argv", argv), redirect_stdout(StringIO()) as out:
                    runpy.run_module("parlour_training", run_name="__main__")
                shutil.rmtree(Path(re.search(r'"checkpoint": "(.*?)"', out.getvalue())[1]).parent)
            case ["-m", "venv", _]:
                self.execute_in_shell(f"{line} --without-pip")
            case _:
                self.execute_in_shell(line)

    run_python3 = run_python

    def run_torchrun(self, line, args):
        """Run the module in a single process."""
        from torch.distributed.run import parse_args

        parsed = parse_args(args)
        assert parsed.module
        self.run_python(line, ["-m", parsed.training_script, *parsed.training_script_args])

    def run_pip(self, line, args):
        """Install a plugin's directory. Otherwise check only the arguments: tests/test_install.py installs Parlour."""
        if args[0] == "install" and re.match(r"\./\w", args[-1]):
            self.installer.install_project(args[-1])
            apply_pending_migrations()
            return
        self.execute_in_shell(shlex.join(["pip", *args, "--help"]))
        extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        for names in re.findall(r"\[(.*?)\]", line):
            assert set(names.split(",")) <= extras.keys(), line

    def run_uv(self, line, args):
        """Arguments are only parsed: the commands download a Python and vLLM."""
        if not shutil.which("uv", path=self.env["PATH"]):
            pytest.skip("uv is not installed")
        self.execute_in_shell(f"{line} --help")

    def run_make(self, line, args):
        self.execute_in_shell(f"{line} --dry-run")

    def run_pytest(self, line, args):
        """Check the options, and import the test files in this process, which has torch loaded already."""
        command = f"env -u DJANGO_SETTINGS_MODULE {line}"
        paths = [ROOT / arg for arg in args if arg.startswith(("tests/", "examples/"))]
        if len(paths) < len(args):
            self.execute_in_shell(f"{command} --markers")
        for path in paths:
            assert path.is_dir() or any(name.startswith("test_") for name in runpy.run_path(str(path)))

    def run_docker(self, line, args):
        """Validate the Compose file, the options and any service command, without a Docker daemon."""
        assert args.pop(0) == "compose"
        services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
        if "--profile" in args:
            assert any(args[args.index("--profile") + 1] in item.get("profiles", ()) for item in services.values())
        if args[0] == "exec":
            assert services[args[1]]["image"] == "parlour"
            assert args[2] == "parlour"
            parse_command_arguments(args[3], args[4:])
            args = args[:1]
        if not shutil.which("docker-compose"):
            pytest.skip("docker-compose is not installed")
        self.execute_in_shell(shlex.join(["docker-compose", *args, *["--help"] * (args != ["config"])]))

    def run_cd(self, line, args):
        os.chdir(*args)

    def run_curl(self, line, args):
        self.execute_in_shell(line)

    run_cp = run_printf = run_curl
