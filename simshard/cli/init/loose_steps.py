"""Asks about the entries of the folder of runs that may be the time steps of one run."""

import glob
import re
from collections import defaultdict
from pathlib import Path

from simshard.config.sources import SourceConfig
from simshard.model.errors import AmbiguousError, Choice
from simshard.model.urls import as_typed
from simshard.model.wording import listed
from simshard.sources.entries import Entry
from simshard.sources.formats.detect import VTK, promised_format
from simshard.sources.results.numbering import Numbering, pattern_of, skeleton
from simshard.sources.results.unlisted import STEP_LISTS


def check_are_runs(entries: list[Entry], settings: SourceConfig) -> None:
    """Raise `AmbiguousError` if entries are named like steps. Each choice settles that."""
    has_many = settings.samples and settings.samples.are_many
    if settings.reader or has_many or any(entry.path.suffix in STEP_LISTS for entry in entries):
        return
    groups = defaultdict(list)
    for entry in entries:
        # What `files` has gathered has an id of its own.
        suffix = entry.path.name.removeprefix(entry.id)
        if suffix[:1] in ("", "."):
            groups[skeleton(entry.id), suffix].append(entry)
    for group in groups.values():
        if _are_steps(group, has_parameters=bool(settings.parameters)):
            raise _question(group, len(group) == len(entries), settings)


def as_one_run(folder: Path) -> dict[str, str]:
    """Return the settings under which a whole folder is the only run."""
    return {"runs": as_typed(folder.parent), "pattern": glob.escape(folder.name)}


def _are_steps(group: list[Entry], has_parameters: bool) -> bool:
    """Return whether entries are named as steps in time or, as VTK files, as plain output.

    Runs are often only numbered, or called `result_7` and given a row in a table.
    """
    # The ends are enough to tell which numbers vary, and a folder may have a million entries.
    ends = [f"{entry.id}.x" for entry in (*group[:8], *group[8:][-8:])]
    varying = Numbering(ends, is_decimal=True).varying or Numbering(ends).varying
    is_output = not has_parameters and promised_format(group[0].path) is VTK
    return any(
        column.kind == "time" or (is_output and column.kind == "output" and column.before)
        for column in varying
    )


def _question(group: list[Entry], is_all: bool, settings: SourceConfig) -> AmbiguousError:
    first, runs = group[0].path, settings.runs
    names = [entry.path.name for entry in group]
    together = Choice("time steps of one run, which is the whole folder", as_one_run(runs))
    found = re.fullmatch(r".+([_-])[0-9]+", first.stem)
    if found and is_all and first.is_file() and Numbering(names).says_steps:
        files = [f"{{run}}{found[1]}*{first.suffix}"]
        together = Choice("time steps of one run", {"files": files})
    pattern = pattern_of(first.name, "") if is_all else settings.pattern
    return AmbiguousError(
        f"{listed(names, 4)} in {runs.name} would each be a run, but are named like the time "
        "steps of one.",
        [together, Choice("a run each", {"pattern": pattern})],
    )
