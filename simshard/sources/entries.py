"""A run as it is found, before it is read."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from simshard.model.wording import printable
from simshard.store.files import checksum_of_json


class Entry(NamedTuple):
    id: str
    path: Path
    # Its place, if the source is a dataset.
    split: str | None = None
    number: int | None = None
    # Its fingerprint and size, if `path` is a whole dataset and not the run's own.
    mark: tuple[str, int] | None = None
    problem: str | None = None


def run_id(path: Path) -> str:
    """A folder has no suffix: `mach_0.8` and `mach_0.9` are two runs."""
    return printable(path.name if path.is_dir() else path.stem)


def fingerprint(path: Path) -> tuple[str, int]:
    """A checksum of the names, sizes and modification times of a run's files, and their size."""
    files = sorted(_files(str(path), "", frozenset()))
    return checksum_of_json(files), sum(size for _, size, _ in files)


def _files(path: str, name: str, above: frozenset[int]) -> Iterator[tuple[str, int, int]]:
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
