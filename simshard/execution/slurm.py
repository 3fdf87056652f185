"""Starts a Dask scheduler, and keeps SLURM jobs running as its workers.

dask-jobqueue makes the scheduler and the job script. The jobs are submitted here, because it hides
an error of `sbatch`, and never asks what has become of a job.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from simshard.config.operation import Slurm
from simshard.model.errors import SimshardError, UsageError, describe, log

_TICK_SECONDS = 0.5
# squeue is asked only while a job has no worker: soon at first, and then this rarely.
_MAX_QUERY_SECONDS = 30
# How long a job may run, which is not to wait in the queue, without a worker that is connected.
# It is also how long squeue may fail while no job has a worker.
_CONNECT_SECONDS = 600
_ANSWER_SECONDS = 60  # for squeue, which can hang
_LOG_LINES = 20
_SUBMITTED = re.compile(r"(?:batch job |^(?=\d+(?:;|$)))(\d+)(?:(?: on cluster |;)(\S+))?", re.M)
_FORGOTTEN = "unlisted"  # stands for the state of a job that SLURM no longer lists
_FINAL_STATES = {
    _FORGOTTEN,
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}


@dataclass
class _Job:
    id: str
    seconds_without_worker: float = 0  # while it was running


class SlurmJobs:
    """The jobs of one ingest. One that ends is replaced if its worker had connected."""

    def __init__(self, cluster: Any, script: Path, logs: Path) -> None:
        self.cluster = cluster
        self._script, self._logs = script, logs
        self._jobs: list[_Job] = []
        self._options: list[str] = []  # for the commands to reach the cluster that has the jobs
        self._failure: str | None = None
        self._squeue_error: str | None = None  # if the last query failed
        self._seconds_in_doubt = 0.0  # with neither an answer from squeue nor any worker
        self._have_connected = _record_connections(cluster.scheduler)

    def check(self) -> None:
        """Raise the reason if no job is left that could bring a worker."""
        if self._failure:
            raise SimshardError(self._failure)

    def submit(self, count: int) -> None:
        """Submit jobs, until one is refused."""
        self._report(next(filter(None, (self._submit() for _ in range(count))), None))

    def supervise(self, stopped: threading.Event) -> None:
        """Follow the jobs until `stopped` is set, or there is no hope of a worker."""
        # The ticks are counted, since a clock runs on while the ingest is suspended.
        waited, pause = 0.0, _TICK_SECONDS
        try:
            while not self._failure and not stopped.wait(_TICK_SECONDS):
                absent = self._without_worker()
                waited = waited + _TICK_SECONDS if absent else 0
                if waited >= pause:
                    states = self._states(absent)
                    losses = [self._follow(job, states.get(job.id), waited) for job in absent]
                    self._report(next(filter(None, losses), None))
                    self._limit_doubt(waited)
                    waited, pause = 0, min(1.5 * pause, _MAX_QUERY_SECONDS)
        except Exception as error:
            self._failure = f"The SLURM jobs cannot be followed: {describe(error)}"

    def cancel(self) -> None:
        """Cancel every job that has not been cancelled yet."""
        for job in list(self._jobs):
            _command("scancel", *self._options, job.id)
            self._jobs.remove(job)

    def _submit(self) -> str | None:
        """Submit a job, and return the reason if it is refused."""
        result = _command("sbatch", str(self._script))
        if result.returncode or not (match := _SUBMITTED.search(result.stdout)):
            return f"SLURM refused a job: {_complaint(result)}"
        self._jobs.append(_Job(match[1]))
        self._options = [f"--clusters={match[2]}"] if match[2] else []
        return None

    def _without_worker(self) -> list[_Job]:
        # A copy, since the scheduler's thread changes it.
        connected = set(map(_job_of, list(self.cluster.scheduler.workers.values())))
        for job in self._jobs:
            if job.id in connected:
                job.seconds_without_worker = self._seconds_in_doubt = 0
        return [job for job in self._jobs if job.id not in connected]

    def _states(self, jobs: list[_Job]) -> dict[str, str]:
        """Return each job's state by its id, or nothing if SLURM does not answer."""
        ids = [job.id for job in jobs]
        options = ["--noheader", "--states=all", "--format=%i %T", f"--jobs={','.join(ids)}"]
        try:
            result = _command("squeue", *self._options, *options, timeout=_ANSWER_SECONDS)
            has_failed = result.returncode and "Invalid job id" not in result.stderr
            error = _complaint(result) if has_failed else None
        except subprocess.TimeoutExpired:
            error = f"it timed out after {_ANSWER_SECONDS} s"
        if error and not self._squeue_error:
            log.warning("squeue failed, and is tried again: %s", error)
        self._squeue_error = error
        if error:
            return {}
        listed = re.findall(r"^\s*(\d+) (\w+)", result.stdout, re.M)
        return dict.fromkeys(ids, _FORGOTTEN) | dict(listed)

    def _follow(self, job: _Job, state: str | None, seconds: float) -> str | None:
        """Act on a job that has had no worker for `seconds` more. Return why, if it is lost."""
        if state == "RUNNING":
            job.seconds_without_worker += seconds
        if state in _FINAL_STATES:
            outcome = f"ended before its worker connected (its state is {state})"
        elif job.seconds_without_worker > _CONNECT_SECONDS:
            outcome = f"ran for {_CONNECT_SECONDS} s, and its worker did not connect"
            _command("scancel", *self._options, job.id)
        else:
            return None
        self._jobs.remove(job)
        if job.id in self._have_connected:
            return self._submit()
        return f"The SLURM job {job.id} {outcome}. {self._log_of(job)}"

    def _limit_doubt(self, seconds: float) -> None:
        """Count the `seconds` before a query, and give up if nothing has shown life for long."""
        self._seconds_in_doubt = self._seconds_in_doubt + seconds if self._squeue_error else 0
        has_no_worker = self._jobs and self._without_worker() == self._jobs
        if has_no_worker and self._seconds_in_doubt > _CONNECT_SECONDS:
            job = self._jobs[0]
            self._failure = (
                f"No worker was connected for {_CONNECT_SECONDS} s, and squeue keeps failing: "
                f"{self._squeue_error}\nThe state of the SLURM job {job.id} is unknown. "
                + self._log_of(job)
            )

    def _report(self, loss: str | None) -> None:
        """Warn of a lost job, or make it the failure if no other is left."""
        if loss and self._jobs:
            log.warning("%s\nThe ingest goes on with its other jobs.", loss)
        elif loss:
            self._failure = loss

    def _log_of(self, job: _Job) -> str:
        files = sorted(self._logs.glob(f"simshard-{job.id}.*"), reverse=True)
        tails = {
            file: file.read_text(errors="replace").splitlines()[-_LOG_LINES:] for file in files
        }
        shown = ["\n  ".join([f"{file} ends with:", *tail]) for file, tail in tails.items() if tail]
        return "\n".join(shown) or f"It wrote no log in {self._logs}, which every node must see."


