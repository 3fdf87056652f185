"""Executors, which run the heavy work in the calling thread or in a pool of processes."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, TypeVarTuple

import cloudpickle
import loky
import pebble
import psutil

from simshard.execution.forking import after_fork, can_fork
from simshard.execution.memory import workers_that_fit
from simshard.model.errors import (
    SimshardError,
    UsageError,
    WorkerCrashedError,
    WorkerLostError,
    WorkerStuckError,
    describe,
    log,
)
from simshard.model.wording import counted

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")

# More processes than this only queue at one disk.
_MAX_DEFAULT_WORKERS = 16

_constructor: Any = None


class Watch(NamedTuple):
    """A timeout for a call, which counts as stuck once it has not changed `file` for `seconds`."""

    file: Path
    seconds: float


class Executor:
    """Runs a function in the calling thread. Subclasses run it in other processes."""

    has_worker_processes = False

    @property
    def workers(self) -> int:
        """Return how many calls can run at once."""
        return 1

    def run(
        self, function: Callable[[*Arguments], T], *args: *Arguments, watch: Watch | None = None
    ) -> T:
        """Return `function(*args)`. Only an executor with worker processes enforces `watch`."""
        return function(*args)

    def fit_to(self, step_bytes: int) -> None:
        """Use no more workers than can each hold this many bytes, unless their number was given."""

    def stop(self) -> None:
        """End the work in progress."""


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
        # Neither kind imports the main script again, so it needs no main guard.
        context = multiprocessing.get_context("fork") if forks else loky.backend.get_context("loky")
        # In one pickle, so that both see the same globals of a script.
        functions = (constructor, initializer)
        with _blocking_terminal_signals():
            self._pool = pebble.ProcessPool(
                self.workers,
                initializer=_start_worker,
                initargs=(os.getpid(), forks, functions if forks else _pickled(functions)),
                context=context,
            )
            # Asking starts them, while this is still the only thread.
            if forks and not self._pool.active:
                raise SimshardError("The worker processes did not start.")
        self._lock = threading.Lock()
        self._running: set[Future[Any]] = set()
        self._stopped = False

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
        self, function: Callable[[*Arguments], T], *args: *Arguments, watch: Watch | None = None
    ) -> T:
        call = _pickled((function, args))
        try:
            with self._lock:
                if self._stopped:
                    raise CancelledError
                with _blocking_terminal_signals():
                    future = self._pool.schedule(_call, (call,))
                self._running.add(future)
            try:
                if watch:
                    _stop_if_stuck(future, watch)
                result: T = future.result()
            finally:
                with self._lock:
                    self._running.discard(future)
        except CancelledError:
            raise SimshardError("The work was stopped.") from None
        except pebble.ProcessExpired as error:
            killed = error.exitcode == -signal.SIGKILL
            kind = WorkerLostError if killed else WorkerCrashedError
            raise kind(f"a worker process died ({_cause(error.exitcode)})") from None
        return result

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            for future in self._running:
                future.cancel()
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()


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
        executor.stop()


@contextmanager
def _blocking_terminal_signals() -> Iterator[None]:
    """Block SIGINT and SIGHUP in this thread for a moment.

    Processes that start here inherit the mask, and so leave the terminal's signals to us.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGHUP])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _stop_if_stuck(future: Future[Any], watch: Watch) -> None:
    """Wait for a call to end, or cancel it and raise if it is stuck.

    It is watched from outside, since a stuck process may be unable to run any code of its own.
    """
    seen, since = None, time.monotonic()
    while not future.done():
        wait([future], timeout=min(1, watch.seconds / 4))
        state = future.running(), watch.file.stat().st_mtime_ns, watch.file.read_bytes()
        if state != seen or not future.running():
            seen, since = state, time.monotonic()
        elif time.monotonic() - since > watch.seconds and future.cancel():
            raise WorkerStuckError(f"a worker was stuck for {watch.seconds:g} s")


def _cause(exit_code: int) -> str:
    if exit_code == -signal.SIGKILL:
        return "it was killed, perhaps for lack of memory"
    return str(signal.strsignal(-exit_code)) if exit_code < 0 else f"exit status {exit_code}"


def _call(call: bytes) -> Any:
    function, args = cloudpickle.loads(call)
    return function(*args)


def _start_worker(parent: int, is_forked: bool, functions: Any) -> None:
    if is_forked:
        after_fork()
    # What a user's reader prints must not mix with the results on standard output.
    os.dup2(2, 1)

    signal.signal(signal.SIGTERM, _end_with_descendants)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        _end_with_descendants()

    # A busy worker would outlive a killed parent, and write beside the next one.
    threading.Thread(target=watch, daemon=True).start()
    _set_up_constructor(functions)


def _set_up_constructor(functions: Any) -> None:
    """Call the initializer, and keep the constructor, or else the error, for `construct`.

    The pool would answer an error here by starting the worker again, without end.
    """
    global _constructor
    try:
        is_pickled = isinstance(functions, bytes)
        _constructor, initializer = cloudpickle.loads(functions) if is_pickled else functions
        if initializer:
            initializer()
    except (Exception, SystemExit) as error:
        _constructor = SimshardError(f"a worker could not be set up: {describe(error)}")
        _constructor.__cause__ = error


def _end_with_descendants(*_: object) -> None:
    """Kill this process and all that it started.

    A reader that hangs is often waiting for a converter that it started.
    """
    try:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
    finally:
        os.kill(os.getpid(), signal.SIGKILL)
