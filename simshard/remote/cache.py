"""Bytes of remote files, on a local disk that several processes share.

An entry appears by a rename and goes by an unlink, so a reader needs no lock. Nothing here is
trusted: whoever reads an entry checks it, and drops it if it is wrong.
"""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from platformdirs import user_cache_path
from pydantic import TypeAdapter, ValidationError

from simshard.codec.checksums import checksum_of_json
from simshard.config.section import Size
from simshard.model.errors import UsageError
from simshard.model.manifest import StoredFile
from simshard.store.locks import locked

_DEFAULT_SIZE = "20GB"
# No other file is ever counted or deleted.
_ENTRY = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{32})?")
_USAGE = "simshard.usage"
# Eviction lists every entry, so it makes room for more than one.
_KEPT_SHARE = 0.9

log = logging.getLogger("simshard")


def key_of(file: StoredFile, start: int = 0, end: int | None = None) -> str:
    return checksum_of_json([file.xxh3, start, file.size if end is None else end])


def chosen_cache(cache: str | os.PathLike[str] | bool, size: int | str | None) -> "Cache | None":
    """What `open_dataset` was given, or else what the environment says, or else the default."""
    if cache is False:
        return None
    if cache is True:
        cache = os.environ.get("SIMSHARD_CACHE") or user_cache_path("simshard")
    if size is None:
        size = os.environ.get("SIMSHARD_CACHE_SIZE") or _DEFAULT_SIZE
    try:
        limit = TypeAdapter(Size).validate_python(size)
    except ValidationError:
        raise UsageError(f"The cache's size must be positive, as in 20GB, not {size!r}.") from None
    return Cache(Path(cache).expanduser().absolute(), limit)


class Cache:
    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self.limit = limit
        self._has_failed = False

    def open(self, key: str) -> BinaryIO | None:
        path = self._path(key)
        with suppress(OSError):
            os.utime(path)
        try:
            return path.open("rb")
        except OSError:
            return None

    def takes(self, size: int) -> bool:
        return size <= self.limit and not self._has_failed

    def put(self, key: str, data: bytes) -> None:
        with self.adding(key, len(data)) as entry:
            entry.write(data)
            entry.keep()

    def drop(self, key: str) -> None:
        with suppress(OSError):
            self._path(key).unlink()

    @contextmanager
    def adding(self, key: str, size: int) -> Iterator["NewEntry"]:
        entry = NewEntry(self, self._path(key), size)
        try:
            yield entry
        finally:
            entry.discard()

    @contextmanager
    def alone_with(self, key: str) -> Iterator[None]:
        """Keep other processes from fetching the same file at the same time."""
        with ExitStack() as held:
            with self.optional():
                self._path(key).parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(locked(self._path(key).with_name("simshard.lock")))
            yield

    @contextmanager
    def optional(self) -> Iterator[None]:
        """A full or read-only disk makes reading slower, and must not stop it."""
        try:
            yield
        except FileNotFoundError:
            pass  # evicted, or cleared by hand
        except OSError as error:
            if not self._has_failed:
                log.warning("Cannot write to the cache %s: %s.", self.folder, error.strerror)
            self._has_failed = True

    def reserve(self, path: Path, size: int) -> None:
        """Make room, and a file of the full size, which others then count."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with locked(self.folder / _USAGE) as usage:
            # It is never too low: only listing the entries brings it down.
            recorded = os.pread(usage, 20, 0)
            used = int(recorded) if recorded.isdigit() else None
            if used is None or used + size > self.limit:
                used = self._make_room(size)
            os.pwrite(usage, b"%020d" % (used + size), 0)
            with path.open("xb") as file:
                file.truncate(size)

    def publish(self, temporary: Path, path: Path) -> None:
        # Under the lock, or a listing could miss it under both names.
        with locked(self.folder / _USAGE):
            temporary.replace(path)

    def _make_room(self, size: int) -> int:
        entries = []
        for path in self.folder.glob("[0-9a-f][0-9a-f]/*"):
            with suppress(FileNotFoundError):
                if _ENTRY.fullmatch(path.name):
                    status = path.stat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
        used = sum(entry[1] for entry in entries)
        if used + size > self.limit:
            for _, freed, path in sorted(entries):
                path.unlink(missing_ok=True)
                used -= freed
                if used + size <= self.limit and used <= self.limit * _KEPT_SHARE:
                    break
        return used

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key


class NewEntry:
    """It takes what is written and keeps nothing, if it is too large or the disk refuses."""

    def __init__(self, cache: Cache, path: Path, size: int) -> None:
        self._cache, self._path = cache, path
        self._temporary = path.with_suffix(f".{uuid4().hex}")
        self._file: FileIO | None = None
        if cache.takes(size):
            with cache.optional():
                cache.reserve(self._temporary, size)
                self._file = FileIO(self._temporary, "r+")

    def write(self, data: bytes) -> None:
        if self._file:
            rest = memoryview(data)
            with self._cache.optional():
                while rest:
                    rest = rest[self._file.write(rest) :]
            if rest:
                self.discard()

    def keep(self) -> None:
        if self._file:
            with self._cache.optional():
                self._file.close()
                self._cache.publish(self._temporary, self._path)

    def discard(self) -> None:
        file, self._file = self._file, None
        with suppress(OSError):
            if file:
                file.close()
        with suppress(OSError):
            self._temporary.unlink()
