"""`simshard serve`, with a server of its own."""

import json
import os
import signal
import socket
import sqlite3
import time
from contextlib import closing
from uuid import uuid4

import httpx2
import pytest
from commands import WAITING_READER, finish, listening_on, processes_of, run, wait_for
from plain import Stages
from release.released import missing_keys
from samples import write_runs
from serving import flow_runs, listing, post, serving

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


def catch_up(runs, out):
    """Note that no marker is new, or `serve` would begin with an ingest that no test asked for."""
    Stages(runs, out).ingest(finished="notify")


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

    (tmp_path / "other.yaml").write_text(other % "20s")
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
            return any(each["state_type"] == "COMPLETED" for each in flow_runs(process, name))

        wait_for(lambda: flow_runs(process, "audit other"))
        # On a slow machine, further audits would come faster than they end.
        audit = flow_runs(process, "audit other")[0]["deployment_id"]
        post(f"{process.api}/deployments/{audit}/pause_deployment", {})
        wait_for(lambda: has_completed("ingest out") and has_completed("audit other"))
        assert all(each["auto_scheduled"] for each in flow_runs(process, "audit other"))
        assert "Runs: 1 added." in (manual := run("ingest", **user)).stdout
        assert "Starting a Prefect server" not in manual.stderr

        ours = {"config": str(tmp_path / "simshard.yaml")}
        woken = [each for each in listing(process, "flow_runs") if each["parameters"] == ours]
        assert 1 <= len(woken) <= 3
        assert "50 added" in stop(process, signal.SIGINT, user)
    stored = simshard.open_dataset(out)["train"].catalog["run"]
    assert sorted(stored) == sorted(f"run_{number}" for number in range(51))


def test_serve_begins_its_dataset_unless_it_is_refused(user, out):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run("serve", "--port", taken.getsockname()[1], status=2, **user)
    assert not out.exists()
    with serving(**user) as process:
        assert out.is_dir()
        (audit,) = (d for d in listing(process, "deployments") if d["entrypoint"].endswith("audit"))
        post(f"{process.api}/deployments/{audit['id']}/create_flow_run", {})
        idle = "audit out: no version yet"
        wait_for(lambda: idle in [each["name"] for each in flow_runs(process, "audit out")])


def test_a_commit_to_a_parent_wakes_its_derived_dataset(user, runs, out, tmp_path):
    config = (
        "runs: out\noutput: edges\ntransforms: [surface]\nworkers: 0\nschedule: {ingest: never}"
    )
    (tmp_path / "edges.yaml").write_text(config)
    catch_up(runs, out)
    catch_up(out, tmp_path / "edges")
    write_runs(runs, [1])
    with serving("edges.yaml", **user):
        Stages(runs, out).ingest()
        wait_for((tmp_path / "edges" / "versions" / "000001.json").exists)
    assert simshard.open_dataset(tmp_path / "edges")["train"][0]["pressure"].shape == (12,)


def test_no_run_stays_running_after_a_kill_or_ctrl_c(user, runs, out, tmp_path):
    catch_up(runs, out)
    write_runs(runs, [1])
    with (tmp_path / "simshard.yaml").open("a") as config:
        config.write("finished: {quiet: 1s}\n")  # a marker would start further runs
    (tmp_path / "hold").touch()
    user["PREFECT_SERVER_API_AUTH_STRING"] = PASSWORD
    ours = {"config": str(tmp_path / "simshard.yaml")}

    def begin_a_run(process):
        (tmp_path / "held").unlink(missing_ok=True)
        (ingest,) = (d for d in listing(process, "deployments") if d["parameters"] == ours)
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
        states = {each["id"]: each["state_type"] for each in listing(process, "flow_runs")}
        assert states[killed] == "CRASHED"
        stop(process, signal.SIGINT, user)
    with closing(sqlite3.connect(user["PREFECT_HOME"] / "prefect.db")) as history:
        running = "select name from {} where state_type in ('RUNNING', 'CANCELLING')"
        for table in ("flow_run", "task_run"):
            assert history.execute(running.format(table)).fetchall() == []


def test_a_cancel_holds_old_runs_go_and_a_lost_configuration_is_its_datasets(
    user, runs, out, tmp_path
):
    catch_up(runs, out)
    write_runs(runs, [1])
    with (tmp_path / "simshard.yaml").open("a") as config:
        config.write("finished: {quiet: 1s}\n")  # a marker would start further runs
    (tmp_path / "hold").touch()
    with serving(**user) as process:
        (ingest,) = (d for d in listing(process, "deployments") if "config" in d["parameters"])

        def set_state(flow_run, state):
            url = f"{process.api}/flow_runs/{flow_run['id']}/set_state"
            post(url, {"state": {"type": state}})

        def states():
            return sorted(
                (each["state_type"], each["name"])
                for each in listing(process, "flow_runs")
                if not each["auto_scheduled"]
            )

        long_ago = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2020-01-01T00:00Z"}}
        old = {"flow_id": ingest["flow_id"], "name": "old", "state": long_ago}
        set_state(post(f"{process.api}/flow_runs/", old).json(), "CANCELLED")
        create = f"{process.api}/deployments/{ingest['id']}/create_flow_run"
        first = post(create, {}).json()
        wait_for((tmp_path / "held").exists)
        post(create, {})
        set_state(first, "CANCELLING")
        ended = [("CANCELLED", "ingest out"), ("COMPLETED", "ingest out: held by a cancel")]
        wait_for(lambda: states() == ended)
        left = [
            each for each in listing(process, "artifacts") if each["flow_run_id"] == first["id"]
        ]
        assert any(str(each["data"]).startswith("It was cancelled") for each in left)

        (tmp_path / "simshard.yaml").unlink()
        post(create, {})
        wait_for(lambda: states() == [*ended, ("FAILED", "ingest out")])
