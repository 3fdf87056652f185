"""Keeps the steps of one run that lie loose in the folder of runs from passing for runs.

A `pattern` other than `*` declares that what it matches are runs.
"""

import glob
import re
from collections import defaultdict
from pathlib import Path

from simshard.config.sources import SourceConfig
from simshard.model.errors import AmbiguousError, Choice
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.formats.detect import VTK, promised_format
from simshard.sources.results.numbering import Numbering, pattern_of, skeleton
from simshard.sources.results.unlisted import STEP_LISTS
from simshard.store.base import MANIFEST


def with_loose_steps_refused(
    entries: list[Entry], settings: SourceConfig, output: Path
) -> list[Entry]:
    """Return the entries, with a problem for each that is a step which no list names.

    Raise `AmbiguousError` if the entries may be the steps of one run. Once they are stored as runs,
    that is settled.
    """
    has_many = settings.samples and settings.samples.are_many
    if settings.pattern != "*" or settings.reader or has_many:
        return entries
    has_lists = any(entry.path.suffix in STEP_LISTS for entry in entries)
    if not has_lists and (output / MANIFEST).exists():
        return entries
    groups = defaultdict(list)
    for entry in entries:
        # What `files` has gathered, or a list, has an id of its own.
        if entry.path.name.startswith(entry.id) and entry.path.suffix not in STEP_LISTS:
            groups[skeleton(entry.id), entry.path.name.removeprefix(entry.id)].append(entry)
    loose = [
        group
        for (_, suffix), group in groups.items()
        if suffix[:1] in ("", ".") and _are_steps(group, has_lists or not settings.parameters)
    ]
    if has_lists:
        problem = (
            "it is named like a time step, and no list beside it names it. If an earlier run left "
            'it, delete it or list it in exclude. If it is a run, set pattern: "?*".'
        )
        steps = {entry.id for group in loose for entry in group if _is_vtk(entry)}
        return [e._replace(problem=problem) if e.id in steps else e for e in entries]
    if loose:
        raise _question(loose[0], entries, settings)
    return entries


def _are_steps(group: list[Entry], counts_output: bool) -> bool:
    """Return whether entries are named as steps in time or, as VTK files, as plain output.

    Runs are often only numbered, or called `result_7` and given a row in a table.
    """
    # The ends are enough to tell which numbers vary, and a folder may have a million entries.
    ends = [f"{entry.id}.x" for entry in (*group[:8], *group[8:][-8:])]
    varying = Numbering(ends, is_decimal=True).varying or Numbering(ends).varying
    is_output = counts_output and _is_vtk(group[0])
    return any(
        column.kind == "time" or (is_output and column.kind == "output" and column.before)
        for column in varying
    )


def _is_vtk(entry: Entry) -> bool:
    return promised_format(entry.path) is VTK


def _question(group: list[Entry], entries: list[Entry], settings: SourceConfig) -> AmbiguousError:
    first, runs = group[0].path, settings.runs
    pattern = pattern_of(first.name, "") if len(group) == len(entries) else "?*"
    one_run = {"runs": str(runs.parent), "pattern": glob.escape(runs.name)}
    together = Choice("time steps of one run, which is the whole folder", one_run)
    found = re.fullmatch(r".+([_-])[0-9]+", first.stem)
    is_all = first.is_file() and len(group) == len(entries)
    if found and is_all and Numbering([entry.path.name for entry in group]).says_steps:
        files = {"files": [f"{{run}}{found[1]}*{first.suffix}"]}
        together = Choice("time steps of one run", files)
    return AmbiguousError(
        f"{listed((entry.path.name for entry in group), 4)} in {runs.name} would each be a run, "
        "but are named like the time steps of one.",
        [together, Choice("a run each", {"pattern": pattern})],
    )
