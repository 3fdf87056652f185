"""Finds and runs a user's own reader, which is named as `module:function`."""

import ast
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import suppress
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import h5py

from simshard.codec.checksums import checksum, checksum_of_json
from simshard.config.settings import Config
from simshard.config.user_functions import UserFunction
from simshard.model.errors import LocalFileError, SampleError, UsageError
from simshard.model.manifest import KEY
from simshard.model.release import VERSION
from simshard.model.sample import Sample
from simshard.model.urls import as_typed
from simshard.sources.code_files import files_beside, module_file
from simshard.sources.formats.hdf5 import open_hdf5, record_links_of
from simshard.sources.formats.objects import sample_of
from simshard.sources.formats.plugins import reader_versions
from simshard.sources.mirror.folders import files_at
from simshard.sources.user_code import UserCode
from simshard.store.catalog.recipes import recipe_settings

# Gives a yielded sample, and adds to the notes what it leaves out.
Conversion = Callable[[list[str]], Sample]


def reading_checksum(config: Config) -> str:
    """Return a checksum of the release, the installed readers, the recipe and all the user's code.

    It changes more readily than the recipe, since it only decides what is tried again.
    """
    files = sorted({file for function in config.user_functions for file in files_beside(function)})
    code = [checksum(file.read_bytes()) for file in files]
    folders = (as_typed(folder) for folder in config.shared_folders)
    return checksum_of_json([VERSION, recipe_settings(config), code, *reader_versions(), *folders])


def is_generator(reader: UserFunction) -> bool:
    """Return whether the reader's function has a `yield`, by its source and without running it."""
    file, name = module_file(reader), reader.function.partition(":")[2]
    # Importing the reader reports these.
    with suppress(OSError, SyntaxError, ValueError):
        for node in reversed(ast.parse(file.read_bytes()).body) if file else ():
            if isinstance(node, ast.FunctionDef) and node.name == name:
                return any(map(_yields, node.body))
    return False


def _yields(node: ast.AST) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
        return False
    is_yield = isinstance(node, ast.Yield | ast.YieldFrom)
    return is_yield or any(map(_yields, ast.iter_child_nodes(node)))


def load_reader(reader: UserFunction) -> Callable[[Path, list[str]], Sample]:
    """Return the user's function, wrapped so that it takes notes too, and gives a `Sample`."""
    code = UserCode(reader)
    function = code.load("reader", "function")

    def read(path: Path, notes: list[str]) -> Sample:
        _follow_links(path)
        with code.importable():
            if isinstance(returned := function(path), Iterator):
                raise UsageError(
                    f"reader: {reader.function} returns an iterator. For many samples in a file, "
                    "the function itself must yield them, as with `yield from`."
                )
        return _as_sample(code, returned, notes)

    return read


def yielded_samples(
    reader: UserFunction, path: Path
) -> Generator[tuple[str, Conversion], None, None]:
    """Yield each id that the reader yields for `path`, with a function that gives its sample."""
    code = UserCode(reader)
    function, end = code.load("reader", "function"), object()
    _follow_links(path)
    with code.importable():
        pairs = iter(function(path))
    while True:
        with code.importable():
            if (pair := next(pairs, end)) is end:
                return
        if isinstance(pair, Mapping) and KEY in pair:
            pair = pair[KEY], pair
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise SampleError(f"the reader yields a {type(pair).__name__}, and not (id, sample)")
        name, sample = pair
        if not isinstance(name, str | Integral) or not all(str(name).split("/")):
            raise SampleError(f"the reader yields the id {name!r:.40}. Use text or a whole number")
        yield str(name), partial(_as_sample, code, sample)
        del pair, sample  # before the next is read


def _follow_links(path: Path) -> None:
    """Record what an HDF5 file links to. At a URL, each is also fetched, or refused if local."""
    record_links_of(path)
    for file in files_at(path):
        try:
            if h5py.is_hdf5(file):
                with open_hdf5(file):
                    pass
        except LocalFileError:
            raise
        except SampleError:
            continue  # The reader may not need it.


def _as_sample(code: UserCode, returned: Any, notes: list[str]) -> Sample:
    # Its attributes may be properties that import too.
    with code.importable():
        return sample_of(returned, notes)
