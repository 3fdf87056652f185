"""A user's own reader, named as `module:function`."""

import importlib
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from simshard.config.sources import Reader
from simshard.model.errors import UsageError, describe
from simshard.model.sample import Sample
from simshard.model.wording import did_you_mean
from simshard.sources.arrays import trees_from_arrays
from simshard.sources.naming import with_cgns_names


def reader_file(reader: Reader) -> Path | None:
    """The module's source, found without running it."""
    search: list[str] | None = [str(reader.folder), *sys.path]
    spec = None
    for name in reader.function.partition(":")[0].split("."):
        if not search or (spec := PathFinder.find_spec(name, search)) is None:
            return None
        search = list(spec.submodule_search_locations or ())
    return Path(spec.origin) if spec and spec.origin else None


def reader_sources(reader: Reader) -> list[Path]:
    """Its own file, and the modules and packages in its folder, which it may import."""
    packages = (marker.parent for marker in reader.folder.glob("*/__init__.py"))
    files = {*reader.folder.glob("*.py"), *(f for each in packages for f in each.rglob("*.py"))}
    return sorted(file for file in {*files, reader_file(reader)} if file and file.is_file())


def check_reader(reader: Reader) -> None:
    load_reader(reader)


def load_object(reader: Reader, key: str, noun: str) -> Any:
    """The function or schema that the configuration's `key` names."""
    module_name, _, name = reader.function.partition(":")
    if str(reader.folder) not in sys.path:
        sys.path.insert(0, str(reader.folder))
    # No __pycache__ among the user's runs.
    sys.dont_write_bytecode = True
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise UsageError(
            f"{key}: cannot import {module_name} from {reader.folder} or the installed "
            f"packages: {describe(error)}"
        ) from error
    function = getattr(module, name, None)
    if not callable(function):
        defined = (each for each, value in vars(module).items() if callable(value))
        raise UsageError(
            f'{key}: {module.__file__} has no {noun} "{name}".{did_you_mean(name, defined)}'
        )
    return function


def load_reader(reader: Reader) -> Callable[[Path], Any]:
    """The function, made to return a sample also where it gives named arrays."""
    function = load_object(reader, "reader", "function")

    def read(path: Path) -> Any:
        result = function(path)
        if not isinstance(result, Mapping):
            return result
        return Sample({t: with_cgns_names(tree) for t, tree in trees_from_arrays(result).items()})

    return read
