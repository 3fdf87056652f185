"""Judges whether an OpenFOAM case has run to its own criterion or end time."""

import re
from pathlib import Path

from simshard.sources.formats.openfoam.case import written_times
from simshard.sources.formats.openfoam.log import SolverLog, solver_log
from simshard.sources.formats.openfoam.setup import (
    dictionary_of,
    is_steady,
    number_of,
    residual_limits,
)
from simshard.sources.formats.openfoam.tables import read_tables

_RESIDUAL_TABLES = ("solverInfo", "residuals")
# A time is written with six digits by default.
_PRECISION = 1e-5


def never_ran(case: Path) -> bool:
    """Return whether a case has neither a solver's log nor a time after its first."""
    return not any(written_times(case)) and not solver_log(case)


def why_not_converged(case: Path) -> str | None:
    """Say why a case is not a finished result, or return None if it is one."""
    if never_ran(case):
        return "it never ran: it has no solver's log, and no time but its first"
    times, log = written_times(case), solver_log(case)
    if log:
        return _by_log(case, log) or _by_results(log, times, is_steady(case))
    if limits := residual_limits(case):
        return _by_residuals(case, limits)
    return _short_of_the_end(case, times[-1:])


def _by_log(case: Path, log: SolverLog) -> str | None:
    if not log.has_ended:
        when = f"at t={log.times[-1]:g}" if log.times else "before its first step"
        if log.failure:
            return f'it crashed {when}. {log.path.name} says: "{log.failure}"'
        return (
            "it crashed, was killed or is still running: "
            f'{log.path.name} stops {when}, with no "End"'
        )
    if log.has_converged:
        return None
    if (limits := residual_limits(case)) and log.times:
        criterion = ", ".join(f"{name} {limit:g}" for name, limit in limits.items())
        return (
            f"it stopped at t={log.times[-1]:g} without meeting its residualControl ({criterion})"
        )
    return _short_of_the_end(case, log.times or written_times(case)[-1:])


def _short_of_the_end(case: Path, times: list[float]) -> str | None:
    control = dictionary_of(case, "system/controlDict")
    if (end := number_of(control, "endTime")) is None or not times:
        return "its endTime or its last time is not known"
    step = times[-1] - times[0] or number_of(control, "deltaT") or 0
    # OpenFOAM stops within half a step of the end, and the step may have grown.
    if times[-1] < end - 0.75 * step - _PRECISION * abs(end):
        return f"it stopped at t={times[-1]:g}, before its endTime of {end:g}"
    return None


def _by_results(log: SolverLog, times: list[float], is_last_needed: bool) -> str | None:
    """Say how the folders of times contradict the log, if they do."""
    if not log.times:
        return None
    last, written = log.times[-1], max(times, default=0.0)
    if written > last + _PRECISION * abs(last):
        return (
            f"{log.path.name} ends at t={last:g}, "
            f"so its folder {written:g} is left from another run"
        )
    wrote_nothing = log.start is not None and written <= log.start
    if wrote_nothing or (
        (is_last_needed or log.has_converged) and written < last - _PRECISION * abs(last)
    ):
        return f"{log.path.name} ends at t={last:g}, but its last result is at t={written:g}"
    return None


def _by_residuals(case: Path, limits: dict[str, float]) -> str | None:
    residuals = {
        column.removesuffix("_initial"): float(values[-1])
        for (_, name), table in read_tables(case, ["*"], []).items()
        if name in _RESIDUAL_TABLES
        for column, values in table.columns.items()
        if not column.endswith(("_final", "_iters"))
    }
    checked = [
        (name, value, limit)
        for name, value in residuals.items()
        for field, limit in limits.items()
        if re.fullmatch(f"(?:{field})[xyz]{{0,2}}", name)
    ]
    if not checked:
        return "it has no solver's log or residuals, to show that it met its residualControl"
    for name, value, limit in checked:
        if not value <= limit:
            return (
                f"its last residual of {name} is {value:g}, "
                f"above the {limit:g} of its residualControl"
            )
    return None
