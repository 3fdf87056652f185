"""An ordinary WebDataset shard, for which a scan of its headers stands in for an index."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from io import BufferedReader
from itertools import islice
from threading import Event
from typing import Any
from uuid import uuid4

from simshard.codec.checksums import CHUNK, checksum, checksum_of_json
from simshard.codec.compression import GZIP_ERRORS
from simshard.model.errors import DamageError, SampleError
from simshard.model.manifest import StoredFile
from simshard.reading.tars.sample import CHANGED, ScannedSample, entry_of
from simshard.reading.tars.scan import LAYOUT_VERSION, Scan, scan_headers
from simshard.store.base import UNKNOWN_SIZE, FileState, Store, UnlistedFile, cache_key
from simshard.store.cache import Cache, Pieces
from simshard.store.shard_bytes import ShardBytes
from simshard.store.shard_writer import IndexEntry
from simshard.store.shards import ReadableShard
from simshard.store.stored_sample import StoredSample
from simshard.store.streamed_file import StreamedFile
from simshard.store.tars import is_gzipped, unpacked, walk_tar

# A scan skips members with ranged requests only if the first few samples' are this large.
_WORTH_A_REQUEST_BYTES = 256 << 10
_SAMPLES_TRIED = 2


class OrdinaryShard(ReadableShard):
    """A tar that another tool wrote, perhaps gzipped. It can be streamed at once.

    All else needs `scan` first. One that has no ranges, such as a gzipped one, is then unpacked
    into the cache. `address` is its whole path or URL, and `name` is that without credentials.
    """

    def __init__(self, store: Store, path: str, address: str, name: str, cache: Cache) -> None:
        super().__init__(store, UnlistedFile(path=path), name, 0)
        self._address, self._cache = address, cache
        self._state: FileState | None = None

    def _look(self) -> FileState:
        """Return the file's size and version. A remote file keeps those that it first had."""
        if self._state is None or not self.store.is_remote:
            try:
                state = self.store.state(self.file.path)
            except DamageError:
                raise DamageError("it is missing") from None
            if state != self._state:
                # Without a version, nothing that was cached before is known to be current.
                identity = checksum_of_json([self._address, state.version or uuid4().hex])
                size = UNKNOWN_SIZE if state.size is None else state.size
                self.file = UnlistedFile(path=self.file.path, size=size, identity=identity)
                self._state = state
        return self._state

    @contextmanager
    def stream(self, headers_only: bool = False) -> Iterator[BufferedReader]:
        """Open the file to read it from the start: all of it, or little but its headers."""
        self._look()
        file = self.file
        by_ranges = headers_only and self._has_large_members(file)
        try:
            with self._by_ranges(file) if by_ranges else self.store.stream(file) as opened:
                yield opened
        except DamageError:
            self.store.drop_cached(file)
            raise
        except SampleError as error:
            raise SampleError(f"{self.name}: {error}.") from None

    def _by_ranges(self, file: StoredFile) -> BufferedReader:
        # The scan is cached as a whole, so its pieces are not.
        return BufferedReader(self.store.open_uncached(file), 4096)

    def _has_large_members(self, file: StoredFile) -> bool:
        """Return whether a request for each header is quicker than fetching everything."""
        store, is_large = self.store, 4 * _WORTH_A_REQUEST_BYTES <= file.size < UNKNOWN_SIZE
        if not (store.is_remote and store.has_ranges and is_large) or store.is_cached(file):
            return False
        with self._by_ranges(file) as opened, suppress(DamageError):
            if not is_gzipped(opened):
                with closing(walk_tar(opened, [], headers_only=True)) as samples:
                    tried = islice(samples, _SAMPLES_TRIED)
                    sizes = [member.size for sample in tried for member in sample.members]
                return sum(sizes) > _WORTH_A_REQUEST_BYTES * len(sizes)
        return False

    def scan(self) -> Scan:
        """Find the samples, or take them from the cache if the file has not changed."""
        try:
            self._scanned_state = self._look()
        except DamageError as error:
            return Scan(problem=str(error))
        stored = self._cache.remember(
            ["scan", LAYOUT_VERSION, cache_key(self.file)],
            lambda: scan_headers(self.stream(headers_only=True)).to_bytes(),
            keep=lambda made: not Scan.from_bytes(made).problem,
        )
        self._scan = scan = Scan.from_bytes(stored)
        self.num_samples, self.size = scan.num_samples, scan.size
        self.checksum = checksum(scan.samples_json)
        self.is_remote |= scan.is_gzipped
        self._has_ranges = not scan.is_gzipped and self.file.size < UNKNOWN_SIZE
        self._unpacked_key = ["unpacked", cache_key(self.file)]
        return scan

    def entries(self) -> list[IndexEntry]:
        return list(map(entry_of, self._scan.samples()))

    def rows(self, columns: list[str]) -> list[dict[str, Any]]:
        same = {"steps": 1, "parameters": "{}"}
        if not {"run", "nbytes"}.intersection(columns):
            return [dict(same) for _ in range(self.num_samples)]
        return [
            {**same, "run": key, "nbytes": sum(member.size for member in members)}
            for key, _, members in self._scan.samples()
        ]

    def open(self) -> ShardBytes:
        if self._look() != self._scanned_state:
            raise DamageError(CHANGED)
        if self._has_ranges:
            return super().open()
        self.prefetch()
        # Without room in the cache, each read goes through the shard from its start.
        copy = self._cache.open(self._unpacked_key, self.size)
        return ShardBytes(copy or StreamedFile(self._unpacked), closes=True)

    def sample(self, data: ShardBytes, entry: IndexEntry) -> StoredSample:
        return ScannedSample(data, entry)

    def prefetch(self, stop: Event | None = None) -> None:
        if self._has_ranges:
            super().prefetch(stop)
        else:
            self._cache.fill(self._unpacked_key, self.size, self._unpacked(), stop=stop)

    def keep_cached(self) -> bool:
        return self._cache.has(self._unpacked_key) or super().keep_cached()

    def drop_cached(self, data: ShardBytes) -> None:
        super().drop_cached(data)
        self._cache.drop(self._unpacked_key)

    def _unpacked(self) -> Pieces:
        """Yield as much of the plain tar as the scan found whole."""
        with self.stream() as file:
            plain, left = unpacked(file), self.size
            try:
                while left and (piece := plain.read(min(left, CHUNK))):
                    left -= len(piece)
                    yield piece
            except GZIP_ERRORS:
                raise DamageError(CHANGED) from None
