"""Taking a measurement, and showing it."""

import gc
import multiprocessing
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

ROUNDS = 5
# No round is begun for what has already been measured for this long.
_PATIENCE_SECONDS = 25


def apart(step: Callable[[], T], limit: float | None = None) -> T | None:
    """In a fork, so that imports are not timed and nothing is left over from the step before.
    None if it takes more than `limit` seconds."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    sys.stdout.flush()
    if not (child := os.fork()):
        os.setpgid(0, 0)
        receiver.close()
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


def medians(measures: Mapping[str, Callable[[], float | None]]) -> dict[str, float | None]:
    """They take turns, so that a slow minute falls on all. One None makes a median None."""
    times: dict[str, list[float]] = {name: [] for name in measures}
    for done in range(ROUNDS):
        for name, taken in times.items():
            is_due = len(taken) == done and sum(taken) < _PATIENCE_SECONDS
            if is_due:
                elapsed = measures[name]()
                taken[:] = [] if elapsed is None else [*taken, elapsed]
    return {name: statistics.median(taken) if taken else None for name, taken in times.items()}


@contextmanager
def serving(*arguments: object, **options: object) -> Iterator[str]:
    """The first address that the server prints."""
    command = [sys.executable, "-u", "-m", *map(str, arguments)]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(command, **quiet, **options) as server:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline())[0]
        finally:
            server.terminate()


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


def hub_variables(hub: Any, home: Path) -> dict[str, str]:
    """The environment in which a new process imports the benchmarks, and uses a Hub stand-in."""
    return {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(home / "hf"),
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_OFFLINE": "0",
        "HF_TOKEN": hub.token,
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
