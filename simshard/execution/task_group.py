"""Running a save's steps side by side."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from simshard.execution import progress
from simshard.execution.executors import Executor

T = TypeVar("T")


class TaskGroup:
    """Calls that run side by side, of which the first to fail ends all waiting."""

    def __init__(self, executor: Executor, threads: ThreadPoolExecutor, ticks: Path) -> None:
        self.executor = executor
        self._threads = threads
        self._open: set[Future[Any]] = set()
        self._ticks, self._counted = ticks, 0
        ticks.parent.mkdir(parents=True, exist_ok=True)
        ticks.touch()
        is_alone = executor.workers == 1
        self.tick = partial(progress.advance, "generate") if is_alone else partial(_tick, ticks)

    def start(self, function: Callable[..., T], *args: Any) -> Future[T]:
        future: Future[T] = Future()
        if self.executor.workers == 1:
            # In the caller's own thread, where its debugger and its open files are.
            future.set_result(function(*args))
        else:
            self._open.add(future := self._threads.submit(function, *args))
        return future

    def result(self, future: Future[T]) -> T:
        while future in self._open:
            done, self._open = wait(self._open, timeout=0.2, return_when=FIRST_COMPLETED)
            for each in done:
                each.result()
            before, self._counted = self._counted, self._ticks.stat().st_size
            progress.advance("generate", self._counted - before)
        return future.result()


def _tick(file: Path, count: int) -> None:
    """A worker counts its samples in bytes of a file, for the progress bar."""
    with file.open("ab", buffering=0) as opened:
        opened.write(b"." * count)
