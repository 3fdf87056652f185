"""Reads samples from a remote split.

It streams a whole shard if most of it is wanted, and otherwise requests ranges.
"""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import pairwise
from typing import NamedTuple, TypeVar

from simshard.codec.checksums import checksum
from simshard.model.errors import DamageError
from simshard.model.manifest import Shard
from simshard.remote.cache import key_of
from simshard.remote.read_ahead import read_ahead
from simshard.remote.store import RemoteFile, RemoteStore
from simshard.store.lookup import Load, Lookup, damage_to
from simshard.store.shard_writer import IndexEntry

T = TypeVar("T")

READ_AHEAD_BYTES = 64 << 20
# What a waiting sample counts for at least, so that the thread never runs through every index.
_MIN_BYTES = 16 << 10


class _Fetched(NamedTuple):
    """A sample that is ready to be loaded, with any of its bytes that are already fetched."""

    shard: Shard
    entry: IndexEntry
    prefetched: dict[int, bytes]  # by offset in the tar


class RemoteLookup(Lookup):
    """Finds and loads a remote split's samples, fetching ahead in a thread."""

    store: RemoteStore

    def attempts(
        self, positions: Iterable[int], load: Load[T], share: float = 0
    ) -> Iterator[T | DamageError]:
        positions = positions if isinstance(positions, range) else list(positions)
        fetched: Iterator[_Fetched | DamageError]
        fetched = source = self._fetch(positions, share)
        if len(positions) > 1:
            fetched = read_ahead(source, _size, READ_AHEAD_BYTES)
        for each in fetched:
            yield each if isinstance(each, DamageError) else self._load(each, load, share)

    def _load(self, sample: _Fetched, load: Load[T], share: float) -> T | DamageError:
        """Load a sample, and fetch it once more, past the cache, if it is damaged."""
        shard, entry, streamed = sample
        # The cache, or one transfer, may have spoilt it.
        for prefetched, bypass_cache in ((streamed, False), ({}, True)):
            with RemoteFile(self.store, shard.tar, prefetched, bypass_cache) as file:
                try:
                    if share == 1 and not prefetched:
                        file.prefetch(*_range_of(entry))
                except DamageError as error:
                    return damage_to(shard, entry, error)
                if not isinstance(loaded := self._attempt(shard, entry, file, load), DamageError):
                    break
                file.drop_cached()
        return loaded

    def _fetch(
        self, positions: Sequence[int], share: float
    ) -> Generator[_Fetched | DamageError, None, None]:
        """Choose for each shard how to fetch the wanted samples, and yield them in order."""
        for group in self._groups(positions):
            if isinstance(group, DamageError):
                yield group
                continue
            shard, entries = group
            gaps = {other["start"] - one["end"] for one, other in pairwise(entries)}
            # Whoever names features does so to move less, even at the price of more requests.
            enough = shard.num_samples * (0.5 if share == 1 else 0.75)
            wants_most = share * len(entries) > enough and min(gaps, default=0) >= 0
            if self.store.is_cached(shard.tar):
                yield from (_Fetched(shard, entry, {}) for entry in entries)
            elif wants_most and (len(positions) > 1 or share == 1):
                yield from self._streamed(shard, entries)
            elif share == 1 and gaps == {0}:
                yield from self._adjacent(shard, entries)
            else:
                yield from (_Fetched(shard, entry, {}) for entry in entries)

    def _adjacent(
        self, shard: Shard, entries: list[IndexEntry]
    ) -> Iterator[_Fetched | DamageError]:
        """Fetch adjacent samples with one request, as for one of several workers on a shard."""
        remote, tar, done = self.store, shard.tar, 0
        while done < len(entries) and remote.is_cached(tar, *_range_of(entries[done])):
            yield _Fetched(shard, entries[done], {})
            done += 1
        first = entries[min(done, len(entries) - 1)]["start"]
        try:
            with closing(remote.chunks(tar, first, entries[-1]["end"])) as pieces:
                reader = SequentialReader(pieces, first)
                for entry in entries[done:]:
                    data = reader.take(*_range_of(entry))
                    if remote.cache and checksum(data) == entry["xxh3"]:
                        remote.cache.put(key_of(tar, *_range_of(entry)), data)
                    done += 1
                    yield _Fetched(shard, entry, {entry["start"]: data})
        except DamageError as error:
            yield from (damage_to(shard, entry, error) for entry in entries[done:])

    def _streamed(
        self, shard: Shard, entries: list[IndexEntry]
    ) -> Iterator[_Fetched | DamageError]:
        """Stream a shard from its start, and yield the wanted samples with their shared meshes."""
        # A shared mesh lies in an earlier sample, and is kept until the last one that has it.
        last_use = {at: e["start"] for e in entries for at in e["members"] if at < e["start"]}
        meshes: dict[int, bytes] = {}
        done = 0
        try:
            with closing(self.store.stream(shard.tar)) as pieces:
                reader = SequentialReader(pieces, 0)
                for entry in self._index(shard):
                    start, end = _range_of(entry)
                    data = reader.take(start, end)
                    own = sorted(at for at in entry["members"] if at >= start)
                    for at, stop in pairwise([*own, end]):
                        if at in last_use:
                            meshes[at] = data[at - start : stop - start]
                    if start != entries[done]["start"]:
                        continue
                    prefetched = {at: meshes[at] for at in entry["members"] if at in meshes}
                    meshes = {at: mesh for at, mesh in meshes.items() if last_use[at] > start}
                    if done + 1 == len(entries):
                        break
                    done += 1
                    yield _Fetched(shard, entry, {start: data} | prefetched)
                # Before the last sample, after which the consumer may not come back.
                with suppress(DamageError):
                    if self.store.cache:
                        reader.drain()
        except DamageError as error:
            yield from (damage_to(shard, entry, error) for entry in entries[done:])
        else:
            yield _Fetched(shard, entry, {start: data} | prefetched)


def _range_of(entry: IndexEntry) -> tuple[int, int]:
    return entry["start"], entry["end"]


def _size(item: _Fetched | DamageError) -> int:
    """Return the bytes that an item counts for against the read-ahead limit."""
    data = item.prefetched.get(item.entry["start"], b"") if isinstance(item, _Fetched) else b""
    return _MIN_BYTES + len(data)


class SequentialReader:
    """Cuts ranges, in increasing order, out of a stream of bytes that starts at `offset`.

    Memory grows only with the bytes that really arrive, whatever size an index claims.
    """

    def __init__(self, pieces: Iterator[bytes], offset: int) -> None:
        self._pieces = pieces
        self._piece = memoryview(b"")
        self._offset = offset  # of the piece

    def take(self, start: int, end: int) -> bytes:
        """Return the bytes from `start` to `end`, and discard those before them."""
        taken = []
        while True:
            if self._offset + len(self._piece) > start:
                taken.append(self._piece[max(0, start - self._offset) : max(0, end - self._offset)])
            if self._offset + len(self._piece) >= end:
                return b"".join(taken)
            self._offset += len(self._piece)
            self._piece = memoryview(next(self._pieces, b""))
            if not self._piece:
                raise DamageError(f"the shard is cut short: it ends before byte {end:,}")

    def drain(self) -> None:
        """Read the stream to its end, so that the cache gets the whole file."""
        for _ in self._pieces:
            pass
