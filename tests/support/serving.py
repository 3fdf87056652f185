"""Running `simshard serve`, and calling its server."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
from commands import start, wait_for
from plain import Stages
from release.released import missing_keys

from simshard.flows.order import Tasks, run_stages
from simshard.model.handoffs import IngestOptions
from simshard.server.address import Address
from simshard.writing.workspace import workspace

# A user's program. Its calls of flows must leave its settings as they were, and no server behind.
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


def run_program(calls, *, cwd, **environment):
    """Run `calls` in a user's program, and return what it prints. A variable of None is unset."""
    variables = {name: str(value) for name, value in (os.environ | environment).items() if value}
    command = [sys.executable, "-c", PROGRAM.format(calls=calls)]
    done = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def catch_up(runs, out):
    """Note that no marker is new, or `serve` would begin with an ingest that no test asked for."""
    config = Stages(runs, out).config().unattended()
    with workspace(config) as executor:
        run_stages(Tasks(), config, IngestOptions(), executor)


@contextmanager
def serving(*arguments, port=("--port", 0), **user):
    """Yield the process, with its server's `address` and an `api` URL that holds the password."""
    process = start("serve", *port, "--json", *arguments, **user)
    try:
        text = "".join(iter(process.stdout.readline, "}\n")) if process.stdout.read(1) else ""
        service = json.loads(f"{{{text}}}")
        assert missing_keys(service, "ui api datasets") == []
        file = Path(service["password_file"])
        process.address = Address(service["api"], file.read_text().strip(), password_file=file)
        process.api = service["api"].replace("//", f"//{process.address.auth}@")
        yield process
    finally:
        if process.returncode is None:
            process.terminate()
            print(*process.communicate())


def post(url, body):
    return httpx2.post(url, json=body, timeout=60).raise_for_status()


def listing(process, kind):
    return post(f"{process.api}/{kind}/filter", {}).json()


def flow_runs(process, name):
    return [run for run in listing(process, "flow_runs") if run["name"].partition(":")[0] == name]


def deployment(process, flow, dataset="out"):
    (found,) = (
        deployed
        for deployed in listing(process, "deployments")
        if deployed["entrypoint"].endswith(flow) and deployed["name"].startswith(f"{dataset}-")
    )
    return found


def runs_of(process, deployed):
    """Return a deployment's flow runs, the earliest first."""
    only = {"deployments": {"id": {"any_": [deployed["id"]]}}, "sort": "EXPECTED_START_TIME_ASC"}
    return post(f"{process.api}/flow_runs/filter", only).json()


def start_run(process, deployed):
    return post(f"{process.api}/deployments/{deployed['id']}/create_flow_run", {}).json()


def bring_forward(process, deployed):
    """Wait until the deployment has a run, make its first one due now, and return it as it was."""
    wait_for(lambda: runs_of(process, deployed))
    first = runs_of(process, deployed)[0]
    now = datetime.now(UTC)
    # The runner may be taking one that is nearly due, which must not be scheduled a second time.
    if datetime.fromisoformat(first["expected_start_time"]) > now + timedelta(seconds=5):
        due = {"type": "SCHEDULED", "state_details": {"scheduled_time": str(now)}}
        post(f"{process.api}/flow_runs/{first['id']}/set_state", {"state": due})
    return first
