"""Taking a measurement, and showing it."""

import gc
import multiprocessing
import os
import shutil
import signal
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

REPEATS = 3
# Whatever takes longer than this is measured once.
_PATIENCE_SECONDS = 6


def apart(step: Callable[[], T], limit: float | None = None) -> T | None:
    """In a fork, so that imports are not timed and nothing is left over from the step before.
    None if it takes more than `limit` seconds."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    sys.stdout.flush()
    if not (child := os.fork()):
        os.setpgid(0, 0)
        gc.freeze()  # or the fork's first collection would copy all the imported modules
        try:
            os.dup2(2, 1)  # some peers print their progress
            sender.send(step())
        except BaseException as error:
            sender.send(RuntimeError(f"{type(error).__name__}: {error}"))
        os._exit(0)
    sender.close()
    try:
        result = receiver.recv() if receiver.poll(limit) else None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)
        os.waitpid(child, 0)
    if isinstance(result, RuntimeError):
        raise result
    return result


def seconds(step: Callable[[], object]) -> float:
    began = time.perf_counter()
    step()
    return time.perf_counter() - began


def median(measure: Callable[[], float | None]) -> float | None:
    if (first := measure()) is None or first > _PATIENCE_SECONDS:
        return first
    return statistics.median([first, *filter(None, (measure() for _ in range(REPEATS - 1)))])


def clear(folder: Path) -> None:
    """And let the disk finish, so that the next write does not pay for this one."""
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()


def bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def show(title: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """As a Markdown table."""
    lines = [columns, ["---"] * len(columns), *rows]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n")
    sys.stdout.flush()
