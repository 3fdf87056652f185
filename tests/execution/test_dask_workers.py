"""The child processes of a Dask worker: fresh when asked, and gone once their ingest is."""

import os
import subprocess
import sys
from contextlib import ExitStack
from unittest import mock

import psutil
import pytest
from commands import wait_for
from distributed import Client

import simshard
from simshard.config.operation import Cluster
from simshard.execution import cluster
from simshard.execution.executors import stopping

LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
INGEST = """
import os, pathlib, sys, time
from simshard.config.operation import Cluster
from simshard.execution.cluster import ClusterExecutor

def write(file):
    file.write_text(str(os.getpid()))
    time.sleep(600)

folder = pathlib.Path(sys.argv[2])
ClusterExecutor(Cluster(address=sys.argv[1]), 1, folder).run(write, folder / "pid")
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    file = folder / "scheduler.json"
    with ExitStack() as stack:
        for arguments in ["scheduler", "--port", "0"], ["worker", "--nthreads", "1", "--no-nanny"]:
            command = [sys.executable, "-m", "dask", *arguments, *LOCAL, "--scheduler-file", file]
            stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder)).kill)
        yield stack.enter_context(Client(scheduler_file=str(file), set_as_default=False))


def test_a_fresh_worker_has_made_no_call(client, tmp_path):
    address = Cluster(address=client.scheduler.address)
    with stopping(cluster.ClusterExecutor(address, 1, tmp_path)) as executor:
        used = executor.run(os.getpid)
        assert executor.run(os.getpid) == used != executor.run(os.getpid, fresh=True)


def test_a_call_that_begins_after_its_ingest_has_ended_writes_nothing(client, tmp_path):
    written, address = tmp_path / "written", Cluster(address=client.scheduler.address)
    with (
        mock.patch.object(Client, "submit", autospec=True, side_effect=Client.submit) as submit,
        stopping(cluster.ClusterExecutor(address, 1, tmp_path)) as executor,
    ):
        executor.run(written.touch)
    written.unlink()
    # Or the task would only find the process that was stopped with its ingest.
    with stopping(cluster.ClusterExecutor(address, 1, tmp_path)) as next_ingest:
        next_ingest.run(os.getpid)
    _, same_task = submit.call_args.args
    with pytest.raises(simshard.SimshardError, match="stopped"):
        client.submit(same_task).result()
    assert not written.exists()


def test_the_work_of_an_ingest_that_is_killed_ends_too(client, tmp_path):
    (noted := tmp_path / "pid").touch()
    command = [sys.executable, "-c", INGEST, client.scheduler.address, tmp_path]
    with subprocess.Popen(command) as ingest:
        wait_for(noted.read_text)
        ingest.kill()
    wait_for(lambda: not psutil.pid_exists(int(noted.read_text())))
    assert client.submit(abs, -1).result() == 1
