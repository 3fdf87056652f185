"""Which Prefect server a command uses, and the life of the one that it starts."""

import os
import signal
import socket
import sqlite3
from contextlib import closing, suppress

import httpx2
import pytest
from commands import WAITING_READER, finish, listening_on, processes_of, run, start, wait_for
from history import last_flow_run
from samples import write_runs

import simshard


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The user's home folder. The tests share it, so that its database is made only once."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def own_server(home, tmp_path, runs):
    """The arguments for an ingest by a user who has no server."""
    write_runs(runs, range(2))
    (tmp_path / "waiting.py").write_text(WAITING_READER)
    (tmp_path / "simshard.yaml").write_text(
        f"runs: runs\noutput: {tmp_path.name}\nreader: waiting:read\nworkers: 1\n"
    )
    unset = dict.fromkeys(["PREFECT_API_URL", "PREFECT_HOME", "XDG_DATA_HOME"])
    yield {"cwd": tmp_path, "HOME": home, "TEST_MARK": tmp_path, **unset}
    (tmp_path / "hold").unlink(missing_ok=True)


def query(home, sql, *values):
    (database,) = home.glob("*/*/simshard/prefect/prefect.db")
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql, values).fetchall()


def recorded(home, tmp_path):
    """The state of each flow run into the test's dataset, and of each of their task runs."""
    name = f"ingest {tmp_path.name}:*"
    tasks = "select t.name, t.state_type from task_run t join flow_run f on f.id = t.flow_run_id"
    flows = query(
        home, "select state_type from flow_run where name || ':' glob ? order by start_time", name
    )
    return [state for (state,) in flows], dict(
        query(home, f"{tasks} where f.name || ':' glob ?", name)
    )


def reads(tmp_path):
    return [line.split() for line in (tmp_path / "reads").read_text().splitlines()]


def held_in_generate(own_server, home, tmp_path):
    def is_generating():
        with suppress(ValueError, sqlite3.Error):
            return recorded(home, tmp_path)[1].get("generate run_1") == "RUNNING"

    (tmp_path / "hold").touch()
    process = start("ingest", **own_server)
    wait_for(lambda: process.poll() is not None or is_generating())
    return process


def test_own_server_keeps_the_whole_history_and_leaves_no_process(own_server, home, tmp_path):
    other = start("ingest", "runs", "other", **own_server)  # the database is made only once
    done = run("ingest", **own_server)
    finish(other)
    assert processes_of(tmp_path) == []
    assert "with its UI at http://127.0.0.1:" in done.stderr

    flows, tasks = recorded(home, tmp_path)
    assert (flows, len(tasks), set(tasks.values())) == (["COMPLETED"], 8, {"COMPLETED"})
    assert query(home, "select count(*) from log where message like '%reads back%'")[0][0] >= 2
    assert "Traceback" not in next(home.glob("**/simshard-server.log")).read_text()

    assert [name for name, _ in reads(tmp_path)] == ["run_0", "run_1"]

    again = run("ingest", **own_server)
    assert (again.stdout.splitlines()[0], again.stderr) == ("Nothing new.", "")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_stops_everything_and_leaves_no_run_running(own_server, home, tmp_path, stop):
    stale = set(home.glob("**/password-*"))  # of a command that another test killed
    process = held_in_generate(own_server, home, tmp_path)
    assert listening_on(tmp_path) == {"127.0.0.1"}
    (password,) = set(home.glob("**/password-*")) - stale
    url = f"http://127.0.0.1:{password.name.removeprefix('password-')}/api/flows/count"
    login = tuple(password.read_text().strip().split(":"))
    assert [httpx2.post(url, auth=auth).status_code for auth in (None, login)] == [401, 200]
    os.killpg(process.pid, stop)
    assert "Interrupted" in finish(process, 130).stderr
    assert processes_of(tmp_path) == []
    flows, tasks = recorded(home, tmp_path)
    assert flows == ["CRASHED"]
    assert "RUNNING" not in tasks.values()
    assert not password.exists()


def test_after_sigkill_server_and_workers_end_and_the_next_ingest_resumes(
    own_server, home, tmp_path
):
    process = held_in_generate(own_server, home, tmp_path)
    os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: not processes_of(tmp_path))
    process.communicate()
    (tmp_path / "hold").unlink()
    run("ingest", **own_server)
    assert len(simshard.open_dataset(tmp_path / tmp_path.name)["train"]) == 2
    assert [name for name, _ in reads(tmp_path)] == ["run_0", "run_1", "run_1"]
    assert recorded(home, tmp_path)[0] == ["CRASHED", "COMPLETED"]
    assert query(home, "select count(*) from task_run where state_type = 'RUNNING'") == [(0,)]
    private = tmp_path / tmp_path.name / ".simshard"
    assert {*private.glob("*/*")} - {*private.glob("results/*.json")} == {private / "writer/free"}


def test_the_server_of_the_active_profile_is_used(prefect_server, runs, tmp_path):
    write_runs(runs, [0])
    (tmp_path / "profiles.toml").write_text(
        f'active = "lab"\n[profiles.lab]\nPREFECT_API_URL = "{os.environ["PREFECT_API_URL"]}"\n'
    )
    run("ingest", "runs", "by_profile", cwd=tmp_path, PREFECT_API_URL=None, PREFECT_HOME=tmp_path)
    assert last_flow_run("commit")[0].name == "ingest by_profile: 1 added, version 1"
    assert not (tmp_path / "prefect.db").exists()


def test_a_configured_server_that_is_down_is_an_error_and_no_other_is_used(runs, out, tmp_path):
    write_runs(runs, [0])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/api"
        done = run("ingest", "runs", "out", cwd=tmp_path, status=1, PREFECT_API_URL=url)
    assert f"The Prefect server at {url} does not answer" in done.stderr
    assert not (out / "manifest.json").exists()
