"""Finds and runs a user's own reader, which is named as `module:function`."""

import sys
from collections.abc import Callable, Mapping
from importlib.machinery import PathFinder
from pathlib import Path

from simshard.codec.flatten import trees_of
from simshard.config.sources import Reader
from simshard.model.sample import Sample
from simshard.sources.arrays import trees_from_arrays
from simshard.sources.naming import with_cgns_names
from simshard.sources.user_code import UserCode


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


def check_reader(reader: Reader) -> None:
    """Raise `UsageError` unless the reader can be imported."""
    load_reader(reader)


def load_reader(reader: Reader) -> Callable[[Path], Sample]:
    """Return the user's function, wrapped so that it gives a sample for named arrays too."""
    code = UserCode(reader)
    function = code.load("reader", "function")

    def read(path: Path) -> Sample:
        with code.importable():
            returned = function(path)
            if not isinstance(returned, Mapping):
                # Its attributes may be properties that import too.
                return Sample(trees_of(returned), extras=getattr(returned, "extras", None))
            trees = trees_from_arrays(returned)
        return Sample({time: with_cgns_names(tree) for time, tree in trees.items()})

    return read
