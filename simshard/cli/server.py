"""The Prefect server for one command: the configured one, or else one started for it."""

import logging
import os
import select
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit
from uuid import UUID

from platformdirs import user_data_path

from simshard.model.errors import SimshardError

log = logging.getLogger("simshard")

_START_SECONDS = 300
_RECORD_SECONDS = 60
_STOP_SECONDS = 60
# The most that the API returns at once.
_PAGE = 200


class Server(Protocol):
    def wait_until_ready(self) -> None: ...


@contextmanager
def prefect_server() -> Iterator[Server]:
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    if url := get_current_settings().api.url:
        yield _ConfiguredServer(url)
        return
    server = _OwnServer(
        Path(os.environ.get("PREFECT_HOME") or user_data_path("simshard") / "prefect")
    )
    # A site's HTTP proxy cannot reach this machine's loopback.
    os.environ["no_proxy"] = ",".join(
        filter(None, [os.environ.get("no_proxy") or os.environ.get("NO_PROXY"), "127.0.0.1"])
    )
    try:
        with temporary_settings({PREFECT_API_URL: f"{server.url}/api"}):
            from simshard.tasks.policy import started

            task_runs: set[UUID] = set()
            started.set(task_runs)
            try:
                yield server
            finally:
                if server.is_up:
                    _wait_until_recorded(task_runs)
    finally:
        server.stop()


class _ConfiguredServer:
    def __init__(self, url: str) -> None:
        self._url = url

    def wait_until_ready(self) -> None:
        from prefect import get_client

        with get_client(sync_client=True) as client:
            problem = client.api_healthcheck()
        if problem:
            parts = urlsplit(self._url)
            address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
            raise SimshardError(
                f"The Prefect server at {address} does not answer: {problem}. Start it, or unset "
                "PREFECT_API_URL (also in your Prefect profile) and simshard starts its own."
            )


class _OwnServer:
    def __init__(self, home: Path) -> None:
        home = home.expanduser().absolute()
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._log = home / "simshard-server.log"
        self._ready = False
        # Bound here and inherited, so that no other process can take the port in between.
        with socket.create_server(("127.0.0.1", 0)) as listener, self._log.open("ab") as errors:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            settings = {
                "PREFECT_HOME": str(home),
                "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
                "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
                "PREFECT_UI_API_URL": f"{self.url}/api",
                # Otherwise Prefect copies its UI into site-packages, which may be read-only.
                "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
            }
            script = Path(__file__).with_name("server_process.py")
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, str(listener.fileno())],
                env=os.environ | settings,
                cwd=home,
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                # Ctrl-C must not reach it before the run's last states have.
                start_new_session=True,
            )

    @property
    def is_up(self) -> bool:
        return self._ready and self._process.poll() is None

    def wait_until_ready(self) -> None:
        log.info("Starting a Prefect server for this run, with its UI at %s", self.url)
        assert self._process.stdout
        readable, _, _ = select.select([self._process.stdout], [], [], _START_SECONDS)
        if not readable or not self._process.stdout.readline():
            raise SimshardError(
                f"The local Prefect server did not start; {self._log} says why. "
                "To use another server, set PREFECT_API_URL."
            )
        self._ready = True

    def stop(self) -> None:
        try:
            # Closing its standard input is the signal to stop.
            self._process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()


def _wait_until_recorded(task_runs: set[UUID]) -> None:
    """Task states reach the database as events, some time after the flow has ended."""
    from prefect import get_client
    from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    EventsWorker.drain_all(timeout=_RECORD_SECONDS)
    APILogWorker.drain_all(timeout=_RECORD_SECONDS)
    waiting = set(task_runs)
    deadline = time.monotonic() + _RECORD_SECONDS
    with get_client(sync_client=True) as client:
        while waiting and time.monotonic() < deadline:
            some = TaskRunFilter(id=TaskRunFilterId(any_=list(waiting)[:_PAGE]))
            runs = client.read_task_runs(task_run_filter=some)
            if final := {run.id for run in runs if run.state and run.state.is_final()}:
                waiting -= final
                deadline = time.monotonic() + _RECORD_SECONDS
            else:
                time.sleep(0.1)
    if waiting:
        log.warning("Prefect's history lacks the end of %d task runs.", len(waiting))
