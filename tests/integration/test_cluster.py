"""Generate, write and verify on a Dask cluster."""

import json
import subprocess
import sys
import threading
from contextlib import ExitStack

import psutil
from commands import processes_of, run, wait_for
from plain import Stages
from samples import contents, write_runs
from slurm_standin import SlurmStandIn

import simshard

# Notes the Dask worker that it runs under. It waits in run_3 until `go` is there.
READER = """
import ctypes, numpy, os, time
def read(path):
    folder = path.parents[1]
    (folder / f"read-{path.stem}").write_text(str(os.getppid()))
    while path.stem == "run_3" and not (folder / "go").exists():
        time.sleep(0.05)
    if path.stem == "run_9":
        ctypes.string_at(0)
    return dict(numpy.load(path))
"""
TRANSFORM = """
import os
def f(sample):
    if sample.run == "run_1":
        raise simshard.Reject("not this")
    sample["worker"] = os.getppid()
    return sample
"""
LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def same_as_a_local_run(runs, out):
    local = Stages(runs, out.with_name("local"))
    local.ingest(shard_samples=3, pattern="run_[0-8].npz", workers=1)
    return contents(out / "data") == contents(local.out / "data")


def test_a_killed_worker_changes_no_byte_and_transforms_run_there(
    ingest_with_workers, reader, own_code, runs, out, tmp_path
):
    write_runs(runs, range(10))
    file, dask = tmp_path / "scheduler.json", [sys.executable, "-m", "dask"]
    with ExitStack() as stack:

        def begin(*arguments):
            command = [*dask, *arguments, *LOCAL, "--scheduler-file", file]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path))
            stack.callback(process.kill)
            return process.pid

        begin("scheduler", "--port", "0")
        workers = {begin("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)}
        wait_for(lambda: file.exists() and file.read_text())

        def kill_the_one_that_reads():
            noted = tmp_path / "read-run_3"
            wait_for(lambda: noted.exists() and noted.read_text())
            (busy,) = workers & {int(noted.read_text())}
            psutil.Process(busy).kill()
            wait_for(lambda: noted.read_text() not in ("", str(busy)))
            (tmp_path / "go").touch()

        killer = threading.Thread(target=kill_the_one_that_reads)
        killer.start()
        address = json.loads(file.read_text())["address"]
        report = ingest_with_workers(cluster=address, reader=reader(READER), shard_samples=3)
        killer.join()
        survivor = psutil.Process(int((tmp_path / "read-run_3").read_text()))
        assert [
            child for child in survivor.children() if "popen_loky" in str(child.cmdline())
        ] == []

        function = own_code(TRANSFORM)
        derived = {"runs": out, "output": tmp_path / "edges", "checks": {"functions": [function]}}
        edges = ingest_with_workers(cluster=address, transforms=["surface", function], **derived)
        assert [(held.run, held.reason) for held in edges.quarantined] == [("run_1", "not this")]
        sample = simshard.open_dataset(tmp_path / "edges")["train"][0]
        assert (sample["worker"], sample["pressure"].shape) == (survivor.pid, (12,))
    assert {int(noted.read_text()) for noted in tmp_path.glob("read-*")} <= workers
    assert [(held.run, "Segmentation" in held.reason) for held in report.quarantined] == [
        ("run_9", True)
    ]
    assert same_as_a_local_run(runs, out)


def test_slurm_jobs_are_submitted_for_the_work_and_cancelled_after_it(
    prefect_server, runs, out, tmp_path
):
    write_runs(runs, range(4))
    slurm = SlurmStandIn(tmp_path / "slurm")
    (tmp_path / "simshard.yaml").write_text(
        "runs: runs\noutput: out\nshard_samples: 3\ncluster:\n"
        "  slurm: {jobs: 1, cores: 1, memory: 4GB, queue: short, interface: lo}\n"
    )
    user = {"cwd": tmp_path, "PATH": slurm.path, "TEST_MARK": tmp_path}
    run("ingest", **user)
    job = slurm.script()
    assert ("#SBATCH -p short" in job, "tls://127.0.0.1:" in job) == (True, True)
    assert slurm.cancelled() == slurm.jobs()
    assert same_as_a_local_run(runs, out)
    wait_for(lambda: not processes_of(tmp_path))

    assert run("ingest", **user).stdout.startswith("Nothing new.")
    assert len(slurm.jobs()) == 1
