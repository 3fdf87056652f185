"""The TLS keys of a Dask scheduler that simshard starts. Importing this needs Dask."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from distributed import Security


def new_keys(folder: Path) -> Security:
    """Make a key and its certificate in `folder`, and return Dask's settings for them."""
    made, cert, key = Security.temporary(), folder / "tls.crt", folder / "tls.key"
    cert.write_text(made.tls_ca_file)
    key.touch(0o600)
    key.write_text(made.tls_worker_key)
    files: dict[str, str] = {}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": str(cert), f"tls_{role}_key": str(key)}
    return _Security(require_encryption=True, tls_ca_file=str(cert), **files)


class _Security(Security):  # type: ignore[misc]
    """Dask's settings, with sockets that keep their errors to themselves."""

    def get_connection_args(self, role: str) -> Any:
        arguments = super().get_connection_args(role)
        arguments["ssl_context"].sslsocket_class = _Socket
        return arguments

    def get_listen_args(self, role: str) -> Any:
        arguments = super().get_listen_args(role)
        arguments["ssl_context"].sslsocket_class = _Socket
        return arguments


class _Socket(ssl.SSLSocket):
    """A socket that leaves no error in OpenSSL's queue.

    Python does, and then raises it for the thread's next socket (CPython's gh-148594). A worker
    that vanishes would thus cut the scheduler's healthy connections, the ingest's own among them.
    """

    def do_handshake(self, *args: Any) -> None:
        with _clearing_errors():
            super().do_handshake(*args)

    def read(self, *args: Any) -> bytes:
        with _clearing_errors():
            return super().read(*args)

    def send(self, *args: Any) -> int:
        with _clearing_errors():
            return super().send(*args)


@contextmanager
def _clearing_errors() -> Iterator[None]:
    try:
        yield
    except ConnectionError:
        # Python has no call that empties the queue, but does so when it refuses a cipher.
        with suppress(ssl.SSLError):
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
        raise
