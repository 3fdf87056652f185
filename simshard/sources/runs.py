"""Finding the runs in a folder."""

import re
from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from simshard.model.errors import UsageError
from simshard.model.wording import listed
from simshard.sources.entries import Entry, run_id
from simshard.sources.plaid_dataset import dataset_entries, is_plaid_dataset

_NEVER_RUNS = ("simshard.yaml", "__pycache__", "lost+found")


def find_runs(folder: Path, pattern: str, excluded: Collection[Path]) -> list[Entry]:
    """The entries of `folder` that match `pattern`, in natural order, less any that is or holds
    an `excluded` path."""
    if not folder.is_dir():
        what = "is a file" if folder.exists() else "does not exist"
        raise UsageError(f"{folder} {what}. Give the folder that holds the runs.")
    if is_plaid_dataset(folder):
        return [e for e in dataset_entries(folder) if fnmatchcase(e.id.rpartition("/")[2], pattern)]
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
