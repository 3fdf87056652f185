"""What the flows leave in Prefect."""

import base64
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from commands import run, wait_for
from history import artifacts_of, last_flow_run, quarantine_in
from markdown_it import MarkdownIt
from prefect import get_client
from prefect.states import Crashed, Running
from samples import HOSTILE, PRESSURE, arrays, flip, write_runs

import simshard
from simshard import flows, tasks
from simshard.store.local import LocalStore
from simshard.store.locks import create_locked
from simshard.store.state.run_locks import run_lock_file
from simshard.tasks import liveness
from simshard.writing.workspace import next_in_line


@pytest.fixture
def config(prefect_server, tmp_path):
    (tmp_path / "simshard.yaml").write_text("runs: runs\noutput: out\nhub: me/cfd\nworkers: 1\n")
    return tmp_path / "simshard.yaml"


def test_an_ingest_leaves_every_artifact(ingest_with_workers, hub, runs):
    write_runs(runs, range(2))
    (runs / f"{HOSTILE}.npz").write_text("x")
    ingest_with_workers(hub="me/cfd", workers=1)
    left = artifacts_of(last_flow_run("publish me/cfd")[0])
    assert left["progress"] == 100
    summary = MarkdownIt().render(left["summary"])
    assert "Runs: 2 added, 1 quarantined." in summary
    assert ("&lt;img src=x&gt; [a](b)" in summary, "<img" in summary) == (True, False)
    ((held, reason),) = quarantine_in(left).items()
    assert (held, "npz" in reason) == (HOSTILE, True)
    assert [row["samples"] for row in json.loads(left["shards"])] == [2]
    stats = {row["feature"]: row for row in json.loads(left["statistics"])}
    assert stats[PRESSURE]["max"] == max(arrays(i)["pressure"].max() for i in range(2))
    assert base64.b64decode(left["picture"].partition("base64,")[2][:-1]).startswith(b"\x89PNG")
    assert f"({hub.url}/datasets/me/cfd)" in left["hub"]


def test_the_upkeep_flows_compact_publish_and_fail_on_damage(stages, config, hub, runs, out):
    flows.ingest(config)
    assert flows.audit(config).version == flows.compact(config).version == 0
    for number in range(2):
        write_runs(runs, [number])
        stages.ingest()
    assert flows.compact(config).merged_shards == 2
    flow_run, task_runs = last_flow_run("publish me/cfd")
    assert (flow_run.name, "write train-000000" in task_runs) == ("compact out", True)
    assert flows.publish(config).version == 3
    assert flows.audit(config).ok
    flip(next(out.glob("data/*/*")), 600)
    with pytest.raises(simshard.DamageError, match=r"(?s)train-000000.*run run_0"):
        flows.audit(config)
    assert "is damaged" in artifacts_of(last_flow_run("check every byte")[0])["summary"]


def test_with_nothing_new_and_all_published_the_command_needs_no_server(ingest, config, hub, runs):
    write_runs(runs, [0])
    ingest(hub="me/cfd")
    hub.log.clear()
    done = run("ingest", cwd=config.parent, PREFECT_API_URL=None)
    assert (done.stdout.splitlines()[0], done.stderr, hub.log) == ("Nothing new.", "", [])


def test_a_deployed_ingest_gives_way_to_one_that_is_waiting(stages, config, hub, runs):
    write_runs(runs, [0])
    stages.ingest()
    write_runs(runs, [1])
    (runs / "run_1.done").touch()
    place = next_in_line(stages.config())
    assert "next in line" in flows.ingest(config).warnings[0]
    place.release()
    assert flows.ingest(config).added == 1


def test_a_run_killed_before_it_left_a_sign_does_not_stay_running(stages, config, out):
    with get_client(sync_client=True) as client:
        deployment = client.create_deployment(client.create_flow(flows.audit), "killed")
        killed = [
            client.create_flow_run_from_deployment(deployment, state=Running()),
            client.create_flow_run(
                flows.ingest, None, {"config": {"output": str(out)}}, state=Running()
            ),
            client.create_flow_run(
                flows.ingest, None, {"config": {"output": "/b"}}, state=Running()
            ),
        ]
        suspects = liveness.close_runs_killed_at_start(LocalStore(out), [deployment], set())
        assert client.read_flow_run(killed[0].id).state.is_running()
        liveness.close_runs_killed_at_start(LocalStore(out), [deployment], suspects)
        liveness.close_killed_commands(LocalStore(out))
        states = [client.read_flow_run(flow_run.id).state_name for flow_run in killed]
        client.delete_deployment(deployment)
    assert states == ["Crashed", "Crashed", "Running"]


def test_the_tasks_of_a_run_that_prefect_saw_crash_are_closed_too(config, out, monkeypatch):
    events = []
    monkeypatch.setattr(liveness, "emit", lambda event, *_: events.append(event))
    with get_client(sync_client=True) as client:
        crashed = client.create_flow_run(flows.audit, state=Crashed())
        task = client.create_task_run(tasks.audit, crashed.id, "0", state=Running())
        create_locked(run_lock_file(LocalStore(out), crashed.id)).release()
        liveness.close_dead_runs(LocalStore(out))
        assert (client.read_task_run(task.id).state.name, events) == (
            "Crashed",
            ["simshard.failed"],
        )


def test_a_quarantine_and_a_failure_reach_a_webhook(ingest, runs, tmp_path):
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"]
            if text.startswith("alerted"):  # the other tests' events arrive too
                received.append(text)
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        script = Path(__file__).parents[2] / "deployments" / "alerts.py"
        env = os.environ | {"WEBHOOK_URL": f"http://127.0.0.1:{server.server_port}/"}
        subprocess.run([sys.executable, script], env=env, check=True)
        try:
            write_runs(runs, range(2))
            (runs / f"{HOSTILE}.npz").write_text("x")
            ingest(output=tmp_path / "alerted")
            with pytest.raises(simshard.SimshardError):
                ingest(output=tmp_path / "alerted", pattern="none")
            wait_for(lambda: len(received) >= 2)
        finally:
            server.shutdown()
            with get_client(sync_client=True) as client:
                client.delete_automation(client.read_automations_by_name("simshard-alerts")[0].id)
    failure, quarantine = sorted(received)
    assert failure.startswith('alerted: ingest alerted failed. No run that matches "none"')
    assert quarantine.startswith(f"alerted: runs went to quarantine.\n  {HOSTILE}: ")
