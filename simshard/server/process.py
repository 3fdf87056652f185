"""A Prefect server on an inherited socket, run as a script.

It prints a line once it serves, and stops when its standard input closes: also when the command
that started it is killed. A stop waits for the start to finish, since a database that is left half
migrated does not open again.
"""

import gc
import os
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import uvicorn

from simshard.server.retries import retrying_while_busy
from simshard.store.locks import locked


def main(descriptor: int) -> None:
    """Serve on the socket with this descriptor until standard input closes."""
    ready = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # Starting makes many objects and little garbage, so collecting would only take seconds.
    gc.disable()
    from prefect.server.api.server import create_app

    # Two commands that start together must not both create the database.
    starting = ExitStack()
    starting.enter_context(locked(Path(os.environ["PREFECT_HOME"]) / "simshard-server.lock"))

    class ChildServer(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            starting.close()
            gc.freeze()
            gc.enable()
            if self.started:
                with suppress(BrokenPipeError):
                    os.write(ready, b"ready\n")
                threading.Thread(target=self.stop_with_input, daemon=True).start()

        def stop_with_input(self) -> None:
            os.read(sys.stdin.fileno(), 1)
            self.should_exit = True

    config = uvicorn.Config(
        retrying_while_busy(create_app(final=True)),
        log_level="warning",
        timeout_graceful_shutdown=5,
        # Another page must not frame the UI of a user who is logged in.
        headers=[("X-Frame-Options", "DENY")],
    )
    ChildServer(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    main(int(sys.argv[1]))
