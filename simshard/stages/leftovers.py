"""Finds what is left of the stored runs that are no longer found under their own ids."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from simshard.model.wording import listed, printable
from simshard.sources.entries import Entry
from simshard.stages.stored_runs import RunRecords


def with_leftovers_joined(entries: list[Entry], records: RunRecords, folder: Path) -> list[Entry]:
    """Return the entries, with the leftover files of each stored run as one entry of that run.

    Once `a.pvd` is purged, nothing else says that `a_0.vtu` is no run of its own.
    """
    found = {entry.id for entry in entries if not entry.problem}
    lost = sorted(records.rows.keys() - found)
    unknown = [e for e in entries if e.problem or e.id not in records.rows] if lost else []
    if not (unknown := [entry for entry in unknown if entry.path.is_file()]):
        return entries
    # Each as an ordered set, since a run may have thousands of steps.
    names = {run: dict.fromkeys(records.result_names.read_from(records.rows[run])) for run in lost}
    owners = {name: run for run in lost for name in names[run]}
    by_owner = defaultdict(list)
    for entry in unknown:
        own = [printable(os.path.relpath(path, folder)) for path in entry.paths]
        if (run := owners.get(own[0])) and all(name in names[run] for name in own):
            by_owner[run].append(entry)
    joined, taken = [], set[str]()
    for run, parts in by_owner.items():
        if gone := [name for name in names[run] if not (folder / name).exists()]:
            first, *others = dict.fromkeys(path for part in parts for path in part.paths)
            missing = f"it cannot be read without {listed(gone, 3)}."
            joined.append(Entry(run, first, others=tuple(others), missing=missing))
            taken.update(part.id for part in parts)
    return [*(entry for entry in entries if entry.id not in taken), *joined]


def files_of_many(entries: list[Entry]) -> dict[str, Entry]:
    """Return an entry of each file that holds many runs, by the file's id."""
    return {entry.parent or entry.id: entry for entry in entries if entry.stamp}


def as_missing_from_file(run: str, files: Mapping[str, Entry]) -> Entry | None:
    """Return an entry for a run whose file is one of `files`, and no longer lists it."""
    above = run
    while above := above.rpartition("/")[0]:
        if file := files.get(above):
            member, missing = run.removeprefix(f"{above}/"), f"{file.path.name} no longer gives it."
            return Entry(run, file.path, None, member, file.stamp, parent=above, missing=missing)
    return None
