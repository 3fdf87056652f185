"""Finding the runs in a folder."""

import re
from collections import defaultdict
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from simshard.model.errors import UsageError
from simshard.model.signals import MARKER_SUFFIX
from simshard.model.sourcing import Sourcing
from simshard.model.wording import listed
from simshard.sources.custom import reader_file
from simshard.sources.entries import Entry, run_id
from simshard.sources.plaid_dataset import dataset_entries, is_plaid_dataset

_NEVER_RUNS = ("simshard.yaml", "__pycache__", "lost+found")


def list_runs(settings: Sourcing, output: Path) -> list[Entry]:
    """The runs in natural order. What belongs to simshard or its configuration is none."""
    if settings.runs == output:
        raise UsageError(f"{settings.runs} cannot be both the runs and the output.")
    ours = [
        output,
        settings.parameters and settings.parameters.file,
        settings.reader and reader_file(settings.reader),
    ]
    entries = _find(settings.runs, settings.pattern, [p for p in ours if isinstance(p, Path)])
    if settings.reader and entries and entries[0].stamp:
        raise UsageError(
            f"reader: the samples of {settings.runs} have no files of their own to read."
        )
    return entries


def _find(folder: Path, pattern: str, excluded: Collection[Path]) -> list[Entry]:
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
        is_ours = name in (*_NEVER_RUNS, *ours) or name.endswith(MARKER_SUFFIX)
        if name[0] != "." and not is_ours and fnmatchcase(name, pattern):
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
