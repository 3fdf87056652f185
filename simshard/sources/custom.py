"""Imports and runs a user's own reader or schema, which is named as `module:function`."""

import importlib
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from simshard.config.sources import Reader
from simshard.model.errors import UsageError, describe
from simshard.model.sample import Sample
from simshard.model.wording import did_you_mean
from simshard.sources.arrays import trees_from_arrays
from simshard.sources.entries import Stamp, stamp_of
from simshard.sources.naming import with_cgns_names

# A user's file of one of these names does not displace a module that is running.
_NEVER_HIDDEN = {*sys.stdlib_module_names, "__main__", "simshard"}
# All threads share `sys.path` and `sys.modules`.
_ONE_AT_A_TIME = threading.RLock()


def reader_file(reader: Reader) -> Path | None:
    """Return the source file of the reader's module, without running it."""
    search: list[str] | None = [str(reader.folder), *sys.path]
    spec = None
    for name in reader.function.partition(":")[0].split("."):
        if not search or (spec := PathFinder.find_spec(name, search)) is None:
            return None
        search = list(spec.submodule_search_locations or ())
    return Path(spec.origin) if spec and spec.origin else None


def reader_sources(reader: Reader) -> list[Path]:
    """Return the reader's file, and those of the modules and packages in its folder."""
    packages = (marker.parent for marker in reader.folder.glob("*/__init__.py"))
    files = {*reader.folder.glob("*.py"), *(f for each in packages for f in each.rglob("*.py"))}
    return sorted(file for file in {*files, reader_file(reader)} if file and file.is_file())


class UserCode:
    """The modules in a reader's folder, which the process can see only inside `importable`."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        files = [file for file in reader_sources(reader) if reader.folder in file.parents]
        tops = {file.relative_to(reader.folder).parts[0].removesuffix(".py") for file in files}
        self._names = tops - _NEVER_HIDDEN
        self._modules = _imported_modules(tuple((file, stamp_of(file)) for file in files))

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Let the block import from the folder, and then put the process back as it was."""
        folder = str(self._reader.folder)
        with _ONE_AT_A_TIME:
            hidden, dont_write_bytecode = _pop_modules(self._names), sys.dont_write_bytecode
            sys.modules.update(self._modules)
            sys.path.insert(0, folder)
            sys.dont_write_bytecode = True  # no __pycache__ among the user's runs
            try:
                yield
            finally:
                sys.dont_write_bytecode = dont_write_bytecode
                with suppress(ValueError):  # the user's code may have taken it out
                    sys.path.remove(folder)
                self._modules.update(_pop_modules(self._names))
                sys.modules.update(hidden)

    def load(self, key: str, noun: str) -> Any:
        """Import the function or schema. An error names the configuration's `key`."""
        module_name, _, name = self._reader.function.partition(":")
        try:
            with self.importable():
                module = importlib.import_module(module_name)
                function = getattr(module, name, None)
        except (Exception, SystemExit) as error:
            raise UsageError(
                f"{key}: cannot import {module_name} from {self._reader.folder} or the installed "
                f"packages: {describe(error)}"
            ) from error
        if not callable(function):
            defined = (each for each, value in vars(module).items() if callable(value))
            raise UsageError(
                f'{key}: {module.__file__} has no {noun} "{name}".{did_you_mean(name, defined)}'
            )
        return function


@lru_cache(maxsize=1)
def _imported_modules(sources: tuple[tuple[Path, Stamp], ...]) -> dict[str, ModuleType]:
    """Return the dict that keeps the modules of `sources`. An edit to any gives an empty one."""
    importlib.invalidate_caches()
    return {}


def _pop_modules(names: Collection[str]) -> dict[str, ModuleType]:
    """Take the top-level modules `names`, and their submodules, out of `sys.modules`."""
    found = [name for name in list(sys.modules) if name.partition(".")[0] in names]
    return {name: sys.modules.pop(name) for name in found}


def check_reader(reader: Reader) -> None:
    """Raise `UsageError` unless the reader can be imported."""
    load_reader(reader)


def load_reader(reader: Reader) -> Callable[[Path], Any]:
    """Return the user's function, wrapped so that it gives a sample for named arrays too."""
    code = UserCode(reader)
    function = code.load("reader", "function")

    def read(path: Path) -> Any:
        with code.importable():
            returned = function(path)
            if not isinstance(returned, Mapping):
                return returned
            trees = trees_from_arrays(returned)
        return Sample({time: with_cgns_names(tree) for time, tree in trees.items()})

    return read
