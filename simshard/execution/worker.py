"""One worker process: starting it, making a call in it, and ending it."""

import multiprocessing
import os
import pickle
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import loky.backend.resource_tracker
import psutil

from simshard.model.errors import (
    OutOfMemoryError,
    SimshardError,
    WorkerCrashedError,
    WorkerLostError,
    WorkerStuckError,
    describe,
)

STOPPED = "The work was stopped."
# For a worker to import what a watched call needs, which is no part of the call's own time.
_START_SECONDS = 600


class Watch(NamedTuple):
    """A timeout for a call, which counts as stuck once it has not changed `file` for `seconds`."""

    file: Path
    seconds: float


class RemoteTraceback(Exception):
    """The traceback of an error in a worker, as text."""


class Worker:
    """A process that makes one call at a time. A call starts it if it is not running.

    It shares no queue or lock with other workers, so its death cannot harm them.
    """

    def __init__(self, forks: bool, set_up: Callable[[], None]) -> None:
        self._forks, self._set_up = forks, set_up
        self._lock = threading.Lock()
        self._running: tuple[Any, Connection] | None = None
        self._is_stopped = False

    def start(self) -> tuple[Any, Connection]:
        """Start the process unless it is running, and return it with the pipe to it."""
        with self._lock:
            if self._is_stopped:
                raise SimshardError(STOPPED)
            if not (self._running and self._running[0].is_alive()):
                self._running = _launch(self._forks, self._set_up)
            return self._running

    def call(self, pickled_call: bytes, watch: Watch | None) -> Any:
        """Return the call's result or raise its error. A call that is given up is ended first."""
        process, pipe = self.start()
        try:
            pipe.send_bytes(pickled_call)
            _receive(process, pipe, watch and watch._replace(seconds=_START_SECONDS))
            reply = _receive(process, pipe, watch)
        except (EOFError, ConnectionError):
            process.join(1)  # for its own exit status
            reply = None
        except BaseException:
            self.kill()
            pipe.close()
            raise
        if reply is None:
            self.kill()
            pipe.close()
            raise SimshardError(STOPPED) if self._is_stopped else _death(process.exitcode)
        result, remote_traceback = pickle.loads(reply)
        if remote_traceback:
            if isinstance(result, OutOfMemoryError):
                self.kill()  # what it has leaked would fail the next call too
            raise result from RemoteTraceback(remote_traceback)
        return result

    def kill(self) -> None:
        """Kill the process, and return only once it can write nothing more."""
        with self._lock:
            if self._running:
                process = self._running[0]
                if process.is_alive():
                    _kill_with_descendants(process.pid)
                process.join()
            self._running = None

    def stop(self) -> None:
        """Kill the process, and refuse any further call."""
        self._is_stopped = True
        self.kill()


def _launch(forks: bool, set_up: Callable[[], None]) -> tuple[Any, Connection]:
    # Neither kind imports the main script again, so it needs no main guard.
    context = multiprocessing.get_context("fork") if forks else loky.backend.get_context("loky")
    # loky would start these helpers itself, and each unblocks SIGINT when it has started.
    for tracker in () if forks else (resource_tracker, loky.backend.resource_tracker):
        with _blocking_terminal_signals():
            tracker.ensure_running()
    ours, theirs = multiprocessing.Pipe()
    process = context.Process(target=_serve, args=(theirs, os.getpid(), set_up), daemon=True)
    with theirs, _blocking_terminal_signals():
        process.start()
    return process, ours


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


def _receive(process: Any, pipe: Connection, watch: Watch | None) -> bytes:
    """Wait for a worker's next message, and raise if the worker is dead or stuck.

    It is watched from outside, since a stuck process may be unable to run any code of its own.
    """
    interval = min(1, watch.seconds / 10) if watch else 1
    seen, waited = None, 0.0
    while not pipe.poll(interval):
        # A process that it started may be keeping the pipe open.
        if not process.is_alive() and not pipe.poll():
            raise EOFError
        if watch:
            state = watch.file.stat().st_mtime_ns, watch.file.read_bytes()
            # The intervals are counted, since a clock runs on while the job is suspended.
            seen, waited = state, waited + interval if state == seen else 0
            if waited >= watch.seconds:
                raise WorkerStuckError(f"a worker was stuck for {watch.seconds:g} s")
    return pipe.recv_bytes()


def _death(exit_code: int | None) -> WorkerLostError:
    if exit_code is None or exit_code == -signal.SIGKILL:
        return WorkerLostError("a worker process died (it was killed, perhaps for lack of memory)")
    cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit status {exit_code}"
    return WorkerCrashedError(f"a worker process died ({cause})")


def _kill_with_descendants(pid: int) -> None:
    """Kill a process and all that it started.

    A reader that hangs is often waiting for a converter that it started. The process is killed
    last, so that after an interrupt a second call still finds its descendants.
    """
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(pid)
        with suppress(Exception):
            if pid != os.getpid():
                process.suspend()  # or it would go on when its converter dies
            for descendant in process.children(recursive=True):
                with suppress(psutil.Error):
                    descendant.kill()
        process.kill()


def _serve(pipe: Connection, parent: int, set_up: Callable[[], None]) -> None:
    """In the worker, make each call that arrives."""
    # What a user's reader prints must not mix with the results on standard output.
    os.dup2(2, 1)
    os.set_inheritable(pipe.fileno(), False)
    multiprocessing.current_process().daemon = False  # a daemon may have no children
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda *_: _kill_with_descendants(os.getpid()))
    threading.Thread(target=_end_with_parent, args=(parent,), daemon=True).start()
    set_up()
    with suppress(EOFError, ConnectionError):
        while True:
            pipe.send_bytes(_reply_to(pipe.recv_bytes(), pipe))


def _reply_to(pickled_call: bytes, pipe: Connection) -> bytes:
    """Say that the call has begun, make it, and return its pickled result and any traceback."""
    try:
        try:
            function, args = cloudpickle.loads(pickled_call)
        finally:
            pipe.send_bytes(b"")
        return pickle.dumps((function(*args), None))
    except BaseException as error:
        text = f"\n{traceback.format_exc()}"
        with suppress(Exception):
            pickle.loads(reply := pickle.dumps((error, text)))
            return reply
        return pickle.dumps((SimshardError(describe(error)), text))


def _end_with_parent(parent: int) -> None:
    """Kill this worker once its parent is dead, or it would write beside the next writer."""
    while os.getppid() == parent:
        time.sleep(0.2)
    _kill_with_descendants(os.getpid())
