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

from simshard.cli.server.address import Address, configured, served
from simshard.model import signals
from simshard.model.errors import UsageError
from simshard.model.wording import listed
from simshard.store.files import sync

_TIMEOUT_SECONDS = 0.7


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


def wake(runs: Path, address: Address | None = None) -> str | None:
    """Send the event that wakes the flow for a folder of runs. Return None, or why it failed.

    Not even a name lookup that hangs can hold the job up.
    """
    if not (address := address or configured() or served()):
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
    if address.key:
        request.add_unredirected_header("Authorization", f"Bearer {address.key}")
    elif address.auth:
        secret = base64.b64encode(address.auth.encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    # A site's HTTP proxy cannot reach this machine's loopback.
    is_local = urlsplit(url).hostname in ("127.0.0.1", "localhost", "::1")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
    opener.open(request, timeout=30).close()
