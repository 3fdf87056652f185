"""Which server a flow uses when a user's program calls it with no server configured."""

import sqlite3
from contextlib import closing

import pytest
from commands import processes_of
from samples import write_runs
from serving import run_program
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
OWN_SERVER = """
async def in_a_notebook():
    return flows.ingest("simshard.yaml")

report = asyncio.run(in_a_notebook())
assert report.added == 1, report
renamed = flows.audit.with_options(name="renamed").with_options(retries=1)
assert isinstance(renamed, Flow) and (renamed.name, renamed.retries) == ("renamed", 1)
assert renamed("out", return_state=True).result().version == 1
"""


@pytest.fixture
def user(prefect_server, tmp_path, runs):
    write_runs(runs, [0])
    (tmp_path / "probe.py").write_text(READER)
    (tmp_path / "simshard.yaml").write_text(CONFIG)
    home = prefect_server.copy_empty_database(tmp_path / "prefect")
    unset = dict.fromkeys(["PREFECT_API_URL", DATABASE_SETTING, "no_proxy"])
    return {"PREFECT_HOME": home, "TEST_MARK": tmp_path, **unset}


def test_its_server_has_a_password_and_ends_with_the_call(user, runs, tmp_path):
    (runs / "run_0.npz.done").touch()
    assert run_program(OWN_SERVER, cwd=tmp_path, **user) == "stranger: 401 None\n"
    assert processes_of(tmp_path) == []
    with closing(sqlite3.connect(user["PREFECT_HOME"] / "prefect.db")) as database:
        tasks = database.execute("select flow_run_id, state_type from task_run").fetchall()
    assert [state for _, state in set(tasks)] == ["COMPLETED", "COMPLETED"]
