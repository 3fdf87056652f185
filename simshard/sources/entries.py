"""Describes a run as it is found, and tells whether its files have changed."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypedDict

from simshard.codec.checksums import checksum_of_json
from simshard.model.wording import printable

Value = int | float | str


class Stamp(NamedTuple):
    """The state of a run's files, as far as `stat` shows it."""

    mark: str  # a checksum of their names, sizes and modification times
    nbytes: int
    modified: float  # the latest of those times


class Entry(NamedTuple):
    """A run as it was found, before its parameters are joined to it."""

    id: str
    path: Path
    # Its split and its index there, if the runs are the samples of a dataset.
    split: str | None = None
    number: int | None = None
    # Only if `path` is a whole dataset and not the run's own.
    stamp: Stamp | None = None
    problem: str | None = None
    others: tuple[Path, ...] = ()  # its files that are neither `path` nor inside it


class Run(TypedDict):
    """An entry that is ready to be read, in a form that JSON can hold."""

    id: str
    path: str
    others: list[str]
    split: str | None
    number: int | None  # in its split, if `path` is a whole dataset
    parameters: dict[str, Value]
    # Of its files and, after a colon, of its row in the table.
    fingerprint: str
    nbytes: int
    modified: float
    problem: str | None


def run_id(path: Path) -> str:
    """Return the id of the run at `path`: a file's name without its suffix, or a folder's name.

    A folder has no suffix: `mach_0.8` and `mach_0.9` are two runs.
    """
    name = path.name.removesuffix(".series")
    return printable(path.name if path.is_dir() else Path(name).stem)


def as_run(entry: Entry, parameters: dict[str, Value], problem: str | None) -> Run:
    """Return the entry with its parameters, and with a fingerprint of them and its files."""
    stamp = entry.stamp or stamp_of(entry.path, *entry.others)
    mark = stamp.mark
    if entry.problem:
        mark = checksum_of_json(entry.problem)
    elif parameters:
        mark += ":" + checksum_of_json(sorted(parameters.items()))
    return Run(
        id=entry.id,
        path=str(entry.path),
        others=list(map(str, entry.others)),
        split=entry.split,
        number=entry.number if entry.stamp else None,
        parameters=parameters,
        fingerprint=mark,
        nbytes=stamp.nbytes,
        modified=stamp.modified,
        problem=entry.problem or problem,
    )


def files_mark(fingerprint: str) -> str:
    """Return the part of a fingerprint that stands for the files, without the parameters."""
    return fingerprint.partition(":")[0]


def has_changed(run: Run) -> bool:
    """Return whether the run's own files have changed since it was found."""
    own_files = run["number"] is None
    return own_files and stamp_of(*paths_of(run)).mark != files_mark(run["fingerprint"])


def paths_of(run: Run) -> list[Path]:
    """Return the run's own path, followed by its other files."""
    return [Path(path) for path in (run["path"], *run["others"])]


def stamp_of(path: Path, *others: Path) -> Stamp:
    """Return the stamp of these files, and of every file in those that are folders."""
    named = [(path, ""), *((other, other.name) for other in others)]
    files = sorted(file for each, name in named for file in _files(str(each), name, frozenset()))
    newest = max((modified for _, _, modified in files), default=0)
    return Stamp(checksum_of_json(files), sum(size for _, size, _ in files), newest / 1e9)


def _files(path: str, name: str, above: frozenset[int]) -> Iterator[tuple[str, int, int]]:
    """Yield the name, size and modification time of each file, without following a loop."""
    try:
        status = os.stat(path)  # noqa: PTH116 (a campaign can have millions of files)
        inside = os.listdir(path) if os.path.isdir(path) else None  # noqa: PTH112, PTH208
    except OSError:
        # The reader will meet the same error, and quarantine the run with it.
        yield name, 0, 0
        return
    if inside is None:
        yield name, status.st_size, status.st_mtime_ns
    elif status.st_ino not in above:
        for each in inside:
            yield from _files(f"{path}/{each}", f"{name}/{each}", above | {status.st_ino})
