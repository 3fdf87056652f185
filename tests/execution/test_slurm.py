"""SLURM jobs that are refused, wait or fail, with a real scheduler and real workers."""

import os
import signal
import socket
import ssl
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import dask
import pytest
from commands import wait_for
from distributed import Client, Security
from plain import Stages
from samples import write_runs
from slurm_standin import SlurmStandIn

import simshard
from simshard.execution import slurm
from simshard.execution.tls import new_keys
from simshard.store.locks import try_lock
from simshard.writing.workspace import workspace

# Seconds. A job has ten minutes to connect, and squeue is asked at least twice a minute.
TOO_LONG = 700


@pytest.fixture
def clock(monkeypatch):
    """The clock by which jobs are supervised. The seconds in `skip` pass 1000 times as fast."""
    clock, supervise = SimpleNamespace(skip=0), slurm.SlurmJobs.supervise

    def supervise_by_the_clock(jobs, stopped):
        def wait(seconds):
            if clock.skip > 0:
                clock.skip -= seconds
                seconds /= 1000
            return stopped.wait(seconds)

        supervise(jobs, SimpleNamespace(wait=wait))

    monkeypatch.setattr(slurm.SlurmJobs, "supervise", supervise_by_the_clock)
    return clock


def let_pass(clock, seconds):
    clock.skip = seconds
    wait_for(lambda: clock.skip <= 0)


@pytest.fixture
def standin(tmp_path, runs, monkeypatch):
    standin = SlurmStandIn(tmp_path / "slurm")
    monkeypatch.setenv("PATH", standin.path)
    write_runs(runs, [0])
    return standin


def on_slurm(jobs=1):
    options = {"jobs": jobs, "cores": 1, "memory": "4GB", "interface": "lo"}
    return {"cluster": {"slurm": options}, "workers": None}


def configured(**options):
    # The import sets defaults, which would be undone with the options. It also takes Ctrl-C.
    interrupt = signal.getsignal(signal.SIGINT)
    import dask_jobqueue  # noqa: F401

    signal.signal(signal.SIGINT, interrupt)
    return dask.config.set({f"jobqueue.slurm.{key}": value for key, value in options.items()})


def test_a_refused_job_ends_the_ingest_with_slurms_own_words(standin, runs, out):
    standin.limit(0)
    with pytest.raises(simshard.SimshardError, match=r"refused a job: sbatch: error: QOSMax"):
        Stages(runs, out).ingest(**on_slurm())
    try_lock(out / ".simshard/lock").release()


def test_jobs_that_end_without_a_worker_end_the_ingest_with_a_log(standin, runs, out):
    prologue = ["echo 'module: no such module' >&2", "exit 1"]
    expected = r"(?s)job \d+ ended before its worker connected.*\.err ends with.*no such module"
    with (
        configured(job_script_prologue=prologue),
        pytest.raises(simshard.SimshardError, match=expected),
    ):
        Stages(runs, out).ingest(**on_slurm(jobs=2))
    assert len(standin.jobs()) == 2


def test_a_job_that_runs_for_long_without_a_worker_is_cancelled(standin, runs, out, clock):
    clock.skip = TOO_LONG
    with (
        configured(job_script_prologue=["echo mounting", "sleep 600"]),
        pytest.raises(simshard.SimshardError, match=r"(?s)did not connect.*mounting"),
    ):
        Stages(runs, out).ingest(**on_slurm())
    assert standin.cancelled() == standin.jobs()


@pytest.mark.parametrize(
    ("squeue", "said"),
    [("echo 'squeue: denied' >&2; exit 1", "squeue: denied"), ("exec sleep 600", "timed out")],
)
def test_an_ingest_without_workers_gives_up_if_squeue_keeps_failing(
    standin, runs, out, clock, monkeypatch, caplog, squeue, said
):
    def impatient(command, timeout=None, run=subprocess.run, **options):
        return run(command, timeout=timeout and timeout / 2000, **options)

    if said == "timed out":
        monkeypatch.setattr(subprocess, "run", impatient)
    clock.skip = TOO_LONG
    (standin.folder / "bin/squeue").write_text(f"#!/bin/sh\n{squeue}\n")
    with (
        configured(job_script_prologue=["echo mounting", "sleep 600"]),
        pytest.raises(simshard.SimshardError, match=rf"(?s)No worker.*{said}.*mounting"),
    ):
        Stages(runs, out).ingest(**on_slurm())
    assert caplog.text.count(said) == 1
    assert standin.cancelled() == standin.jobs()
    try_lock(out / ".simshard/lock").release()


def test_a_failing_squeue_does_not_end_an_ingest_that_has_a_worker(standin, runs, out, clock):
    (standin.folder / "down").touch()
    # Only the first job gets as far as its worker.
    prologue = [f"mkdir '{standin.folder}/first' || sleep 600"]
    with (
        configured(job_script_prologue=prologue),
        workspace(Stages(runs, out).config(**on_slurm(jobs=2))) as executor,
    ):
        assert executor.run(abs, -1) == 1
        before = standin.queries()
        let_pass(clock, TOO_LONG)
        assert standin.queries() > before + 2
        assert executor.run(time.sleep, 1) is None


