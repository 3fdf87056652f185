"""Finds the solver's runs in an OpenFOAM case's logs, and reads how each began and ended."""

import math
import mmap
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from simshard.sources.formats.openfoam.file import unzipped, word
from simshard.sources.formats.openfoam.setup import dictionary_of
from simshard.sources.formats.text_numbers import float_or_none

_LOG_NAME = re.compile(r"(?i)^log|[._-]log\b|\.(out|txt|o\d+)$|^(std)?out(put)?$")
_SOLVER = re.compile(r"(?!potentialFoam)\w+(?<!To)Foam|foam(Multi)?Run")
_START = b"\nExec   : "
_STEP = re.compile(rb"\nTime = ([-+.\deE]+)s?[ \t\r]*(?=\n)")
_CRITERION_MET = re.compile(r"solution converged in|Stopping calculation")
_FAILURE = re.compile(
    r"FOAM FATAL[^\n]*\s+([^\n]+)|(sigFpe::sigHandler|Floating point exception(?! trapping)"
    r"|sigSegv::sigHandler|Segmentation fault|DUE TO TIME LIMIT)"
)
_BANNER = re.compile(r"\n(Date|Time|PID|nProcs) +: (.*\S)")
_FIELD = re.compile(
    r"Solving for ([\w.]+),|(?:Reading(?:/calculating face flux)?|writing) field:? (\S+)\s*\n"
)
# What `runTimeControl` and a signal print when they ask for a write that is not due.
_EXTRA_WRITE = re.compile(rb"Writing fields - step|setting up write at end")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# A log can have gigabytes, and its ends say how the run began and ended.
_END_BYTES = 1 << 20
# All time zones differ by a multiple of the first, and by no more than the second.
_QUARTER_HOUR, _ALL_ZONES = 900, 26 * 3600
# How far a file's date may be from the moment that the log gives for it.
_CLOCK_SECONDS = 5


class SolverLog(NamedTuple):
    """What a log says of one run of the solver."""

    path: Path
    span: tuple[int, int]  # of this run's bytes in it
    start: float | None  # the time that it started from
    times: list[float]  # its last few
    is_parallel: bool
    fields: frozenset[str]  # those that it read, and that its last step solved for or wrote
    has_ended: bool  # by itself, and not by a crash or a kill
    has_converged: bool
    failure: str | None
    has_other_steps: bool  # that are not called "Time", such as an engine's crank angles
    signature: str  # when it began, its process id and its last residuals
    stated_date: float  # of its start, from the banner, taken as local time; 0 if there is none
    duration: int  # in seconds
    modified: float  # the date of the log's file


class LoggedStep(NamedTuple):
    """One step of the solver."""

    number: int  # from 1
    errors: list[float]  # each cumulative continuity error that it printed
    has_extra_write: bool  # asked for in this step or the one before


class LoggedSteps(NamedTuple):
    """Some steps of one run of the solver."""

    by_time: dict[float, LoggedStep]
    has_reread_settings: bool


def solver_log(case: Path) -> SolverLog | None:
    """Return the latest run of a solver in the case's logs."""
    return next(iter(solver_logs(case)), None)


def solver_logs(case: Path) -> list[SolverLog]:
    """Return the runs of a solver, newest first. A log may hold several programs."""
    application = word(dictionary_of(case, "system/controlDict"), "application")
    folders = (case, case / "log", case / "logs")
    files = (path for folder in folders for path in folder.glob("*"))
    logs = [path for path in files if _LOG_NAME.search(path.name) or path.parent != case]
    logs = [path for path in logs if path.is_file() and path.stat().st_size]
    runs = [run for path in logs for run in _runs_in(path, application)]
    return [run for _, run in sorted(runs, key=lambda run: run[0], reverse=True)]


def logged_steps(log: SolverLog, times: Collection[float]) -> LoggedSteps:
    """Read those of a run's steps that are at `times`."""
    steps, previous = {}, log.span[0]
    with _mapped(log.path) as data:
        for number, found in enumerate(_STEP.finditer(data, *log.span) if times else (), 1):
            if (time := float_or_none(found[1].decode())) is not None and time in times:
                following = _STEP.search(data, found.end(), log.span[1])
                end = following.start() if following else log.span[1]
                text = data[found.end() : end].decode(errors="replace")
                printed = map(float_or_none, re.findall(r"cumulative = (\S+)", text))
                is_extra = bool(_EXTRA_WRITE.search(data, previous, end))
                steps[time] = LoggedStep(number, list(filter(None, printed)), is_extra)
            previous = found.end()
        return LoggedSteps(steps, data.find(b"object controlDict", *log.span) >= 0)


