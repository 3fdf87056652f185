"""Keeps what is slow to fetch or to work out, on a local disk that several processes share.

An entry appears by a rename and goes by an unlink, so a reader needs no lock. No entry is trusted:
one that is damaged is dropped and made again.
"""

import logging
import os
import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from io import FileIO
from pathlib import Path
from threading import Event
from uuid import uuid4

from pydantic import ByteSize, TypeAdapter, ValidationError

from simshard.codec.checksums import Hasher, checksum, checksum_of_json
from simshard.model.errors import UsageError
from simshard.model.paths import cache_folder
from simshard.store.locks import locked

Pieces = Generator[bytes, None, None]

_DEFAULT_BYTES = 20 * 10**9
# No other file is ever counted or deleted.
_ENTRY = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{32})?")
_CHECKSUM_DIGITS = 32
_USAGE = "simshard.usage"
# Eviction lists every entry, so it makes room for more than one.
_KEPT_SHARE = 0.9

log = logging.getLogger("simshard")


class Cache:
    """A folder of at most `limit` bytes, from which the least recently used entries are evicted.

    A key is any value that JSON can hold. Small entries go through `remember`. A copy of a file is
    too large to check at each use: it comes in by `copying`, and whoever reads a part checks that.
    """

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder = folder
        self.limit = limit
        self._has_failed = False

    def remember(
        self, key: object, make: Callable[[], bytes], keep: Callable[[bytes], bool] | None = None
    ) -> bytes:
        """Return what `make()` gave for this key before, or else call it and store its result.

        `keep(result)` may return False for a result that should not be stored.
        """
        if (data := self.recall(key)) is None:
            data = make()
            size = _CHECKSUM_DIGITS + len(data)
            if self.takes(size) and (keep is None or keep(data)):
                for _ in self.copying(key, size, [checksum(data).encode(), data]):
                    pass
        return data

    def recall(self, key: object) -> bytes | None:
        """Return what `remember` has stored, or None if that is missing or damaged."""
        if file := self.open(key):
            with file, suppress(OSError):
                expected, data = file.read(_CHECKSUM_DIGITS), file.readall()
                if checksum(data).encode() == expected:
                    return data
            self.drop(key)
        return None

    def open(self, key: object, size: int | None = None) -> FileIO | None:
        """Open an entry and put off its eviction. Return None if it is missing or not of `size`."""
        if not self.limit:
            return None
        path = self._path(key)
        with suppress(OSError):
            # The file system's own clock may tick only every 10 ms.
            os.utime(path, ns=(time.time_ns(),) * 2)
        with suppress(OSError):
            if size is None or path.stat().st_size == size:
                return FileIO(path)
            self.drop(key)
        return None

    def has(self, key: object, size: int | None = None) -> bool:
        """Return whether `open` finds an entry. This too puts off its eviction."""
        if file := self.open(key, size):
            file.close()
        return file is not None

    def takes(self, size: int) -> bool:
        """Return whether an entry of this size fits, and no write has failed so far."""
        return self.limit >= max(size, 1) and not self._has_failed

    def drop(self, key: object) -> None:
        """Delete an entry, if it is there."""
        if self.limit:
            with suppress(OSError):
                self._path(key).unlink()

    def copying(self, key: object, size: int, pieces: Iterable[bytes], xxh3: str = "") -> Pieces:
        """Yield the pieces, and store them if they come to `size` bytes with this checksum, if any.

        They are yielded all the same if they do not fit, or the disk refuses.
        """
        if not self.takes(size):
            yield from pieces
            return
        path, hasher, file, written = self._path(key), Hasher(), None, 0
        temporary = path.with_suffix(f".{uuid4().hex}")
        try:
            with self._ignoring_errors():
                file = self._reserve(temporary, size)
            for piece in pieces:
                if file and not self._has_failed:
                    hasher.update(piece)
                    with self._ignoring_errors():
                        written += file.write(piece)
                yield piece
            if file and written == size and xxh3 in ("", hasher.hexdigest()):
                # Under the lock, or a listing could miss it under both names.
                with self._ignoring_errors(), locked(self.folder / _USAGE):
                    file.close()
                    temporary.replace(path)
        finally:
            with suppress(OSError):
                if file:
                    file.close()
            with suppress(OSError):
                temporary.unlink()

    def fill(
        self, key: object, size: int, pieces: Pieces, xxh3: str = "", stop: Event | None = None
    ) -> None:
        """Store what `copying` would, unless it is there or does not fit, or `stop` is set."""
        if self.takes(size) and not self.has(key, size):
            copy = self.copying(key, size, pieces, xxh3)
            with self.fetch_lock(key), closing(pieces), closing(copy):
                # Another process may have stored it meanwhile.
                is_needed = not self.has(key, size)
                while is_needed and not (stop and stop.is_set()):
                    is_needed = next(copy, None) is not None

    @contextmanager
    def fetch_lock(self, key: object, is_small: bool = False) -> Iterator[None]:
        """Keep other processes from fetching the same file at the same time.

        Files share a few locks. Small ones have their own, so that they never wait for a shard.
        """
        lock = self._path(key).with_name("simshard-small.lock" if is_small else "simshard.lock")
        with ExitStack() as stack:
            if self.limit:
                with self._ignoring_errors():
                    lock.parent.mkdir(parents=True, exist_ok=True)
                    stack.enter_context(locked(lock))
            yield

    @contextmanager
    def _ignoring_errors(self) -> Iterator[None]:
        """Swallow the disk's errors. The first one gives a warning, and ends all storing.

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

    def _reserve(self, path: Path, size: int) -> FileIO:
        """Make room, and open a new file of the full size, which other processes then count."""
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
        return FileIO(path, "r+")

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

    def _path(self, key: object) -> Path:
        name = checksum_of_json(key)
        return self.folder / name[:2] / name


# It stores nothing, and never touches the disk.
NO_CACHE = Cache(Path(), 0)


def chosen_cache(
    cache: str | os.PathLike[str] | bool = True, size: int | str | None = None
) -> Cache:
    """Return the cache for `open_dataset`'s arguments. Making it touches nothing on the disk.

    What they leave open comes from the environment, or else from the defaults.
    """
    if cache is False:
        return NO_CACHE
    try:
        folder = Path(cache_folder() if cache is True else cache).expanduser().absolute()
    except RuntimeError:
        return NO_CACHE  # a container's user may have no home folder
    if size is None and not (size := os.environ.get("SIMSHARD_CACHE_SIZE")):
        return Cache(folder, _DEFAULT_BYTES)
    with suppress(ValidationError):
        if (limit := TypeAdapter(ByteSize).validate_python(size)) > 0:
            return Cache(folder, limit)
    raise UsageError(f"The cache's size must be positive, as in 20GB, not {size!r}.")
