"""Who can use the server of `simshard serve`, and what its UI shows."""

import base64
import json
import os
import re
import shutil
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import httpx2
import pytest
from commands import finish, processes_of, run, wait_for
from manual import ROOT
from samples import write_runs
from serving import catch_up, deployment, flow_runs, post, serving, start_run
from shared_server import DATABASE_SETTING
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from simshard.server.connection import OwnServer

REASON = "The solver wrote nonsense. " * 12 + "Mend the mesh."
READER = f"""
import numpy, simshard

def read(path):
    if path.stem == "run_1":
        raise simshard.SampleError({REASON!r})
    return dict(numpy.load(path))
"""
CONFIG = "runs: runs\noutput: out\nreader: picky:read\nworkers: 0\nschedule: {ingest: never}\n"


def new_user(prefect_server, folder):
    (folder / "runs").mkdir()
    (folder / "picky.py").write_text(READER)
    (folder / "simshard.yaml").write_text(CONFIG)
    catch_up(folder / "runs", folder / "out")
    home = prefect_server.copy_empty_database(folder / "prefect")
    (home / "prefect.db").chmod(0o644)
    unset = dict.fromkeys(["PREFECT_API_URL", DATABASE_SETTING])
    return {"cwd": folder, "PREFECT_HOME": home, "TEST_MARK": folder, **unset}


@pytest.fixture(scope="module")
def user(prefect_server, tmp_path_factory):
    return new_user(prefect_server, tmp_path_factory.mktemp("user"))


@pytest.fixture(scope="module")
def server(user):
    """One `serve` for these tests, whose user has settings that would open it."""
    careless = {
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": "*",
        "PREFECT_RUNNER_SERVER_ENABLE": "true",
        "PREFECT_RUNNER_SERVER_HOST": "127.0.0.1",
        "PREFECT_RUNNER_SERVER_PORT": 0,
        "PREFECT_API_AUTH_STRING": "for:another-server",
    }
    with serving(**user, **careless) as process:
        yield process


@pytest.fixture(scope="module")
def ingested(server, user):
    """The flow run of an ingest by hand, which has found the server and its password."""
    write_runs(user["cwd"] / "runs", range(2))
    done = run("ingest", "--debug", **user)
    assert "Starting a Prefect server" not in done.stderr
    return flow_runs(server, "ingest out")[0] | {"printed": done.stdout + done.stderr}


def test_every_route_but_the_health_checks_needs_the_password(server):
    paths = httpx2.get(f"{server.api}/openapi.json", timeout=120).json()["paths"]
    assert len(paths) > 100
    answered = set()
    with httpx2.Client(base_url=server.address.url) as anonymous:
        for path, methods in paths.items():
            for method in methods:
                if anonymous.request(method, re.sub("{.*?}", "x", path)).status_code != 401:
                    answered.add((method, path))
        assert anonymous.post("/flows/count", auth=("simshard", "guess")).status_code == 401
    assert answered == {("get", "/health"), ("get", "/ready")}


@pytest.mark.parametrize(
    "path",
    [
        "events/in",
        "events/out",
        "logs/out",
        "task_runs/subscriptions/scheduled",
        "work_pools/any/workers/connect",
    ],
)
def test_a_websocket_needs_the_password(server, path):
    def log_in(token, subprotocols=("prefect",)):
        url = f"ws{server.address.url.removeprefix('http')}/{path}"
        with connect(url, subprotocols=subprotocols) as websocket:
            websocket.send(json.dumps({"type": "auth", "token": token}))
            return json.loads(websocket.recv(60))["type"]

    assert log_in(server.address.auth) == "auth_success"
    for attempt in [(None,), ("simshard:guess",), (None, None)]:
        with pytest.raises(WebSocketException):
            log_in(*attempt)


def test_no_foreign_page_may_call_or_frame_it(server):
    origin = {"Origin": "https://elsewhere.example"}
    asking = origin | {"Access-Control-Request-Method": "POST"}
    assert httpx2.options(f"{server.address.url}/flows/count", headers=asking).status_code == 400
    headers = httpx2.post(f"{server.api}/flows/count", headers=origin).headers
    assert "access-control-allow-origin" not in headers
    assert headers["x-frame-options"] == "DENY"


def test_the_runner_opens_only_its_control_port_which_has_tokens(server, user):
    (serve,) = (process for process in processes_of(user["cwd"]) if process.pid == server.pid)
    start_run(server, deployment(server, "compact"))
    wait_for(
        lambda: [r for r in flow_runs(server, "compact out") if r["state_type"] == "COMPLETED"]
    )
    ports = {c.laddr.port for c in serve.net_connections() if c.status == "LISTEN"}
    assert len(ports - {httpx2.URL(server.api).port}) == 1


def test_the_password_is_in_one_private_file_and_nowhere_else(server, user, ingested):
    address, home = server.address, user["PREFECT_HOME"]
    secret = address.auth.partition(":")[2]
    assert len(secret) == 32
    for path in (address.password_file, *home.glob("prefect.db*"), home / "simshard-server.log"):
        assert path.stat().st_mode & 0o077 == 0, path
    forms = [secret.encode(), base64.b64encode(address.auth.encode())]
    files = (path for path in user["cwd"].rglob("*") if path.is_file())
    holding = [path for path in files if any(form in path.read_bytes() for form in forms)]
    assert holding == [address.password_file]
    arguments = [process.cmdline() for process in processes_of(user["cwd"])]
    settings = httpx2.get(f"{server.api}/admin/settings").raise_for_status().text
    assert secret not in f"{arguments} {settings} {ingested['printed']}"


