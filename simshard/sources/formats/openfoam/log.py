"""Finds the log of an OpenFOAM case's last solver run, and reads how that run ended."""

import mmap
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from simshard.sources.formats.openfoam.file import unzipped, word
from simshard.sources.formats.openfoam.setup import dictionary_of

_LOG_NAME = re.compile(r"(?i)^log|[._-]log\b|\.(out|txt|o\d+)$|^(std)?out(put)?$")
_SOLVER = re.compile(r"(?!potentialFoam)\w+(?<!To)Foam|foam(Multi)?Run")
_START = b"\nExec   : "
_TIME = re.compile(r"(?m)^Time = ([-+.\deE]+)s?\s*$")
_CRITERION_MET = re.compile(r"solution converged in|Stopping calculation")
_FAILURE = re.compile(
    r"FOAM FATAL[^\n]*\s+([^\n]+)|(sigFpe::sigHandler|Floating point exception(?! trapping)"
    r"|sigSegv::sigHandler|Segmentation fault|DUE TO TIME LIMIT)"
)
_BANNER = re.compile(r"(?m)^(?:Date|Time|PID) +: (.*\S)")
_RESIDUAL = re.compile(r"Initial residual = (\S+)")
_MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec"
# A log can have gigabytes, and only its ends are needed.
_END_BYTES = 1 << 20


class SolverLog(NamedTuple):
    """What a log says of one run of the solver."""

    path: Path
    start: float | None  # the time that it started from
    times: list[float]  # its last few
    has_ended: bool  # by itself, and not by a crash or a kill
    has_converged: bool
    failure: str | None
    signature: str  # when it began, its process id and its last residuals


def solver_log(case: Path) -> SolverLog | None:
    """Return the latest run of a solver in the case's logs, which may hold several programs."""
    application = word(dictionary_of(case, "system/controlDict"), "application")
    folders = (case, case / "log", case / "logs")
    files = (path for folder in folders for path in folder.glob("*") if path.is_file())
    logs = [path for path in files if _LOG_NAME.search(path.name) or path.parent != case]
    runs = [run for path in logs if path.stat().st_size for run in _runs_in(path, application)]
    return max(runs, key=lambda run: run[0])[1] if runs else None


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
            head = data[start : min(start + _END_BYTES, end)].decode(errors="replace")
            if is_bare or _is_solver(head[len(_START) :].partition("\n")[0].split(), application):
                tail = data[max(end - _END_BYTES, start) : end].decode(errors="replace")
                yield (*_date(head), path.stat().st_mtime, start), _parsed(path, head, tail)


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


def _date(head: str) -> tuple[int, ...]:
    """Return when a run began. Copying a case loses the times of its files, but not this."""
    found = re.search(r"Date +: (\w{3}) (\d+) (\d+)\s+Time +: (\d+):(\d+):(\d+)", head)
    if not found:
        return (0,) * 6
    month, day, year, *clock = found.groups()
    return int(year), _MONTHS.find(month), int(day), *map(int, clock)


def _parsed(path: Path, head: str, tail: str) -> SolverLog:
    start, times = None, []
    with suppress(ValueError):
        if found := re.search(r"Create mesh.* for time = ([-+.\deE]+)", head):
            start = float(found[1])
        times = list(map(float, _TIME.findall(tail)[-2:]))
    last_step = tail[tail.rfind("\nTime = ") + 1 :]
    failure = _FAILURE.search(last_step)
    return SolverLog(
        path,
        start,
        times,
        has_ended=bool(re.search(r"(?m)^End\s*$", last_step)),
        has_converged=bool(_CRITERION_MET.search(last_step)),
        failure=(failure[1] or failure[2]).strip()[:200] if failure else None,
        signature=" ".join(_BANNER.findall(head)[:3] + _RESIDUAL.findall(last_step)),
    )
