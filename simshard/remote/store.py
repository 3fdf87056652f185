"""A dataset behind a transport, with reads that resume and that go through the cache."""

import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from io import RawIOBase
from threading import Event
from typing import Any, BinaryIO

from simshard.codec.checksums import Hasher, checksum
from simshard.model.errors import (
    DamageError,
    NoDatasetError,
    RetryBudget,
    SimshardError,
    is_transient,
    retrying,
)
from simshard.model.manifest import Manifest, StoredFile
from simshard.remote.cache import Cache, key_of
from simshard.remote.errors import MissingError
from simshard.remote.transport import Pieces, Transport
from simshard.store.base import MANIFEST, Store, parse_manifest
from simshard.store.local import LocalStore
from simshard.store.names import is_single_tar

# A training run has more to lose than a command, so it waits longer for the network to return.
READ_BACKOFF_SECONDS = [0.2, 1.0, 3.0, 9.0, 20.0, 30.0, 60.0]
_MAX_DOCUMENT_BYTES = 1 << 28
# Where things are in a dataset's folder, which a server may offer as it is.
_LAYOUT = LocalStore("/")
RETIRED = _LAYOUT.retired.relative_to("/").as_posix()
SPARE = ".spare"


def version_path(version: int) -> str:
    """Return the path in a dataset of a version's copy of its manifest."""
    return _LAYOUT.version_file(version).relative_to("/").as_posix()


def places_of(file: StoredFile) -> list[str]:
    """Return every path at which a reader looks for a file, in order.

    The last two follow the file's content, and a bucket has it at one of those.
    """
    places = [file.path, _LAYOUT.retired_file(file).relative_to("/").as_posix()]
    return [*places, places[-1] + SPARE] if is_single_tar(file.path) else places


def unsized_stream(transport: Transport, path: str) -> Pieces:
    """Yield a whole file of unknown size. After a failure it is read again from its start."""
    budget, yielded, count = RetryBudget(READ_BACKOFF_SECONDS), Hasher(), 0
    while True:
        before, repeated, offset = count, Hasher(), 0
        try:
            with closing(transport.get(path, 0, sys.maxsize)) as pieces:
                for piece in pieces:
                    old = piece[: max(0, count - offset)]
                    repeated.update(old)
                    offset += len(piece)
                    if old and offset >= count and repeated.digest() != yielded.digest():
                        break
                    if new := piece[len(old) :]:
                        yielded.update(new)
                        count += len(new)
                        yield new
                else:
                    if offset == count:
                        return
            raise SimshardError(f"{transport.name} gave other bytes when it was read again.")
        except Exception as error:
            if count > before and is_transient(error):
                budget = RetryBudget(READ_BACKOFF_SECONDS)
            budget.wait(error)


