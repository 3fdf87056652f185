"""The base of all stores behind a URL, with reads that resume and that go through the cache."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from io import BufferedReader, FileIO, RawIOBase
from threading import Event
from typing import Any, NamedTuple
from urllib.parse import urlsplit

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
from simshard.model.paths import chained_urls
from simshard.remote.errors import MissingError
from simshard.store.base import (
    MANIFEST,
    UNKNOWN_SIZE,
    FileState,
    Store,
    UnlistedFile,
    cache_key,
    parse_manifest,
)
from simshard.store.cache import NO_CACHE, Cache, Pieces
from simshard.store.local import LocalStore
from simshard.store.names import is_single_tar
from simshard.store.read_ahead import read_ahead
from simshard.store.short_copies import VersionReader, is_short, version_path
from simshard.store.streamed_file import SeekableFile, StreamedFile

# A training run has more to lose than a command, so it waits longer for the network to return.
READ_BACKOFF_SECONDS = [0.2, 1.0, 3.0, 9.0, 20.0, 30.0, 60.0]
_MAX_DOCUMENT_BYTES = 1 << 28
_READ_AHEAD_BYTES = 16 << 20
# Where things are in a dataset's folder, which a server may offer as it is.
_LAYOUT = LocalStore("/")
RETIRED = _LAYOUT.retired.relative_to("/").as_posix()
SPARE = ".spare"
# The time of a file whose store gives none. At 0, a run's marker would count as missing.
NO_TIME = 1.0


class ListedFile(NamedTuple):
    """What a store's listing says of a file."""

    path: str
    size: int
    version: str  # it changes whenever the content does
    modified: float
    digest: str = ""  # of the content, as `sha256:HEX` or `git:HEX`, if the store knows it
    is_on_a_disk: bool = False  # so its time is when it was written, and not that of an upload


def places_of(file: StoredFile) -> list[str]:
    """Return every path at which a reader looks for a file, in order.

    The last two follow the file's content, and a bucket has it at one of those.
    """
    if isinstance(file, UnlistedFile):
        return [file.path]
    places = [file.path, _LAYOUT.retired_file(file).relative_to("/").as_posix()]
    return [*places, places[-1] + SPARE] if is_single_tar(file.path) else places


class RemoteStore(Store):
    """Reads the files under one URL. A subclass makes the requests, and never retries."""

    is_remote = True
    # Whether no file can change, since all are those of one commit.
    is_pinned = False

    def __init__(self, name: str) -> None:
        self.name = name  # for messages, so without credentials
        self._retired: set[StoredFile] = set()  # those that were missing from their own path

    @abstractmethod
    def get(self, path: str, start: int, end: int) -> Pieces:
        """Yield the bytes of a file from `start` to `end`, in one attempt.

        It may stop early, and never goes beyond `end`. It raises `MissingError` if there is no such
        file.
        """

    def head(self, path: str) -> FileState:
        """Return what is known of a file, in one attempt, or raise `MissingError`."""
        return FileState()

    def files(self) -> list[str]:
        """Return the path of every file, or none if they cannot be listed."""
        return []

    def list_files(self, path: str) -> list[ListedFile]:
        """Return every file at or below a path, with retries. It raises, and never gives some."""
        raise NotImplementedError

    def look_up(self, path: str) -> ListedFile:
        """Return what a listing would say of a file now, unless the store is pinned."""
        raise NotImplementedError

    def state(self, path: str) -> FileState:
        return retrying(partial(self.head, path), READ_BACKOFF_SECONDS)

    def read_small(self, path: str) -> bytes:
        """Return the bytes of a small file whose size is not known, without the cache."""

        def fetch() -> bytes:
            return b"".join(self.get(path, 0, _MAX_DOCUMENT_BYTES))

        data = retrying(fetch)
        if len(data) == _MAX_DOCUMENT_BYTES:
            raise DamageError(f"{path} of {self.name} is too large to be true.")
        return data

    def manifest(self, version: int | None = None) -> Manifest:
        """Return the manifest of `version`, or of the current version."""
        current = self._manifest(f"is not a simshard dataset: it has no {MANIFEST}")
        if version is None or version == current.version:
            return current
        return self._manifest(f"has no version {version}; it is at {current.version}", version)

    def _manifest(self, if_missing: str, version: int | None = None) -> Manifest:
        """Fetch a manifest, and once more if it is damaged. `if_missing` ends the error's text."""
        path = MANIFEST if version is None else version_path(version)

        def fetch() -> Manifest:
            try:
                data = self.read_small(path)
            except MissingError:
                data = b""
            if not data:
                raise NoDatasetError(f"{self.name} {if_missing}.")
            if version and is_short(data):
                return VersionReader(self.name, self.read_small, {}).read(version).manifest
            return parse_manifest(data, f"{self.name}/{path}", expected=False)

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
                with closing(self.get(paths[0], start, end)) as pieces:
                    for piece in pieces:
                        start += len(piece)
                        yield piece
                if start == before:
                    raise DamageError(f"{file.path} is cut short: it ends before byte {end:,}")
            except MissingError:
                if not (paths := paths[1:]):
                    raise MissingError(f"{file.path} is missing from {self.name}") from None
                self._retired.add(file)
            except Exception as error:
                if start > before and is_transient(error):
                    budget = RetryBudget(READ_BACKOFF_SECONDS)
                else:
                    budget.wait(error)

    def _unsized_chunks(self, path: str) -> Pieces:
        """Yield a whole file of unknown size. After a failure it is read again from its start."""
        budget, yielded, count = RetryBudget(READ_BACKOFF_SECONDS), Hasher(), 0
        while True:
            before, repeated, offset = count, Hasher(), 0
            try:
                with closing(self.get(path, 0, UNKNOWN_SIZE)) as pieces:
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
                raise SimshardError(f"{self.name} gave other bytes when it was read again.")
            except Exception as error:
                if count > before and is_transient(error):
                    budget = RetryBudget(READ_BACKOFF_SECONDS)
                budget.wait(error)

    def _places_of(self, file: StoredFile) -> list[str]:
        own, *others = places_of(file)
        return [*others, own] if file in self._retired else [own, *others]

    def size_of(self, file: StoredFile) -> int:
        for path in self._places_of(file):
            with suppress(MissingError):
                size = self.state(path).size
                return file.size if size is None else size
        raise MissingError(f"{file.path} is missing from {self.name}")

    def checksum_of(self, file: StoredFile) -> str:
        hasher = Hasher()
        for piece in self.chunks(file, 0, file.size):
            hasher.update(piece)
        return hasher.hexdigest()

    def open(self, file: StoredFile) -> RawIOBase:
        return RangedFile(self, file, self.cache)

    def open_uncached(self, file: StoredFile) -> RawIOBase:
        return RangedFile(self, file, NO_CACHE)

    def whole(self, file: StoredFile) -> Pieces:
        """Yield a whole file, unchecked, and cache it if it has the right checksum."""
        if file.size == UNKNOWN_SIZE:
            yield from self._unsized_chunks(file.path)
            return
        with closing(self.chunks(file, 0, file.size)) as pieces:
            yield from self.cache.copying(cache_key(file), file.size, pieces, file.xxh3)

    def stream(self, file: StoredFile) -> BufferedReader:
        if copy := self.cache.open(cache_key(file), file.size):
            return BufferedReader(copy)
        return BufferedReader(
            StreamedFile(lambda: read_ahead(self.whole(file), len, _READ_AHEAD_BYTES))
        )

    def prefetch(self, file: StoredFile, stop: Event | None = None) -> None:
        pieces = self.chunks(file, 0, file.size)
        self.cache.fill(cache_key(file), file.size, pieces, file.xxh3, stop)

    def drop_cached(self, file: StoredFile, opened: RawIOBase | None = None) -> None:
        super().drop_cached(file)
        if isinstance(opened, RangedFile):
            opened.drop_ranges()

    def read(self, file: StoredFile) -> bytes:
        def fetch() -> bytes:
            # One transfer may spoil it.
            for _ in range(2):
                if checksum(data := b"".join(self.chunks(file, 0, file.size))) == file.xxh3:
                    return data
            raise DamageError(f"{file.path} does not match its checksum")

        key = range_key(file, 0, file.size)
        if (data := self.cache.recall(key)) is not None:
            return data
        # All ranks want every catalog at once, and the Hub counts their requests.
        with self.cache.fetch_lock(key, is_small=True):
            return self.cache.remember(key, fetch)


