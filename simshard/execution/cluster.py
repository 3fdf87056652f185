"""Runs the heavy work on a Dask cluster that shares the dataset's file system."""

import logging
import multiprocessing
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar, TypeVarTuple
from uuid import uuid4

from simshard.config.operation import Cluster, Slurm
from simshard.execution.executors import Executor, ProcessExecutor, Watch
from simshard.model.errors import SimshardError, UsageError, WorkerLostError
from simshard.model.release import VERSION

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")

log = logging.getLogger("simshard")

_CONNECT_SECONDS = 10
# On a Dask worker: for each of its threads, whose child process it has, and that child.
_children: dict[int, tuple[str, Executor]] = {}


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
        self, function: Callable[[*Arguments], T], *args: *Arguments, watch: Watch | None = None
    ) -> T:
        from distributed import KilledWorker

        client = self._connected()
        call = _Call(VERSION, self._session, self._private, function, args, watch)
        try:
            future = client.submit(call.isolated, pure=False)
            while not self._stopped.is_set():
                with suppress(TimeoutError):
                    future.exception(timeout=0.5)
                    break
            else:
                raise CancelledError
            result: T = future.result()
        except KilledWorker:
            raise WorkerLostError("each Dask worker that took it was lost") from None
        except CancelledError:
            if self._stopped.is_set():
                raise SimshardError("The work was stopped.") from None
            raise SimshardError("The connection to the Dask scheduler was lost.") from None
        return result

    def stop(self) -> None:
        self._stopped.set()
        with self._lock:
            self._closing.close()

    def _connected(self) -> Any:
        from distributed import Client

        with self._lock:
            if self._stopped.is_set():
                raise SimshardError("The work was stopped.")
            if self._client is None:
                slurm, address = self._cluster.slurm, self._cluster.address
                target = self._closing.enter_context(self._submit(slurm)) if slurm else address
                try:
                    client = Client(target, timeout=_CONNECT_SECONDS, set_as_default=False)
                except OSError as error:
                    raise SimshardError(
                        f"The Dask scheduler at {address} does not answer: {error}."
                    ) from error
                self._closing.callback(client.close)
                self._closing.callback(self._end_work, client)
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

    def _submit(self, slurm: Slurm) -> Any:
        """Start a scheduler, submit the SLURM jobs of its workers, and return the cluster."""
        interrupt = signal.getsignal(signal.SIGINT)
        from dask_jobqueue import SLURMCluster

        # The import takes Ctrl-C for itself, and would exit with status 0.
        signal.signal(signal.SIGINT, interrupt)
        if not shutil.which("sbatch"):
            raise UsageError("cluster.slurm needs the command sbatch, which is not on the PATH.")
        scratch = self._private / "staging" / "dask"
        scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        cluster = SLURMCluster(
            name="simshard",
            job_name="simshard",
            cores=slurm.cores,
            processes=1,
            memory=f"{int(slurm.memory)}B",
            walltime=slurm.walltime,
            queue=slurm.queue,
            account=slurm.account,
            interface=slurm.interface,
            python=shlex.quote(sys.executable),
            log_directory=str(self._private / "slurm-logs"),
            # Whoever reaches a Dask scheduler can run code, so it gets keys of its own.
            security=True,
            shared_temp_directory=str(scratch),
            scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        )
        # Unlike a fixed scale, this replaces a job that reaches its walltime.
        cluster.adapt(minimum_jobs=slurm.jobs, maximum_jobs=slurm.jobs)
        return cluster


@dataclass
class _Call:
    """A function call as it is sent to a Dask worker."""

    version: str
    session: str
    private: Path
    function: Callable[..., Any]
    args: tuple[Any, ...]
    watch: Watch | None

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
        # A child keeps the modules that it has imported, and the next ingest's reader may differ.
        session, child = _children.get(threading.get_ident(), ("", Executor()))
        if session != self.session:
            child.stop()
            # Dask starts its workers as daemons, which may have no children.
            multiprocessing.current_process().daemon = False
            child = ProcessExecutor(1)
            _children[threading.get_ident()] = self.session, child
        return child.run(self.function, *self.args, watch=self.watch)


def _end_session(ended: str) -> None:
    for session, child in list(_children.values()):
        if session == ended:
            child.stop()
