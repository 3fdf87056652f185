"""A shard at a URL, read through the same transports and cache as a dataset."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from io import BufferedReader, RawIOBase
from itertools import islice
from posixpath import split
from threading import Event
from typing import Any
from urllib.parse import quote, urlsplit
from uuid import uuid4

from simshard.codec.checksums import checksum_of_json
from simshard.model.errors import DamageError, retrying
from simshard.model.manifest import StoredFile
from simshard.reading.tars.files import ShardFile
from simshard.remote.cache import Cache, key_of
from simshard.remote.errors import MissingError
from simshard.remote.openers import open_transport
from simshard.remote.read_ahead import read_ahead
from simshard.remote.store import READ_BACKOFF_SECONDS, RemoteFile, RemoteStore, unsized_stream
from simshard.remote.transport import FileState, Pieces, Transport, without_credentials
from simshard.store.tar_paths import shard_in_command, shards_among
from simshard.store.tars import is_gzipped, walk_tar

_READ_AHEAD_BYTES = 16 << 20
# A scan skips members with ranged requests only if the first few samples' are this large.
_WORTH_A_REQUEST_BYTES = 256 << 10
_SAMPLES_TRIED = 2
# The repository with any revision, and the path in it.
_HUB_URL = re.compile(r"(hf://datasets/[^/]+/[^/@]+(?:@(?:refs/(?:pr|convert)/)?[^/]+)?)/(.+)")


class _UncheckedStore(RemoteStore):
    """A remote store of files whose checksums are not known, and that are never retired."""

    def _places_of(self, file: StoredFile) -> list[str]:
        return [file.path]

    def _is_intact(self, file: StoredFile, xxh3: str) -> bool:
        return True


class RemoteShard(ShardFile):
    """A shard behind a transport. It stays at the size and version that it first had."""

    is_remote = True

    def __init__(self, transport: Transport, path: str, url: str, cache: Cache | None) -> None:
        self._store = _UncheckedStore(transport, cache)
        self._path, self._url = path, url
        self._state: FileState | None = None
        # Without a version, nothing that was cached before is known to be current.
        self._unique = uuid4().hex
        self.name = _name_of(url) or transport.name

    def _known(self) -> FileState:
        if self._state is None:
            try:
                self._state = retrying(
                    partial(self._store.transport.state, self._path), READ_BACKOFF_SECONDS
                )
            except MissingError:
                raise DamageError("it is missing") from None
        return self._state

    def identity(self) -> str:
        size, version = self._known()
        return checksum_of_json([self._url, size, version or self._unique])

    def _file(self) -> StoredFile | None:
        """Return the shard as the store takes it, or None if its size is not known."""
        if (size := self._known().size) is None:
            return None
        return StoredFile.model_construct(path=self._path, size=size, xxh3=self.identity())

    def stream(self, headers_only: bool = False) -> BufferedReader:
        store, file = self._store, self._file()
        if file is None:
            return BufferedReader(_Stream(partial(unsized_stream, store.transport, self._path)))
        if store.is_cached(file):
            return BufferedReader(store.open(file), 1 << 16)
        if headers_only and self._has_large_members(file):
            return self._by_small_ranges(file)
        return BufferedReader(_Stream(partial(store.stream, file)))

    def _by_small_ranges(self, file: StoredFile) -> BufferedReader:
        # The scan is cached as a whole, so its pieces are not.
        return BufferedReader(RemoteFile(_UncheckedStore(self._store.transport), file), 4096)

    def _has_large_members(self, file: StoredFile) -> bool:
        """Return whether a request for each header is quicker than fetching everything."""
        if not self._store.transport.has_ranges or file.size < 4 * _WORTH_A_REQUEST_BYTES:
            return False
        with self._by_small_ranges(file) as opened, suppress(DamageError):
            if not is_gzipped(opened):
                with closing(walk_tar(opened, [], headers_only=True)) as samples:
                    sizes = [
                        m.size for each in islice(samples, _SAMPLES_TRIED) for m in each.members
                    ]
                return sum(sizes) > _WORTH_A_REQUEST_BYTES * len(sizes)
        return False

    def open_ranges(self) -> RawIOBase | None:
        file = self._file()
        return self._store.open(file) if file else None

    def prefetch(self, stop: Event | None) -> None:
        if file := self._file():
            self._store.prefetch(file, stop)

    def keep_cached(self) -> bool:
        file = self._file()
        return file is not None and self._store.keep_cached(file)

    def drop_cached(self) -> None:
        if self._store.cache and self._state and (file := self._file()):
            self._store.cache.drop(key_of(file))


def _name_of(url: str) -> str | None:
    """Return a URL without its credentials.

    Of a command, which may have a password anywhere, it is only the shard that it names.
    """
    shard = shard_in_command(url) if url.startswith("pipe:") else url
    return without_credentials(shard) if shard else None


class _Stream(RawIOBase):
    """A stream of pieces as a file. To go back, it starts again."""

    def __init__(self, start: Callable[[], Pieces]) -> None:
        self._start = start
        self._pieces: Pieces | None = None
        self._piece = memoryview(b"")
        self._offset = self._position = 0  # of the piece, and of the next read

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (self._position if whence else 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._pieces is None or self._position < self._offset:
            self._stop()
            self._pieces = read_ahead(self._start(), len, _READ_AHEAD_BYTES)
            self._piece, self._offset = memoryview(b""), 0
        while self._offset + len(self._piece) <= self._position:
            self._offset += len(self._piece)
            self._piece = memoryview(next(self._pieces, b""))
            if not self._piece:
                return 0
        data = self._piece[self._position - self._offset :][: len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _stop(self) -> None:
        if self._pieces:
            self._pieces.close()

    def close(self) -> None:
        self._stop()
        super().close()


class ShardOpener:
    """Makes the shards at URLs, with `open_dataset`'s options."""

    def __init__(self, options: Mapping[str, Any], gopen: bool, cache: Cache | None) -> None:
        self._options, self._gopen, self._cache = options, gopen, cache
        # All shards of a Hub repository are read at one commit.
        self._transports: dict[str, Transport] = {}

    def _transport(self, url: str) -> Transport:
        if url not in self._transports:
            self._transports[url] = open_transport(url, None, self._options, self._gopen)
        return self._transports[url]

    def shard(self, url: str) -> RemoteShard:
        """Return the shard at a URL."""
        base, path = url, ""
        if found := _HUB_URL.fullmatch(url):
            base, path = found.groups()
        elif re.match("https?://", url, re.I) and not self._gopen:
            parts = urlsplit(url)
            folder, path = split(parts.path)
            base = parts._replace(path=folder).geturl()
        return RemoteShard(self._transport(base), path, url, self._cache)

    def shards_in(self, url: str) -> Iterator[tuple[str, RemoteShard]]:
        """Yield the shards in a folder that can be listed, each with its path in the folder."""
        base, inside = url.rstrip("/"), ""
        if found := _HUB_URL.fullmatch(base):
            base, inside = found[1], f"{found[2]}/"
        transport = self._transport(base)
        for path in shards_among(retrying(transport.files)):
            if path.startswith(inside):
                asked = quote(path) if base.startswith("hf:") else path
                shard = RemoteShard(transport, asked, f"{base}/{path}", self._cache)
                shard.name = f"{transport.name}/{path}"
                yield path.removeprefix(inside), shard
