"""Finds a Prefect server without importing Prefect, which takes seconds."""

import json
import os
import socket
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from platformdirs import user_data_path

from simshard.store.locks import HeldLock, create_locked, is_locked


class Address(NamedTuple):
    """The URL of a Prefect server's API, with its password or API key."""

    url: str
    auth: str | None = None  # user:password
    key: str | None = None

    @property
    def shown(self) -> str:
        """Return the URL without credentials, for messages."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def server_home() -> Path:
    """Return the folder for the database and the log of a server that simshard starts."""
    home = os.environ.get("PREFECT_HOME") or user_data_path("simshard") / "prefect"
    return Path(home).expanduser().absolute()


def _notice() -> Path:
    """Return the file in which `simshard serve` announces its server."""
    # A home folder may be shared by machines, and loopback is not.
    return server_home() / f"simshard-serve-{socket.gethostname()}.json"


def announce(url: str) -> HeldLock:
    """Let this user's other commands find the server, for as long as the returned lock is held."""
    return create_locked(_notice(), json.dumps({"url": url}).encode())


def served() -> Address | None:
    """Return the server that a running `simshard serve` started on this machine, if any."""
    with suppress(OSError, ValueError, KeyError):
        if is_locked(_notice()):
            return Address(json.loads(_notice().read_bytes())["url"], password())
    return None


def password() -> str | None:
    """Return the `user:password` that is set for Prefect's client or server, if any."""
    return _setting("PREFECT_API_AUTH_STRING") or _setting("PREFECT_SERVER_API_AUTH_STRING")


def configured() -> Address | None:
    """Return the server that `PREFECT_API_URL` names, if it is set."""
    url = _setting("PREFECT_API_URL")
    return Address(url, password(), _setting("PREFECT_API_KEY")) if url else None


def _setting(name: str) -> str | None:
    """Return a Prefect setting from the environment, or else from the active profile."""
    if name in os.environ:
        return os.environ[name] or None
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    file = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml").expanduser()
    with suppress(OSError, ValueError, KeyError):
        profiles = tomllib.loads(file.read_text())
        active = os.environ.get("PREFECT_PROFILE") or profiles["active"]
        return str(profiles["profiles"][active][name])
    return None
