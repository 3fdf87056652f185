"""What one running `simshard serve` does for its datasets. Each test has a dataset to itself."""

import socket
from datetime import datetime, timedelta

import pytest
from commands import WAITING_READER, run, wait_for
from plain import Stages
from samples import write_runs
from serving import (
    bring_forward,
    catch_up,
    deployment,
    flow_runs,
    listing,
    post,
    run_program,
    runs_of,
    serving,
    start_run,
)
from shared_server import DATABASE_SETTING

import simshard

SETTINGS = {
    "empty": "runs: empty-runs",
    "edges": "runs: parent\ntransforms: [surface]\nworkers: 0",
    "called": "runs: called-runs\nworkers: 0",
    # A marker would start further runs.
    "slow": "runs: slow-runs\nreader: slow:read\nworkers: 1\nfinished: {quiet: 1s}",
}
CALLS = """
with ThreadPoolExecutor() as pool:
    calls = [pool.submit(call, "called.yaml") for call in (flows.audit, flows.compact)]
    assert [call.result().version for call in calls] == [1, 1]
assert flows.publish("called", return_state=True).is_failed()
"""


def write_config(folder, name):
    text = f"{SETTINGS[name]}\noutput: {name}\nschedule: {{ingest: never}}\n"
    (folder / f"{name}.yaml").write_text(text)
    return f"{name}.yaml"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "slow.py").write_text(WAITING_READER)
    for name in ("empty", "parent", "called", "slow"):
        (folder / f"{name}-runs").mkdir()
    write_runs(folder / "called-runs", [0])
    Stages(folder / "called-runs", folder / "called").ingest()
    for name in ("parent", "called", "slow"):
        catch_up(folder / f"{name}-runs", folder / name)
    catch_up(folder / "parent", folder / "edges")
    write_runs(folder / "slow-runs", [1])
    return folder


@pytest.fixture(scope="module")
def user(prefect_server, folder):
    home = prefect_server.copy_empty_database(folder / "prefect")
    unset = dict.fromkeys(["PREFECT_API_URL", DATABASE_SETTING, "no_proxy"])
    return {"cwd": folder, "PREFECT_HOME": home, **unset}


@pytest.fixture(scope="module")
def server(user, folder):
    with serving(*(write_config(folder, name) for name in SETTINGS), **user) as process:
        # Made here, so that the other tests run while it waits to be pruned.
        long_ago = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2020-01-01T00:00Z"}}
        old = {"flow_id": deployment(process, "ingest", "slow")["flow_id"], "name": "old"}
        flow_run = post(f"{process.api}/flow_runs/", old | {"state": long_ago}).json()
        set_state(process, flow_run, "CANCELLED")
        yield process


def set_state(server, flow_run, state):
    post(f"{server.api}/flow_runs/{flow_run['id']}/set_state", {"state": {"type": state}})


def test_a_serve_that_is_refused_does_not_begin_its_dataset(tmp_path):
    (tmp_path / "empty-runs").mkdir()
    user = {"cwd": tmp_path, "PREFECT_HOME": tmp_path / "prefect", "PREFECT_API_URL": None}
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = run("serve", write_config(tmp_path, "empty"), "--port", port, status=2, **user)
    assert f"Cannot listen on 127.0.0.1, port {port}" in done.stderr
    assert not (tmp_path / "empty").exists()


def test_serve_begins_its_dataset(server, folder):
    assert (folder / "empty").is_dir()
    start_run(server, deployment(server, "audit", "empty"))
    idle = "audit empty: no version yet"
    wait_for(lambda: idle in [flow_run["name"] for flow_run in flow_runs(server, "audit empty")])


def test_a_commit_to_a_parent_wakes_its_derived_dataset(server, folder):
    ingest = deployment(server, "ingest", "edges")
    assert runs_of(server, ingest) == []
    write_runs(folder / "parent-runs", [1])
    Stages(folder / "parent-runs", folder / "parent").ingest()
    woken = bring_forward(server, ingest)
    due, made = (datetime.fromisoformat(woken[key]) for key in ("expected_start_time", "created"))
    assert due - made > timedelta(seconds=10), "it would not wait for further events"
    wait_for((folder / "edges" / "versions" / "000001.json").exists)
    assert simshard.open_dataset(folder / "edges")["train"][0]["pressure"].shape == (12,)


def test_a_users_program_finds_the_server_and_its_password(server, user):
    log = user["PREFECT_HOME"] / "simshard-server.log"
    log.unlink()  # a second server would make it again
    run_program(CALLS, **user)
    assert not log.exists()
    for action in ("audit", "compact", "publish"):
        assert flow_runs(server, f"{action} called")


def test_a_cancel_holds_and_a_lost_configuration_is_its_datasets(server, folder):
    ingest = deployment(server, "ingest", "slow")

    def states():
        return sorted((found["state_type"], found["name"]) for found in runs_of(server, ingest))

    (folder / "hold").touch()
    first = start_run(server, ingest)
    wait_for((folder / "held").exists)
    start_run(server, ingest)
    set_state(server, first, "CANCELLING")
    ended = [("CANCELLED", "ingest slow"), ("COMPLETED", "ingest slow: held by a cancel")]
    wait_for(lambda: states() == ended)
    left = [found for found in listing(server, "artifacts") if found["flow_run_id"] == first["id"]]
    assert any(str(artifact["data"]).startswith("It was cancelled") for artifact in left)

    (folder / "slow.yaml").unlink()
    start_run(server, ingest)
    wait_for(lambda: states() == [*ended, ("FAILED", "ingest slow")])


def test_old_flow_runs_are_pruned(server):
    wait_for(lambda: not flow_runs(server, "old"))
