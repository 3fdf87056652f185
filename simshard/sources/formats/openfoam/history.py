"""Finds the results that an earlier run left in an OpenFOAM case.

OpenFOAM overwrites folders and deletes none, so a case that ran twice can hold some of each run.
The rule goes back from the newest run: the folders after the time that it started from must be
its own, and the earlier ones must be those of the run that it continued. Folders that no log
describes must at least fit each other.

Nothing stale is ever left out in silence. A log can be the stale part too, so the case is refused.
"""

import math
from collections.abc import Iterator
from pathlib import Path

from simshard.model.errors import SampleError
from simshard.model.wording import listed
from simshard.sources.formats.openfoam.case import MESH_FLUX, copies_of
from simshard.sources.formats.openfoam.log import SolverLog, solver_logs, start_date
from simshard.sources.formats.openfoam.logged_run import LoggedRun
from simshard.sources.formats.openfoam.misfits import misfits
from simshard.sources.formats.openfoam.schedule import WriteSchedule
from simshard.sources.formats.openfoam.time_folder import TimeFolder, disagreeing

# What solvers solve for and never write, and what other programs leave among the initial fields.
_UNWRITTEN = {"h", "e", "ha", "ea", "rho", "rhoU", "rhoE", "pcorr", "Phi", "yPsi"}
_ONLY_INITIAL = {"cellLevel", "pointLevel", "cellToRegion", "cellDist", "nSurfaceLayers", "Phi"}


class CaseHistory:
    """A case's time folders, and the runs of the solver that its logs describe."""

    def __init__(self, case: Path) -> None:
        self.copies = copies_of(case)
        self._case, self._schedule = case, WriteSchedule.of(case)
        folders = (TimeFolder(copy, time) for copy in self.copies for time in copy.times)
        self._folders = sorted(folders, key=lambda folder: folder.time)
        logs = solver_logs(case)
        self._logs = [log for log in logs if log.start is not None and not log.has_other_steps]
        self.newest = LoggedRun(self._logs[0], self._folders) if self._logs else None

    def refuse_stale_results(self) -> None:
        """Raise `SampleError`, and name the folders, if they are not all of one history."""
        unlogged = [folder for folder in self._folders if folder.is_solved]
        stale, old_files = set(disagreeing(unlogged)), []
        if run := self.newest:
            end = run.end if was_continued(self._case, run.log) else math.inf
            # Of two copies that disagree, the one where the solver wrote is the newer.
            stale -= {f for f in run.folders if f.copy.is_decomposed == run.log.is_parallel}
            stale.update(folder for folder in run.foreign() if folder.time <= end)
            stale.update(f for f in run.unscheduled(self._schedule) or () if f.time < run.end)
            stale.update(folder for folder in run.folders if folder.date < run.began)
            stale.update(self._foreign_before(run.start))
            old_files = [
                folder.copy.label(f"{folder.name}/{name}")
                for folder in run.folders
                for name, date in sorted((folder.dates | folder.meshes).items())
                if date < run.began and folder not in stale
            ]
            unlogged = [folder for folder in unlogged if not run.start < folder.time <= end]
        stale.update(misfits(unlogged, self._case, self._schedule, has_log=bool(run)))
        if names := [f.copy.label(f.name) for f in self._folders if f in stale] + old_files:
            advice = f", or {run.log.path.name} if it is not the newest run's" if run else ""
            raise SampleError(
                f"it holds results of more than one run. These do not fit: {listed(names, 20)}. "
                f"Delete those that an earlier run left{advice}, and ingest again"
            )

    def is_whole(self, fields: dict[float, set[str]]) -> bool:
        """Return whether these fields, by time, are provably all that the newest run wrote.

        A restart is never whole, since its write settings say nothing of the run before it.
        """
        run = self.newest
        if not (run and run.log.has_ended and run.start in fields and run.end == max(fields)):
            return False
        written = [folder for folder in run.folders if folder.is_solved]
        if run.start_index or run.unscheduled(self._schedule._replace(kept=0)) is None:
            return False
        wanted = {name for name in fields[run.start] if Path(name).name not in _ONLY_INITIAL}
        wanted = wanted.union(*(fields.get(folder.time, ()) for folder in written))
        names = {Path(name).name for name in wanted} | _UNWRITTEN
        meshes = {mesh for folder in written for mesh in folder.meshes}
        meshes.update(
            name.removesuffix(MESH_FLUX) + "polyMesh" for name in wanted if name.endswith(MESH_FLUX)
        )
        return (
            run.end in (folder.time for folder in written)
            and all(fields.get(folder.time) == wanted for folder in written)
            and all(folder.meshes.keys() == meshes for folder in written)
            and all({name, name.rstrip("xyz")} & names for name in run.log.fields)
        )

    def _foreign_before(self, restart: float) -> Iterator[TimeFolder]:
        """Yield the folders up to a restart that contradict the logs of the runs that led to it."""
        for log in self._logs[1:]:
            run = LoggedRun(log, [folder for folder in self._folders if folder.time <= restart])
            foreign = run.foreign()
            # A run that has written cannot be followed by folders that are older than it is.
            if any(folder not in foreign and folder.date >= run.began for folder in run.folders):
                yield from (folder for folder in run.folders if folder.date < run.began)
            if any(folder.time == restart and folder not in foreign for folder in run.folders):
                yield from foreign
                restart = run.start


def was_continued(case: Path, log: SolverLog) -> bool:
    """Return whether the folders after a logged run's end are those of a restart without a log.

    They must reach today's end time, or have been written after the log.
    """
    if not (log.has_ended and log.times):
        return False
    end = log.times[-1]
    later = [TimeFolder(copy, t) for copy in copies_of(case) for t in copy.times if t > end]
    if not later:
        return False
    schedule = WriteSchedule.of(case)
    if schedule.start not in (None, end):
        return False
    last = max(folder.time for folder in later)
    is_at_the_end = schedule.end is not None and abs(last - schedule.end) < (last - end) / 2
    is_newer = start_date(log) > -math.inf and all(f.date > log.modified for f in later)
    return is_newer or (is_at_the_end and not log.has_converged)
