"""Executors, which run the heavy work in the calling thread or in a pool of processes."""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from queue import LifoQueue, Queue
from typing import Any, TypeVar, TypeVarTuple, cast

import cloudpickle
import loky

from simshard.execution.forking import after_fork, can_fork
from simshard.execution.memory import workers_that_fit
from simshard.execution.worker import Watch as Watch
from simshard.execution.worker import Worker
from simshard.model.errors import OutOfMemoryError, SimshardError, UsageError, describe, log
from simshard.model.wording import counted

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")

# More processes than this only queue at one disk.
_MAX_DEFAULT_WORKERS = 16

_constructor: Any = None


class Executor:
    """Runs a function in the calling thread. Subclasses run it in other processes."""

    has_worker_processes = False

    @property
    def workers(self) -> int:
        """Return how many calls can run at once."""
        return 1

    def run(
        self,
        function: Callable[[*Arguments], T],
        *args: *Arguments,
        watch: Watch | None = None,
        fresh: bool = False,
    ) -> T:
        """Return `function(*args)`.

        An executor with worker processes enforces `watch`, and with `fresh` uses a process that
        has made no call before. A call that raises `OutOfMemoryError` is made again in such a
        process, since an earlier call may have leaked the memory.
        """
        return function(*args)

    def fit_to(self, step_bytes: int) -> None:
        """Use no more workers than can each hold this many bytes, unless their number was given."""

    def stop(self) -> None:
        """End the work in progress. No worker is running when this returns.

        If it is interrupted, another call finishes the job.
        """


class ProcessExecutor(Executor):
    """Runs functions in a pool of processes, for any number of calling threads.

    A worker's death fails only the call that it was serving.
    """

    has_worker_processes = True

    def __init__(
        self,
        workers: int | None,
        constructor: Callable[[Any], Any] | None = None,
        initializer: Callable[[], object] | None = None,
    ) -> None:
        """Make a pool of `workers` processes, by default one for each core that has memory.

        A user's `constructor` reaches each worker once, for `construct` to call. Where it is safe,
        the workers are forked for that: they then import and copy nothing. Each calls `initializer`
        as it starts.
        """
        self._workers = workers or min(loky.cpu_count(), _MAX_DEFAULT_WORKERS, workers_that_fit(0))
        self._is_default = not workers
        forks = constructor is not None and can_fork()
        # In one pickle, so that both see the same globals of a script.
        functions = (constructor, initializer)
        set_up = partial(_set_up_worker, forks, functions if forks else _pickled(functions))
        self._pool = [Worker(forks, set_up) for _ in range(self._workers)]
        # The last one used is the next, so no more processes start than the calls need. For a
        # constructor they take turns, so that a fault of its copies shows however quick it is.
        self._idle: Queue[Worker] = LifoQueue() if constructor is None else Queue()
        for worker in self._pool:
            self._idle.put(worker)
            if forks:
                worker.start()  # while this is still the only thread

    @property
    def workers(self) -> int:
        return self._workers

    def fit_to(self, step_bytes: int) -> None:
        if self._is_default and (fitting := workers_that_fit(step_bytes)) < self._workers:
            log.warning(
                "The memory has room for %s with runs of this size. To use more, set workers.",
                counted(fitting, "worker"),
            )
            self._workers = fitting

    def run(
        self,
        function: Callable[[*Arguments], T],
        *args: *Arguments,
        watch: Watch | None = None,
        fresh: bool = False,
    ) -> T:
        call = _pickled((function, args))
        worker = self._idle.get()
        try:
            if not fresh:
                with suppress(OutOfMemoryError):
                    return cast(T, worker.call(call, watch))
            worker.kill()
            return cast(T, worker.call(call, watch))
        finally:
            self._idle.put(worker)

    def stop(self) -> None:
        for worker in self._pool:
            worker.stop()


def construct(key: Any) -> Any:
    """In a worker, call the executor's constructor."""
    if isinstance(_constructor, BaseException):
        raise _constructor
    return _constructor(key)


def _pickled(value: Any) -> bytes:
    try:
        pickled: bytes = cloudpickle.dumps(value)
    except (TypeError, pickle.PicklingError) as error:
        raise UsageError(
            f"The constructor or an id cannot be sent to a worker process: {error}. "
            "Open files inside the constructor, or use num_proc=1."
        ) from error
    return pickled


@contextmanager
def stopping(executor: Executor) -> Iterator[Executor]:
    """Yield the executor, and stop it at the end."""
    try:
        yield executor
    finally:
        _stop_despite_interrupts(executor)


def _stop_despite_interrupts(executor: Executor) -> None:
    """Stop the executor, and only then raise any interrupt that has arrived meanwhile.

    Signals often come in pairs. A worker that was spared would keep its caller's thread waiting.
    """
    try:
        executor.stop()
    except Exception:
        raise
    except BaseException:  # a KeyboardInterrupt, or what Prefect raises for SIGTERM
        _stop_despite_interrupts(executor)
        raise


def _set_up_worker(is_forked: bool, functions: Any) -> None:
    """Call the initializer, and keep the constructor, or else the error, for `construct`."""
    global _constructor
    # The other cores have workers of their own. point-cloud-utils reads this at its first call.
    os.environ.setdefault("IGL_NUM_THREADS", "1")
    if is_forked:
        after_fork()
    try:
        _constructor, initializer = functions if is_forked else cloudpickle.loads(functions)
        if initializer:
            initializer()
    except (Exception, SystemExit) as error:
        _constructor = SimshardError(f"a worker could not be set up: {describe(error)}")
        _constructor.__cause__ = error
