"""Finds the time folders of an OpenFOAM case that show, without a log, that it ran twice."""

import math
from itertools import pairwise
from pathlib import Path

from simshard.sources.formats.openfoam.schedule import WriteSchedule
from simshard.sources.formats.openfoam.setup import residual_limits
from simshard.sources.formats.openfoam.time_folder import TimeFolder


def misfits(
    folders: list[TimeFolder], case: Path, schedule: WriteSchedule, has_log: bool
) -> set[TimeFolder]:
    """Return those of the sorted folders that one run and its restarts cannot have left.

    If the newest run has no log, today's `controlDict` stands in for it.
    """
    if not folders:
        return set()
    # Of two copies of a time, the older is the solver's.
    by_time = {folder.time: folder for folder in sorted(folders, key=lambda f: -f.date)}
    series = [by_time[time] for time in sorted(by_time)]
    found = {*_overtaken(series, case), *_second_series(series, schedule)}
    if not has_log and schedule.start is not None:
        found.update(_against_the_settings(folders, case, schedule, schedule.start))
    # A count of steps that goes back does not show which of two folders is the stale one.
    backwards = (pair for pair in pairwise(series) if 0 < pair[1].index <= pair[0].index)
    return found or {folder for pair in backwards for folder in pair}


def _overtaken(series: list[TimeFolder], case: Path) -> list[TimeFolder]:
    """Return the folders that are older than an edit, when a folder of an earlier time is newer.

    A copy gives dates in any order too, but it copies one folder of settings without a break.
    """
    settings = (case.glob(f"{name}/**/*") for name in ("system", "constant", "0"))
    dates = [sorted(path.stat().st_mtime for path in own if path.is_file()) for own in settings]
    found, newest = [], -math.inf
    for folder in series:
        newest = max(newest, folder.date)
        if any(own[0] < folder.date < edit <= newest for own in dates for edit in own):
            found.append(folder)
    return found


def _second_series(series: list[TimeFolder], schedule: WriteSchedule) -> list[TimeFolder]:
    """Return the folders of another interval, if they alternate with those of today's.

    After a restart with another interval, one series only follows the other.
    """
    others = schedule.unscheduled(series, 0.0, 0) or []
    if len(others) < 2:
        return []
    expected = set(range(others[0].index, others[-1].index + 1, others[0].index))
    present = {folder.index for folder in series if folder.index <= others[-1].index}
    return others if {folder.index for folder in others} <= expected < present else []


def _against_the_settings(
    folders: list[TimeFolder], case: Path, schedule: WriteSchedule, start: float
) -> list[TimeFolder]:
    """Return the folders that a run from `start` with today's settings does not write."""
    start_index = max((folder.index for folder in folders if folder.time == start), default=0)
    late = [folder for folder in folders if schedule.is_past_the_end(folder)]
    own = [f for f in folders if f.time > start and not schedule.is_past_the_end(f)]
    others = schedule.unscheduled(own, start, start_index) or []
    # A run may write at its last step, whenever that is.
    early = [folder for folder in others if folder.time < own[-1].time]
    # If it can stop by converging, either run may have been the longer one.
    found = others if early and residual_limits(case) else early
    return late + found + [f for f in own if any(schedule.are_rivals(f, o) for o in early)]