def start_date(log: SolverLog, last_written: Collection[float] = ()) -> float:
    """Return a date before which a run wrote no file, or minus infinity if the dates are lost.

    The dates are the solver's if the log, or a file of the last step, is dated when the log says
    that the run ended, in any time zone. `last_written` are the dates of such files.
    """
    for date in (log.modified, *last_written):
        offset = date - log.duration - log.stated_date
        zone = round(offset / _QUARTER_HOUR) * _QUARTER_HOUR
        if abs(offset - zone) <= _CLOCK_SECONDS and abs(zone) <= _ALL_ZONES:
            # A date that is some quarter hours later may also be that of a copy.
            return min(log.stated_date + min(zone, 0), date - log.duration - 1)
    return -math.inf


def latest_start(log: SolverLog) -> float:
    """Return a date by which a run had read its settings, if the dates are the solver's."""
    return log.modified - max(log.duration - _CLOCK_SECONDS, 0)


def _runs_in(path: Path, application: str) -> Iterator[tuple[tuple[float, ...], SolverLog]]:
    """Yield each run of a solver in a file, after a key that puts later runs last."""
    with _mapped(path) as data:
        starts = [data.find(_START)]
        while starts[-1] >= 0:
            starts.append(data.find(_START, starts[-1] + 1))
        # A solver that died before its banner leaves only its log's name.
        is_bare = starts == [-1] and path.name in (f"log.{application}", f"{application}.log")
        starts = [0] if is_bare else starts[:-1]
        for start, end in zip(starts, [*starts[1:], len(data)], strict=False):
            head = data[start : min(start + _END_BYTES, end)].partition(b"\nTime = ")[0]
            text = head.decode(errors="replace")
            if is_bare or _is_solver(text[len(_START) :].partition("\n")[0].split(), application):
                yield _parsed(path, (start, end), text, data[max(end - _END_BYTES, start) : end])


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap | bytes]:
    """Yield a log's bytes. Only a compressed one is read as a whole."""
    if path.suffix == ".gz":
        yield unzipped(path, path.name)
    else:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield data


def _is_solver(command: list[str], application: str) -> bool:
    name = Path(command[0]).name if command else ""
    is_solver = name == application or _SOLVER.fullmatch(name)
    return bool(is_solver) and not {"-postProcess", "-dry-run"} & set(command)


def _banner_date(banner: dict[str, str]) -> float:
    """Return when a run began, taken as local time, or 0. Copying a case does not change this."""
    with suppress(KeyError, ValueError):
        month, day, year = banner["Date"].split()
        text = f"{year}-{_MONTHS.index(month) + 1:02}-{day:0>2} {banner['Time']}"
        return datetime.fromisoformat(text).timestamp()
    return 0.0


def _parsed(
    path: Path, span: tuple[int, int], head: str, tail: bytes
) -> tuple[tuple[float, ...], SolverLog]:
    banner, start = (
        dict(_BANNER.findall(head)),
        re.search(r"Create .*mesh.* for time = ([-+.\deE]+)", head),
    )
    times = (float_or_none(time.decode()) for time in _STEP.findall(tail)[-2:])
    last_step = tail[tail.rfind(b"\nTime = ") + 1 :].decode(errors="replace")
    failure = _FAILURE.search(last_step)
    clock = re.match(rb"ClockTime = (\d+)", tail[tail.rfind(b"ClockTime = ") :])
    stated, modified = _banner_date(banner), path.stat().st_mtime
    residuals = re.findall(r"Initial residual = (\S+)", last_step)
    return (stated, float_or_none(banner.get("PID", "")) or 0, modified, span[0]), SolverLog(
        path,
        span,
        start=float_or_none(start[1]) if start else None,
        times=[time for time in times if time is not None],
        is_parallel=banner.get("nProcs", "1") != "1",
        fields=frozenset(map("".join, _FIELD.findall(head + last_step))),
        has_ended=bool(re.search(r"(?m)^End\s*$", last_step)),
        has_converged=bool(_CRITERION_MET.search(last_step)),
        failure=(failure[1] or failure[2]).strip()[:200] if failure else None,
        has_other_steps=bool(clock) and b"\nTime = " not in tail,
        signature=" ".join([*list(banner.values())[:3], *residuals]),
        stated_date=stated,
        duration=int(clock[1]) if clock else 0,
        modified=modified,
    )