class RemoteStore(Store):
    """A read-only store that fetches a dataset's files through a transport, with retries."""

    is_remote = True

    def __init__(self, transport: Transport, cache: Cache | None = None) -> None:
        self.transport = transport
        self.cache = cache
        self._retired: set[StoredFile] = set()  # those that were missing from their own path

    def document(self, path: str) -> bytes:
        """Return the bytes of a small file whose size is not known, without the cache."""

        def fetch() -> bytes:
            return b"".join(self.transport.get(path, 0, _MAX_DOCUMENT_BYTES))

        data = retrying(fetch)
        if len(data) == _MAX_DOCUMENT_BYTES:
            raise DamageError(f"{path} of {self.transport.name} is too large to be true.")
        return data

    def manifest(self, version: int | None = None) -> Manifest:
        """Return the manifest of `version`, or of the current version."""
        current = self._manifest(MANIFEST, f"is not a simshard dataset: it has no {MANIFEST}")
        if version is None or version == current.version:
            return current
        return self._manifest(
            version_path(version), f"has no version {version}; it is at {current.version}"
        )

    def _manifest(self, path: str, if_missing: str) -> Manifest:
        """Fetch a manifest, and once more if it is damaged. `if_missing` ends the error's text."""

        def fetch() -> Manifest:
            try:
                data = self.document(path)
            except MissingError:
                data = b""
            if not data:
                raise NoDatasetError(f"{self.transport.name} {if_missing}.")
            return parse_manifest(data, f"{self.transport.name}/{path}", expected=False)

        try:
            return fetch()
        except DamageError:
            return fetch()

    def chunks(self, file: StoredFile, start: int, end: int) -> Pieces:
        """Yield all the bytes of a range, unchecked and without the cache.

        A stream that is cut goes on where it stopped. A file that is missing is looked for among
        the retired files.
        """
        paths = self._places_of(file)
        budget = RetryBudget(READ_BACKOFF_SECONDS)
        while start < end:
            before = start
            try:
                with closing(self.transport.get(paths[0], start, end)) as pieces:
                    for piece in pieces:
                        start += len(piece)
                        yield piece
                if start == before:
                    raise DamageError(f"{file.path} is cut short: it ends before byte {end:,}")
            except MissingError:
                if not (paths := paths[1:]):
                    raise MissingError(
                        f"{file.path} is missing from {self.transport.name}"
                    ) from None
                self._retired.add(file)
            except Exception as error:
                if start > before and is_transient(error):
                    budget = RetryBudget(READ_BACKOFF_SECONDS)
                else:
                    budget.wait(error)

    def _places_of(self, file: StoredFile) -> list[str]:
        own, *others = places_of(file)
        return [*others, own] if file in self._retired else [own, *others]

    def size_of(self, file: StoredFile) -> int:
        for path in self._places_of(file):
            with suppress(MissingError):
                size = retrying(partial(self.transport.state, path), READ_BACKOFF_SECONDS).size
                return file.size if size is None else size
        raise MissingError(f"{file.path} is missing from {self.transport.name}")

    def checksum_of(self, file: StoredFile) -> str:
        hasher = Hasher()
        for piece in self.chunks(file, 0, file.size):
            hasher.update(piece)
        return hasher.hexdigest()

    def _is_intact(self, file: StoredFile, xxh3: str) -> bool:
        return xxh3 == file.xxh3

    def stream(self, file: StoredFile) -> Pieces:
        """Yield a whole file, unchecked, and cache it if it has the right checksum."""
        if self.cache is None:
            yield from self.chunks(file, 0, file.size)
            return
        hasher = Hasher()
        with self.cache.adding(key_of(file), file.size) as entry:
            for piece in self.chunks(file, 0, file.size):
                hasher.update(piece)
                entry.write(piece)
                yield piece
            if self._is_intact(file, hasher.hexdigest()):
                entry.keep()

    def is_cached(self, file: StoredFile, start: int = 0, end: int | None = None) -> bool:
        """Return whether exactly this range, by default the whole file, is in the cache."""
        cached = self.cache and self.cache.open(key_of(file, start, end))
        if cached:
            cached.close()
        return bool(cached)

    def keep_cached(self, file: StoredFile) -> bool:
        return self.is_cached(file)

    def can_cache(self, size: int) -> bool:
        return self.cache is not None and self.cache.takes(size)

    def prefetch(self, file: StoredFile, stop: Event | None = None) -> None:
        """Put a whole file in the cache, if it fits."""
        if self.cache and self.cache.takes(file.size) and not self.is_cached(file):
            with self.cache.fetch_lock(key_of(file)), closing(self.stream(file)) as pieces:
                # Another process may have fetched it meanwhile.
                is_needed = not self.is_cached(file)
                while is_needed and not (stop and stop.is_set()):
                    is_needed = next(pieces, None) is not None

    def read(self, file: StoredFile) -> bytes:
        """Return a whole file, checked against its checksum."""
        if self.cache and not self.is_cached(file):
            # All ranks want every catalog at once, and the Hub counts their requests.
            with self.cache.fetch_lock(key_of(file), is_small=True):
                return self._read(file)
        return self._read(file)

    def _read(self, file: StoredFile) -> bytes:
        # The cache, or one transfer, may have spoilt it.
        for bypass_cache in (False, True):
            with RemoteFile(self, file, bypass_cache=bypass_cache) as opened:
                if checksum(data := opened.readall()) == file.xxh3:
                    return data
                opened.drop_cached()
        raise DamageError(f"{file.path} does not match its checksum")

    def open(self, file: StoredFile) -> "RemoteFile":
        """Open a file for unchecked reads at any offset."""
        return RemoteFile(self, file)


class RemoteFile(RawIOBase):
    """A seekable remote file.

    Each read is served from `prefetched` (bytes by their offset), from the cache, or by one ranged
    request. With `bypass_cache`, the cache is only written to.
    """

    def __init__(
        self,
        remote: RemoteStore,
        file: StoredFile,
        prefetched: Mapping[int, bytes] | None = None,
        bypass_cache: bool = False,
    ) -> None:
        self._remote, self._file = remote, file
        self._prefetched = dict(prefetched or {})
        self._bypass_cache = bypass_cache
        self._position = 0
        self._used: set[str] = set()
        self._whole: BinaryIO | None = None

    def close(self) -> None:
        if self._whole:
            self._whole.close()
        super().close()

    def prefetch(self, start: int, end: int) -> None:
        """Fetch a range with one request, ahead of many small reads in it."""
        if not self._cached_whole():
            self._prefetched[start] = self._range(start, end)

    def drop_cached(self) -> None:
        """Drop from the cache whatever was read, since some of it was wrong."""
        if self._remote.cache:
            for key in self._used:
                self._remote.cache.drop(key)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readall(self) -> bytes:
        return bytes(self._next(self._file.size))

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, size: int) -> bytes | memoryview:
        start, end = self._position, min(self._position + size, self._file.size)
        if end <= start:
            return b""
        self._position = end
        for first, data in self._prefetched.items():
            if first <= start and end <= first + len(data):
                return memoryview(data)[start - first : end - first]
        return self._range(start, end)

    def _range(self, start: int, end: int) -> bytes:
        cache, key = self._remote.cache, key_of(self._file, start, end)
        if (
            cache
            and not self._bypass_cache
            and (data := self._cached(cache, start, end)) is not None
        ):
            return data
        data = b"".join(self._remote.chunks(self._file, start, end))
        if cache:
            cache.put(key, data)
            self._used.add(key)
        return data

    def _cached(self, cache: Cache, start: int, end: int) -> bytes | None:
        key, data = key_of(self._file, start, end), None
        if whole := self._cached_whole():
            whole.seek(start)
            data = whole.read(end - start)
        elif part := cache.open(key):
            self._used.add(key)
            with part:
                data = part.read()
        if data is not None and len(data) != end - start:
            self.drop_cached()
            return None
        return data

    def _cached_whole(self) -> BinaryIO | None:
        """Return the whole file from the cache, if it is there.

        From a server without ranges, it is fetched into the cache first.
        """
        cache = self._remote.cache
        if cache and not self._bypass_cache and self._whole is None:
            if not self._remote.transport.has_ranges:
                self._remote.prefetch(self._file)
            self._used.add(key := key_of(self._file))
            self._whole = cache.open(key)
        return self._whole
