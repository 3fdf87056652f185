"""Runs the steps of a save concurrently, without Prefect."""

from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from simshard.execution import progress
from simshard.execution.executors import Executor

T = TypeVar("T")


class TaskGroup:
    """A group of concurrent calls, in which waiting for any result raises the first error.

    `tick` counts samples for the progress bar. Workers do that through the file `ticks`.
    """

    def __init__(self, executor: Executor, threads: ThreadPoolExecutor, ticks: Path) -> None:
        self.executor = executor
        self._threads = threads
        self._pending: set[Future[Any]] = set()
        self._ticks, self._counted = ticks, 0
        ticks.parent.mkdir(parents=True, exist_ok=True)
        ticks.touch()
        has_one_worker = executor.workers == 1
        self.tick = (
            partial(progress.advance, "generate") if has_one_worker else partial(_tick, ticks)
        )

    def start(self, function: Callable[..., T], *args: Any) -> Future[T]:
        """Start a call in a thread, or make it at once if there is only one worker."""
        future: Future[T] = Future()
        if self.executor.workers == 1:
            # In the caller's own thread, where its debugger and its open files are.
            future.set_result(function(*args))
        else:
            self._pending.add(future := self._threads.submit(function, *args))
        return future

    def result(self, future: Future[T]) -> T:
        """Wait for a call's result, and raise as soon as any call of the group has failed."""
        while future in self._pending:
            done, self._pending = wait(self._pending, timeout=0.2, return_when=FIRST_COMPLETED)
            for finished in done:
                finished.result()
            before, self._counted = self._counted, self._ticks.stat().st_size
            progress.advance("generate", self._counted - before)
        return future.result()


def _tick(file: Path, count: int) -> None:
    """Count a worker's samples for the progress bar, by appending a byte for each to a file."""
    with file.open("ab", buffering=0) as opened:
        opened.write(b"." * count)
