"""Imports a user's own modules, and leaves the process as it was afterwards."""

import importlib
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

from simshard.config.user_functions import UserFunction
from simshard.model.errors import UsageError, describe, last_own_line
from simshard.model.wording import did_you_mean
from simshard.sources.entries import Stamp, stamp_of

# A user's file of one of these names does not displace a module that is running.
_NEVER_HIDDEN = {*sys.stdlib_module_names, "__main__", "simshard"}
_INSTALLED = {"site-packages", "dist-packages"}
# All threads share `sys.path` and `sys.modules`.
_ONE_AT_A_TIME = threading.RLock()


@dataclass
class _Imports:
    """What the code in one folder has added to the process, kept between its calls."""

    path_entries: dict[str, int] = field(default_factory=dict)  # each with its index in sys.path
    modules: dict[str, ModuleType] = field(default_factory=dict)
    stamps: dict[Path, Stamp] = field(default_factory=dict)  # of those modules' files


_imports_by_folder: dict[Path, _Imports] = {}


class UserCode:
    """The modules in a function's folder, which the process can see only inside `importable`.

    They are imported once, and again only after one of them has been edited.
    """

    def __init__(self, function: UserFunction) -> None:
        self._function, self._folder = function, function.folder
        files = [*self._folder.glob("*.py"), *self._folder.glob("*/__init__.py")]
        names = {file.relative_to(self._folder).parts[0].removesuffix(".py") for file in files}
        self._names = names - _NEVER_HIDDEN
        with _ONE_AT_A_TIME:
            known = _imports_by_folder.get(self._folder)
            if not known or any(stamp_of(file) != stamp for file, stamp in known.stamps.items()):
                known = _imports_by_folder[self._folder] = _Imports()
        self._imports = known
        importlib.invalidate_caches()

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let the block import from the folder, and then put the process back as it was."""
        with _ONE_AT_A_TIME:
            path, dont_write_bytecode = list(sys.path), sys.dont_write_bytecode
            own_names = {name.partition(".")[0] for name in self._imports.modules}
            hidden = _pop_modules(own_names | set(filter(self._is_namesake, self._names)))
            callers_modules = set(sys.modules)
            sys.modules.update(self._imports.modules)
            # With whatever the code has added itself, in the same order.
            for entry, index in self._imports.path_entries.items():
                sys.path.insert(index, entry)
            if str(self._folder) not in sys.path:
                sys.path.insert(0, str(self._folder))
            sys.dont_write_bytecode = True  # no __pycache__ among the user's runs
            try:
                yield
            finally:
                self._set_aside(path, sys.modules.keys() - callers_modules)
                sys.modules.update(hidden)
                sys.path[:], sys.dont_write_bytecode = path, dont_write_bytecode

    def _is_namesake(self, name: str) -> bool:
        """Return whether a module of this name is loaded from another project's folder."""
        if name not in sys.modules:
            return False
        origin = _imported_from(sys.modules[name])
        return origin is None or (origin != self._folder and _INSTALLED.isdisjoint(origin.parts))

    def _set_aside(self, callers_path: list[str], new_modules: Collection[str]) -> None:
        """Keep the code's path entries and modules for its next call, out of `sys.modules`."""
        imports = self._imports
        imports.path_entries = {e: i for i, e in enumerate(sys.path) if e not in callers_path}
        # Libraries that the code imported stay loaded: many cannot be imported twice.
        added = (Path(entry).resolve() for entry in imports.path_entries)
        folders = {self._folder, *(entry for entry in added if self._folder in entry.parents)}
        tops = (name for name in new_modules if "." not in name)
        own_names = {name for name in tops if _imported_from(sys.modules[name]) in folders}
        imports.modules |= _pop_modules(own_names)
        for module in imports.modules.values():
            if (file := getattr(module, "__file__", None)) and Path(file) not in imports.stamps:
                imports.stamps[Path(file)] = stamp_of(Path(file))

    def load(self, key: str, noun: str) -> Any:
        """Import the function or schema. An error names the configuration's `key`."""
        module_name, _, name = self._function.function.partition(":")
        try:
            with self.importable():
                module = importlib.import_module(module_name)
                function = getattr(module, name, None)
        except (Exception, SystemExit) as error:
            where = last_own_line(error, lambda file: file.parent == self._folder)
            raise UsageError(
                f"{key}: cannot import {module_name} from {self._folder} or the installed "
                f"packages: {describe(error)}{where}"
            ) from error
        if not callable(function):
            defined = (key for key, value in vars(module).items() if callable(value))
            raise UsageError(
                f'{key}: {module.__file__} has no {noun} "{name}".{did_you_mean(name, defined)}'
            )
        return function


def _imported_from(module: ModuleType) -> Path | None:
    """Return the folder that holds a top-level module or package, if it came from a file."""
    spec = getattr(module, "__spec__", None)
    location = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(location).absolute().parent.resolve() if location and "/" in location else None


def _pop_modules(names: Collection[str]) -> dict[str, ModuleType]:
    """Take the top-level modules `names`, and their submodules, out of `sys.modules`."""
    found = [name for name in list(sys.modules) if name.partition(".")[0] in names] if names else []
    return {name: sys.modules.pop(name) for name in found}
