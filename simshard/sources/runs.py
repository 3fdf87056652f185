"""Finding the runs in a folder."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from simshard.model.errors import UsageError
from simshard.model.wording import listed, printable
from simshard.sources.plaid_dataset import is_plaid_dataset, sample_folders
from simshard.store.files import checksum_of_json

_NEVER_RUNS = ("simshard.yaml", "__pycache__", "lost+found")


class Entry(NamedTuple):
    id: str
    path: Path
    split: str | None = None  # if the source has splits of its own
    problem: str | None = None


def run_id(path: Path) -> str:
    """A folder has no suffix: `mach_0.8` and `mach_0.9` are two runs."""
    return printable(path.name if path.is_dir() else path.stem)


def find_runs(folder: Path, pattern: str, excluded: Collection[Path]) -> list[Entry]:
    """The entries of `folder` that match `pattern`, in natural order, less any that is or holds
    an `excluded` path."""
    if not folder.is_dir():
        what = "is a file" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {what}. Give the folder that holds the runs.")
    if is_plaid_dataset(folder):
        return [
            Entry(f"{split}/{run_id(path)}", path, split)
            for split, paths in sample_folders(folder).items()
            for path in paths
            if fnmatchcase(path.name, pattern)
        ]
    if (folder / "meshes" / "mesh_000000000.cgns").is_file():
        raise UsageError(f"{folder} is one run. Give the folder that holds the runs.")

    ours = {p.relative_to(folder).parts[0] for p in excluded if folder in p.parents}
    by_id = defaultdict(list)
    for path in sorted(folder.iterdir()):
        name = path.name
        if name[0] != "." and name not in (*_NEVER_RUNS, *ours) and fnmatchcase(name, pattern):
            by_id[run_id(path)].append(path)
    return [_entry(run, by_id[run]) for run in sorted(by_id, key=_natural)]


def _entry(run: str, paths: list[Path]) -> Entry:
    if len(paths) == 1:
        return Entry(run, paths[0])
    problem = (
        f"{listed(path.name for path in paths)} all have this id. Rename them, "
        'or choose the runs with pattern, as in pattern: "*.npz".'
    )
    return Entry(run, paths[0], problem=problem)


def _natural(name: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"([0-9]+)", name)
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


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
