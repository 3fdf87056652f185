"""Runs one task over many inputs."""

from collections.abc import Sequence
from typing import Any, TypeVar

from prefect import Task
from prefect.futures import PrefectFuture, as_completed, wait

from simshard.execution.executors import Executor

T = TypeVar("T")


def fan_out(task: Task[..., T], inputs: Sequence[Any], executor: Executor, *rest: Any) -> list[T]:
    """Return `task(input, executor, *rest)` for every input, in order, or raise a task's error.

    No more tasks run than there are workers, so the UI shows what is really at work, and none is
    started after one has failed.
    """
    if not executor.has_worker_processes:
        # In the caller's own thread, which a debugger and Ctrl-C can reach.
        return [task(item, executor, *rest) for item in inputs]
    futures: list[PrefectFuture[T]] = []
    running: list[PrefectFuture[T]] = []
    # Only result() is trusted. A finished future's `state` can be out of date, and a failed future
    # that is only waited for leaves the flow Completed.
    for item in inputs:
        if len(running) == executor.workers:
            finished = next(as_completed(running))
            running.remove(finished)
            try:
                finished.result()
            except Exception:
                wait(running)
                raise
        futures.append(task.submit(item, executor, *rest))
        running.append(futures[-1])
    wait(running)
    return [future.result() for future in futures]
