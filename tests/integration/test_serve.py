"""`simshard serve`, when it is stopped or killed, and started again."""

import json
import os
import signal
import sqlite3
import time
from contextlib import closing
from uuid import uuid4

import httpx2
import pytest
from commands import WAITING_READER, finish, listening_on, processes_of, run, wait_for
from release.released import missing_keys
from samples import write_runs
from serving import bring_forward, catch_up, deployment, flow_runs, listing, post, serving

import simshard
from simshard.cli.server.notify import mark, wake

PASSWORD = "lab:secret"


@pytest.fixture
def user(prefect_server, tmp_path, runs):
    home = prefect_server.copy_empty_database(tmp_path / "prefect")
    (tmp_path / "slow.py").write_text(WAITING_READER)
    (tmp_path / "simshard.yaml").write_text(
        "runs: runs\noutput: out\nreader: slow:read\nworkers: 1\nschedule: {ingest: never}\n"
    )
    return {"cwd": tmp_path, "PREFECT_HOME": home, "PREFECT_API_URL": None, "TEST_MARK": tmp_path}


def stop(process, how, user):
    os.killpg(process.pid, how)
    output = finish(process).stderr
    assert processes_of(user["cwd"]) == []
    return output


def test_a_burst_across_a_restart_arrives_once_and_a_schedule_fires(user, runs, out, tmp_path):
    write_runs(runs, range(51))
    (tmp_path / "others").mkdir()
    catch_up(tmp_path / "others", tmp_path / "other")
    other = "runs: others\noutput: other\nschedule: {ingest: never, audit: %s}\n"
    (tmp_path / "other.yaml").write_text(other % "never")
    with serving("simshard.yaml", "other.yaml", **user) as process:
        deployed = sorted(
            (d["name"][:-7], d["entrypoint"].split(".")[-1])
            for d in listing(process, "deployments")
        )
        assert deployed == [
            (name, flow)
            for name in ("other", "out")
            for flow in ("audit", "compact", "ingest", "publish")
        ]
        assert listening_on(tmp_path) == {"127.0.0.1"}
        # Here, since on the shared server this event would wake another test's deployment.
        notified = run("notify", "runs/run_0.npz", "--json", **user)
        assert notified.stderr == ""
        assert missing_keys(json.loads(notified.stdout), "marker event_sent") == []
        for number in range(1, 25):
            wake(mark(runs / f"run_{number}.npz").parent, process.address)
        stop(process, signal.SIGTERM, user)

    assert "warning: no event was sent" in run("notify", "runs/run_25.npz", **user).stderr
    for number in range(26, 40):
        mark(runs / f"run_{number}.npz")

    (tmp_path / "other.yaml").write_text(other % "1000h")
    with serving("simshard.yaml", "other.yaml", **user) as process:
        for number in range(40, 50):
            wake(mark(runs / f"run_{number}.npz").parent, process.address)
        meddling = {
            "id": str(uuid4()),
            "event": "simshard.finished",
            "resource": {"prefect.resource.id": "simshard.runs.runs", "config": "/elsewhere"},
            "payload": {"config": "/elsewhere", "run": "run_50"},
            "occurred": time.strftime("%FT%TZ", time.gmtime()),
        }
        post(f"{process.api}/events", [meddling])

        def has_completed(name):
            return any(found["state_type"] == "COMPLETED" for found in flow_runs(process, name))

        bring_forward(process, deployment(process, "ingest"))
        bring_forward(process, deployment(process, "audit", "other"))
        wait_for(lambda: has_completed("ingest out") and has_completed("audit other"))
        assert all(audit["auto_scheduled"] for audit in flow_runs(process, "audit other"))
        assert "Runs: 1 added." in (manual := run("ingest", **user)).stdout
        assert "Starting a Prefect server" not in manual.stderr

        ours = {"config": str(tmp_path / "simshard.yaml")}
        woken = [found for found in listing(process, "flow_runs") if found["parameters"] == ours]
        assert 1 <= len(woken) <= 3
        assert "50 added" in stop(process, signal.SIGINT, user)
    stored = simshard.open_dataset(out)["train"].catalog["run"]
    assert sorted(stored) == sorted(f"run_{number}" for number in range(51))


def test_no_run_stays_running_after_a_kill_or_ctrl_c(user, runs, out, tmp_path):
    catch_up(runs, out)
    write_runs(runs, [1])
    with (tmp_path / "simshard.yaml").open("a") as config:
        config.write("finished: {quiet: 1s}\n")  # a marker would start further runs
    (tmp_path / "hold").touch()
    user["PREFECT_SERVER_API_AUTH_STRING"] = PASSWORD

    def begin_a_run(process):
        (tmp_path / "held").unlink(missing_ok=True)
        ingest = deployment(process, "ingest")
        url = f"{process.api}/deployments/{ingest['id']}/create_flow_run"
        assert process.address.auth == PASSWORD
        assert httpx2.post(url.replace(f"{PASSWORD}@", ""), json={}).status_code == 401
        answer = post(url, {})
        wait_for((tmp_path / "held").exists)
        return answer.json()["id"]

    with serving(**user) as process:
        killed = begin_a_run(process)
        os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        wait_for(lambda: not processes_of(tmp_path))
    with serving(**user) as process:
        begin_a_run(process)
        states = {found["id"]: found["state_type"] for found in listing(process, "flow_runs")}
        assert states[killed] == "CRASHED"
        stop(process, signal.SIGINT, user)
    with closing(sqlite3.connect(user["PREFECT_HOME"] / "prefect.db")) as history:
        running = "select name from {} where state_type in ('RUNNING', 'CANCELLING')"
        for table in ("flow_run", "task_run"):
            assert history.execute(running.format(table)).fetchall() == []
