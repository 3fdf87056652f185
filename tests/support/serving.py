"""Running `simshard serve`, and calling its server."""

import json
from contextlib import contextmanager
from pathlib import Path

import httpx2
from commands import start
from release.released import missing_keys

from simshard.server.address import Address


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
