"""Running one task over many inputs."""

from collections.abc import Sequence
from typing import Any, TypeVar

from prefect import Task
from prefect.futures import PrefectFuture, as_completed, wait

from simshard.stages.executors import Executor

T = TypeVar("T")


def fan_out(task: Task[..., T], inputs: Sequence[Any], executor: Executor, *rest: Any) -> list[T]:
    """`task(input, executor, *rest)` for each input, in order.

    No more tasks run than there are workers, so the UI shows what is really at work, and none is
    started after one has failed.
    """
    futures: list[PrefectFuture[T]] = []
    running: list[PrefectFuture[T]] = []
    for each in inputs:
        if len(running) == executor.workers:
            finished = next(as_completed(running))
            running.remove(finished)
            if not finished.state.is_completed():
                break
        futures.append(task.submit(each, executor, *rest))
        running.append(futures[-1])
    wait(running)
    # result() is what raises: a failed future that is only waited for leaves the flow Completed.
    return [future.result() for future in futures]
