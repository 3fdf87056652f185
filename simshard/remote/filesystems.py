"""Reads files through fsspec, and sorts the errors of its file systems."""

import os
import re
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import datetime
from functools import partial
from typing import Any

import httpx2

from simshard.codec.checksums import CHUNK
from simshard.model.errors import (
    DamageError,
    SimshardError,
    TransientError,
    UsageError,
    describe,
    log,
    retrying,
)
from simshard.remote.errors import MissingError, error_for_status
from simshard.remote.store import (
    NO_TIME,
    READ_BACKOFF_SECONDS,
    ListedFile,
    RemoteStore,
    without_credentials,
)
from simshard.store.base import FileState
from simshard.store.cache import Pieces

# An object store answers each read with a request of its own.
_FSSPEC_READ_BYTES = 16 * CHUNK
# The keys under which file systems say what changes with a file's content.
_VERSION_KEYS = ("ETag", "etag", "generation", "LastModified", "mtime", "CRC")
# In a listing, the first of these that a file has is its version, so a hash goes before a time.
_HASH_KEYS = ("ETag", "etag", "md5Hash", "CRC", "sha", "generation")
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "modify", "Last-Modified", "created")
_CREDENTIALS = "Check the credentials, in the usual places or in storage_options."
_PERMANENT = (ValueError, TypeError, NotImplementedError, IsADirectoryError, NotADirectoryError)
_OPT_IN = "If it is one of webdataset's gopen schemes, and you trust it, pass gopen=True."


class FsspecStore(RemoteStore):
    """Reads files from any file system that fsspec knows, such as `s3://` or `zip://`."""

    def __init__(self, url: str, options: Mapping[str, Any], advice: str = _CREDENTIALS) -> None:
        super().__init__(without_credentials(url))
        self.advice = advice  # for when access is denied
        self._url, self._options = url, dict(options)
        self._opened: dict[int, tuple[Any, str, AbstractContextManager[Any]]] = {}
        retrying(self._connect)

    def _connect(self) -> None:
        try:
            self._filesystem()
        except ImportError as error:
            raise UsageError(f"{self.name} needs another package: {error}") from None
        except ValueError as error:
            hint = f" {_OPT_IN}" if self.advice == _CREDENTIALS else ""
            raise UsageError(f"fsspec cannot open {self.name}: {error}.{hint}") from None
        except (FileNotFoundError, MemoryError):
            raise
        except Exception as error:
            raise _error_for(error, f"Opening {self.name} failed", self.advice) from None

    def __getstate__(self) -> dict[str, object]:
        return self.__dict__ | {"_opened": {}}

    def _filesystem(self) -> tuple[Any, str, AbstractContextManager[Any]]:
        """Return the file system, the URL's path in it, and the lock to hold while reading.

        Each process has its own, since few survive a fork.
        """
        import fsspec
        from fsspec.implementations.local import LocalFileSystem

        if os.getpid() not in self._opened:
            filesystem, root = fsspec.url_to_fs(self._url, **self._options)
            # Others may have one file or connection for all threads, as an archive does.
            is_safe = filesystem.async_impl or isinstance(filesystem, LocalFileSystem)
            lock = nullcontext() if is_safe else threading.Lock()
            self._opened.setdefault(os.getpid(), (filesystem, root, lock))
        return self._opened[os.getpid()]

    def get(self, path: str, start: int, end: int) -> Pieces:
        for at in range(start, end, _FSSPEC_READ_BYTES):
            size = min(end - at, _FSSPEC_READ_BYTES)
            try:
                with self._using(path) as (filesystem, full):
                    piece = filesystem.cat_file(full, start=at, end=at + size)[:size]
            except _BeyondEndError:
                return
            if piece:
                yield piece
            if len(piece) < size:
                return

    def head(self, path: str) -> FileState:
        info = self._info(path)
        versions = [str(info[key]) for key in _VERSION_KEYS if info.get(key)]
        return FileState(info["size"], " ".join(versions) or None)

    def files(self) -> list[str]:
        with suppress(MissingError), self._using("") as (filesystem, root):
            return [name.removeprefix(root).lstrip("/") for name in filesystem.find(root)]
        return []

    def list_files(self, path: str) -> list[ListedFile]:
        return retrying(partial(self._list_once, path), READ_BACKOFF_SECONDS)

    def _list_once(self, path: str) -> list[ListedFile]:
        try:
            with self._using(path, "Listing") as (filesystem, root):
                filesystem.invalidate_cache()
                found = _find(filesystem, root)
        except MissingError:
            raise SimshardError(f"{self.name} cannot be listed. Check the bucket's name.") from None
        start = f"{root.rstrip('/')}/" if root else ""
        files = {"" if name == root else name.removeprefix(start): found[name] for name in found}
        listed = []
        for name, info in (item for item in files.items() if item[1]["type"] != "directory"):
            # A web server's index has only names, and a link's size is not its file's.
            is_whole = info["type"] == "file" and info["size"] is not None
            own = info if is_whole and not info.get("islink") else self._info(name)
            if own["type"] == "file":
                listed.append(self._listed(name, own))
            else:
                log.warning("warning: %s/%s is no file, and is left out.", self.name, name)
        return listed

    def look_up(self, path: str) -> ListedFile:
        return self._listed(path, retrying(partial(self._info, path), READ_BACKOFF_SECONDS))

    def _listed(self, path: str, info: dict[str, Any]) -> ListedFile:
        version = next((info[key] for key in (*_HASH_KEYS, *_TIME_KEYS) if key in info), None)
        if version is None or info["size"] is None:
            raise UsageError(
                f"{self.name} gives no size with a hash, an ETag or a time for {path}, so a change "
                "could not be told. Copy the runs to a folder or a bucket."
            )
        time = next((info[key] for key in _TIME_KEYS if key in info), None)
        # A listing may give a number where a look-up gives a date.
        version, time = (v.timestamp() if isinstance(v, datetime) else v for v in (version, time))
        modified = time if isinstance(time, int | float) else NO_TIME
        is_on_a_disk = "mtime" in info and info.keys().isdisjoint(_HASH_KEYS)
        # Azure quotes an ETag in one reply, and not in another.
        version = str(version).strip('"')
        return ListedFile(path, int(info["size"]), version, modified, is_on_a_disk=is_on_a_disk)

    def _info(self, path: str) -> dict[str, Any]:
        with self._using(path) as (filesystem, full):
            filesystem.invalidate_cache(full)
            return dict(filesystem.info(full))

    @contextmanager
    def _using(self, path: str, action: str = "") -> Iterator[tuple[Any, str]]:
        """Yield the file system and a file's path in it. An empty `path` is the URL's own file."""
        try:
            filesystem, root, lock = self._filesystem()
            with lock:
                yield filesystem, f"{root.rstrip('/')}/{path}" if root and path else root or path
        # An archive says KeyError.
        except (FileNotFoundError, KeyError):
            raise MissingError(f"{path} is missing from {self.name}") from None
        except MemoryError:
            raise
        except Exception as error:
            action = action or f"Reading {path or 'a file'} from"
            raise _error_for(error, f"{action} {self.name} failed", self.advice) from None


