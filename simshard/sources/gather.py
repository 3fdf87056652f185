"""Finds the results among a run's files, and groups the files that belong together."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import SampleError
from simshard.model.wording import listed
from simshard.sources.formats.cgns.reader import read_sample_folder
from simshard.sources.formats.detect import EXODUS, NPY, VTK, Format, formats_of, promised_format
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.formats.numpy_files import read_npy
from simshard.sources.formats.openfoam.case import is_case
from simshard.sources.formats.openfoam.reader import read_case
from simshard.sources.ordering import natural
from simshard.sources.series import NUMBER, read_series, without_run

_MAX_DEPTH = 3
CASE_MARKERS = (".foam", ".openfoam")
# Exodus: a continuation after a restart or a new mesh, and one processor's share.
_CONTINUED = re.compile(r"-s\.?[0-9]+$")
_SHARE = re.compile(r"\.[0-9]+\.[0-9]+$")


class NoResultsError(SampleError):
    """A run holds no result, whole or damaged, in a format that simshard reads."""


class ResultFiles(NamedTuple):
    """One result of a run: a file with its parts, a series of files, or a case."""

    label: str  # tells it from the run's other results, and is the same in other runs
    format: str
    read: Callable[[list[str]], LazySample]


def find_results(
    paths: Sequence[Path], run: str, patterns: Sequence[str] = ()
) -> list[ResultFiles]:
    """Return the results of the run at `paths`. `patterns` choose among a folder's files."""
    path = paths[0]
    path.stat()
    if path.suffix.lower() in CASE_MARKERS and path.is_file():
        path = path.absolute().parent
    if not patterns and any(path.glob("meshes/mesh_*.cgns")):
        return [ResultFiles(run, "PLAID sample", lambda _: read_sample_folder(path))]
    if not patterns and path.is_dir() and is_case(path):
        return [ResultFiles(run, "OpenFOAM", partial(read_case, path))]
    root = path if path.is_dir() else path.parent
    files = list(_inside(path, 0)) if path.is_dir() else [path, *filter(Path.is_file, paths[1:])]
    if patterns and path.is_dir():
        patterns = [each.replace("{run}", run) for each in patterns]
        files = [file for file in files if _matches(file.relative_to(root), patterns)]
    left_out: list[str] = []
    formats = formats_of(files, left_out)
    if len(formats) > 1:
        formats = {file: formats[file] for file in _whole_results(formats, left_out)} or formats
    if not formats:
        matching = f" that matches {listed(patterns)}" if patterns else ""
        what = f"holds no file{matching}" if path.is_dir() else "is not"
        raise NoResultsError(
            f"{path.name} {what} in a format that simshard reads. Name a reader in simshard.yaml "
            "or, if it is not a run, leave it out with pattern"
        )
    if not path.is_dir() and len(formats) == 1:
        ((file, each),) = formats.items()
        first, others = ResultFiles(run, each.name, partial(each.read, file)), list[ResultFiles]()
    else:
        first, *others = _labelled(list(_grouped(formats, root, run)))

    def read(notes: list[str]) -> LazySample:
        notes += left_out
        return first.read(notes)

    return [first._replace(read=read), *others]


def _whole_results(formats: dict[Path, Format], notes: list[str]) -> list[Path]:
    """Leave out the parts of other files, and a VTK list that a longer list covers."""
    parts = {file: parts_of(file, kind) for file, kind in formats.items()}
    named = set().union(*parts.values())
    listed_before: set[Path] = set()
    kept = set()
    for file in sorted(formats, key=lambda file: -len(parts[file])):
        repeats = formats[file] is VTK and parts[file] and parts[file] <= listed_before
        if _normalized(file) not in named and not repeats:
            kept.add(file)
            listed_before |= parts[file]
    # Steps that were written after their list, or before a rerun, have no known time.
    in_lists = (part for file in kept if formats[file] is VTK for part in parts[file])
    series = set(map(_unnumbered, in_lists))
    if stray := [file for file in formats if file in kept and _unnumbered(file) in series]:
        notes.append(
            f"{listed(file.name for file in stray)}: not read, since the list of the files "
            "named alike leaves that out."
        )
    return [file for file in formats if file in kept and file not in stray]