def test_notify_finds_the_password_and_warns_of_a_run_that_is_not_served(server, user, tmp_path):
    write_runs(tmp_path, [0])
    by_name = {"PREFECT_API_URL": server.address.url.replace("127.0.0.1", "localhost")}
    for settings in (user, user | by_name):
        done = run("notify", tmp_path / "run_0.npz", "--json", **settings)
        assert json.loads(done.stdout)["event_sent"]
        assert f"will not take {tmp_path}/run_0.npz" in done.stderr
        assert f"only the runs in {user['cwd']}/runs." in done.stderr


def test_with_another_home_it_is_a_users_server_whose_password_must_be_set(server, user, tmp_path):
    write_runs(tmp_path / "runs", [0])
    other = user | {"cwd": tmp_path, "PREFECT_HOME": tmp_path / "prefect"}
    arguments = ("ingest", "runs", "theirs", "--workers", 0)
    (settings := tmp_path / "prefect.toml").write_text(f'api.url = "{server.address.url}"\n')
    assert "set PREFECT_API_AUTH_STRING" in run(*arguments, status=1, **other).stderr
    settings.write_text(f'{settings.read_text()}api.auth_string = "{server.address.auth}"\n')
    run(*arguments, **other)
    assert [flow_run["state_type"] for flow_run in flow_runs(server, "ingest theirs")] == [
        "COMPLETED"
    ]


def test_the_job_script_sends_its_event_with_the_password(server, tmp_path):
    for tool in ("touch", "curl", "cat", "date"):
        (tmp_path / tool).symlink_to(shutil.which(tool))
    (tmp_path / "srun").symlink_to(shutil.which("true"))
    # For another folder of runs, so that the event starts no ingest.
    script = (ROOT / "deployments/job.slurm").read_text().replace("runs.runs", "runs.other")
    job = {"PATH": tmp_path, "RUNS": tmp_path, "SLURM_ARRAY_TASK_ID": "7"}
    job["PREFECT_API_URL"] = server.address.url

    def complaint(**password):
        command = [shutil.which("bash"), "-c", script]
        return subprocess.run(command, env=job | password, capture_output=True, check=True).stderr

    assert complaint(PREFECT_API_AUTH_STRING=server.address.auth) == b""
    assert b"401\nNo event was sent. The marker is enough." in complaint()


def test_starting_a_flow_waits_for_a_busy_database(server, user):
    url = f"{server.api}/deployments/{deployment(server, 'audit')['id']}/create_flow_run"
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2200-01-01T00:00Z"}}
    with (
        closing(sqlite3.connect(user["PREFECT_HOME"] / "prefect.db", timeout=60)) as database,
        ThreadPoolExecutor() as pool,
    ):
        database.execute("begin immediate")
        request = pool.submit(post, url, {"name": "patient", "state": later})
        wait([request], timeout=2)
        database.rollback()
        assert request.result().status_code == 201
    assert len(flow_runs(server, "patient")) == 1


def test_after_the_login_the_ui_shows_tasks_a_picture_and_whole_reasons(server, ingested):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import expect, sync_playwright

    offline = [
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    ui = server.address.url.removesuffix("/api")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium, args=offline).new_page()
        page.set_default_timeout(90_000)
        page.goto(ui)
        page.locator("input[type=password]").fill(server.address.auth)
        page.keyboard.press("Enter")
        page.wait_for_url("**/dashboard*")

        def open_artifact(key):
            page.goto(f"{ui}/v2/runs/flow-run/{ingested['id']}?tab=TaskRuns")
            page.get_by_text("verify train-000000").first.wait_for()
            page.get_by_role("tab", name="Artifacts").click()
            page.get_by_text(key).click()

        open_artifact("picture-out")
        picture = page.get_by_alt_text("A sample").first
        picture.wait_for()
        assert picture.evaluate("image => image.decode().then(() => image.naturalWidth)") == 500

        open_artifact("quarantine-out")
        page.get_by_role("tab", name="Artifacts").wait_for(state="detached")
        reason = page.get_by_text(REASON).locator("visible=true").first
        expect(reason).to_be_in_viewport(ratio=1, timeout=30_000)


def test_a_second_serve_ends_with_the_server_that_it_borrowed(prefect_server, tmp_path):
    user = new_user(prefect_server, tmp_path)
    (tmp_path / "others").mkdir()
    (tmp_path / "other.yaml").write_text("runs: others\noutput: b\nschedule: {ingest: never}\n")
    with serving(**user) as first, serving("other.yaml", port=(), **user) as second:
        assert second.address == first.address
        first.terminate()
        assert "has ended. Start this one again" in finish(second, 1).stderr
        assert first.address.auth not in finish(first).stderr
    assert not first.address.password_file.exists()


def test_each_server_has_its_own_password_and_keeps_its_port_if_it_dies(tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    monkeypatch.setenv("TEST_MARK", str(tmp_path))
    servers = [OwnServer(lambda: socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
    try:
        for process in processes_of(tmp_path):
            if process.ppid() == os.getpid():
                process.kill()
        assert servers[0].address.auth != servers[1].address.auth
        with pytest.raises((httpx2.ReadError, httpx2.RemoteProtocolError)):
            httpx2.get(f"{servers[0].address.url}/health", timeout=60)
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", httpx2.URL(servers[0].address.url).port))
    finally:
        for server in servers:
            server.stop()
