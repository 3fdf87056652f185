"""Judges whether an OpenFOAM case has run to its own criterion or end time."""

import math
import re
from pathlib import Path

from simshard.model.times import SIX_DIGITS, format_time, is_before
from simshard.sources.formats.openfoam.case import written_times
from simshard.sources.formats.openfoam.history import was_continued
from simshard.sources.formats.openfoam.log import SolverLog, solver_log
from simshard.sources.formats.openfoam.setup import (
    dictionary_of,
    is_steady,
    number_of,
    residual_limits,
)
from simshard.sources.formats.openfoam.tables import read_tables

_RESIDUAL_TABLES = ("solverInfo", "residuals")


def never_ran(case: Path) -> bool:
    """Return whether a case has neither a solver's log nor a time after its first."""
    return not any(written_times(case)) and not solver_log(case)


def why_not_converged(case: Path) -> str | None:
    """Say why a case is not a finished result, or return None if it is one."""
    times, log = written_times(case), solver_log(case)
    if log and not was_continued(case, log):
        return _by_log(case, log, times) or _by_results(case, log, times)
    if not any(times):
        return "it never ran: it has no solver's log, and no time but its first"
    if limits := residual_limits(case):
        return _by_residuals(case, limits)
    return _short_of_the_end(case, times[-1:])


def _by_log(case: Path, log: SolverLog, times: list[float]) -> str | None:
    if not log.has_ended:
        when = f"at t={_last(log.times)}" if log.times else "before its first step"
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
            f"it stopped at t={_last(log.times)} without meeting its residualControl ({criterion})"
        )
    return _short_of_the_end(case, log.times or times[-1:])


def _short_of_the_end(case: Path, times: list[float]) -> str | None:
    control = dictionary_of(case, "system/controlDict")
    if (end := number_of(control, "endTime")) is None or not times:
        return "its endTime or its last time is not known"
    step = times[-1] - times[0] or number_of(control, "deltaT") or 0
    # OpenFOAM stops within half a step of the end, and the step may have grown.
    if is_before(times[-1], end - 0.75 * step, step or math.inf, SIX_DIGITS):
        return f"it stopped at t={_last(times)}, before its endTime of {format_time(end, times)}"
    return None


def _by_results(case: Path, log: SolverLog, times: list[float]) -> str | None:
    """Say so if the folders of times end too soon for the log."""
    if not log.times:
        return None
    # A folder has the name that the log gives its step, so no rounding comes between them.
    written = max(times, default=0.0)
    wrote_nothing = log.start is not None and written <= log.start
    if wrote_nothing or (written < log.times[-1] and (log.has_converged or is_steady(case))):
        return (
            f"{log.path.name} ends at t={_last(log.times)}, "
            f"but its last result is at t={format_time(written, log.times)}"
        )
    return None


def _last(times: list[float]) -> str:
    return format_time(times[-1], times)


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