def _unnumbered(file: Path) -> str:
    return NUMBER.sub("0", str(_normalized(file)))


def parts_of(file: Path, kind: Format | None) -> set[Path]:
    """Return the files that `file` names, directly or through others.

    Damage is passed over here, since reading the file reports it.
    """
    found: set[Path] = set()
    waiting = [(_normalized(file), kind)]
    while waiting:
        path, kind = waiting.pop()
        with suppress(ValueError, LookupError, TypeError, OSError, RecursionError):
            for part in map(_normalized, kind.parts(path) if kind and path.is_file() else ()):
                if part not in found:
                    found.add(part)
                    waiting.append((part, promised_format(part)))
    return found - {_normalized(file)}


def continued_file(path: Path) -> Path:
    """Return the Exodus file that `path` continues or is a share of, or else `path`."""
    first = path.with_name(_SHARE.sub("", _CONTINUED.sub("", path.name)) or path.name)
    return first if promised_format(first) is EXODUS else path


def _normalized(path: Path) -> Path:
    """Return the absolute path without `..`, and without following links."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _inside(folder: Path, depth: int) -> Iterator[Path]:
    for path in sorted(folder.iterdir(), key=lambda path: natural(path.name)):
        if path.name.startswith("."):
            continue
        if path.is_file() or (promised_format(path) and not path.exists()):
            yield path
        elif path.is_dir() and depth < _MAX_DEPTH:
            yield from _inside(path, depth + 1)


def _matches(path: Path, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, each) for each in patterns for name in (path.name, str(path)))


def _grouped(formats: dict[Path, Format], root: Path, run: str) -> Iterator[ResultFiles]:
    """Group the files into series and single results, each with a path as its label."""
    groups = defaultdict(list)
    arrays = {}
    for file, kind in formats.items():
        name = file.relative_to(root).as_posix()
        if kind is NPY:
            arrays[name] = file
        elif kind is EXODUS and _SHARE.search(name):
            if root / _SHARE.sub("", name) not in formats:
                raise SampleError(f"{name} is one processor's share. Join the shares with epu")
        else:
            name = _CONTINUED.sub("", name) if kind is EXODUS else name
            stem, dot, suffix = (
                name.rpartition(".") if promised_format(Path(name)) else (name, "", "")
            )
            groups[NUMBER.sub("\0", without_run(stem, run)) + dot + suffix, kind].append(file)
    for (name, kind), files in groups.items():
        read = (
            partial(read_series, files, root, run, kind.read)
            if files[1:]
            else partial(kind.read, files[0])
        )
        yield ResultFiles(name, kind.name, read)
    if arrays:
        stems = [Path(name).stem for name in arrays]
        keys = (
            stems if len(set(stems)) == len(stems) else [n[:-4].replace("/", "_") for n in arrays]
        )
        named = {
            without_run(key, run) or "array": f
            for key, f in zip(keys, arrays.values(), strict=True)
        }
        yield ResultFiles("arrays", NPY.name, lambda _: read_npy(named))


def _labelled(results: list[ResultFiles]) -> list[ResultFiles]:
    """Give the results the shortest labels that differ: the stem, the name or the path."""
    paths = [Path(result.label.replace("\0", "")) for result in results]
    labels: list[str] = []
    spellings = [(path.name.rpartition(".")[0], path.name, path.as_posix()) for path in paths]
    for names in zip(*spellings, strict=True):
        labels = ["_".join(re.findall(r"[^\W_]+", name)) for name in names]
        if all(labels) and len(set(labels)) == len(labels):
            break
    return [
        result._replace(label=label or "result")
        for result, label in zip(results, labels, strict=True)
    ]
