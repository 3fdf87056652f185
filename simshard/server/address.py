"""Finds a Prefect server and its password, if possible without importing Prefect, which is slow."""

import grp
import json
import os
import pwd
import socket
import stat
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from platformdirs import user_data_path

from simshard.model.errors import SimshardError
from simshard.store.locks import HeldLock, create_locked, is_locked


@dataclass(frozen=True)
class Address:
    """The URL of a Prefect server's API, with its password or API key."""

    url: str
    auth: str | None = field(default=None, repr=False)  # user:password
    key: str | None = field(default=None, repr=False)
    password_file: Path | None = None  # only for a server that simshard started on this machine

    @property
    def shown(self) -> str:
        """Return the URL without credentials, for messages."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def server_home() -> Path:
    """Return the folder for the database and the log of a server that simshard starts."""
    home = os.environ.get("PREFECT_HOME") or user_data_path("simshard") / "prefect"
    return Path(home).expanduser().absolute()


def private_folder(*, create: bool = False) -> Path:
    """Return the folder for the addresses and passwords of this user's servers on this machine.

    Raise if another user could change it or the database beside it, and so make us run their code.
    """
    home = server_home()
    # A home folder may be shared by machines, and loopback is not.
    private = home / f"simshard-{socket.gethostname()}"
    for folder, forbidden in ((home, 0o022), (private, 0o077)):
        if create:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
        access = status.st_mode & forbidden
        if access == stat.S_IWGRP and _has_private_group(folder):
            access = 0
        if status.st_uid != os.geteuid() or access:
            raise SimshardError(
                f"{folder} is open to other users ({stat.filemode(status.st_mode)}, owner "
                f"{status.st_uid}), who could take over a Prefect server that keeps its files "
                "there. Set PREFECT_HOME to a new folder, or make this one yours with mode 700."
            )
    return private


def _has_private_group(folder: Path) -> bool:
    """Return whether the folder's permissions for its group apply to this user alone."""
    gid = folder.stat().st_gid
    try:
        user, group = pwd.getpwuid(os.geteuid()), grp.getgrgid(gid)
    except KeyError:
        return False
    # With an ACL, those permissions also stand for the users and groups that it names.
    with suppress(AttributeError, OSError):
        if any("acl" in name and "default" not in name for name in os.listxattr(folder)):
            return False
    return (
        # A directory service may not list its users, so a team's group can look empty.
        (group.gr_name, gid) == (user.pw_name, user.pw_gid)
        and set(group.gr_mem) <= {user.pw_name}
        and all(other.pw_uid == user.pw_uid for other in pwd.getpwall() if other.pw_gid == gid)
    )


def announce(runs: list[Path], own_server: Address | None) -> HeldLock:
    """Tell this user's other commands of the folders of runs and the server, until released."""
    folder = private_folder(create=True)
    for file in folder.glob("serve-*.json"):
        if not is_locked(file):
            file.unlink(missing_ok=True)
    notice: dict[str, Any] = {"runs": runs}
    if own_server:
        notice |= {"url": own_server.url, "password_file": own_server.password_file}
    text = json.dumps(notice, default=str)
    return create_locked(folder / f"serve-{os.getpid()}.json", text.encode())


def _notices() -> list[dict[str, Any]]:
    """Return what each running `simshard serve` of this user has announced on this machine."""
    notices = []
    with suppress(OSError, SimshardError):
        for file in sorted(private_folder().glob("serve-*.json")):
            with suppress(OSError, ValueError):
                if is_locked(file):
                    notices.append(json.loads(file.read_bytes()))
    return notices


def served_folders() -> list[Path]:
    """Return the folders of runs that this user's `simshard serve` commands watch."""
    return [Path(runs) for notice in _notices() for runs in notice["runs"]]


def served() -> list[Address]:
    """Return the servers that `simshard serve` started and that still run."""
    addresses = []
    for notice in _notices():
        if "url" in notice:
            file = Path(notice["password_file"])
            with suppress(OSError):
                auth = file.read_text().removesuffix("\n")
                addresses.append(Address(notice["url"], auth, password_file=file))
    return addresses


def find_server() -> Address | None:
    """Return the server that Prefect's settings name, or else that of `simshard serve`, if any.

    The password of `serve` goes only to the address that it listens on.
    """
    settings = prefect_settings()
    if not (url := settings.get("PREFECT_API_URL")):
        return next(iter(served()), None)
    # `localhost` may also lead to ::1, where another user can listen on the same port.
    numeric = url.rstrip("/").replace("//localhost:", "//127.0.0.1:")
    named = Address(
        url,
        settings.get("PREFECT_API_AUTH_STRING") or None,
        settings.get("PREFECT_API_KEY") or None,
    )
    return next((address for address in served() if address.url == numeric), named)


def prefect_settings() -> dict[str, str]:
    """Return Prefect's settings by the names of their variables.

    Raise if another user's file could choose the server, as one in `/tmp` would for whoever works
    there.
    """
    files = _settings_files()
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    named = os.environ.get("PREFECT_PROFILES_PATH")
    profiles = Path(named).expanduser() if named else home / "profiles.toml"
    if not os.environ.get("PREFECT_API_URL"):
        for file in files if named else [*files, profiles]:
            _check_owner(file)
    if files:
        from prefect.settings import Settings

        return Settings().to_environment_variables()
    profile = {}
    with suppress(OSError, ValueError, KeyError):
        content = tomllib.loads(profiles.read_text())
        profile = content["profiles"][os.environ.get("PREFECT_PROFILE") or content["active"]]
    return {name: str(value) for name, value in profile.items()} | dict(os.environ)


def _settings_files() -> list[Path]:
    """Return the files in the working folder from which Prefect takes settings."""
    files = [Path("prefect.toml")] if Path("prefect.toml").is_file() else []
    with suppress(OSError):
        # It may be a pipe from a password manager, which only Prefect should open.
        if Path(".env").is_fifo() or b"prefect_" in Path(".env").read_bytes().lower():
            files.append(Path(".env"))
    with suppress(OSError, ValueError, KeyError, TypeError):
        if tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["tool"]["prefect"]:
            files.append(Path("pyproject.toml"))
    return files


def _check_owner(file: Path) -> None:
    with suppress(OSError):
        if {file.lstat().st_uid, file.stat().st_uid} - {os.geteuid(), 0}:
            raise SimshardError(
                f"{file.absolute()} belongs to another user, and Prefect would take its server "
                "from that file. Use a folder of your own, or name the server in PREFECT_API_URL."
            )
