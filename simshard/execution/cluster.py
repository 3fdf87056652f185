"""Runs the heavy work on a Dask cluster that shares the dataset's file system."""

import multiprocessing
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from simshard.config.operation import Cluster
from simshard.execution.executors import Arguments, Executor, ProcessExecutor, Watch
from simshard.execution.slurm import SlurmJobs, slurm_jobs
from simshard.execution.worker import STOPPED
from simshard.model.errors import SimshardError, UsageError, WorkerLostError, log
from simshard.model.release import VERSION

T = TypeVar("T")


_CONNECT_SECONDS = 10
# On a Dask worker: for each of its threads, whose child process it has, and that child.
_children: dict[int, tuple[str, Executor]] = {}
_ended_sessions: set[str] = set()
_children_lock = threading.Lock()


class ClusterExecutor(Executor):
    """Runs functions on Dask workers.

    It connects, or submits its SLURM jobs, only once there is work. `private` is a folder of the
    dataset, which every worker must see.
    """

    has_worker_processes = True

    def __init__(self, cluster: Cluster, workers: int | None, private: Path) -> None:
        if find_spec("distributed") is None or (cluster.slurm and not find_spec("dask_jobqueue")):
            raise UsageError(
                "cluster needs Dask. Install it with: pip install distributed dask-jobqueue"
            )
        self._cluster = cluster
        self._workers = workers or (cluster.slurm and cluster.slurm.jobs * cluster.slurm.cores)
        self._private = private
        self._session = uuid4().hex
        self._lock = threading.Lock()
        self._closing = ExitStack()
        self._client: Any = None
        self._jobs: SlurmJobs | None = None
        self._stopped = threading.Event()

    @property
    def workers(self) -> int:
        """Return how many calls can run at once, connecting and waiting for a worker if need be.

        It is asked before any work is sent, and in the main thread, which dask_jobqueue needs.
        """
        client = self._connected()
        while not self._workers and not self._stopped.is_set():
            self._workers = sum(client.nthreads().values())
            self._stopped.wait(0 if self._workers else 0.5)
        return self._workers or 1

    def run(
        self,
        function: Callable[[*Arguments], T],
        *args: *Arguments,
        watch: Watch | None = None,
        fresh: bool = False,
    ) -> T:
        from distributed import KilledWorker

        client = self._connected()
        call = _Call(VERSION, self._session, self._private, function, args, watch, fresh)
        try:
            future = client.submit(call.isolated, pure=False)
            while not self._stopped.is_set():
                with suppress(TimeoutError):
                    future.exception(timeout=0.5)
                    break
                if self._jobs:
                    self._jobs.check()
            else:
                raise CancelledError
            result: T = future.result()
        except KilledWorker:
            raise WorkerLostError("each Dask worker that took it was lost") from None
        except CancelledError:
            if self._stopped.is_set():
                raise SimshardError(STOPPED) from None
            raise SimshardError("The connection to the Dask scheduler was lost.") from None
        return result

    def stop(self) -> None:
        self._stopped.set()
        with self._lock:
            # An ExitStack drops a step that is interrupted, and a second call must make up for it.
            if self._client is not None:
                self._end_work(self._client)
            self._closing.close()
            if self._jobs:
                self._jobs.cancel()

    def _connected(self) -> Any:
        from distributed import Client

        with self._lock:
            if self._stopped.is_set():
                raise SimshardError(STOPPED)
            if self._client is None:
                target = address = self._cluster.address
                if slurm := self._cluster.slurm:
                    self._jobs = self._closing.enter_context(slurm_jobs(slurm, self._private))
                    target = self._jobs.cluster
                try:
                    client = Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
                except OSError as error:
                    raise SimshardError(
                        f"The Dask scheduler at {address} does not answer: {error}."
                    ) from error
                self._closing.callback(client.close)
                if not client.nthreads():
                    log.info("Waiting for a Dask worker.")
                self._client = client
            return self._client

    def _end_work(self, client: Any) -> None:
        """Stop the child processes that work for this executor on the Dask workers.

        Dask cannot interrupt a task, which would go on writing once the dataset is unlocked.
        """
        if client.status != "running":
            return
        with suppress(Exception):  # the cluster may be what failed
            client.run(_end_session, self._session, on_error="ignore")


@dataclass
class _Call:
    """A function call as it is sent to a Dask worker."""

    version: str
    session: str
    private: Path
    function: Callable[..., Any]
    args: tuple[Any, ...]
    watch: Watch | None
    fresh: bool

    def isolated(self) -> Any:
        """Make the call in a child process of the Dask worker.

        A reader that crashes or hangs then costs the cluster nothing, and is detected as it would
        be on one machine.
        """
        if self.version != VERSION:
            raise UsageError(f"A Dask worker has simshard {VERSION}, and not {self.version}.")
        if not self.private.is_dir():
            raise UsageError(
                f"A Dask worker cannot see {self.private.parent}. "
                "The dataset and the runs must be at the same paths on every machine."
            )
        with _stopping_if_cancelled(child := self._child()):
            return child.run(self.function, *self.args, watch=self.watch, fresh=self.fresh)

    def _child(self) -> Executor:
        """Return this thread's child process for the session, unless the session has ended."""
        with _children_lock:
            # The call may have been waiting in the Dask worker's queue.
            if self.session in _ended_sessions:
                raise SimshardError(STOPPED)
            # A child keeps the modules that it has imported, and the next reader may differ.
            session, child = _children.get(threading.get_ident(), ("", Executor()))
            if session != self.session:
                child.stop()
                # Dask starts its workers as daemons, which may have no children.
                multiprocessing.current_process().daemon = False
                child = ProcessExecutor(1)
                _children[threading.get_ident()] = self.session, child
            return child


@contextmanager
def _stopping_if_cancelled(child: Executor) -> Iterator[None]:
    """Stop this thread's child process if the current Dask task is cancelled.

    That is the only sign that an ingest was killed, and that its dataset is unlocked.
    """
    from distributed import get_worker

    worker, thread, done = get_worker(), threading.get_ident(), threading.Event()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not done.wait(0.2):
            if task.state == "cancelled":
                with _children_lock:
                    _children[thread] = "", child
                    child.stop()
                return

    (watcher := threading.Thread(target=watch, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()


def _end_session(ended: str) -> None:
    with _children_lock:
        _ended_sessions.add(ended)
        for session, child in _children.values():
            if session == ended:
                child.stop()
