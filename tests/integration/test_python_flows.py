"""Which server a flow uses when a user's program calls it with no server configured."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from commands import processes_of
from samples import write_runs
from serving import flow_runs, serving
from shared_server import DATABASE_SETTING

READER = """
import httpx2, numpy
from prefect.context import get_run_context

def read(path):
    url = get_run_context().client.api_url.join("flow_runs/count")
    answer = httpx2.post(str(url), headers={"Origin": "http://localhost:9"})
    print("stranger:", answer.status_code, answer.headers.get("access-control-allow-origin"))
    return dict(numpy.load(path))
"""
CONFIG = "runs: runs\noutput: out\nreader: probe:read\nworkers: 0\nschedule: {ingest: never}\n"
PROGRAM = """
import asyncio, os, psutil
from concurrent.futures import ThreadPoolExecutor
from prefect import Flow
from prefect.settings import get_current_settings
from simshard import flows

before = dict(os.environ), get_current_settings()
{calls}
assert (dict(os.environ), get_current_settings()) == before
assert [child for child in psutil.Process().children() if child.net_connections()] == []
"""
OWN_SERVER = """
async def in_a_notebook():
    return flows.ingest("simshard.yaml")

report = asyncio.run(in_a_notebook())
assert report.added == 1, report
renamed = flows.audit.with_options(name="renamed").with_options(retries=1)
assert isinstance(renamed, Flow) and (renamed.name, renamed.retries) == ("renamed", 1)
assert renamed("out", return_state=True).result().version == 1
"""
SERVED = """
with ThreadPoolExecutor() as pool:
    calls = [pool.submit(call, "simshard.yaml") for call in (flows.audit, flows.compact)]
    assert [call.result().version for call in calls] == [1, 1]
assert flows.publish("out", return_state=True).is_failed()
"""


@pytest.fixture
def user(prefect_server, tmp_path, runs):
    write_runs(runs, [0])
    (tmp_path / "probe.py").write_text(READER)
    (tmp_path / "simshard.yaml").write_text(CONFIG)
    home = prefect_server.copy_empty_database(tmp_path / "prefect")
    unset = dict.fromkeys(["PREFECT_API_URL", DATABASE_SETTING, "no_proxy"])
    return {"PREFECT_HOME": home, "TEST_MARK": tmp_path, **unset}


def run_program(calls, folder, user):
    variables = {name: str(value) for name, value in (os.environ | user).items() if value}
    command = [sys.executable, "-c", PROGRAM.format(calls=calls)]
    done = subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=300, check=False
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def test_its_server_has_a_password_and_ends_with_the_call(user, runs, tmp_path):
    (runs / "run_0.npz.done").touch()
    assert run_program(OWN_SERVER, tmp_path, user) == "stranger: 401 None\n"
    assert processes_of(tmp_path) == []
    with closing(sqlite3.connect(user["PREFECT_HOME"] / "prefect.db")) as database:
        tasks = database.execute("select flow_run_id, state_type from task_run").fetchall()
    assert [state for _, state in set(tasks)] == ["COMPLETED", "COMPLETED"]


def test_it_finds_a_running_serve_and_its_password(user, stages, tmp_path):
    stages.ingest()
    with serving(cwd=tmp_path, **user) as server:
        log = user["PREFECT_HOME"] / "simshard-server.log"
        log.unlink()  # a second server would make it again
        run_program(SERVED, tmp_path, user)
        assert not log.exists()
        for action in ("audit", "compact", "publish"):
            assert flow_runs(server, f"{action} out")
