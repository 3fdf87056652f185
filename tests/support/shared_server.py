"""The Prefect server that all xdist workers share."""

import os
import shutil
import signal
import socket
import sqlite3
import sys
import time
import urllib.request
from contextlib import closing, suppress

from filelock import FileLock

# Set while a test that is not an integration test runs. No server can start with this database.
DATABASE_SETTING = "PREFECT_SERVER_DATABASE_CONNECTION_URL"
NO_DATABASE = "sqlite+aiosqlite:////dev/null/only-integration-tests-may-start-a-server"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class SharedServer:
    """The first worker that needs the server starts it, and the main process stops it."""

    def __init__(self, folder, port):
        self.url = f"http://127.0.0.1:{port}/api"
        # A copy of the database from before the first test.
        self._empty_database = folder / "empty.db"
        self._folder, self._port = folder, port
        self._pid_file, self._log = folder / "pid", folder / "log"

    def start_once(self):
        with FileLock(self._folder / "lock"):
            if not self._pid_file.exists():
                self._start()
        assert self._empty_database.exists(), self._log.read_text()

    def copy_empty_database(self, home):
        """Make `home` the home of another server, which then has nothing to migrate."""
        home.mkdir(mode=0o755, parents=True)
        shutil.copy(self._empty_database, home / "prefect.db")
        return home

    def stop(self):
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int(self._pid_file.read_text()), signal.SIGKILL)

    def _start(self):
        command = f"-m prefect server start --no-ui --host 127.0.0.1 --port {self._port}"
        environment = os.environ | {
            "PREFECT_HOME": str(self._folder),
            # Or a test that looks for an event would wait up to 5 s for it.
            "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
        }
        environment.pop(DATABASE_SETTING, None)
        to_log = [
            (os.POSIX_SPAWN_OPEN, 1, self._log, os.O_WRONLY | os.O_CREAT, 0o600),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        # Not a Popen, which warns if its process outlives it.
        arguments = [sys.executable, *command.split()]
        pid = os.posix_spawn(sys.executable, arguments, environment, file_actions=to_log)
        self._pid_file.write_text(str(pid))

        deadline = time.monotonic() + 180
        while not self._answers():
            assert os.waitpid(pid, os.WNOHANG) == (0, 0), self._log.read_text()
            assert time.monotonic() < deadline, "the Prefect server did not start"
            time.sleep(0.2)
        with (
            closing(sqlite3.connect(self._folder / "prefect.db")) as database,
            closing(sqlite3.connect(self._empty_database)) as copy,
        ):
            database.backup(copy)

    def _answers(self):
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/health"):
            return True
        return False
