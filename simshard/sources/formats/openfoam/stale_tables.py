"""Finds the tables that an earlier run left in an OpenFOAM case's `postProcessing`."""

from collections.abc import Sequence
from pathlib import Path

from simshard.model.errors import SampleError
from simshard.model.wording import listed
from simshard.sources.formats.openfoam.log import solver_log, start_date
from simshard.sources.formats.openfoam.schedule import WriteSchedule
from simshard.sources.formats.openfoam.tables import TableFile, find_tables, outlasts


def refuse_stale_tables(case: Path, patterns: Sequence[str]) -> None:
    """Raise `SampleError` if an earlier run's table would be read for a function that matches."""
    log, tables = solver_log(case), find_tables(case, patterns).values()
    stale: list[TableFile] = []
    if log and log.start is not None:
        # A table that the newest run wrote is read in place of the older ones beside it.
        began = start_date(log)
        for files in tables:
            later = [file for file in files if file.start >= log.start]
            if all(file.path.stat().st_mtime < began for file in later):
                stale += later
            elif log.has_ended and log.times:
                own = [file for file in later if file.start == log.start]
                if all(outlasts(file, log.times[-1]) for file in own):
                    stale += own
    elif (start := WriteSchedule.of(case).start) is not None:
        # Without a log, an earlier run's restart would pass for a restart of the rerun.
        everything = (file for files in find_tables(case, ["*"]).values() for file in files)
        if any(file.is_rerun and file.start == start for file in everything):
            stale = [file for files in tables for file in files if file.start > files[0].start]
    if stale:
        names = (file.path.relative_to(case).as_posix() for file in stale)
        raise SampleError(
            f"it holds tables that its newest run did not write: {listed(names, 20)}. "
            "Delete them, and ingest again"
        )
