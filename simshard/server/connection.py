"""Provides the Prefect server for one command, or for one call of a flow.

That is the configured server, that of `simshard serve`, or else one started for the purpose.
"""

import os
import secrets
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from uuid import UUID

from simshard.model.errors import SimshardError, log
from simshard.server.address import Address, find_server, prefect_settings, private_folder

_START_SECONDS = 300
_RECORD_SECONDS = 60
_STOP_SECONDS = 60
# The API returns no more task runs than this at once.
_PAGE_SIZE = 200


class Server:
    """A Prefect server that is running already."""

    def __init__(self, address: Address) -> None:
        self.address = address

    def wait_until_ready(self) -> None:
        """Return once the server answers, or raise an error that says what to do."""
        from prefect import get_client
        from prefect.exceptions import PrefectHTTPStatusError

        with get_client(sync_client=True) as client:
            if problem := client.api_healthcheck():
                raise SimshardError(
                    f"The Prefect server at {self.address.shown} does not answer: {problem}. Start "
                    "it, or unset PREFECT_API_URL (also in your Prefect profile or prefect.toml) "
                    "and simshard starts its own."
                )
            try:
                client.read_flows(limit=1)
            except PrefectHTTPStatusError as error:
                raise SimshardError(
                    f"The Prefect server at {self.address.shown} answers "
                    f"{error.response.status_code}. If it has a password, set "
                    "PREFECT_API_AUTH_STRING to user:password."
                ) from None


@contextmanager
def prefect_server(listen: Callable[[], socket.socket] | None = None) -> Iterator[Server]:
    """Yield a server, which may still be starting, and point Prefect's client at it.

    A server that is started here is stopped at the end. It takes the socket that `listen` gives, or
    any port on loopback.
    """
    found = find_server()
    server = Server(found) if found else OwnServer(listen or _any_port)
    address = server.address
    with ExitStack() as cleanup:
        if isinstance(server, OwnServer):
            cleanup.callback(server.stop)
        # A site's HTTP proxy cannot reach this machine's loopback, and must not see our password.
        direct = urlsplit(address.url).hostname if address.password_file else "127.0.0.1"
        cleanup.enter_context(_without_proxy(direct))
        from prefect import settings

        using: dict[Any, Any] = {
            settings.PREFECT_API_URL: address.url,
            settings.PREFECT_API_AUTH_STRING: address.auth,
            # The runner's own web server has no password.
            settings.PREFECT_RUNNER_SERVER_ENABLE: False,
        }
        cleanup.enter_context(settings.temporary_settings(using))
        from simshard.tasks.policy import started

        task_runs: set[UUID] = set()
        cleanup.callback(started.reset, started.set(task_runs))
        try:
            yield server
        finally:
            if isinstance(server, OwnServer) and server.is_up:
                _wait_until_recorded(task_runs)


@contextmanager
def _without_proxy(host: str | None) -> Iterator[None]:
    before = os.environ.get("no_proxy")
    os.environ["no_proxy"] = ",".join(filter(None, [before or os.environ.get("NO_PROXY"), host]))
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("no_proxy", None)
        else:
            os.environ["no_proxy"] = before


def _any_port() -> socket.socket:
    return socket.create_server(("127.0.0.1", 0))


