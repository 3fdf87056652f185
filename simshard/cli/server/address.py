"""Finding a Prefect server without importing Prefect, which takes seconds."""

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
    url: str
    auth: str | None = None  # user:password
    key: str | None = None

    @property
    def shown(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def server_home() -> Path:
    home = os.environ.get("PREFECT_HOME") or user_data_path("simshard") / "prefect"
    return Path(home).expanduser().absolute()


def _notice() -> Path:
    # A home folder may be shared by machines, and loopback is not.
    return server_home() / f"simshard-serve-{socket.gethostname()}.json"


def announce(url: str) -> HeldLock:
    """Let this user's other commands find the server, for as long as the result is held."""
    return create_locked(_notice(), json.dumps({"url": url}).encode())


def served() -> Address | None:
    """The server of a running `simshard serve`."""
    with suppress(OSError, ValueError, KeyError):
        if is_locked(_notice()):
            return Address(json.loads(_notice().read_bytes())["url"], password())
    return None


def password() -> str | None:
    return _setting("PREFECT_API_AUTH_STRING") or _setting("PREFECT_SERVER_API_AUTH_STRING")


def configured() -> Address | None:
    url = _setting("PREFECT_API_URL")
    return Address(url, password(), _setting("PREFECT_API_KEY")) if url else None


def _setting(name: str) -> str | None:
    """From the environment, or else the active profile."""
    if name in os.environ:
        return os.environ[name] or None
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    file = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml").expanduser()
    with suppress(OSError, ValueError, KeyError):
        profiles = tomllib.loads(file.read_text())
        active = os.environ.get("PREFECT_PROFILE") or profiles["active"]
        return str(profiles["profiles"][active][name])
    return None
