"""Marks runs as finished, and wakes the ingest flow."""

import base64
import json
import os
import threading
import urllib.request
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

from simshard.model import signals
from simshard.model.errors import SimshardError, UsageError, describe
from simshard.model.wording import listed
from simshard.server.address import Address, find_server, served_folders
from simshard.store.files import sync

_TIMEOUT_SECONDS = 0.7
_LOOPBACK = ("127.0.0.1", "localhost", "::1")


def mark_all(runs: list[Path]) -> list[Path]:
    """Mark several runs, or none if one of them does not exist, and return their markers.

    A wildcard such as `runs/*` also gives the markers of earlier runs, which are skipped.
    """
    paths = dict.fromkeys(Path(os.path.abspath(run.expanduser())) for run in runs)  # noqa: PTH100
    if missing := [path for path in paths if not path.exists() or not path.name]:
        raise UsageError(
            f"{listed(missing)} {'does' if len(missing) == 1 else 'do'} not exist. Give each run's "
            "file or folder. Nothing was marked."
        )
    if not (markers := [mark(path) for path in paths if path.suffix != signals.MARKER_SUFFIX]):
        raise UsageError(f"{runs[0]} is a marker. Give the run's file or folder.")
    return markers


def mark(run: Path) -> Path:
    """Write the marker that says that a run is finished, and return its path.

    It lies beside the run, so that the run's own files stay as they are. A link is not followed,
    since the link is what lies among the runs. One like `latest`, which leads to a run beside it,
    marks that run too.
    """
    target = Path(os.path.normpath(run.parent / run.readlink())) if run.is_symlink() else None
    if target and target.parent.resolve().is_relative_to(run.parent.resolve()):
        mark(target)
    marker = run.with_name(run.name + signals.MARKER_SUFFIX)
    marker.touch()
    sync(marker)
    sync(marker.parent)
    return marker


def unserved_warning(markers: list[Path]) -> str | None:
    """Return a warning if `simshard serve` runs here and some markers are outside its folders."""
    served = served_folders()

    def is_served(run: Path) -> bool:
        # A link may lead into the folder of runs, or from there to another disk.
        places = {*(path.resolve() for path in (run, *run.parents)), *run.parent.resolve().parents}
        return not places.isdisjoint(served)

    runs = [marker.with_suffix("") for marker in markers]
    if not served or not (outside := [run for run in runs if not is_served(run)]):
        return None
    return (
        f"`simshard serve` will not take {listed(outside)}: on this machine it serves only the "
        f"runs in {listed(served)}."
    )


def wake(runs: Path, address: Address | None = None) -> str | None:
    """Send the event that wakes the flow for a folder of runs. Return None, or why it failed.

    Not even a name lookup that hangs can hold the job up.
    """
    try:
        address = address or find_server()
    except (SimshardError, OSError, ValueError) as error:
        return describe(error).rstrip(".")
    if not address:
        return "no Prefect server is known on this machine"
    problems: list[str | None] = [f"{address.shown} did not answer in {_TIMEOUT_SECONDS} s"]

    def send() -> None:
        try:
            _post(address, runs)
            problems.append(None)
        except Exception as error:
            problems.append(f"{address.shown} did not take it ({getattr(error, 'reason', error)})")

    sender = threading.Thread(target=send, daemon=True)
    sender.start()
    sender.join(_TIMEOUT_SECONDS)
    return problems[-1]


def _post(address: Address, runs: Path) -> None:
    event = {
        "id": str(uuid4()),
        "occurred": datetime.now(UTC).isoformat(),
        "event": signals.FINISHED,
        "resource": {"prefect.resource.id": signals.runs_resource(runs)},
    }
    url = address.url.rstrip("/") + "/events"
    request = urllib.request.Request(url, json.dumps([event]).encode(), method="POST")
    request.add_header("Content-Type", "application/json")
    if address.auth:
        secret = base64.b64encode(address.auth.encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    elif address.key:
        request.add_unredirected_header("Authorization", f"Bearer {address.key}")
    # A site's HTTP proxy cannot reach this machine's loopback, and must not see our password.
    is_local = address.password_file or urlsplit(url).hostname in _LOOPBACK
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
    opener.open(request, timeout=30).close()
