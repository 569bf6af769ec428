"""Plugins that are installed for one test, as package metadata in a temporary directory on `sys.path`."""

import importlib
import shutil
import subprocess
import sys
import tomllib
from copy import deepcopy

from parlour.live import state
from parlour_games import plugins
from parlour_games.plugin_status import REGISTRIES
from tests.plugins.example import EXAMPLE_DIRECTORY


class PluginInstaller:
    def __init__(self, directory, settings):
        self.directory, self.settings, self.templates = directory, settings, deepcopy(settings.TEMPLATES)

    def install(self, distribution, entry_points, source=None):
        """Write the metadata of `distribution` and, if `source` is given, a package with that `__init__.py`."""
        package = distribution.replace("-", "_")
        (metadata := self.directory / f"{package}-1.0.0.dist-info").mkdir(exist_ok=True)
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.4\nName: {distribution}\nVersion: 1.0.0\n")
        sections = [
            f"[{group}]\n" + "".join(f"{name} = {value}\n" for name, value in values.items())
            for group, values in entry_points.items()
        ]
        (metadata / "entry_points.txt").write_text("\n".join(sections))
        if source is not None:
            (self.directory / package).mkdir(exist_ok=True)
            (self.directory / package / "__init__.py").write_text(source)
        self.reload_plugins()

    def install_example(self):
        project = tomllib.loads((EXAMPLE_DIRECTORY / "pyproject.toml").read_text())["project"]
        self.install(project["name"], project["entry-points"])

    def install_project(self, directory):
        """Build and install the project in `directory` with pip, without an index."""
        options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--no-compile"]
        subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, "--target", self.directory, directory], check=True
        )
        self.reload_plugins()

    def uninstall_all(self):
        shutil.rmtree(self.directory)
        self.directory.mkdir()
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(self.directory)):
                del sys.modules[name]
        self.reload_plugins()

    def reload_plugins(self):
        """Discard the state that a restart would discard."""
        importlib.invalidate_caches()
        plugins.discover_plugins.cache_clear()
        state._engine_cache.clear()
        for registry in REGISTRIES:
            registry._loaded.clear()
            registry._import_errors.clear()
        templates = deepcopy(self.templates)
        templates[0]["DIRS"] += plugins.list_template_directories()
        self.settings.TEMPLATES = templates