@contextmanager
def slurm_jobs(slurm: Slurm, private: Path) -> Iterator[SlurmJobs]:
    """Start a scheduler and submit its workers' jobs, and end both afterwards.

    `private` is a folder of the dataset, for the logs and the keys.
    """
    for command in ("sbatch", "squeue", "scancel"):
        if not shutil.which(command):
            raise UsageError(
                f"cluster.slurm needs the command {command}, which is not on the PATH."
            )
    staging, logs = private / "staging", private / "slurm-logs"
    staging.mkdir(exist_ok=True)
    with ExitStack() as stack:
        # Only its owner can enter it.
        folder = TemporaryDirectory(prefix="dask-", dir=staging, ignore_cleanup_errors=True)
        scratch = Path(stack.enter_context(folder))
        cluster = stack.enter_context(_start_scheduler(slurm, scratch, logs))
        # dask-jobqueue does not quote paths.
        text = cluster.job_script().replace(str(private), shlex.quote(str(private)))
        if contact_address := cluster.scheduler.contact_address:
            text = text.replace(cluster.scheduler.address, contact_address)
        (script := scratch / "job.sh").write_text(text)
        jobs, stopped = SlurmJobs(cluster, script, logs), threading.Event()
        stack.callback(jobs.cancel)
        jobs.submit(slurm.jobs)
        jobs.check()
        (
            supervisor := threading.Thread(target=jobs.supervise, args=(stopped,), daemon=True)
        ).start()
        stack.callback(supervisor.join)
        stack.callback(stopped.set)
        yield jobs


def _start_scheduler(slurm: Slurm, scratch: Path, logs: Path) -> Any:
    """Return a `SLURMCluster` without jobs, set up by `slurm` and the user's Dask configuration."""
    interrupt = signal.getsignal(signal.SIGINT)
    import dask
    from dask_jobqueue import SLURMCluster

    from simshard.execution.tls import new_keys

    # The import takes Ctrl-C for itself, and would exit with status 0.
    signal.signal(signal.SIGINT, interrupt)
    options = dask.config.get("jobqueue.slurm.scheduler-options", None) or {}
    # Whoever reaches a Dask scheduler can run code, so it always has keys of its own.
    options = {key: value for key, value in options.items() if key not in ("protocol", "security")}
    arguments = dask.config.get("jobqueue.slurm.worker-extra-args", None) or []
    # Dask imports from its scratch folder, which by default any user can make first in /tmp.
    temporary = dask.config.get("temporary-directory", None) or str(scratch)
    with dask.config.set({"temporary-directory": temporary}):
        try:
            return SLURMCluster(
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
                log_directory=str(logs),
                local_directory=dask.config.get("jobqueue.slurm.local-directory", None)
                or temporary,
                security=new_keys(scratch),
                scheduler_options={
                    "dashboard": "dashboard_address" in options,
                    "dashboard_address": "127.0.0.1:0",
                    **options,
                },
                # Of an option that is given twice, the last counts.
                worker_extra_args=[
                    *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
                    *arguments,
                    *("--name", "simshard-$SLURM_JOB_ID"),
                ],
            )
        except (RuntimeError, ValueError) as error:
            raise UsageError(
                f"The Dask scheduler did not start: {error}. Check cluster.slurm, and "
                "jobqueue.slurm in your Dask configuration."
            ) from error


def _record_connections(scheduler: Any) -> set[str]:
    """Return a set, to which the scheduler adds the id of each job whose worker connects."""
    from distributed import SchedulerPlugin

    ids = set()

    class Recorder(SchedulerPlugin):  # type: ignore[misc]
        def add_worker(self, scheduler: Any, worker: str) -> None:
            ids.add(_job_of(scheduler.workers[worker]))

    scheduler.add_plugin(Recorder(), name="simshard-jobs")
    return ids


def _job_of(worker: Any) -> str:
    """Return the job's id in a worker's name, to which `--nworkers` may have added a number."""
    return str(worker.name).removeprefix("simshard-").partition("-")[0]


def _complaint(result: subprocess.CompletedProcess[str]) -> str:
    return (result.stderr + result.stdout).strip() or f"exit status {result.returncode}"


def _command(*words: str, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    # A user's defaults for squeue could hide a job, which would then seem to have ended.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    return subprocess.run(
        words,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=environment,
        timeout=timeout,
    )