class OwnServer(Server):
    """A Prefect server in a child process, which is started at once.

    Its random password ends with it, so one that is later sent to its old port is worth nothing.
    """

    def __init__(self, listen: Callable[[], socket.socket]) -> None:
        private = private_folder(create=True)
        home = private.parent
        self.log = home / "simshard-server.log"
        self._ready = False
        chosen = prefect_settings().get("PREFECT_SERVER_API_AUTH_STRING")
        auth = chosen or f"simshard:{secrets.token_hex(16)}"
        # Bound here and inherited, so that no other process can take the port in between.
        self._listener = listen()
        host, port = self._listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}/api"
        self._password_file = private / f"password-{port}"
        self._password_file.touch(mode=0o600)
        self._password_file.write_text(f"{auth}\n")
        super().__init__(Address(url, auth, password_file=self._password_file))
        settings = {
            "PREFECT_HOME": str(home),
            "PREFECT_SERVER_API_AUTH_STRING": auth,
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": "",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING",
            "PREFECT_UI_API_URL": "/api",  # wherever a tunnel leads it
            # Otherwise Prefect copies its UI into site-packages, which may be read-only.
            "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
        }
        script = Path(__file__).with_name("process.py")
        with self.log.open("ab") as errors:
            # The database holds the user's Secret blocks, and the key to them.
            for file in (self.log, *home.glob("prefect.db*")):
                with suppress(FileNotFoundError):
                    file.chmod(0o600)
            self._process = subprocess.Popen(
                [sys.executable, "-P", script, str(self._listener.fileno())],
                env=os.environ | settings,
                cwd=home,
                umask=0o077,
                pass_fds=[self._listener.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                # Ctrl-C must not reach it before the run's last states have.
                start_new_session=True,
            )
        self._stopped = threading.Event()
        self._keeper = threading.Thread(target=self._keep_port, daemon=True)
        self._keeper.start()

    def _keep_port(self) -> None:
        """Hold the port until `stop`, and hang up on callers if the server has died.

        Otherwise another user could listen there, and hand flow runs to our runner.
        """
        with self._listener as listener:
            while not self._stopped.wait(0.2):
                while self._process.poll() is not None and select.select([listener], [], [], 0)[0]:
                    with suppress(OSError):
                        listener.accept()[0].close()

    @property
    def is_up(self) -> bool:
        """Return whether the server became ready and is still running."""
        return self._ready and self._process.poll() is None

    def wait_until_ready(self) -> None:
        """Wait until the server serves, or raise an error that names its log."""
        log.info(
            "Starting a Prefect server, with its UI at %s and its password in %s",
            self.address.url.removesuffix("/api"),
            self._password_file,
        )
        assert self._process.stdout
        readable, _, _ = select.select([self._process.stdout], [], [], _START_SECONDS)
        if not readable or not self._process.stdout.readline():
            raise SimshardError(
                f"The local Prefect server did not start; {self.log} says why. "
                "To use another server, set PREFECT_API_URL."
            )
        self._ready = True

    def stop(self) -> None:
        """Ask the server to stop, and kill it if it takes too long."""
        self._password_file.unlink(missing_ok=True)
        self._stopped.set()
        self._keeper.join()
        try:
            # Closing its standard input is the signal to stop.
            self._process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()


def flush_history() -> None:
    """Send the events and logs that are queued, and close their connections to the server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    # In the thread of an event loop, such as a notebook's, `drain_all` would not wait.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(EventsWorker.drain_all, timeout=_RECORD_SECONDS).result()
        thread.submit(APILogWorker.drain_all, timeout=_RECORD_SECONDS).result()


def _wait_until_recorded(task_runs: set[UUID]) -> None:
    """Wait until the server has the final state of each task run.

    Task states reach the database as events, some time after the flow has ended.
    """
    from prefect import get_client
    from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId

    flush_history()
    waiting = set(task_runs)
    deadline = time.monotonic() + _RECORD_SECONDS
    with get_client(sync_client=True) as client:
        while waiting and time.monotonic() < deadline:
            some = TaskRunFilter(id=TaskRunFilterId(any_=list(waiting)[:_PAGE_SIZE]))
            runs = client.read_task_runs(task_run_filter=some)
            if final := {run.id for run in runs if run.state and run.state.is_final()}:
                waiting -= final
                deadline = time.monotonic() + _RECORD_SECONDS
            else:
                time.sleep(0.1)
    if waiting:
        log.warning("Prefect's history lacks the end of %d task runs.", len(waiting))
