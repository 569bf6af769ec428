"""Plugin discovery: registries of built-in objects and of the entry points of installed distributions."""

import logging
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path
from traceback import extract_tb
from typing import Any, NamedTuple

from parlour_games.errors import BackendUnavailableError, ConfigurationError, InvalidInputError

GROUP_PREFIX = "parlour."
MAX_NAME_LENGTH = 40
logger = logging.getLogger(__name__)


class Plugin(NamedTuple):
    """The metadata of one entry point. Reading it imports nothing."""

    entry_point: EntryPoint
    distribution: str
    version: str

    def __str__(self) -> str:
        return f"{self.distribution} {self.version}"


class PluginError(InvalidInputError, ConfigurationError):
    """A name is not registered, or its plugin is broken. The message names it, and a retry cannot succeed."""


@cache
def discover_plugins() -> tuple[Plugin, ...]:
    """Return the installed entry points whose group starts with `GROUP_PREFIX`. They are read once per process."""
    plugins = [
        Plugin(entry_point, entry_point.dist.name, entry_point.dist.version)
        for entry_point in entry_points()
        if entry_point.group.startswith(GROUP_PREFIX) and entry_point.dist
    ]
    return tuple(sorted(plugins, key=lambda plugin: (plugin.entry_point.name, plugin.distribution)))


def get_plugin_versions() -> dict[str, str]:
    """Return the version of each installed distribution that has a Parlour entry point, by distribution name."""
    return dict(sorted((plugin.distribution, plugin.version) for plugin in discover_plugins()))


def list_template_directories() -> list[Path]:
    """Return the `templates` directory in the top-level package of each plugin's game. No plugin is imported."""
    packages = {
        plugin.entry_point.module.partition(".")[0]
        for plugin in discover_plugins()
        if plugin.entry_point.group == f"{GROUP_PREFIX}games"
    }
    specs = filter(None, map(find_spec, sorted(packages)))
    return [Path(directory, "templates") for spec in specs for directory in spec.submodule_search_locations or ()]


def describe_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {str(error)[:300].rstrip('.')}"


class Registry[T](MutableMapping[str, T]):
    """Maps names to the `builtins`, which need no package metadata, and then to the entry points of `group`.

    A plugin is imported on the first lookup of its name or the first iteration. `validate(name, value)` raises if the
    value does not implement the interface. A plugin that fails to load is absent from the mapping: `require` raises
    its error. Assigning a name registers a value in this process only.
    """

    def __init__(self, noun: str, group: str, builtins: Mapping[str, T], validate: Callable[[str, Any], None]) -> None:
        self.noun, self.group, self.builtins = noun, group, dict(builtins)
        self._validate = validate
        self._loaded: dict[Plugin, T] = {}
        self._import_errors: dict[Plugin, BaseException] = {}
        for name, value in builtins.items():
            validate(name, value)

    def list_plugins(self) -> list[Plugin]:
        """Return the entry points of this registry's group, whether or not they load."""
        return [plugin for plugin in discover_plugins() if plugin.entry_point.group == self.group]

    def get_plugin(self, name: str) -> Plugin | None:
        """Return the plugin that provides `name`, or None if the name is built in or unknown."""
        if name in self.builtins:
            return None
        return next((plugin for plugin in self.list_plugins() if plugin.entry_point.name == name), None)

    def require(self, name: str) -> T:
        """Return the value of `name`. Raise `PluginError` if the name is unknown or its plugin is broken."""
        if name in self.builtins:
            return self.builtins[name]
        if plugin := self.get_plugin(name):
            return self.load_plugin(plugin)
        raise PluginError(
            f"There is no {self.noun} called {name[:MAX_NAME_LENGTH]!r}. Choose from: {', '.join(self)}. "
            "If a plugin provides it, install that plugin."
        )

    def load_plugin(self, plugin: Plugin) -> T:
        """Import, validate and return the object of `plugin`. Raise `PluginError`, with the cause, if that fails."""
        if plugin not in self._loaded:
            name = plugin.entry_point.name
            try:
                self._check_name(plugin)
                self._import_module(plugin)
                # A failure after the import is not cached: the module may be the caller, and still be initialising.
                value = plugin.entry_point.load()
                self._validate(name, value)
            except (Exception, SystemExit) as error:
                raise PluginError(
                    f"The {self.noun} {name!r} of the plugin {plugin} failed to load ({describe_exception(error)})."
                ) from error
            self._loaded[plugin] = value
        return self._loaded[plugin]

    def get_error(self, plugin: Plugin) -> str:
        """Return why `plugin` fails to load, or "" if it loads."""
        try:
            self.load_plugin(plugin)
        except PluginError as error:
            return str(error)
        return ""

    def list_errors(self) -> list[str]:
        """Return one message for each plugin of this registry that fails to load."""
        return [error for plugin in self.list_plugins() if (error := self.get_error(plugin))]

    @contextmanager
    def attribute_errors(
        self, name: str, expected: tuple[type[Exception], ...] = (BackendUnavailableError,)
    ) -> Iterator[None]:
        """If a plugin provides `name`, convert an exception in the block to a `PluginError` that names the plugin.

        Exceptions of the `expected` types propagate unchanged.
        """
        try:
            yield
        except Exception as error:
            if isinstance(error, expected) or not self.get_plugin(name):
                raise
            frame = extract_tb(error.__traceback__)[-1]
            location = f"{Path(frame.filename).name}, line {frame.lineno}"
            raise self.create_error(name, f"failed in {location} ({describe_exception(error)})") from error

    def create_error(self, name: str, predicate: str) -> PluginError:
        """Return an error whose message is the object `name`, its plugin and then `predicate`."""
        origin = f" of the plugin {plugin}" if (plugin := self.get_plugin(name)) else ""
        return PluginError(f"The {self.noun} {name!r}{origin} {predicate}.")

    def _check_name(self, plugin: Plugin) -> None:
        name = plugin.entry_point.name
        if name in self.builtins:
            raise ValueError(f"A built-in {self.noun} has the same name")
        if conflicts := [other for other in self.list_plugins() if other.entry_point.name == name and other != plugin]:
            raise ValueError(f"The plugin {conflicts[0]} uses the same name")
        if len(name) > MAX_NAME_LENGTH:
            raise ValueError(f"The name is longer than {MAX_NAME_LENGTH} characters")

    def _import_module(self, plugin: Plugin) -> None:
        if plugin in self._import_errors:
            raise self._import_errors[plugin].with_traceback(None)
        try:
            import_module(plugin.entry_point.module)
        except (Exception, SystemExit) as error:
            logger.warning("The plugin %s failed to import %s.", plugin, plugin.entry_point.module, exc_info=True)
            self._import_errors[plugin] = error
            raise

    def __getitem__(self, name: str) -> T:
        if name in self.builtins:
            return self.builtins[name]
        if plugin := self.get_plugin(name):
            try:
                return self.load_plugin(plugin)
            except PluginError as error:
                raise KeyError(name) from error
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        names = dict.fromkeys([*self.builtins, *(plugin.entry_point.name for plugin in self.list_plugins())])
        return iter([name for name in names if name in self])

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __setitem__(self, name: str, value: T) -> None:
        self._validate(name, value)
        self.builtins[name] = value

    def __delitem__(self, name: str) -> None:
        del self.builtins[name]