def _find(filesystem: Any, root: str) -> dict[str, dict[str, Any]]:
    """Return all that is at or below a path, or raise.

    fsspec's own `find` passes over a folder that cannot be listed. Object stores have another.
    """
    from fsspec import AbstractFileSystem
    from fsspec.asyn import AsyncFileSystem

    kind = type(filesystem)
    own = kind._find if filesystem.async_impl else kind.find
    if own not in (AbstractFileSystem.find, AsyncFileSystem._find):
        return dict(filesystem.find(root, detail=True))
    found, waiting = {}, [root]
    while waiting:
        folder = waiting.pop()
        try:
            entries = filesystem.ls(folder, detail=True)
        except FileNotFoundError:
            if folder != root:
                raise OSError("a folder went away during the listing") from None
            return {}
        # A web server's index also links to other places, and to itself in another order.
        for entry in (e for e in entries if e["name"].startswith(folder) and "/?" not in e["name"]):
            name = entry["name"].rstrip("/")
            if entry["type"] == "directory" and name != folder.rstrip("/") and name not in found:
                waiting.append(entry["name"])
            found[name] = entry
    return found


class _BeyondEndError(SimshardError):
    """A range begins at the end of its file, or after it."""


def _error_for(error: Exception, failure: str, advice: str) -> SimshardError:
    """Return simshard's error for a file system's, without any URL's password or query.

    Each has exceptions of its own for an outage, so one is transient unless it is known not to be.
    """
    status, kind = _status_of(error), type(error).__name__
    said = re.sub(r"\?\S+|[^\s/]+@", "", describe(error).splitlines()[0]).rstrip(".")
    reason = f"the server answered {status}" if status else said
    message = f"{failure}: {reason}."
    if isinstance(error, zipfile.BadZipFile | tarfile.TarError | zlib.error):
        return DamageError(message)
    if status == 416:
        return _BeyondEndError(message)
    if isinstance(error, PermissionError) or re.search("Credential|Authentication", kind):
        return SimshardError(f"{message} {advice}")
    if status:
        return error_for_status(status, httpx2.Headers(), message, advice)
    return SimshardError(message) if isinstance(error, _PERMANENT) else TransientError(message)


def _status_of(error: BaseException | None) -> int | None:
    """Return the HTTP status behind an error of botocore, aiohttp, gcsfs or Azure's client."""
    while error:
        response = getattr(error, "response", None)
        said = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
        named = (getattr(error, name, None) for name in ("status", "status_code", "code"))
        for status in (said.get("HTTPStatusCode"), *named):
            if isinstance(status, int) and 400 <= status < 600:
                return status
        error = error.__cause__
    return None
