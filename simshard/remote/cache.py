"""Caches the bytes of remote files on a local disk that several processes share.

An entry appears by a rename and goes by an unlink, so a reader needs no lock. Nothing here is
trusted: whoever reads an entry checks it, and drops it if it is wrong.
"""

import logging
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from pydantic import TypeAdapter, ValidationError

from simshard.codec.checksums import checksum_of_json
from simshard.config.section import Size
from simshard.model.errors import UsageError
from simshard.model.manifest import StoredFile
from simshard.model.paths import cache_folder
from simshard.store.locks import locked

_DEFAULT_SIZE = "20GB"
# No other file is ever counted or deleted.
_ENTRY = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{32})?")
_USAGE = "simshard.usage"
# Eviction lists every entry, so it makes room for more than one.
_KEPT_SHARE = 0.9

log = logging.getLogger("simshard")


def key_of(file: StoredFile, start: int = 0, end: int | None = None) -> str:
    """Return the cache key for a range of a file, by default for all of it."""
    return checksum_of_json([file.xxh3, start, file.size if end is None else end])


def chosen_cache(cache: str | os.PathLike[str] | bool, size: int | str | None) -> "Cache | None":
    """Return the cache for `open_dataset`'s arguments, or None if they ask for none.

    What they leave open comes from the environment, or else from the defaults.
    """
    if cache is False:
        return None
    if cache is True:
        cache = cache_folder()
    if size is None:
        size = os.environ.get("SIMSHARD_CACHE_SIZE") or _DEFAULT_SIZE
    try:
        limit = TypeAdapter(Size).validate_python(size)
    except ValidationError:
        raise UsageError(f"The cache's size must be positive, as in 20GB, not {size!r}.") from None
    return Cache(Path(cache).expanduser().absolute(), limit)


class Cache:
    """A folder of at most `limit` bytes, from which the least recently used entries are evicted."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self.limit = limit
        self._has_failed = False

    def open(self, key: str) -> BinaryIO | None:
        """Open an entry and mark it as recently used, or return None if it is not there."""
        path = self._path(key)
        with suppress(OSError):
            # The file system's own clock may tick only every 10 ms.
            os.utime(path, ns=(time.time_ns(),) * 2)
        try:
            return path.open("rb")
        except OSError:
            return None

    def takes(self, size: int) -> bool:
        """Return whether an entry of this size fits, and no write has failed so far."""
        return size <= self.limit and not self._has_failed

    def put(self, key: str, data: bytes) -> None:
        """Store an entry, if the cache can take it."""
        with self.adding(key, len(data)) as entry:
            entry.write(data)
            entry.keep()

    def drop(self, key: str) -> None:
        """Delete an entry, if it is there."""
        with suppress(OSError):
            self._path(key).unlink()

    @contextmanager
    def adding(self, key: str, size: int) -> Iterator["NewEntry"]:
        """Yield a new entry to write to, which is discarded unless its `keep` is called."""
        entry = NewEntry(self, self._path(key), size)
        try:
            yield entry
        finally:
            entry.discard()

    @contextmanager
    def fetch_lock(self, key: str, is_small: bool = False) -> Iterator[None]:
        """Keep other processes from fetching the same file at the same time.

        Files share a few locks. Small ones have their own, so that they never wait for a shard.
        """
        name = "simshard-small.lock" if is_small else "simshard.lock"
        with ExitStack() as stack:
            with self.ignoring_errors():
                self._path(key).parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(self._path(key).with_name(name)))
            yield

    @contextmanager
    def ignoring_errors(self) -> Iterator[None]:
        """Swallow the disk's errors. The first one gives a warning, and ends all adding.

        A full or read-only disk makes reading slower, and must not stop it.
        """
        try:
            yield
        except FileNotFoundError:
            pass  # evicted, or cleared by hand
        except OSError as error:
            if not self._has_failed:
                log.warning("Cannot write to the cache %s: %s.", self.folder, error.strerror)
            self._has_failed = True

    def reserve(self, path: Path, size: int) -> None:
        """Make room, and create a file of the full size, which other processes then count."""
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
        """Give a finished entry its final name."""
        # Under the lock, or a listing could miss it under both names.
        with locked(self.folder / _USAGE):
            temporary.replace(path)

    def _make_room(self, size: int) -> int:
        """Evict entries until `size` more bytes fit, and return the bytes that are still used."""
        entries = []
        for path in self.folder.glob("[0-9a-f][0-9a-f]/*"):
            with suppress(FileNotFoundError):
                if _ENTRY.fullmatch(path.name):
                    status = path.stat()
                    entries.append((status.st_mtime_ns, status.st_size, path))
        used = sum(nbytes for _, nbytes, _ in entries)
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
    """A cache entry that is being written.

    If it is too large or the disk refuses, it accepts what is written and keeps nothing.
    """

    def __init__(self, cache: Cache, path: Path, size: int) -> None:
        self._cache, self._path = cache, path
        self._temporary = path.with_suffix(f".{uuid4().hex}")
        self._file: FileIO | None = None
        if cache.takes(size):
            with cache.ignoring_errors():
                cache.reserve(self._temporary, size)
                self._file = FileIO(self._temporary, "r+")

    def write(self, data: bytes) -> None:
        """Append bytes to the entry."""
        if self._file:
            rest = memoryview(data)
            with self._cache.ignoring_errors():
                while rest:
                    rest = rest[self._file.write(rest) :]
            if rest:
                self.discard()

    def keep(self) -> None:
        """Make the entry visible to readers."""
        if self._file:
            with self._cache.ignoring_errors():
                self._file.close()
                self._cache.publish(self._temporary, self._path)

    def discard(self) -> None:
        """Close and delete the temporary file. An entry that was kept stays."""
        file, self._file = self._file, None
        with suppress(OSError):
            if file:
                file.close()
        with suppress(OSError):
            self._temporary.unlink()
