"""The files in deployments/: a work pool, woken by a job script on a node without Python."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from commands import wait_for
from prefect import get_client
from samples import write_run

import simshard
from simshard.config.loader import load_config

DEPLOYMENTS = Path(__file__).parents[2] / "deployments"


def test_the_example_configuration_loads():
    assert load_config(DEPLOYMENTS / "simshard.yaml").schedule.audit == "0 3 * * 0"


def test_touch_and_curl_wake_a_process_worker(prefect_server, runs, out, tmp_path):
    (tmp_path / "simshard.yaml").write_text("runs: runs\noutput: out\nworkers: 1\n")
    # Without the ingest's schedule, so that only the event can start it.
    project = (DEPLOYMENTS / "prefect.yaml").read_text()
    project = project.replace("- interval: 600", "[]", 1)
    # No later event is to be waited for.
    (tmp_path / "prefect.yaml").write_text(project.replace("after: 20", "after: 0"))
    options = {
        "cwd": tmp_path,
        "env": os.environ | {"SIMSHARD_CONFIG": f"{tmp_path}/simshard.yaml"},
    }
    prefect = [sys.executable, "-m", "prefect", "--no-prompt"]
    for command in ("work-pool create simshard --type process", "deploy --all"):
        subprocess.run([*prefect, *command.split()], check=True, **options)

    node = tmp_path / "bin"
    node.mkdir()
    for tool in ("touch", "curl", "cat", "date"):
        (node / tool).symlink_to(shutil.which(tool))
    (node / "srun").symlink_to(shutil.which("true"))
    write_run(runs / "run_7", "result", 7)
    write_run(runs / "run_8", "result", 8)
    job = {"PATH": str(node), "RUNS": str(runs), "SLURM_ARRAY_TASK_ID": "7"}
    options["env"] |= {"PREFECT_WORKER_QUERY_SECONDS": "1"}
    worker = subprocess.Popen([*prefect, "worker", "start", "--pool", "simshard"], **options)
    with get_client(sync_client=True) as client:
        deployed = [found for found in client.read_deployments() if found.work_pool_name]
        try:
            assert {found.name for found in deployed} == {"ingest", "audit", "compact", "publish"}
            script = [shutil.which("bash"), DEPLOYMENTS / "job.slurm"]
            done = subprocess.run(script, env=os.environ | job, capture_output=True, check=True)
            assert done.stderr == b""

            def has_completed():
                found = (run for run in client.read_flow_runs() if run.work_pool_name)
                return any(
                    run.name.startswith("ingest out: 1 added") and run.state.is_completed()
                    for run in found
                )

            wait_for(has_completed)
        finally:
            # Let the shared server answer its last poll, and not be cut off while it holds SQLite.
            worker.send_signal(signal.SIGSTOP)
            time.sleep(2)
            worker.kill()  # it sometimes hangs on SIGTERM
            worker.wait()
            for deployment in deployed:
                client.delete_deployment(deployment.id)
    assert [sample.run for sample in simshard.open_dataset(out)["train"]] == ["run_7"]
