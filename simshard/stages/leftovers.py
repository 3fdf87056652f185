"""Keeps what a purge has left of the stored runs from passing for new runs."""

import os
from collections.abc import Mapping
from pathlib import Path

from simshard.model.wording import listed, printable
from simshard.sources.entries import Entry
from simshard.stages.stored_runs import RunRecords


def with_leftovers_joined(entries: list[Entry], records: RunRecords, folder: Path) -> list[Entry]:
    """Return the entries without leftovers. A stored run that has only those gets them as an entry.

    Once `a.pvd` is purged, nothing else says that `a_0.vtu` or `steps/` is no run of its own.
    """
    found = {entry.id for entry in entries if not entry.problem}
    unknown = [e for e in entries if e.problem or e.id not in records.rows] if records.rows else []
    by_name = {_name_of(entry.path, folder): entry for entry in unknown}
    joined, taken = [], set[str]()
    for run in sorted(records.rows) if unknown else ():
        names = records.result_names.files_of(records.rows[run])
        holders = {name: _holder(name, by_name) for name in names}
        if not any(holders.values()):
            continue
        gone = [name for name in names if not (folder / name).exists()]
        left = holders.keys() - gone
        # Files with one id are left over only if all of them are.
        leftovers = {
            folder / name: entry.id
            for name, entry in holders.items()
            if entry and name in left
            if not entry.problem or left.issuperset(_name_of(p, folder) for p in entry.others)
        }
        if not (gone and leftovers):
            continue
        taken.update(leftovers.values())
        if run not in found:
            first, *others = leftovers
            missing = f"it cannot be read without {listed(gone, 3)}."
            joined.append(Entry(run, first, others=tuple(others), missing=missing))
    return [*(entry for entry in entries if entry.id not in taken), *joined]


def _name_of(path: Path, folder: Path) -> str:
    return printable(os.path.relpath(path, folder))


def _holder(name: str, entries: Mapping[str, Entry]) -> Entry | None:
    """Return the entry that has this name, or else the nearest one above it."""
    while name and name not in entries:
        name = name.rpartition("/")[0]
    return entries.get(name)


def files_of_many(entries: list[Entry]) -> dict[str, Entry]:
    """Return an entry of each file that holds many runs, by the file's id."""
    return {entry.parent or entry.id: entry for entry in entries if entry.stamp}


def as_missing_from_file(run: str, files: Mapping[str, Entry]) -> Entry | None:
    """Return an entry for a run whose file is one of `files`, and no longer lists it."""
    if not (file := _holder(run.rpartition("/")[0], files)):
        return None
    above = file.parent or file.id
    member, missing = run.removeprefix(f"{above}/"), f"{file.path.name} no longer gives it."
    return Entry(run, file.path, None, member, file.stamp, parent=above, missing=missing)
