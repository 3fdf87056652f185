"""Compares the run in an OpenFOAM log with the time folders after its start."""

import math
from functools import cached_property

from simshard.sources.formats.openfoam.log import SolverLog, latest_start, logged_steps, start_date
from simshard.sources.formats.openfoam.schedule import WriteSchedule
from simshard.sources.formats.openfoam.time_folder import TimeFolder, is_same_error


class LoggedRun:
    """One run of the solver, and those of the given sorted folders that it should have written."""

    def __init__(self, log: SolverLog, folders: list[TimeFolder]) -> None:
        self.log, self.start = log, log.start or 0.0
        self.end = log.times[-1] if log.times else self.start
        self.folders = [folder for folder in folders if folder.time > self.start and folder.dates]
        self._steps = logged_steps(log, {folder.time for folder in self.folders})
        self._fitting = [folder for folder in self.folders if self._fits_its_step(folder)]

    @cached_property
    def began(self) -> float:
        """The date before which it wrote no file. It is minus infinity if the dates are lost."""
        last = [folder.date for folder in self._fitting if folder.time == self.end]
        return start_date(self.log, last)

    @cached_property
    def start_index(self) -> int:
        """The number of steps that came before it."""
        counted = [folder for folder in self._fitting if folder.index]
        return self._steps_before(counted[-1]) if counted else 0

    def foreign(self) -> list[TimeFolder]:
        """Return the folders that are not at one of its steps, or have another run's values."""
        own = {f for f in self._fitting if not f.index or self._steps_before(f) == self.start_index}
        return [folder for folder in self.folders if folder not in own]

    def unscheduled(self, schedule: WriteSchedule) -> list[TimeFolder] | None:
        """Return the folders at which it had no write due, or None if it had other settings."""
        is_edited = self.began > -math.inf and schedule.date > latest_start(self.log)
        if is_edited or self._steps.has_reread_settings:
            return None
        solved = [folder for folder in self._fitting if folder.is_solved]
        others = schedule.unscheduled(solved, self.start, self.start_index)
        return others and [f for f in others if not self._steps.by_time[f.time].has_extra_write]

    def _fits_its_step(self, folder: TimeFolder) -> bool:
        if (step := self._steps.by_time.get(folder.time)) is None:
            return False
        error = folder.error
        return not (error and step.errors) or any(is_same_error(error, e) for e in step.errors)

    def _steps_before(self, folder: TimeFolder) -> int:
        return folder.index - self._steps.by_time[folder.time].number