def test_an_interrupt_while_the_jobs_are_cancelled_spares_none(standin, runs, out, monkeypatch):
    real, interrupts = subprocess.run, [KeyboardInterrupt]

    def interrupted(words, **options):
        if words[0] == "scancel" and interrupts:
            raise interrupts.pop()
        return real(words, **options)

    monkeypatch.setattr(subprocess, "run", interrupted)
    config = Stages(runs, out).config(**on_slurm(jobs=2))
    with (
        configured(job_script_prologue=["sleep 60; exit"]),
        pytest.raises(KeyboardInterrupt),
        workspace(config) as executor,
    ):
        assert executor.workers == 2
    assert standin.cancelled() == standin.jobs()


def test_a_queued_job_is_waited_for_and_one_that_ends_is_replaced(
    standin, runs, out, clock, caplog
):
    standin.limit(1)
    standin.hold.touch()
    with (
        ThreadPoolExecutor(1) as thread,
        workspace(Stages(runs, out).config(**on_slurm(jobs=2))) as executor,
    ):
        assert executor.workers == 2
        call = thread.submit(executor.run, os.getenv, "SLURM_JOB_ID")
        let_pass(clock, TOO_LONG)
        assert standin.queries() >= 3
        assert "QOSMaxSubmitJobPerUserLimit\nThe ingest goes on" in caplog.text
        standin.hold.unlink()
        first = call.result()
        assert standin.jobs() == [first]

        standin.limit(2)
        os.killpg(int(first), signal.SIGKILL)  # as at its walltime
        wait_for(lambda: let_pass(clock, 30) or len(standin.jobs()) == 2)
        assert executor.run(os.getenv, "SLURM_JOB_ID") == standin.jobs()[1]


def test_the_users_options_are_kept_and_nothing_is_open_to_others(standin, runs, tmp_path):
    out = tmp_path / "a dataset; of mine"
    options = {
        "worker_extra_args": ["--resources", "licence=2"],
        "scheduler_options": {"idle_timeout": "77s", "protocol": "tcp://"},
    }
    config = Stages(runs, out).config(**on_slurm())
    with workspace(config), configured(**options):
        with (
            slurm.slurm_jobs(config.cluster.slurm, out / ".simshard") as jobs,
            Client(jobs.cluster, set_as_default=False) as client,
        ):
            wait_for(lambda: jobs.check() or client.nthreads())
            scheduler = jobs.cluster.scheduler
            (worker,) = scheduler.workers.values()
            assert (scheduler.idle_timeout, worker.resources) == (77, {"licence": 2})

            # Each of the three would run a caller's code, so each demands the ingest's own key.
            for address in (scheduler.address, worker.address, worker.nanny):
                assert not answers(address, Security.temporary())
                assert answers(address, jobs.cluster.security)

            # They import from their scratch folders, and the job's script and keys lie there too.
            (scratch,) = (out / ".simshard/staging").glob("dask-*")
            assert stat.S_IMODE(scratch.stat().st_mode) == 0o700
            (workers_path,) = client.run(lambda: sys.path).values()
            folders = [Path(entry) for entry in sys.path + workers_path if "dask-scratch" in entry]
            assert [scratch in folder.parents for folder in folders] == [True] * len(folders) != []
        assert not scratch.exists()


def test_a_peer_that_vanishes_cuts_no_other_connection(tmp_path):
    keys = new_keys(tmp_path)

    def connect(stack):
        one, other = socket.socketpair()
        server = keys.get_listen_args("scheduler")["ssl_context"]
        client = keys.get_connection_args("worker")["ssl_context"]
        ours = server.wrap_socket(one, server_side=True, do_handshake_on_connect=False)
        theirs = client.wrap_socket(other, do_handshake_on_connect=False)
        stack.enter_context(ours), stack.enter_context(theirs)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(theirs.do_handshake)
            ours.do_handshake()
        return ours, theirs

    with ExitStack() as stack:
        (broken, vanishing), (healthy, _) = connect(stack), connect(stack)
        vanishing.close()
        with pytest.raises(OSError):  # noqa: PT011 (its type depends on OpenSSL's version)
            broken.send(b"task")
        healthy.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)


def answers(address, security):
    """Return whether the server greets a client that has these keys, and trusts any server."""
    context = security.get_connection_args("client")["ssl_context"]
    context.verify_mode = ssl.CERT_NONE
    host, port = address.removeprefix("tls://").split(":")
    with socket.create_connection((host, int(port)), timeout=60) as plain:
        try:
            with context.wrap_socket(plain) as connection:
                return bool(connection.recv(1))
        except (ssl.SSLError, ConnectionError):
            return False
