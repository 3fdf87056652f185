"""Compares an OpenFOAM case's time folders with the write settings in its `controlDict`."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from simshard.sources.formats.openfoam.file import file_at, word
from simshard.sources.formats.openfoam.setup import dictionary_of, number_of
from simshard.sources.formats.openfoam.time_folder import TimeFolder

_FILE = "system/controlDict"
_BY_TIME = ("runTime", "adjustable", "adjustableRunTime")
# In steps. The solver writes at the step nearest to each multiple, and steps may vary.
_MARGIN = 0.75


class WriteSchedule(NamedTuple):
    """A case's settings as they are today, which need not be those that its last run had."""

    start: float | None  # None if the solver starts from the latest time
    end: float | None
    control: str
    interval: float  # 0 if it is not known
    kept: int  # the number of its last folders that the solver keeps, or 0 for all
    date: float  # of the file

    @classmethod
    def of(cls, case: Path) -> "WriteSchedule":
        """Read a case's settings."""
        entries, path = dictionary_of(case, _FILE), file_at(case / _FILE)
        is_fixed = word(entries, "startFrom") == "startTime"
        return cls(
            number_of(entries, "startTime") if is_fixed else None,
            number_of(entries, "endTime") if word(entries, "stopAt") in ("", "endTime") else None,
            word(entries, "writeControl") or "timeStep",
            number_of(entries, "writeInterval") or 0,
            int(number_of(entries, "purgeWrite") or 0),
            path.stat().st_mtime if path else 0,
        )

    def is_past_the_end(self, folder: TimeFolder) -> bool:
        """Return whether the solver stops before it reaches a folder's time."""
        return self.end is not None and folder.time - self.end > folder.step > 0

    def are_rivals(self, one: TimeFolder, other: TimeFolder) -> bool:
        """Return whether either of two folders with uneven steps may be the write that was due."""
        is_near = abs(one.time - other.time) <= _MARGIN * (one.step + other.step)
        return self.control == "runTime" and one.step != other.step and is_near

    def unscheduled(
        self, folders: list[TimeFolder], start: float, start_index: int
    ) -> list[TimeFolder] | None:
        """Return those of a run's sorted folders at whose times no write was due.

        Returns None if a write that was due is missing, since the run may then have had other
        settings. `start_index` is the number of steps that came before the run.
        """
        if self.interval <= 0 or self.control not in ("timeStep", *_BY_TIME):
            return None
        # By the number of each write, how far each time that may be its own is from it.
        writes: dict[int, dict[float, float]] = defaultdict(dict)
        count = 0
        for folder in folders:
            if not folder.index:
                return None
            if self.control == "timeStep":
                count = int(folder.index // self.interval - start_index // self.interval)
                margin, distance = 0.0, folder.index % self.interval
            else:
                margin = _MARGIN * folder.step
                count = int((folder.time - start + margin) // self.interval)
                distance = abs(folder.time - start - count * self.interval)
            if distance <= margin:
                writes[count][folder.time] = distance
        if not writes.keys() >= set(range(1, count + 1)[-self.kept :]):
            return None
        due = {min(times, key=times.__getitem__) for times in writes.values()}
        return [folder for folder in folders if folder.time not in due]