class RangedFile(SeekableFile):
    """A remote file, of which each read comes from the cache or from one request."""

    def __init__(self, store: RemoteStore, file: StoredFile, cache: Cache) -> None:
        self._store, self._file, self._cache = store, file, cache
        self._may_prefetch = cache.takes(file.size)
        self._ranges: set[tuple[int, int]] = set()
        self._copy: FileIO | None = None

    def take(self, start: int, end: int) -> bytes:
        if (end := min(end, self._file.size)) <= start:
            return b""
        # Only a request may show that the server has no ranges.
        if self._may_prefetch and not self._store.has_ranges:
            self._may_prefetch = False
            self._store.prefetch(self._file)
        self._copy = self._copy or self._cache.open(cache_key(self._file), self._file.size)
        if self._copy:
            self._copy.seek(start)
            return self._copy.read(end - start)
        self._ranges.add((start, end))
        pieces = self._store.chunks(self._file, start, end)
        return self._cache.remember(range_key(self._file, start, end), lambda: b"".join(pieces))

    def drop_ranges(self) -> None:
        """Drop the ranges that were read from the cache, since a transfer may have spoilt one."""
        for start, end in self._ranges:
            self._cache.drop(range_key(self._file, start, end))

    def close(self) -> None:
        if self._copy:
            self._copy.close()
        super().close()


def range_key(file: StoredFile, start: int, end: int) -> list[Any]:
    """Return the key under which the cache remembers a range of a file."""
    return [*cache_key(file), start, end]


def clipped(pieces: Iterable[bytes], skip: int, size: int) -> Iterator[bytes]:
    """Skip the first `skip` bytes of a stream, and yield at most `size` of the rest."""
    for piece in pieces:
        kept = piece[skip : skip + size]
        skip, size = max(0, skip - len(piece)), size - len(kept)
        if kept:
            yield kept
        if not size:
            return


def without_credentials(url: str) -> str:
    """Return the URL without its user, password and query, for use in messages."""

    def cleaned(link: str) -> str:
        parts = urlsplit(link)
        host = parts.netloc.rpartition("@")[2]
        return f"{parts.scheme}://{host}{parts.path}" if "://" in link else link

    return "::".join(map(cleaned, chained_urls(url))).rstrip("/")
